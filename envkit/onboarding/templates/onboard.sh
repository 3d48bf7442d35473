#!/bin/sh
# Written by `envkit lab script`. Run it on the cluster's login node: sh THIS-FILE
# It installs envkit for you, then runs `envkit onboard`, which shows its plan and asks.
# Options go to `envkit onboard`: --dry-run, --yes, --undo. envkit is installed all the same.
# shellcheck disable=SC2016
set -eu

title=@title@
source=@source@
module=@module@
labfile=@labfile@
USER=${USER:-$(id -un)} GROUP=${GROUP:-$(id -gn)}

fail() {
    printf 'error: %s\n%s\n' "$1" "$2" >&2
    exit 1
}
@helpers@
# The `module` function does not reach a script, but the program behind it does.
modules=${LMOD_CMD:-${MODULES_CMD:-$(command -v modulecmd || true)}}

load() {
    set +eu
    eval "$("$modules" sh load "$1" 2>/dev/null)" >/dev/null 2>&1
    set -eu
}

load_python() {
    if [ -z "$module" ] && find_python >/dev/null 2>&1; then return; fi
    if [ -x "$modules" ]; then
        found=$("$modules" sh -t avail 2>&1 | sed 's/[ (<].*//' |
            grep -iE '^([^:]*/)?(python|(ana|mini)conda|(mini|mamba)forge)[^:]*[^/:]$' | sort -rV) || true
        for candidate in $module $found; do
            if (load "$candidate" && find_python) >/dev/null 2>&1; then
                echo "Using the Python of the module $candidate" >&2
                load "$candidate"
                return
            fi
        done
    fi
    find_python >/dev/null
}

# envkit takes about 200 MB.
try_place() {
    place=$1/envkit/tool/$(id -u)
    [ ! -d "$place/lab" ] || return 0
    existing=$1
    while [ ! -d "$existing" ]; do existing=$(dirname "$existing"); done
    [ -w "$existing" ] && [ "$(df -Pk "$existing" | awk 'NR == 2 { print $4 }')" -gt 400000 ]
}

choose_place() {
@places@
    named=@named@
    fail "None of these is yours with 400 MB free: $named." \
        "Free some space, or ask the lab's maintainer to set install.prefix."
}

install() {
    case $source in
    /*) wanted=$(cksum <"$source") || fail "Cannot read $source." "Ask the lab's maintainer." ;;
    *) wanted=$source ;;
    esac
    if [ "$(cat "$place/lab/source" 2>/dev/null)" = "$wanted" ] &&
        "$place/lab/venv/bin/python" -I -m envkit --version >/dev/null 2>&1; then
        return
    fi
    echo "Installing envkit into $place" >&2
    rm -rf "$place/lab/venv" "$place/lab/source"
    mkdir -p "$place/lab/tmp"
    TMPDIR=$place/lab/tmp install_into "$place/lab/venv" --no-cache-dir "$source" >&2 ||
        fail "envkit was not installed." "It needs $source, and PyPI or your site's mirror."
    rm -rf "$place/lab/tmp"
    printf '%s\n' "$wanted" >"$place/lab/source"
}

keep() {
    mkdir -p "$(dirname "$place/lab/$1")"
    printf %s "$2" | cmp -s - "$place/lab/$1" || printf %s "$2" >"$place/lab/$1"
}

main() {
    printf 'Onboarding for %s\n' "$title" >&2
    load_python
    choose_place
    install
    if [ ! -r "$labfile" ]; then
        labfile=$place/lab/${labfile##*/}
        unpack
    fi
    exec "$place/lab/venv/bin/python" -I -m envkit onboard "$labfile" "$@"
}

# The lab's files as they were when this was written, for those who cannot read the originals.
unpack() {
@copies@
}

main "$@"
