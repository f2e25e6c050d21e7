#!/usr/bin/env bash
# Runs rustc for cargo, with the settings that make the programs quick to start on Linux.

# hccctl starts for every tool call of every agent, and loading libraries and relocating would be a third of its time.
[ "${CARGO_BIN_NAME:-}" != hccctl ] || set -- "$@" -Ctarget-feature=+crt-static -Crelocation-model=static

# The functions that usual work runs are put side by side; see order-code.py. Only this mangling tells the forms of a
# generic function apart by name.
[ -z "${CARGO_CRATE_NAME:-}" ] || set -- "$@" -Csymbol-mangling-version=v0
script=$(dirname "$0")/code-order/${CARGO_BIN_NAME:-}.ld
ordered=(-Clink-arg=-T -Clink-arg="$script")

# Links an empty program as this one will be linked, since mold and gold cannot read the script.
linker_reads_script() {
    local options=() argument scratch status
    for argument in "$@"; do
        case ${argument#-C} in linker* | link-*) options+=("-C${argument#-C}") ;; esac
    done
    scratch=$(mktemp -d) || return
    echo 'fn main() {}' | "$1" - -o "$scratch/empty" "${options[@]}" "${ordered[@]}" 2>/dev/null
    status=$?
    rm -r "$scratch"
    return $status
}

if [ -f "$script" ] && linker_reads_script "$@"; then
    set -- "$@" "${ordered[@]}"
fi
exec "$@"
