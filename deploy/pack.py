"""Packs programs that were built on this machine as a tarball, a wheel, an npm package and, with dpkg, a .deb.

It prints each file's path. It needs npm and deploy/requirements.txt, and compiles nothing.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from notices import TOP, host, notices, output

PROGRAMS = ["hccd", "hccctl"]
SUMMARY = "locks, tasks and mail for coding agents"
NOTICES = "THIRD-PARTY-NOTICES.txt"
COMPLETIONS = {
    "bash": "bash-completion/completions/hccctl",
    "zsh": "zsh/vendor-completions/_hccctl",
    "fish": "fish/vendor_completions.d/hccctl.fish",
}
# A manylinux wheel may count on these libraries, and the .deb depends on them.
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|util|pthread|gcc_s)|ld-linux[\w-]*)\.so\.\d")


class Release(NamedTuple):
    version: str
    macos: bool
    # As Rust names it: x86_64 or aarch64.
    processor: str
    # The oldest glibc or macOS on which the programs run.
    oldest: tuple[int, int]

    @property
    def machine(self) -> str:
        """Returns the processor as `uname -m` names it."""
        return "arm64" if self.macos and self.processor == "aarch64" else self.processor


def oldest_glibc(programs: list[Path]) -> tuple[int, int]:
    """Returns the newest version of any glibc symbol that the programs use."""
    headers = output("env", "LC_ALL=C", "objdump", "--private-headers", *programs)
    for library in re.findall(r"NEEDED +(\S+)", headers):
        if not SYSTEM_LIBRARY.fullmatch(library):
            sys.exit(f"the programs need {library}, which not every system has")
    # Packed relocations have a name in place of the version that brought them.
    headers = headers.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36")
    return max((int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", headers))


def oldest_macos(programs: list[Path]) -> tuple[int, int]:
    """Returns the deployment target that the linker recorded, in either of its two load commands."""
    commands = output("otool", "-l", *programs)
    found = re.findall(r"(?:minos|LC_VERSION_MIN_MACOSX\s+cmdsize \d+\s+version) (\d+)\.(\d+)", commands)
    major, minor = max((int(major), int(minor)) for major, minor in found)
    # From macOS 11 on, installers accept only whole versions in a wheel's tag.
    return (major + 1, 0) if major >= 11 and minor else (major, minor)


def write(file: Path, contents: str | bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def copy(source: Path, folder: Path) -> None:
    """Copies a file or a tree into a folder, with modes that do not depend on the checkout's."""
    if source.is_dir():
        for child in source.iterdir():
            copy(child, folder / source.name)
    else:
        write(folder / source.name, source.read_bytes())
        (folder / source.name).chmod(0o755 if source.name in PROGRAMS else 0o644)


def fill_prefix(usr: Path, programs: list[Path], man_pages: Path, release: Release) -> None:
    """Lays out all that the tarball and the .deb hold, but the notices."""
    for program in programs:
        copy(program, usr / "bin")
    if not release.macos:
        copy(TOP / "deploy/systemd/hccd.service", usr / "lib/systemd/user")
        copy(TOP / "deploy/systemd/hccd@.service", usr / "lib/systemd/system")
    for name in ["README.md", "CHANGELOG.md", "docs", "deploy/prometheus", "deploy/grafana", "deploy/launchd"]:
        copy(TOP / name, usr / "share/doc/hcc")
    for page in [TOP / "deploy/man/hccd.1", *man_pages.iterdir()]:
        write(usr / f"share/man/man1/{page.name}.gz", gzip.compress(page.read_bytes(), mtime=0))
    for shell, file in COMPLETIONS.items():
        write(usr / "share" / file, ask(usr / "bin/hccctl", "completions", shell))


def ask(hccctl: Path, *arguments: str) -> str:
    """Runs the client without the builder's settings."""
    with tempfile.TemporaryDirectory() as home:
        return subprocess.check_output([hccctl, *arguments], env={"HOME": home}, text=True)


def tarball(usr: Path, work: Path, release: Release) -> Path:
    def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        entry.mtime = int(entry.mtime)
        return entry

    file = work / f"hcc-{release.version}-{'macos-' if release.macos else ''}{release.machine}.tar.gz"
    with tarfile.open(file, "w:gz", compresslevel=6) as archive:
        for folder in sorted(usr.iterdir()):
            archive.add(folder, folder.name, filter=owned_by_root)
    return file


