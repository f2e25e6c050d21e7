"""Prints the third-party notices for both programs, as built for the Rust target that is named, or for this machine."""

from __future__ import annotations

import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

TOP = Path(__file__).resolve().parent.parent
CONSOLE = TOP / "daemon/console"
# It is matched against a file's path in its crate, so that the licences of bundled C are found too.
LEGAL = re.compile(r"(^|/)((un)?licen[cs]e|copying|copyright|notice|authors)", re.IGNORECASE)
SOURCE_CODE = {".rs", ".c", ".h", ".py", ".sh"}

HEADING = """\
Third-party notices for hccd and hccctl on {target}

The programs contain the works below, unchanged. Each names its licence and the numbers of its texts, which follow the
list. `cargo vendor` in hcc's source fetches the source code of every crate, including those under the MPL.
"""
GLIBC = """\
hccctl is linked statically with the GNU C Library, and hccd uses the system's copy. The library and its use are
covered by the GNU Lesser General Public License. To link hccctl with a changed library, install that library and run
deploy/build.sh in hcc's source. Section 6 of the licence requires whoever distributes hccctl to make that source and
the library's available with it, and to permit changes for the user's own use and reverse engineering to debug them.
hccctl also contains parts of libgcc, under the GCC Runtime Library Exception."""


class Work(NamedTuple):
    name: str
    licence: str
    remark: str
    texts: list[str]


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=TOP, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def host() -> str:
    return output("rustc", "--print", "host-tuple")


def read(file: Path) -> str:
    if not file.is_file():
        sys.exit(f"the third-party notices need {file}, which is missing")
    return file.read_text(encoding="utf-8", errors="replace").strip("\n")


def linked_crates(target: str) -> list[dict[str, Any]]:
    """Returns the metadata of other people's crates in the programs. Only `cargo tree` knows which features are on."""
    options = ["--edges=normal,no-proc-macro", "--prefix=none", f"--target={target}"]
    tree = output("cargo", "tree", "--quiet", "--locked", "-p", "hccd", "-p", "hccctl", *options)
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    options = ["--format-version=1", f"--filter-platform={target}"]
    metadata = json.loads(output("cargo", "metadata", "--quiet", "--locked", *options))
    known = {(crate["name"], crate["version"]): crate for crate in metadata["packages"]}
    return [known[key] for key in sorted(linked) if known[key]["id"] not in metadata["workspace_members"]]


def crate_works(crate: dict[str, Any], standard_texts: Path) -> Iterator[Work]:
    """Yields a crate, and any C library in it that has no licence file of its own."""
    name, licence, folder = f"{crate['name']} {crate['version']}", crate["license"], Path(crate["manifest_path"]).parent
    if not licence:
        sys.exit(f"{name} names no licence")
    files = [file for file in sorted(folder.rglob("*")) if LEGAL.search(file.relative_to(folder).as_posix())]
    files = [file for file in files if file.is_file() and file.suffix not in SOURCE_CODE]
    remark = crate["repository"] or ""
    if all(file.name.lower().startswith(("notice", "authors")) for file in files):
        # Some crates are published without their licence, so the standard text of one that they offer stands in.
        offered = [standard_texts / f"{choice}.txt" for choice in re.split(r" OR |/", licence)]
        standard = [file for file in offered if file.exists()]
        if " AND " in licence or not standard:
            sys.exit(f"{name} comes without the text of its licence, {licence}")
        files.append(standard[0])
        remark += f"\nBy {', '.join(crate['authors']) or 'its contributors'}. It has no licence file of its own."
    yield Work(name, licence, remark, [read(file) for file in files])
    if crate["name"] == "libsqlite3-sys":
        header = read(folder / "sqlite3/sqlite3.h")
        version = re.findall(r'#define SQLITE_VERSION +"(.+)"', header)[0]
        yield Work(f"SQLite {version}", "public domain", "", [header.partition("*****")[0]])


def standard_library(documents: Path) -> Work:
    """Takes the toolchain's own notices. They hold the texts for its dependencies, but only name those for its code."""
    page = read(documents / "COPYRIGHT-library.html")
    text = re.sub(r"\n\s*\n", "\n\n", html.unescape(re.sub(r"<[^>]+>", "", page))).strip()
    own = page.partition('id="out-of-tree-dependencies"')[0]
    named = [read(file) for file in sorted(documents.glob("licenses/*.txt")) if file.stem in own]
    version = output("rustc", "--version").split()[1]
    return Work(f"The Rust standard library {version}", "MIT OR Apache-2.0", "", [text, *named])


def glibc() -> Work:
    """Takes the notices of the C library that is installed, from where Debian or Fedora keeps them."""
    if Path("/usr/share/doc/libc6-dev/copyright").exists():
        version = output("dpkg-query", "--show", "--showformat=${Version}\n", "libc6-dev").split()[0]
        files = [Path("/usr/share/doc/libc6-dev/copyright"), Path("/usr/share/common-licenses/LGPL-2.1")]
    else:
        version = output("getconf", "GNU_LIBC_VERSION").split()[1]
        files = [Path("/usr/share/licenses/glibc", name) for name in ("LICENSES", "COPYING.LIB")]
    return Work(f"The GNU C Library {version}", "LGPL-2.1-or-later", GLIBC, [read(file) for file in files])


def npm_works() -> list[Work]:
    """Takes the licence of each package that the console bundles, and the comments that name more holders."""
    locked = json.loads(read(CONSOLE / "package-lock.json"))["packages"]
    works = []
    for path, package in locked.items():
        name = path.removeprefix("node_modules/")
        # The bundler leaves none of its own code in the bundle.
        if not path or package.get("dev") or name.removeprefix("@").startswith("esbuild"):
            continue
        texts = [read(CONSOLE / path / "LICENSE")]
        for bundle in sorted((CONSOLE / path).glob("lib/*.mjs")):
            texts += re.findall(r"\A(?:/\*.*?\*/\s*)+", read(bundle), re.DOTALL)
        works.append(Work(f"{name} {package['version']}", package["license"], "", texts))
    return works


def notices(target: str) -> str:
    """Lists the works, and then each distinct text once."""
    documents = Path(output("rustc", "--print", "sysroot"), "share/doc/rust")
    works = [glibc()] if "linux-gnu" in target else []
    works += [standard_library(documents), *npm_works()]
    works += [work for crate in linked_crates(target) for work in crate_works(crate, documents / "licenses")]
    numbers: dict[str, int] = {}
    parts = [HEADING.format(target=target)]
    for work in works:
        texts = ", ".join(f"[{numbers.setdefault(text, len(numbers) + 1)}]" for text in dict.fromkeys(work.texts))
        parts.append(f"{work.name}: {work.licence} {texts}\n{work.remark.strip()}".strip() + "\n")
    parts += [f"{f' [{number}] ':=^120}\n\n{text}\n" for text, number in numbers.items()]
    return "\n".join(parts)


if __name__ == "__main__":
    sys.stdout.write(notices(sys.argv[1] if sys.argv[1:] else host()))
