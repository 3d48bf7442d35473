export _ENVKIT_MODULES=@helper@
eval "$("$_ENVKIT_MODULES" sh make-room)" || true
eval "$("$_ENVKIT_MODULES" sh load)" || true
eval "$("$_ENVKIT_MODULES" sh compare)" || true
"$_ENVKIT_MODULES" sh check || return 1
