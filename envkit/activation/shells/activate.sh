# shellcheck shell=sh
# Written by envkit. Source this from sh, bash or zsh; `deactivate` undoes it.

# Leave a virtualenv first, as its `deactivate` is about to be replaced.
if [ -n "${_OLD_VIRTUAL_PATH-}" ] && [ "$(command -v deactivate)" = deactivate ]; then
    deactivate
fi

@enter@
_envkit_unlabel() {
    if [ -n "${PS1-}" ]; then PS1=${PS1#"${_envkit_label-}"}; fi
    unset _envkit_label
}
_envkit_unlabel
if [ -n "${PS1-}" ] && [ -z "${VIRTUAL_ENV_DISABLE_PROMPT-}" ]; then
    _envkit_label=@label@
    PS1=$_envkit_label$PS1
fi

envkit_deactivate() {
@undo@
_envkit_unlabel
unset -f deactivate envkit_deactivate _envkit_unlabel
hash -r 2>/dev/null || true
}
deactivate() { envkit_deactivate; }