def wheel(usr: Path, work: Path, release: Release) -> Path:
    """Installers copy a wheel's scripts as they are, so no Python runs when a hook does."""
    name, tree = f"hcc-{release.version}", work / "wheel"
    system = "macosx" if release.macos else "manylinux"
    tag = f"py3-none-{system}_{release.oldest[0]}_{release.oldest[1]}_{release.machine}"
    shutil.copytree(usr / "bin", tree / f"{name}.data/scripts")
    info = tree / f"{name}.dist-info"
    copy(usr / "share/doc/hcc" / NOTICES, info / "licenses")
    write(info / "WHEEL", f"Wheel-Version: 1.0\nGenerator: hcc\nRoot-Is-Purelib: false\nTag: {tag}\n")
    fields = f"Name: hcc\nVersion: {release.version}\nSummary: {SUMMARY}\nLicense-File: {NOTICES}\n"
    write(info / "METADATA", f"Metadata-Version: 2.4\n{fields}")
    output(sys.executable, "-m", "wheel", "pack", "--dest-dir", work, tree)
    return work / f"{name}-{tag}.whl"


def npm(usr: Path, work: Path, release: Release) -> Path:
    """npm links to the files that `bin` names, so no Node.js runs when a hook does."""
    tree = work / "npm"
    shutil.copytree(usr / "bin", tree / "bin")
    copy(usr / "share/doc/hcc" / NOTICES, tree)
    system, cpu = "darwin" if release.macos else "linux", {"x86_64": "x64", "aarch64": "arm64"}[release.processor]
    package = {
        # The registry's `hcc` is someone else's, and `npm update -g` would install it in place of this one.
        "name": "hccctl",
        "version": release.version,
        "description": SUMMARY,
        "bin": {program: f"bin/{program}" for program in PROGRAMS},
        "os": [system],
        "cpu": [cpu],
        **({} if release.macos else {"libc": ["glibc"]}),
    }
    write(tree / "package.json", json.dumps(package, indent=2) + "\n")
    packed = output("npm", "pack", "--loglevel=error", "--pack-destination", work, tree)
    return (work / packed).rename(work / f"hcc-{release.version}-{system}-{cpu}.tgz")


def deb(usr: Path, work: Path, release: Release) -> Path:
    architecture = output("dpkg", "--print-architecture")
    control = f"""\
Package: hcc
Version: {release.version}
Architecture: {architecture}
Maintainer: The hcc project
Section: devel
Priority: optional
Installed-Size: {output("du", "-sk", usr).split()[0]}
Depends: libc6 (>= {release.oldest[0]}.{release.oldest[1]}), libgcc-s1, git
Recommends: tmux (>= 3.2)
Description: {SUMMARY}
 Keeps coding agents from overwriting each other's files or doing a task
 twice, on one host or a pair.
"""
    write(usr.parent / "DEBIAN/control", control)
    file = work / f"hcc_{release.version}_{architecture}.deb"
    output("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", usr.parent, file)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with hccd and hccctl")
    parser.add_argument("man_pages", type=Path, help="the folder that hccctl's man_pages example wrote")
    parser.add_argument("packages", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    os.umask(0o022)

    programs, target = [arguments.programs.resolve() / name for name in PROGRAMS], host()
    if not re.fullmatch(r"(x86_64|aarch64)-(unknown-linux-gnu|apple-darwin)", target):
        sys.exit(f"there are no packages for {target}; deploy/install.sh installs without one")
    macos = target.endswith("darwin")
    oldest = oldest_macos(programs) if macos else oldest_glibc(programs)
    release = Release(ask(programs[1], "--version").strip(), macos, target.partition("-")[0], oldest)

    arguments.packages.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        usr = Path(work, "root/usr")
        fill_prefix(usr, programs, arguments.man_pages, release)
        write(usr / "share/doc/hcc" / NOTICES, notices(target))
        for pack in [tarball, wheel, npm, *([deb] if not macos and shutil.which("dpkg-deb") else [])]:
            print(shutil.copy(pack(usr, Path(work), release), arguments.packages))


if __name__ == "__main__":
    main()
