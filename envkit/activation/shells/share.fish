# Resolved once, so that an update of the shared environment does not reach a job that is running.
set -l _envkit_shared (readlink -f -- @path@)
if not test -e "$_envkit_shared"/@mark@
    echo @message@ >&2
    return 1
end
