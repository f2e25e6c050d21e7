# shellcheck shell=bash
# Sourced by the scripts that need programs from the system.

PATH=$PATH:/usr/sbin:/sbin
missing=()

# PROGRAM DEBIAN_PACKAGE
need_program() {
    command -v "$1" >/dev/null || missing+=("$2")
}

install_needs() {
    if ! command -v cargo >/dev/null; then
        echo "cargo is missing; install Rust from https://rustup.rs" >&2
        exit 1
    fi
    [ ${#missing[@]} != 0 ] || return 0
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "please install: ${missing[*]} (these are Debian's package names)" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}
