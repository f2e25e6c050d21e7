#!/usr/bin/env bash
# Type-checks and lints both programs for macOS. It needs no Apple SDK, since nothing is linked or run.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-apple-darwin
# The dependencies' C code is not compiled.
export CC_aarch64_apple_darwin=true CXX_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true
# A folder of its own, because build scripts run again whenever these variables change.
export CARGO_TARGET_DIR=target/macos

options=()
if [ ! -d "$(rustc --print target-libdir --target $target)" ] && ! timeout 120 rustup target add $target 2>/dev/null; then
    # Without rustup's copy, the standard library is checked from its source.
    version=$(rustc --version | cut -d ' ' -f 2)
    source=$PWD/target/tools/rust-src-$version
    [ -d "$source" ] || micromamba create --quiet --yes --prefix "$source" --channel conda-forge "rust-src=$version"
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source/lib/rustlib/src/rust/library
    options=(-Zbuild-std=std)
fi
cargo clippy ${options[@]+"${options[@]}"} --locked --target $target -p hccd -p hccctl -- -D warnings
