setenv _ENVKIT_MODULES @helper@
alias _envkit_modules '$_ENVKIT_MODULES:q csh'
eval "`_envkit_modules make-room`"
eval "`_envkit_modules load`"
eval "`_envkit_modules compare`"
unalias _envkit_modules
$_ENVKIT_MODULES:q csh check
if ($status) exit 1
