#!/usr/bin/env python3
"""Writes the linker scripts in deploy/code-order, which put the functions that usual work runs side by side.

A process pays for each part of its program that it touches, in time for a hook and in memory for the daemon. A stale
list only costs speed. This needs valgrind 3.21 or later, and a release build with its symbols:

    CARGO_PROFILE_RELEASE_STRIP=false deploy/build.sh && deploy/order-code.py target/release
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

# A prefix may also match this much code that did not run. That keeps the lists short.
SPARE_BYTES = 1_000
# A wildcard can skip any text, so a prefix goes on this far after one.
LITERAL_END = 24


class Profiler:
    """Runs the two programs under callgrind, in a scratch home with one repository."""

    def __init__(self, programs: Path, scratch: Path) -> None:
        self.programs, self.scratch, self.repo = programs, scratch, scratch / "repo"
        self.env = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": str(scratch),
            "HCC_HOME": str(scratch / "hcc"),
            "HCC_NO_AUTOSTART": "1",
            "CLAUDE_PID": str(os.getpid()),
        }
        (self.repo / "docs").mkdir(parents=True)
        (self.repo / "a.rs").write_text("x\n")
        (self.repo / ".gitignore").write_text("target\n")
        commit = "-c user.name=hcc -c user.email=hcc@example.com commit --quiet --message start"
        for line in ["init --quiet", "remote add origin https://example.com/repo.git", "add .", commit]:
            subprocess.run(["git", *line.split()], cwd=self.repo, env=self.env, check=True)

    def command(self, group: str, program: str, *arguments: str) -> list[str]:
        options = ["--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        profile = f"--callgrind-out-file={self.scratch}/{group}.%p"
        return [shutil.which("valgrind") or "valgrind", *options, profile, str(self.programs / program), *arguments]

    def client(self, group: str, line: str, text: str = "", **variables: str) -> None:
        command = self.command(group, "hccctl", *line.split())
        env = self.env | variables
        subprocess.run(command, cwd=self.repo, env=env, input=text.encode(), stdout=subprocess.DEVNULL, check=True)

    def hook(self, event: str, **fields: object) -> None:
        payload = {"session_id": "s", "transcript_path": "/dev/null", "cwd": str(self.repo), "hook_event_name": event}
        self.client("hook", "hook --provider claude", json.dumps(payload | fields), HCC_PEER="agent")

    def functions(self, group: str) -> set[str]:
        profiles = "".join(path.read_text() for path in self.scratch.glob(f"{group}.*"))
        return set(re.findall(r"^fn=([\w$.]+)", profiles, re.MULTILINE))


def work_as_a_person(profiler: Profiler) -> None:
    for line in ["msg send --from me --to agent --body hello", "msg inbox --peer other", "lock list", "status"]:
        profiler.client("command", line)
    for line in ["lock acquire b.rs", "lock release b.rs", "lock acquire docs", "task create --title t", "task next"]:
        profiler.client("command", f"{line} --peer other")


def work_as_an_agent(profiler: Profiler, turn: int) -> None:
    profiler.hook("SessionStart", source="startup")
    profiler.hook("UserPromptSubmit", prompt="Port the parser")
    file = profiler.repo / "a.rs"
    tools = {
        "Write": {"file_path": str(file), "content": "x\n"},
        "Read": {"file_path": str(file)},
        "Bash": {"command": "cd . && sed -i 's/x/y/' \"a.rs\" > /dev/null; git status 2>&1 | tail"},
    }
    for name, given in tools.items():
        call = {"tool_name": name, "tool_input": given, "tool_use_id": f"{name}-{turn}"}
        profiler.hook("PreToolUse", **call)
        file.write_text(f"{name}\n")
        profiler.hook("PostToolUse", **call, tool_response={})
    # Another peer has locked this file.
    profiler.hook("PreToolUse", tool_name="Write", tool_input={"file_path": str(profiler.repo / "docs/a.md")})
    profiler.hook("Stop")


def do_usual_work(profiler: Profiler) -> None:
    joins = [f"join --peer other --pid {os.getppid()}", "join --peer agent"]
    for line in ["init", *joins, "peer start terminal -- cat", "peer list"]:
        profiler.client("setup", line)
    # Code is slow the first time that valgrind runs it, so the first hooks run out of time.
    for turn in range(3):
        work_as_a_person(profiler)
        work_as_an_agent(profiler, turn)


def pattern(function: str) -> str:
    """Returns a function's mangled name with wildcards for what differs between builds: hashes and offsets."""
    if function.startswith("_R"):
        name = re.sub(r"Cs[0-9a-zA-Z]+_", "Cs*_", function.split(".")[0])
        return re.sub(r"B([0-9a-zA-Z]{1,2})_", lambda offset: f"B{'?' * len(offset[1])}_", name)
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h", function)


def sizes(program: Path) -> Counter[str]:
    """Returns how many bytes of code have each pattern."""
    total: Counter[str] = Counter()
    for line in subprocess.check_output(["nm", "--print-size", "--defined-only", program], text=True).splitlines():
        match line.split():
            case [_, size, "t" | "T", function]:
                total[pattern(function)] += int(size, 16)
    return total


def prefixes(names: list[str], size: Counter[str], wanted: set[str], shortest: int = 4) -> Iterator[str]:
    """Yields short prefixes that together cover the wanted ones among the sorted names, and little else."""
    for start, group in groupby(names, key=lambda name: name[:shortest]):
        members = list(group)
        if wanted.isdisjoint(members):
            continue
        spare = sum(size[name] for name in members if name not in wanted)
        if len(members) == 1:
            yield members[0][: shortest + LITERAL_END] if "*" in start else start
        elif spare <= SPARE_BYTES and "*" not in start[-LITERAL_END:]:
            yield start
        else:
            yield from prefixes(members, size, wanted, len(os.path.commonprefix(members)) + 1)


def write_script(program: Path, groups: list[set[str]]) -> None:
    """Writes the groups in their order. The C library is first, since a process starts there."""
    size, lines = sizes(program), ["*crt*.o(.text .text.*) *libc.a:*(.text .text.*) *libm*.a:*(.text .text.*)"]
    for group in groups:
        wanted = set(map(pattern, group))
        found = list(prefixes(sorted(size), size, wanted))
        lines += [f"*(.text.{prefix}* .text.unlikely.{prefix}*)" for prefix in found]
        size = Counter({name: size[name] for name in size if not name.startswith(tuple(found))})
    head = ["/* Written by deploy/order-code.py. */", "SECTIONS { .text.usual : {"]
    script = Path(__file__).parent / "code-order" / f"{program.name}.ld"
    script.write_text("\n".join([*head, *lines, "} } INSERT BEFORE .text;", ""]))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        profiler = Profiler(Path(sys.argv[1]).resolve(), Path(scratch))
        with subprocess.Popen(profiler.command("daemon", "hccd"), env=profiler.env) as daemon:
            try:
                while daemon.poll() is None and not Path(scratch, "hcc/hccd.sock").exists():
                    time.sleep(0.1)
                do_usual_work(profiler)
                profiler.client("setup", "peer stop terminal --kill")
            finally:
                daemon.terminate()
        write_script(profiler.programs / "hccctl", [profiler.functions("hook"), profiler.functions("command")])
        write_script(profiler.programs / "hccd", [profiler.functions("daemon")])


if __name__ == "__main__":
    main()
