#!/bin/sh
# Written by envkit. `modules SHELL STEP` prints the commands for one step of loading or unloading
# this environment's modules. It calls the module system's own program, as jobs may not have the
# `module` function.
set -f
shell=$1
wanted=@wanted@
program=@program@
program=${LMOD_CMD:-${MODULES_CMD:-$program}}

is_loaded() { case ":${LOADEDMODULES-}:" in *":$1:"*) ;; *) false ;; esac; }
note() {
    case $shell in
    csh) echo "setenv $1 '$2';" ;;
    fish) echo "set -gx $1 '$2';" ;;
    *) echo "export $1='$2';" ;;
    esac
}
ask() { if [ $# -gt 1 ] && [ -x "$program" ]; then "$program" "$shell" "$@"; fi; }

missing='' rivals='' ours='' earlier=''
for name in $wanted; do is_loaded "$name" || missing="$missing $name"; done

# shellcheck disable=SC2086 # The lists are of names without spaces.
case $2 in
make-room)
    # Environment Modules refuses a second version, or stacks it on the first.
    for other in $(echo "${LOADEDMODULES-}" | tr : ' '); do
        case " $wanted " in *" $other "*) continue ;; esac
        # In `libs/hdf5`, what comes before the slash is no package.
        case ${other##*/} in [0-9]* | [rv][0-9]*) ;; *) continue ;; esac
        for name in $missing; do
            if [ "${other%/*}" = "${name%/*}" ]; then rivals="$rivals $other"; fi
        done
    done
    note _ENVKIT_MODULES_BEFORE "$(echo "${LOADEDMODULES-}" | tr -d "'" | tr : ' ')"
    ask unload $rivals
    ;;
load)
    set -- @directories@
    for folder; do
        case ":${MODULEPATH-}:" in *":$folder:"*) continue ;; esac
        export MODULEPATH="${MODULEPATH:+$MODULEPATH:}$folder"
    done
    note _ENVKIT_MODULES_OURS "$missing"
    ask load $missing
    ;;
compare)
    # A module system also drops a rival's dependents, and others of its family. A + marks those.
    for name in ${_ENVKIT_MODULES_BEFORE-}; do
        if is_loaded "$name"; then earlier="$earlier $name"; else earlier="$earlier +$name"; fi
    done
    note _ENVKIT_MODULES_BEFORE "$earlier"
    ;;
check)
    if [ -n "$missing" ]; then
        echo "envkit: this environment needs modules that did not load:$missing" >&2
        echo "If one conflicts, run 'module purge' first. If one is gone, 'envkit doctor' helps." >&2
        exit 1
    fi
    ;;
unload)
    for name in ${_ENVKIT_MODULES_OURS-}; do if is_loaded "$name"; then ours="$name $ours"; fi; done
    # After a `module purge`, there is nothing to put back.
    if [ -z "$ours" ]; then _ENVKIT_MODULES_BEFORE=''; fi
    # Nor is what the user has unloaded meanwhile.
    for name in ${_ENVKIT_MODULES_BEFORE-}; do
        if [ "${name#+}" != "$name" ] || is_loaded "$name"; then earlier="$earlier ${name#+}"; fi
    done
    note _ENVKIT_MODULES_BEFORE "$earlier"
    ask unload $ours
    ;;
restore)
    for name in ${_ENVKIT_MODULES_BEFORE-}; do is_loaded "$name" || earlier="$earlier $name"; done
    ask load $earlier
    ;;
esac
