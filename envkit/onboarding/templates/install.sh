# shellcheck shell=sh
# Install envkit in ROOT/venv, on a Python fetched into ROOT/python if the machine has none for it.
#
# Both are built aside and renamed into place, so their paths never change: environments and jobs
# hold them. Each has a `stamp` that says what it was made from, and a script `intact`.
# shellcheck disable=SC2034,SC2154  # It shares variables with its caller and with find-python.sh.

fail() {
    printf 'error: %s\n%s\n' "$1" "$2" >&2
    exit 1
}

# is_current DIRECTORY STAMP
is_current() {
    [ "$(cat "$1/stamp" 2>/dev/null)" = "1 $2" ] && sh "$1/intact" 2>/dev/null &&
        "$1/bin/python" -I -S -c '' 2>/dev/null
}

# seal DIRECTORY STAMP [CONDITION]: write the two files. The stamp starts with its format's version.
seal() {
    count='find . -name __pycache__ -prune -o ! -type d -print | wc -l'
    : >"$1/stamp" && : >"$1/intact" &&
        cat >"$1/intact" <<END &&
# Written by envkit. Fails if files are missing here, as after a purge.
PATH=\$PATH:/usr/bin:/bin
cd "\${0%/*}" && [ -x bin/python ] && [ "\$($count)" -ge $(cd "$1" && eval "$count") ] && ${3:-true}
END
        printf '1 %s\n' "$2" >"$1/stamp"
}

# The lock is a link to "HOST PID TIME": making one is atomic on NFS and Lustre, without flock.
is_abandoned() {
    # shellcheck disable=SC2086
    set -- $1
    if [ "${1-}" = "$(uname -n)" ] && ! kill -0 "${2-}" 2>/dev/null; then return 0; fi
    # Another node's processes cannot be seen, and no installation takes half an hour.
    [ "${3:-0}" -lt $(($(date +%s) - 1800)) ]
}

take_lock() {
    waiting='' misses=0
    until claim="$(uname -n) $$ $(date +%s)" && ln -sT "$claim" "$root/lock" 2>/dev/null; do
        if ! holder=$(readlink "$root/lock"); then
            # Unless it was released just now, the link cannot be made at all.
            misses=$((misses + 1))
            [ "$misses" -lt 5 ] || cannot_write
        elif is_abandoned "$holder" && mkdir "$root/broken $holder" 2>/dev/null; then
            # Of all who saw this holder, one made the directory. The rest leave the next lock be.
            rm -f "$root/lock"
        else
            [ -n "$waiting" ] || printf '%s\n' "Waiting for another installation, on ${holder%% *}." \
                "If there is none, delete $root/lock" >&2
            waiting=yes
            sleep 1
        fi
    done
}

clean_up() {
    trap '' INT TERM HUP
    if [ -n "$child" ] && kill "$child" 2>/dev/null; then wait "$child" 2>/dev/null || true; fi
    if [ -n "$staging" ]; then rm -rf "$staging" || true; fi
    if [ "$(readlink "$root/lock")" = "$claim" ]; then rm -f "$root/lock"; fi
}

cannot_write() {
    fail "Cannot write into $root." "Check that your quota there has 400 MB left. $elsewhere"
}

put_in_place() {
    if [ -e "$root/$1" ]; then mv -T "$root/$1" "$staging/old-$1" || cannot_write; fi
    mv -T "$2" "$root/$1" || cannot_write
}

fetch_python() {
    pins=$(cksum <"$staging/source/envkit/onboarding/bootstrap/python.json")
    if is_current "$root/python" "$pins"; then return; fi
    old=$(find_old_python) || fail \
        "envkit needs Python 3.11 or later, or 3.6 or later to fetch that. There is none on your PATH." \
        "Load one (\`module avail python\` lists them), or set ENVKIT_PYTHON to its path."
    start='import runpy, sys; sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("envkit.onboarding.bootstrap", run_name="__main__")'
    supervised "$old" -I -S -B -c "$start" "$staging/source" "$staging/fetch" "$root/python" ||
        fail "envkit was not installed." \
            "To do without this download, load a Python 3.11 or later, or set ENVKIT_PYTHON to one."
    seal "$staging/fetch/python" "$pins" || cannot_write
    put_in_place python "$staging/fetch/python"
    rm -rf "$staging/fetch"
}

# Set $python. One that was fetched stays in use, so that envkit never comes to need a module.
choose_python() {
    if [ -n "${ENVKIT_PYTHON-}" ]; then
        python=$(suitable_python "$ENVKIT_PYTHON") && return
        printf 'warning: envkit cannot run on ENVKIT_PYTHON (%s): it needs 3.11 or later, with pip.\n' \
            "$ENVKIT_PYTHON" >&2
    fi
    if [ ! -d "$root/python" ] && python=$(find_python); then return; fi
    fetch_python
    python=$root/python/bin/python3
}

# Print the CA bundle for pip on the fetched Python, whose own lacks a site's certificates.
system_bundle() {
    for bundle in "${SSL_CERT_FILE-}" /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem \
        /etc/ssl/certs/ca-certificates.crt "$root/python/ssl/cacert.pem"; do
        if [ -f "$bundle" ]; then break; fi
    done
    printf '%s\n' "$bundle"
}

# build_venv STAMP REQUIREMENT
build_venv() {
    condition=true pip_tmpdir=$staging
    if [ "$python" = "$root/python/bin/python3" ]; then
        condition='sh ../python/intact' pip_bundle=$(system_bundle)
    fi
    install_into "$python" "$staging/venv" --no-cache-dir "$2" >&2 ||
        fail "envkit was not installed: pip failed, as it says above." \
            "It needs PyPI or your site's mirror, and 400 MB of your quota in $root. $elsewhere"
    # pip's own script names the staging directory.
    # shellcheck disable=SC2016
    printf '%s\n' '#!/bin/sh' 'exec "$(dirname "$(readlink -f "$0")")/python" -I -m envkit "$@"' \
        >"$staging/venv/bin/envkit" || cannot_write
    # For the `envkit` command of each environment, which must outlive a purge of this directory.
    printf '%s' "$installer" >"$staging/venv/$installer_kind" || cannot_write
    seal "$staging/venv" "$1" "$condition" || cannot_write
    put_in_place venv "$staging/venv"
}

# ensure_installed STAMP [REQUIREMENT]: without a requirement, install the unpacked sources.
#
# The caller sets $root; $installer, its own path; $installer_kind, `launcher` or `lab-script`; and
# $elsewhere, which says how to choose another root. Its `unpack_sources DIRECTORY` must put at
# least envkit/onboarding/bootstrap there, with what that imports.
ensure_installed() {
    if is_current "$root/venv" "$1"; then return; fi
    staging='' child='' claim='' pip_bundle=''
    trap clean_up EXIT
    trap 'exit 130' INT TERM HUP
    mkdir -p "$root" 2>/dev/null || cannot_write
    take_lock
    if ! is_current "$root/venv" "$1"; then
        printf 'Installing envkit into %s\n' "$root" >&2
        if is_node_local "$root"; then
            printf 'warning: compute nodes may not see that directory. %s\n' "$elsewhere" >&2
        fi
        # Left by an installation that was killed.
        rm -rf "$root"/staging.?????? 2>/dev/null || true
        find "$root" -maxdepth 1 -name 'broken *' -mmin +60 -exec rmdir {} + || true
        staging=$(mktemp -d "$root/staging.XXXXXX") || cannot_write
        unpack_sources "$staging/source" || cannot_write
        choose_python
        build_venv "$1" "${2:-$staging/source}"
    fi
    clean_up
    trap - EXIT INT TERM HUP
}
