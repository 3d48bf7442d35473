# shellcheck shell=sh
# Judge the directories in which envkit could be installed.

# Arm nodes share their storage with x86-64 ones, and each kind needs an installation of its own.
# shellcheck disable=SC2034  # The caller's paths end in it.
case $(uname -m) in aarch64) suffix=-aarch64 ;; *) suffix='' ;; esac

# is_under DIRECTORY PARENT, after following links. An empty PARENT holds nothing.
is_under() {
    [ -n "$2" ] || return 1
    case $(readlink -m -- "$1")/ in "$(readlink -m -- "$2")"/*) return 0 ;; esac
    return 1
}

nearest_existing() {
    existing=$1
    while [ ! -e "$existing" ]; do existing=$(dirname -- "$existing"); done
    printf '%s\n' "$existing"
}

# Compute nodes do not see these. $TMPDIR proves nothing: users point it at shared scratch.
is_node_local() {
    for temporary in /tmp /var/tmp /dev/shm /run /lscratch /localscratch \
        "${L_SCRATCH-}" "${LOCAL_SCRATCH-}" "${SLURM_TMPDIR-}"; do
        if is_under "$1" "$temporary"; then return 0; fi
    done
    return 1
}

is_writable() {
    existing=$(nearest_existing "$1")
    [ -d "$existing" ] && [ -w "$existing" ]
}

# can_hold DIRECTORY: a new installation fits, and lands where jobs see it unless $node_local is set.
can_hold() {
    # venv refuses a colon, and conda pastes its prefix into scripts unquoted.
    case $1 in *[:\;\$\'\"\`\\]*) return 1 ;; esac
    if [ -z "${node_local-}" ] && is_node_local "$1"; then return 1; fi
    is_writable "$1" &&
        [ "$(df -Pk -- "$(nearest_existing "$1")" | awk 'NR == 2 { print $4 }')" -gt 400000 ]
}

# shared_first FUNCTION: let it choose among shared directories, and failing that among all.
shared_first() {
    node_local=''
    "$1" && return
    node_local=allowed
    "$1"
}
