"""Checks the imports of both programs against the table in docs/architecture.md, and that no folder is in a circle."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

TOP = Path(__file__).resolve().parent.parent
PROGRAMS = ["daemon/src", "client/src"]
# The rules of the domain stay pure, so they may name none of these.
IMPURE = re.compile(r"\b(pb::|tokio|tonic|sqlx|rusqlite|std::fs|SystemTime|Instant::now)")


def allowed_imports() -> dict[str, set[str]]:
    """Reads the rows of the table whose first cell is a module and whose last lists what it may use."""
    table = (TOP / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `((?:daemon|client)/src/\w+)(?:/|\.rs)` \|.*\|(.*)\|$", table, re.MULTILINE)
    return {module: set(re.findall(r"`(\w+)`", uses)) for module, uses in rows}


def expand(tokens: list[str], prefix: Module) -> Iterator[Module]:
    """Takes one path or tree of paths off the front of `tokens`, and yields each path in it."""
    while tokens and re.fullmatch(r"\w+|::|\*", tokens[0]):
        word = tokens.pop(0)
        prefix += (word,) if word != "::" else ()
        if word == "::" and tokens[0] == "{":
            while tokens.pop(0) != "}":
                yield from expand(tokens, prefix) if tokens[0] != "}" else ()
            return
    yield prefix


def imports(code: str, module: Module) -> Iterator[Module]:
    """Yields every path into the crate that the code names."""
    for start in re.finditer(r"(?<![\w:])(crate|super)::", code):
        tokens = re.findall(r"\w+|::|\S", code[start.start() :].partition(";")[0] + ";")
        for path in expand(tokens, ()):
            climbs = path.count("super")
            yield path[1:] if path[0] == "crate" else module[:-climbs] + path[climbs:]


def check(program: str, allowed: dict[str, set[str]]) -> Iterator[str]:
    """Yields what is wrong with one program's imports."""
    source = TOP / program
    uses: dict[Module, set[Module]] = {}
    # Tests are left out, whether they are in a file of their own or at the end of one.
    for file in sorted(file for file in source.rglob("*.rs") if file.name != "tests.rs"):
        module = tuple(part for part in file.relative_to(source).with_suffix("").parts if part != "mod")
        code = re.sub(r"//.*", "", re.split(r"#\[cfg\(test\)\]\n(?:pub )?mod tests \{", file.read_text())[0])
        row = allowed.get(f"{program}/{module[0]}")
        if row is None and file.parent != source:
            yield f"{file}: the table has no row for {module[0]}/"
        if module[0] == "domain" and (found := IMPURE.search(code)):
            yield f"{file}: the domain may not use {found[0]}"
        for path in imports(code, module):
            if row is not None and path[0] not in row | {module[0]}:
                yield f"{file}: {module[0]} may not use {path[0]}"
            # The import is an edge between the two siblings at which the paths part.
            depth = next((at for at, (a, b) in enumerate(zip(module, path)) if a != b), None)
            if depth is not None:
                uses.setdefault(module[: depth + 1], set()).add(path[: depth + 1])
    yield from circles(source, uses)


def circles(source: Path, uses: dict[Module, set[Module]]) -> Iterator[str]:
    """Yields each folder that can reach itself through imports. The files of one folder may use each other."""
    for folder in (module for module in uses if source.joinpath(*module).is_dir()):
        reached: set[Module] = set()
        waiting = [folder]
        while waiting:
            user = waiting.pop()
            new = uses.get(user, set()) - reached
            if folder in new:
                yield f"{source.joinpath(*folder)}: it is in a circle of imports with {'/'.join(user)}"
            reached |= new
            waiting += new


def main() -> None:
    allowed = allowed_imports()
    problems = sorted({problem for program in PROGRAMS for problem in check(program, allowed)})
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
