#!/bin/sh
# Written by envkit, so that the `envkit` command works while this environment is active:
# envkit runs on another Python, which the activation's variables must not reach.
export _ENVKIT_SHELL_PYTHONPATH="${PYTHONPATH-}" _ENVKIT_SHELL_PYTHONHOME="${PYTHONHOME-}"
unset PYTHONPATH PYTHONHOME PYTHONNOUSERSITE
# If that Python is a module's, this environment's modules may have displaced it.
libraries=@libraries@
if [ -n "$libraries" ]; then
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries"
fi
IFS=:
set -f
for folder in $PATH; do
    # Pass over this script, and its twins in other environments.
    if [ -x "$folder/envkit" ] && [ -f "$folder/envkit" ] && [ ! -d "$folder/../.envkit" ]; then
        exec "$folder/envkit" "$@"
    fi
done
if [ "$(uname -m 2>/dev/null)" = @other@ ]; then
    echo "envkit is not on your PATH, and the copy that made this environment is for another" \
        "processor. Install it on this node too." >&2
    exit 127
fi
@guard@python=@python@
if [ -x "$python" ]; then
    exec "$python" -P -m envkit "$@"
fi
echo "envkit is not on your PATH, and the copy that made this environment is gone." >&2
exit 127
