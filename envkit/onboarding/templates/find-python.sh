# shellcheck shell=sh
# Find Pythons, and install with pip. Shared by the scripts in a clone and by a lab's script.

# suitable_python NAME: print the interpreter behind NAME, if it can run and install envkit.
suitable_python() {
    # The base interpreter, because an active environment may be deleted later. So may one of
    # envkit's own, which keeps a `.envkit` directory in or above its Python.
    "$1" -E -c '
import sys
assert sys.version_info >= (3, 11)
sys.path.remove("")
import importlib.util, pathlib, ssl, venv
assert importlib.util.find_spec("ensurepip") or importlib.util.find_spec("pip")
base = pathlib.Path(sys.base_prefix)
assert ".envkit" not in base.parts and not (base / ".envkit").exists()
print(sys._base_executable)' 2>/dev/null
}

# Print the path of a Python that can run envkit.
find_python() {
    for name in "${ENVKIT_PYTHON:-python3}" python3 python3.14 python3.13 python3.12 python3.11 python; do
        suitable_python "$name" && return
    done
    return 1
}

# Print the name of a Python that can fetch a newer one. Red Hat 8 keeps its own off PATH.
find_old_python() {
    for name in "${ENVKIT_PYTHON:-python3}" python3 /usr/libexec/platform-python \
        python3.10 python3.9 python3.8 python3.7 python3.6 python; do
        if "$name" -I -S -c 'import bz2, ssl, sys; assert sys.version_info >= (3, 6)' 2>/dev/null; then
            printf '%s\n' "$name"
            return
        fi
    done
    return 1
}

# Run a program so that a signal reaches the caller's trap at once. Its process id is in $child.
supervised() {
    if [ -t 0 ]; then
        # A background command would lose the terminal, on which pip may ask for credentials.
        { "$@" <&3 3<&- & } 3<&0
    else
        "$@" &
    fi
    child=$! outcome=0
    wait "$child" || outcome=$?
    child=
    return "$outcome"
}

# Run a program without the settings that would point pip at an active environment.
# $pip_tmpdir and $pip_bundle, if set, become its TMPDIR and SSL_CERT_FILE.
isolated() {
    supervised env -u PIP_TARGET -u PIP_PREFIX -u PIP_CONSTRAINT -u PYTHONPATH -u PYTHONHOME \
        PIP_USER=0 PIP_DISABLE_PIP_VERSION_CHECK=1 ${pip_tmpdir:+"TMPDIR=$pip_tmpdir"} \
        ${pip_bundle:+"SSL_CERT_FILE=$pip_bundle"} "$@"
}

# install_into PYTHON VENV PIP-ARGUMENTS...: make the venv if need be, and install into it.
install_into() {
    base=$1 venv=$2
    shift 2
    # A dependency's newest release may have no wheel for an old glibc, and users no compiler.
    set -- install --quiet --prefer-binary "$@"
    if [ -x "$venv/bin/pip" ] || isolated "$base" -I -m venv "$venv" >/dev/null 2>&1; then
        isolated "$venv/bin/python" -I -m pip "$@"
    elif "$base" -E -P -m pip --version >/dev/null 2>&1; then
        # Debian's Python comes without ensurepip.
        isolated "$base" -I -m venv --without-pip "$venv" &&
            isolated "$base" -E -P -m pip --python "$venv/bin/python" "$@"
    else
        printf 'Cannot make a venv in %s: it is full or not writable.\n' "$venv" >&2
        return 1
    fi
}
