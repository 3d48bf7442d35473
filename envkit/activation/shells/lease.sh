#!/bin/sh
# Written by envkit. `lease take` notes that the calling shell or job uses this build, so that
# `envkit clean` keeps it. `lease release` takes that back. Neither ever fails or prints.
exec >/dev/null 2>&1
[ -z "${_ENVKIT_NO_LEASE-}" ] || exit 0
leases=@leases@
read -r host </proc/sys/kernel/hostname
namespace=$(readlink /proc/self/ns/pid)
namespace=${namespace#*[}
here="$leases/$host,${namespace%]}"
holder=$PPID
if [ "${2-}" = session ]; then
    # A module system's program is the caller, and the shell leads its session.
    read -r _ _ _ _ _ holder _ </proc/self/stat
fi

if [ "$1" = release ]; then
    [ ! -e "$here,$holder" ] || mv -f "$here,$holder" "$here,ended"
    exit 0
fi
mkdir -p "$leases" || exit 0
# The scheduler knows when jobs end, so one file stands for all of a cluster's.
job=''
@schedulers@
if [ -n "$job" ]; then
    true >"$leases/job,$job"
    exit 0
fi
for lease in "$here",[0-9]*; do
    if [ -e "$lease" ] && [ ! -d "/proc/${lease##*,}" ]; then mv -f "$lease" "$here,ended"; fi
done
true >"$here,$holder"
exit 0
