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

@helpers@
# The `module` function does not reach a script, but the program behind it does.
modules=${LMOD_CMD:-${MODULES_CMD:-$(command -v modulecmd || true)}}

load() {
    set +eu
    eval "$("$modules" sh load "$1" 2>/dev/null)" >/dev/null 2>&1
    set -eu
}

# Where this finds none, a Python is fetched.
load_python() {
    if [ -d "$root/python" ]; then return; fi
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
}

try_place() {
    root=$(readlink -m -- "$1")/envkit/tool/$(id -u)$suffix/lab
    [ -d "$root/venv" ] || can_hold "$root"
}

try_places() {
@places@
    return 1
}

# keep FILE TEXT
keep() {
    mkdir -p "$(dirname "$1")" && { printf %s "$2" | cmp -s - "$1" || printf %s "$2" >"$1"; }
}

main() {
    printf 'Onboarding for %s\n' "$title" >&2
    named=@named@
    shared_first try_places || fail "None of these is yours with 400 MB free: $named." \
        "Free some space, or ask the lab's maintainer to set install.prefix."
    load_python
    case $source in
    /*) stamp=$(cksum <"$source") || fail "Cannot read $source." "Ask the lab's maintainer." ;;
    *) stamp=$source ;;
    esac
    installer_kind=lab-script installer=''
    if [ -f "$0" ]; then installer=$(readlink -f -- "$0"); fi
    elsewhere="The lab's maintainer can choose another place with install.prefix."
    ensure_installed "$stamp" "$source"
    if [ ! -r "$labfile" ]; then
        labfile=$root/${labfile##*/}
        unpack_lab "$root" || cannot_write
    fi
    exec "$root/venv/bin/python" -I -m envkit onboard "$labfile" "$@"
}

# The lab's files as they were when this was written, for those who cannot read the originals.
unpack_lab() {
@copies@
}

# The part of envkit that fetches a Python for the rest.
unpack_sources() {
@bootstrap@
}

main "$@"
