"""Prints a linker script that puts side by side the functions which a start and a first call run.

Usage: python3 order_functions.py BX_MCP LIBCODEX > hot-functions.ld
Both must be `dist` builds with symbols. "Release" in docs/install.md has the commands.

The kernel maps code in windows of 64 KB, so a little code that is spread over the whole binary costs
most of the binary in memory and in page faults. The script names functions without their hashes. A
name that no longer exists is ignored, so a stale script is harmless, and only helps less.

It finds the functions by tracing copies of the two files that have a breakpoint at the start of each.
That needs x86-64 Linux and binutils. The result serves every architecture.
"""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from bisect import bisect
from pathlib import Path

TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
# Follows forks, vforks, threads and execs, and kills them all if this script ends.
OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x100000
INSTRUCTION_POINTER = 128
ALL_THREADS = 0x40000000
BREAKPOINT = 0xCC
# A shorter start of a name would soon match functions that are added later.
MIN_PATTERN = 60
# Long enough for the server to begin watching its plugin dirs, and to scan them again.
IDLE_SECONDS = 0.6

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long] * 4
libc.ptrace.restype = ctypes.c_long


class Traced:
    """A copy of a program or library with a breakpoint at the start of each of Rust's functions."""

    def __init__(self, source: Path, copy: Path) -> None:
        sections = subprocess.check_output(["readelf", "--wide", "--sections", source], text=True)
        [(start, offset)] = re.findall(r" \.text +PROGBITS +(\w+) (\w+)", sections)
        symbols = subprocess.check_output(["nm", "--defined-only", source], text=True)
        # By offset in the file. Functions with the same code share one.
        self.names: dict[int, list[str]] = {}
        for address, name in re.findall(r"^(\w+) [tT] (_R\S+)$", symbols, re.MULTILINE):
            at = int(address, 16) - int(start, 16) + int(offset, 16)
            self.names.setdefault(at, []).append(name)
        self.original = source.read_bytes()
        code = bytearray(self.original)
        for at in self.names:
            code[at] = BREAKPOINT
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(code)
        copy.chmod(0o700)
        self.copy = copy


def locate(thread: int, address: int) -> tuple[str, int]:
    """The line of the process's map that holds an address, and the offset in the mapped file."""
    for line in Path(f"/proc/{thread}/maps").read_text().splitlines():
        start, end = (int(it, 16) for it in line.split()[0].split("-"))
        if start <= address < end:
            return line, address - start + int(line.split()[2], 16)
    return "", 0


def use(server: "subprocess.Popen[bytes]", answers: list[bytes]) -> None:
    """Does what an editor does first."""
    client = {"name": "order-functions", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    read = {"name": "read_file", "arguments": {"path": "file.txt"}}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list", "params": {}},
        {"id": 3, "method": "tools/call", "params": read},
        {"id": 4, "method": "tools/call", "params": read},
    ]
    assert server.stdin
    assert server.stdout
    with server.stdin:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()
            if "id" in message:
                answers.append(server.stdout.readline())
        time.sleep(IDLE_SECONDS)


def trace(server: int, program: Traced, library: Traced) -> set[str]:
    """Returns the names of the functions that run, and removes each breakpoint at its first hit."""
    hit: set[str] = set()
    while True:
        try:
            thread, status = os.waitpid(-1, ALL_THREADS)
        except ChildProcessError:
            return hit
        if not os.WIFSTOPPED(status):
            continue
        if thread == server:
            libc.ptrace(SET_OPTIONS, thread, 0, OPTIONS)
        stop = os.WSTOPSIG(status)
        if stop == signal.SIGTRAP and not status >> 16:
            at = libc.ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1
            mapping, offset = locate(thread, at)
            file = library if "libcodex" in mapping else program
            if offset in file.names:
                hit.update(file.names[offset])
                with open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
                    os.pwrite(memory.fileno(), file.original[offset : offset + 1], at)
                libc.ptrace(POKE_USER, thread, INSTRUCTION_POINTER, at)
        libc.ptrace(CONTINUE, thread, 0, 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop)


def without_hashes(symbol: str) -> str:
    """Takes out what changes with every build: crates' hashes, offsets, and a number at the end."""
    return re.sub(r"(Cs(?=\w{9})|B)[0-9A-Za-z]{1,11}_", r"\1*_", symbol.partition(".")[0])


def without_instantiating_crate(name: str) -> str:
    """Each crate that uses a generic function has a copy of it, whose name ends in that crate's."""
    parts = re.fullmatch(r"(.+)Cs\*_(\d+)(\w+)", name)
    return parts[1] if parts and int(parts[2]) == len(parts[3]) else name


def shortest_pattern(name: str, unused: list[str]) -> str:
    """Keeps as much of a name as tells it from those in `unused`, which is sorted."""
    at = bisect(unused, name)
    neighbours = unused[max(at - 1, 0) : at + 1]
    shared = max(len(os.path.commonprefix([name, other])) for other in neighbours)
    return name[: max(shared + 1, MIN_PATTERN)].rstrip("*") + "*"


def run_session(home: Path, program: Traced, library: Traced) -> set[str]:
    """Returns the functions that one session runs, without their hashes."""
    answers: list[bytes] = []
    Path(home, "file.txt").write_text("the first answer")
    server = subprocess.Popen(
        [program.copy, "start", "--stdio", "--type", "all"],
        cwd=home,
        env={"HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # No other thread is running.
        preexec_fn=lambda: libc.ptrace(TRACE_ME, 0, 0, 0),  # noqa: PLW1509
    )
    client = threading.Thread(target=use, args=(server, answers), daemon=True)
    client.start()
    hit = trace(server.pid, program, library)
    client.join()
    if not answers or b"the first answer" not in answers[-1]:
        sys.exit(f"the server did not read the file; its last answer was {answers[-1:]}")
    return {without_hashes(name) for name in hit}


def names_in(file: Traced) -> set[str]:
    return {without_hashes(name) for names in file.names.values() for name in names}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        program = Traced(Path(sys.argv[1]), home / "bx-mcp")
        library = Traced(Path(sys.argv[2]), home / "plugins/codex/libcodex.so")
        from_file = run_session(home, program, library)
        library.copy.unlink()
        # This fills the cache, as a user's first start does.
        run_session(home, program, library)
        usual = run_session(home, program, library)
    every = names_in(program) | names_in(library)
    # Which copy of a generic function runs differs from build to build, so the others stay close.
    generic = {without_instantiating_crate(name) for name in usual} - usual
    copies = {name for name in every if without_instantiating_crate(name) in generic}
    print("/* Written by order_functions.py, which says what it is for. */")
    print("SECTIONS { .text.hot : {")
    # What only a plugin in a file needs comes last, so that a usual start maps none of it.
    for group, taken in [(usual, set()), (generic, copies), (from_file - usual, copies)]:
        others = sorted(every - usual - taken - group)
        patterns = sorted({shortest_pattern(name, others) for name in group})
        # The section of a function that is marked as cold starts with `.text.unlikely`.
        print("*(", *(f".text*.{pattern}" for pattern in patterns), ")", sep="\n")
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main()
