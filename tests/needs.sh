# shellcheck shell=bash
# Sourced by the scripts that need programs from the system.

PATH=$PATH:/usr/sbin:/sbin
missing=()

# PROGRAM DEBIAN_PACKAGE
need_program() {
    command -v "$1" >/dev/null || missing+=("$2")
}

# Debian keeps the server's programs off the PATH.
need_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need_program initdb postgresql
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

# Puts a program from outside the system's folders in target/tools/bin: the one on the PATH, else conda-forge's.
# PROGRAM [CONDA_PACKAGE]
need_tool() {
    [ ! -x "target/tools/bin/$1" ] || return 0
    mkdir -p target/tools/bin
    if command -v "$1" >/dev/null; then
        ln -sf "$(command -v "$1")" target/tools/bin/
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/target/tools/$1" --channel conda-forge "${2:-$1}"
        ln -sf "../$1/bin/$1" target/tools/bin/
    else
        echo "please install $1, or micromamba to fetch it" >&2
        exit 1
    fi
}

# Installs one version of a program from conda-forge in target/tools/NAME-VERSION.
# NAME VERSION
need_version() {
    [ ! -d "target/tools/$1-$2/bin" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "please install micromamba, to fetch $1 $2" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$PWD/target/tools/$1-$2" --channel conda-forge "$1=$2"
}

# For each folder, the npm packages of its lock file.
need_packages() {
    for folder in "$@"; do
        cmp -s "$folder/package-lock.json" "$folder/node_modules/.installed" ||
            (cd "$folder" && npm ci --no-audit --no-fund && cp package-lock.json node_modules/.installed)
    done
}
