# Resolved once, so that an update of the shared environment does not reach a job that is running.
_envkit_shared=$(readlink -f -- @path@) || true
if [ ! -e "$_envkit_shared"/@mark@ ]; then
    printf '%s\n' @message@ >&2
    return 1
fi
