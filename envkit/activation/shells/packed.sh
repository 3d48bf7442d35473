#!/bin/bash -p
# Written by envkit. Under a program's name, this starts that program from the environment's image.
#
#     envkit-enter COMMAND...   starts any command where the image's files can be seen
#     envkit-enter --explain    says how the image is entered on this node, and why
#
# It replaces itself by the program. Its variables start with `_`, as the program inherits any
# that the caller has exported.
_build=@build@
_inside=$_build/@mount@
_image=$_build/@image@
_tools=$_build/@tools@
# A build for Arm has none of its own, and takes the node's.
declare -A _tool
for _name in mount nsenter squashfuse_ll unshare unsquashfs; do
    _tool[$_name]=$_tools/bin/$_name
    [ -d "$_tools/bin" ] || _tool[$_name]=$(type -P "$_name" || echo "/usr/bin/$_name")
done
_self=$_build/@enter@
_marker=@marker@
_image_bytes=@bytes@
_unpacked_kib=@kibibytes@
_unpacked_files=@files@
_padded_length=@padded@
_program_directories=(@directories@)
_known_apptainer=@apptainer@
_repair=@repair@
_refusals=()

# The environment's own bin may have stand-ins for these.
_system() { PATH=/usr/bin:/bin command "$@"; }

_refuse() {
    _refusals+=("$1: ${2//$'\n'/ }")
    return 1
}

_stop() {
    printf 'envkit: %s\n' "$@" >&2
    exit 126
}

# Start the program, now that the image's files are in the directory $1.
_start() {
    _place=$1
    if [ "$2" = --explain ]; then
        printf '%s\n' "way: ${_ENVKIT_WAY-}" "place: $_place" "${@:3}"
        exit 0
    fi
    if [ "$2" = envkit-enter ]; then exec "${@:3}"; fi
    for _directory in "${_program_directories[@]}"; do
        if [ -x "$_place/$_directory/$2" ]; then exec "$_place/$_directory/$2" "${@:3}"; fi
    done
    _stop "$2 is not in $_image." "$_repair"
}

# Set _again to the command that goes on, inside, with what was asked for.
_plan_again() {
    _again=("$_self" --inside "$@")
    if [ "$1" = --explain ]; then _again+=("${_refusals[@]}"); fi
}

_close_descriptors_but() {
    for _path in /proc/self/fd/*; do
        _number=${_path##*/}
        case " 0 1 2 $* " in *" $_number "*) ;; *) exec {_number}>&- ;; esac
    done
}

# --- squashfuse -----------------------------------------------------------------------------------
# The image is mounted in a namespace of the program's own, and squashfuse stays outside that.
# However the last process in it ends, the kernel takes the mount away, and squashfuse then exits.

# This runs in the new namespace. Descriptor 8 is one without the mount. By $1, in the variables of
# squashfuse, others can find the program that it is for.
_mount_and_wait() {
    _close_descriptors_but 8
    exec 9<>/dev/fuse || exit
    _group=$(_system id -g)
    _options=ro,nosuid,nodev,fd=9,rootmode=40000,user_id=$EUID,group_id=$_group
    LIBMOUNT_FORCE_MOUNT2=always "${_tool[mount]}" --internal-only --no-mtab --no-canonicalize \
        --types fuse.squashfuse --options "$_options" envkit "$_inside" || exit
    _complaint=$(
        # A scheduler warns every process of a job, and the program needs its files to save.
        trap '' HUP INT QUIT TERM USR1 USR2 XCPU
        exec /usr/bin/env -i "_ENVKIT_MOUNT=$1" \
            "${_tool[nsenter]}" --preserve-credentials --mount=/proc/self/fd/8 \
            "${_tool[squashfuse_ll]}" -o "uid=$EUID,gid=$_group" "$_image" /dev/fd/9 2>&1
    )
    exec 9>&-
    if [ ! -e "$_inside/$_marker" ]; then
        echo "${_complaint:-The image cannot be read.}"
        exit 1
    fi
    echo "mounted $$"
    # Writing fails once the caller has taken hold of the namespace, or has died.
    exec /bin/cat /dev/zero
}

_hold_namespace_of() {
    { exec {_user}<"/proc/$1/ns/user" {_mounts}<"/proc/$1/ns/mnt"; } 2>/dev/null
}

