# shellcheck shell=sh
# Shared by the scripts in a clone and by the script that a lab hands out.

# Print the path of a Python that can run envkit, or say how to get one.
find_python() {
    for name in "${ENVKIT_PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 python; do
        # The base interpreter, because an active environment may be deleted later.
        "$name" -I -c 'import sys; assert sys.version_info >= (3, 11); print(sys._base_executable)' \
            2>/dev/null && return
    done
    echo "error: envkit needs Python 3.11 or later, and there is none on your PATH." >&2
    echo "Load one (\`module avail python\` lists them), or set ENVKIT_PYTHON to its path." >&2
    return 1
}

# install_into VENV PIP-ARGUMENTS...: make the venv if need be, and install into it.
install_into() (
    venv=$1
    shift
    unset PIP_TARGET PIP_PREFIX PYTHONPATH PYTHONHOME
    export PIP_USER=0 PIP_DISABLE_PIP_VERSION_CHECK=1
    python=$(find_python) || exit
    if [ -x "$venv/bin/pip" ] || "$python" -I -m venv "$venv" >/dev/null 2>&1; then
        "$venv/bin/python" -I -m pip install --quiet "$@"
    elif "$python" -E -P -m pip --version >/dev/null 2>&1; then
        # Debian's Python comes without ensurepip.
        "$python" -I -m venv --without-pip "$venv" &&
            "$python" -E -P -m pip --python "$venv/bin/python" install --quiet "$@"
    else
        echo "error: cannot make a venv in $venv: it is not writable, or $python has no pip." >&2
        echo "Load another Python, or set ENVKIT_PYTHON to one." >&2
        exit 1
    fi
)
