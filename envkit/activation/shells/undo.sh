# Take back the changes of whichever envkit environment is active.
if [ -x "${_ENVKIT_LEASE-}" ]; then "$_ENVKIT_LEASE" release || true; fi
unset _ENVKIT_LEASE
_envkit_todo="${_ENVKIT_CHANGED-},"
while _envkit_name=${_envkit_todo%%,*}; [ -n "$_envkit_name" ]; do
    _envkit_todo=${_envkit_todo#*,}
    # A leading colon on _envkit_old tells an empty value from none.
    _envkit_now='' _envkit_new='' _envkit_added='' _envkit_old=''
    eval "_envkit_now=\${$_envkit_name-} _envkit_new=\${_ENVKIT_NEW_$_envkit_name-}
        _envkit_added=\${_ENVKIT_ADDED_$_envkit_name-}
        _envkit_old=\${_ENVKIT_OLD_$_envkit_name+:\$_ENVKIT_OLD_$_envkit_name}"
    if [ -n "$_envkit_added" ]; then
        _envkit_now=":$_envkit_now:"
        case $_envkit_now in *":$_envkit_added:"*)
            _envkit_now="${_envkit_now%%":$_envkit_added:"*}:${_envkit_now#*":$_envkit_added:"}"
        esac
        _envkit_now=${_envkit_now#:}
        _envkit_old=${_envkit_now:+:${_envkit_now%:}}
    fi
    if [ -n "$_envkit_added" ] || [ "$_envkit_now" = "$_envkit_new" ]; then
        if [ -n "$_envkit_old" ]; then
            export "$_envkit_name=${_envkit_old#:}"
        else
            unset "$_envkit_name"
        fi
    fi
    unset "_ENVKIT_ADDED_$_envkit_name" "_ENVKIT_OLD_$_envkit_name" "_ENVKIT_NEW_$_envkit_name"
done
unset _ENVKIT_CHANGED _envkit_todo _envkit_name _envkit_now _envkit_new _envkit_added _envkit_old
if [ -x "${_ENVKIT_MODULES-}" ]; then
    eval "$("$_ENVKIT_MODULES" sh unload)" || true
    eval "$("$_ENVKIT_MODULES" sh restore)" || true
fi
unset _ENVKIT_MODULES _ENVKIT_MODULES_OURS _ENVKIT_MODULES_BEFORE