# The ranks of one step share a mount: its cache, and the right to each other's memory.
_find_mount() {
    while IFS= read -r -d '' _line; do
        _pid=${_line##*/}
        if [ -e "/proc/$_pid/root$_real_inside/$_marker" ] && _hold_namespace_of "$_pid"; then
            return 0
        fi
    done < <(_system grep -ahsxz "_ENVKIT_MOUNT=$_key/[0-9]*" /proc/[0-9]*/environ)
    return 1
}

_make_mount() {
    _private=("${_tool[unshare]}" --propagation=unchanged --mount)
    exec {_answer}< <(
        # No search path may lead into the mount before squashfuse serves it, or that would hang.
        # shellcheck disable=SC2016 # That shell expands it.
        /usr/bin/env -i "${_private[@]}" --map-current-user --keep-caps /bin/bash -pc \
            'exec 8</proc/self/ns/mnt; exec "$@"' envkit "${_private[@]}" "$_self" --mount "$_key/$$" \
            </dev/null 2>&1 &
    )
    _first=''
    while IFS= read -r -u "$_answer" _line && [[ $_line != "mounted "* ]]; do
        _first=${_first:-$_line}
    done
    [[ $_line == "mounted "* ]] && _hold_namespace_of "${_line#mounted }"
    _status=$?
    exec {_answer}<&-
    [ "$_status" = 0 ] || _refuse squashfuse "${_first:-The mount ended at once.}"
}

_by_squashfuse() {
    if ! { exec {_turn}<>/dev/fuse; } 2>/dev/null; then
        _refuse squashfuse "You may not open /dev/fuse."
        return
    fi
    _real_inside=$(_system readlink -f -- "$_inside")
    # Slurm ends all that a step has started, so another step's squashfuse is of no use.
    _key=$(
        {
            echo "$_build" "${GROUPS[0]}" @jobs@ "${SLURM_STEP_ID-}"
            _system readlink /proc/self/ns/mnt
            _system sed 's|/task_[0-9]*$||' /proc/self/cgroup
        } | _system cksum
    )
    # Ranks that start together take turns, so that the later ones find the first one's mount.
    _system flock --wait 10 "$_turn" 2>/dev/null
    if ! _find_mount && ! _make_mount; then
        exec {_turn}>&-
        return 1
    fi
    _plan_again "$@"
    export _ENVKIT_WAY=squashfuse
    exec "${_tool[nsenter]}" --preserve-credentials "--user=/proc/self/fd/$_user" \
        "--mount=/proc/self/fd/$_mounts" /bin/bash -pc \
        "cd -- \"\$0\" && exec \"\$@\" $_turn>&- $_user<&- $_mounts<&-" "$PWD" "${_again[@]}"
}

# --- Apptainer ------------------------------------------------------------------------------------
# The container is this node itself, with its driver and its scheduler, and the image besides.

_restore_variables() {
    for _name in $(compgen -e); do unset "$_name"; done 2>/dev/null
    while IFS= read -r -d '' -u "$1" _line; do export "${_line?}"; done 2>/dev/null
    _number=$1
    exec {_number}<&-
}

# When Apptainer is killed, its program dies with it, but its squashfuse does not. That one is
# known by the pipe that it has inherited as descriptor $2.
_end_squashfuse_after() {
    _close_descriptors_but "$2"
    while [ -e "/proc/$1/cwd" ]; do /bin/sleep 0.5; done
    for _path in /proc/[0-9]*; do
        if [ "$_path/fd/$2" -ef "/proc/self/fd/$2" ] && [[ $(<"$_path/comm") == squashfuse* ]]; then
            kill -s KILL "${_path#/proc/}"
        fi
    done
}

_by_apptainer() {
    _program=$(type -P apptainer || type -P singularity || type -P "$_known_apptainer")
    if [ -z "$_program" ]; then
        _refuse apptainer "Neither apptainer nor singularity is on your PATH."
        return
    fi
    _container=("$_program" --silent exec)
    for _path in /*; do
        case $_path in /proc | /sys | /dev | *[,:]*) continue ;; esac
        if [ -d "$_path" ] && [ -x "$_path" ]; then _container+=(--bind "$_path"); fi
    done
    _container+=(--bind "$_image:$_inside:image-src=/,ro" --pwd "$PWD" "$_tools")
    # An Apptainer that is not setuid looks for squashfuse here.
    _search=$PATH:$_tools/bin
    # Apptainer changes PATH, LD_LIBRARY_PATH, HOME and more.
    exec {_variables}< <(_ENVKIT_WAY=apptainer /usr/bin/env -0 &)
    _watcher=$(
        trap '' HUP INT TERM USR1 USR2
        _steps="$(declare -f _close_descriptors_but _end_squashfuse_after)"
        _steps+="; cd /; _end_squashfuse_after $$ $_variables"
        /usr/bin/env -i /usr/bin/setsid /bin/bash -c "$_steps" </dev/null >/dev/null 2>&1 &
        echo $!
    )
    if ! _complaint=$(
        PATH=$_search "${_container[@]}" /usr/bin/test -e "$_inside/$_marker" 2>&1 </dev/null
    ); then
        kill -s KILL "$_watcher"
        exec {_variables}<&-
        _refuse apptainer "${_complaint:-The image cannot be read.}"
        return
    fi
    _plan_again "$@"
    PATH=$_search exec "${_container[@]}" "$_self" --contained "$_variables" "${_again[@]}"
}

# --- A copy on the node's disk --------------------------------------------------------------------

_replace_in_variables() {
    for _name in $(compgen -e); do
        if [[ $_name != _ENVKIT_UNPACKED && ${!_name} == *"$1"* ]]; then
            export "$_name=${!_name//"$1"/"$2"}"
        fi
    done
}

_list_local_directories() {
    if [ -n "${ENVKIT_TMPDIR-}" ]; then
        _system readlink -e -- "$ENVKIT_TMPDIR"
        return
    fi
    for _path in @temporary@; do
        case $(_system stat --file-system --format=%T -- "$_path" 2>/dev/null) in
        ext* | xfs | btrfs | zfs | f2fs | overlay* | tmpfs) _system readlink -e -- "$_path" ;;
        esac
    done
}

# Lock the user's directory of copies under $1, and set _copies to it.
_open_copies() {
    _copies=$1/@copies@$EUID
    # The path goes into sed's commands, and into scripts.
    [[ $_copies =~ ^[A-Za-z0-9/._+-]+$ && $((${#_copies} + 80)) -le $_padded_length ]] || return
    _system mkdir -m 700 -- "$_copies" 2>/dev/null
    [ ! -L "$_copies" ] && [ -O "$_copies" ] && exec {_turn}<"$_copies" || return
    _system flock "$_turn"
}

_is_whole() {
    [ -e "$1/.envkit/unpacked" ] || return
    # Nodes delete old files from their temporary directories.
    [ -n "$(_system find "$1/.envkit/unpacked" -mmin -1440)" ] && return
    [ "$(_system find "$1" ! -type d | _system wc -l)" -gt "$_unpacked_files" ] &&
        _system touch "$1/.envkit/unpacked"
}

# Delete the copies that no program uses, if their build was replaced or they are unfinished.
_delete_old_copies() {
    for _old in "$_copies"/*.????????; do
        if { IFS= read -r _origin <"$_old/.envkit/unpacked"; } 2>/dev/null; then
            if [ -e "$_origin/@image@" ] && [ ! -e "$_origin.retired" ]; then continue; fi
        fi
        if [ -d "$_old" ]; then _system flock --nonblock "$_old" /bin/rm -rf -- "$_old"; fi
    done
}

_slashes() {
    _system head -c "$((_padded_length - $1))" /dev/zero | _system tr '\0' /
}

_unpack_into() {
    _flags=(-quiet -no-progress -no-xattrs -force)
    # A node's own unsquashfs may be older than this option.
    if [ -d "$_tools/bin" ]; then _flags+=(-mem 128M); fi
    "${_tool[unsquashfs]}" "${_flags[@]}" -dest "$1" "$_image" && cd "$1" || return
    # Some files hold the environment's path. In binaries it is padded, and so keeps its length.
    _pattern=@pattern@
    export LC_ALL=C
    _in_binaries="s:$_pattern$(_slashes "${#_inside}"):$1$(_slashes "${#1}"):g"
    _system xargs -0 -r sed -i "s:$_pattern:$1:g" <@texts@ &&
        _system xargs -0 -r sed -i "$_in_binaries" <@binaries@ &&
        echo "$_build" >.envkit/unpacked
}

_unpack_here() {
    _delete_old_copies
    if [[ $(_system findmnt --noheadings --output=OPTIONS --target "$_copies") == *noexec* ]]; then
        _refuse unpack "${_copies%/*} is mounted with noexec."
        return
    fi
    _free=$(($(_system stat --file-system --format='%a * %S / 1024' -- "$_copies")))
    if [ "$_free" -lt "$_unpacked_kib" ]; then
        _refuse unpack "${_copies%/*} has $((_free / 1024)) MB free, not $((_unpacked_kib / 1024))."
        return
    fi
    _complaint=$(_unpack_into "$_copy" 2>&1 </dev/null) && return
    _system flock --nonblock "$_copy" /bin/rm -rf -- "$_copy" 2>/dev/null
    _refuse unpack "${_complaint:-It was interrupted.}"
}

_by_unpacking() {
    mapfile -t _parents < <(_list_local_directories)
    for _step in find make; do
        for _parent in "${_parents[@]}"; do
            if [ "$_step" = find ] && [ ! -d "$_parent/@copies@$EUID" ]; then continue; fi
            _open_copies "$_parent" || continue
            _copy=$_copies/${_build##*/}
            if _is_whole "$_copy" || { [ "$_step" = make ] && _unpack_here; }; then
                # The program inherits this lock, which keeps the copy from being deleted.
                exec {_use}<"$_copy"
                _system flock --shared "$_use"
                exec {_turn}<&-
                _replace_in_variables "$_inside" "$_copy"
                export _ENVKIT_UNPACKED=$_copy _ENVKIT_WAY=unpack
                _plan_again "$@"
                _start "$_copy" "${_again[@]:2}"
            fi
            exec {_turn}<&-
        done
    done
    _refuse unpack "Set ENVKIT_TMPDIR to a local directory with $((_unpacked_kib / 1024)) MB free."
}

