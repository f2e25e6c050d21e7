#!/usr/bin/env bash
# Builds a tarball and, where dpkg is installed, a .deb, in target/packages. PROFILE=dev skips optimising.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

profile=${PROFILE:-release}
target=${CARGO_TARGET_DIR:-target}
built=$target/${profile/#dev/debug}
# The daemon embeds xterm.js.
. tests/needs.sh
need_packages daemon/console >&2
deploy/build.sh
version=$("$built/hccctl" --version)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
usr=$stage/usr
install -D -m 755 -t "$usr/bin" "$built/hccd" "$built/hccctl"
install -D -m 644 -t "$usr/lib/systemd/user" deploy/systemd/hccd.service
install -D -m 644 -t "$usr/lib/systemd/system" deploy/systemd/hccd@.service
install -D -m 644 -t "$usr/share/man/man1" deploy/man/hccd.1
install -D -m 644 -t "$usr/share/doc/hcc" README.md CHANGELOG.md
cp -R docs deploy/prometheus deploy/grafana deploy/launchd "$usr/share/doc/hcc"
for library in xterm addon-fit; do
    install -m 644 "daemon/console/node_modules/@xterm/$library/LICENSE" "$usr/share/doc/hcc/LICENSE.$library"
done
cargo run --quiet --locked -p hccctl --example man_pages -- "$usr/share/man/man1"
gzip -9n "$usr"/share/man/man1/*
for completion in bash:bash-completion/completions/hccctl zsh:zsh/vendor-completions/_hccctl \
    fish:fish/vendor_completions.d/hccctl.fish; do
    env -i HOME="$stage" "$built/hccctl" completions "${completion%%:*}" |
        install -D -m 644 /dev/stdin "$usr/share/${completion#*:}"
done

mkdir -p "$target/packages"
tarball=$target/packages/hcc-$version-$(uname -m).tar.gz
tar -czf "$tarball" --owner=0 --group=0 -C "$usr" bin lib share
echo "$tarball"

command -v dpkg-deb >/dev/null || exit 0
chmod 755 "$stage"
mkdir "$stage/DEBIAN"
cat >"$stage/DEBIAN/control" <<CONTROL
Package: hcc
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The hcc project
Section: devel
Priority: optional
Installed-Size: $(du -sk "$usr" | cut -f1)
Depends: libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d' ' -f2)), libgcc-s1, git
Recommends: tmux (>= 3.2)
Description: locks, tasks and mail for coding agents
 Keeps Claude Code, Codex and Gemini CLI from overwriting each other's files
 or doing a task twice, on one host or a pair.
CONTROL
deb=$target/packages/hcc_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group -Zgzip --build "$stage" "$deb" >/dev/null
echo "$deb"
