export _ENVKIT_LEASE=@helper@
"$_ENVKIT_LEASE" take 2>/dev/null || true
