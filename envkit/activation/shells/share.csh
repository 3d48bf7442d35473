# Resolved once, so that an update of the shared environment does not reach a job that is running.
setenv _ENVKIT_LINK @path@
set _envkit_shared = "`sh -c 'IFS=; set -f; readlink -m -- "'$'"_ENVKIT_LINK'`"
unsetenv _ENVKIT_LINK
if (! -e "$_envkit_shared"/@mark@) then
    echo @message@
    exit 1
endif