# --------------------------------------------------------------------------------------------------

if [ "${0##*/}" != envkit-enter ]; then
    set -- "${0##*/}" "$@"
else
    case ${1-} in
    --mount) _mount_and_wait "$2" ;;
    --inside) _start "$_inside" "${@:2}" ;;
    --contained)
        _restore_variables "$2"
        exec "${@:3}"
        ;;
    --explain) set -- --explain ;;
    '' | -*) _stop "Usage: envkit-enter COMMAND..." ;;
    *) set -- envkit-enter "$@" ;;
    esac
fi

# These watch a job's other processes and call its scheduler, which is best done from outside.
case "$1 ${2-} ${3-} ${4-}" in
"python -S "*"/usage_probe.py "* | "python -S "*"/job_requeue.py "* | "python -S "*"/job_ranks.py pbs")
    for _program in /usr/bin/python3 /usr/libexec/platform-python; do
        if "$_program" -I -S -c 'f"3.6"' 2>/dev/null; then exec "$_program" -I "${@:2}"; fi
    done
    ;;
esac

if [[ ${_ENVKIT_UNPACKED-} == */"${_build##*/}" ]]; then
    if [ -O "$_ENVKIT_UNPACKED/.envkit/unpacked" ]; then _start "$_ENVKIT_UNPACKED" "$@"; fi
    # The variables have come from another node.
    _replace_in_variables "$_ENVKIT_UNPACKED" "$_inside"
    unset _ENVKIT_UNPACKED
fi
if [ -e "$_inside/$_marker" ]; then _start "$_inside" "$@"; fi

if [ "$(_system stat --format=%s -- "$_image" 2>/dev/null)" != "$_image_bytes" ]; then
    _stop "the image $_image is missing or damaged." "$_repair"
fi
_ways=${ENVKIT_ENTER:-squashfuse,apptainer,unpack}
for _way in squashfuse apptainer unpack; do
    if [[ ${_ways,,} != *$_way* ]]; then
        _refuse "$_way" "ENVKIT_ENTER is $_ways."
        continue
    fi
    case $_way in
    squashfuse) _by_squashfuse "$@" ;;
    apptainer) _by_apptainer "$@" ;;
    unpack) _by_unpacking "$@" ;;
    esac
done
_stop "the packed environment cannot be entered on $HOSTNAME." "${_refusals[@]}"
