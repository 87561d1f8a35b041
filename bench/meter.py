"""Measures a command's time and peak memory, and prints tables, for the benchmarks beside it."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_TOOL = Path(__file__).resolve().parents[1] / "build" / "bin" / "onnx-rewrite"

# The kernel counts the memory that a process had before exec as part of its peak. So the command
# is started from a bare interpreter, and not from this one, which may have held a whole model.
LAUNCHER = """
import os, resource, signal, sys, time
seconds, limit, size, *command = sys.argv[1:]
began = time.monotonic()
if (pid := os.fork()) == 0:
    os.dup2(2, 1)
    signal.alarm(int(seconds))
    if limit:
        resource.setrlimit(getattr(resource, limit), (int(size), int(size)))
    os.execvp(command[0], command)
_, status, used = os.wait4(pid, 0)
print(os.waitstatus_to_exitcode(status), time.monotonic() - began,
      used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


@dataclass(frozen=True)
class Usage:
    status: int
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str

    def complaint(self) -> str:
        last_lines = " ".join(self.output.splitlines()[-3:])
        return f"exit status {self.status}: {last_lines}"


def measure(
    command: Sequence[str | Path], *, timeout: int = 600, limit: tuple[str, int] = ("", 0)
) -> Usage:
    """`limit` names a resource, such as "RLIMIT_AS", and gives its size."""
    launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, str(timeout), limit[0], str(limit[1])]
    done = subprocess.run(
        [*launch, *command], capture_output=True, check=True, text=True, errors="replace"
    )
    status, seconds, cpu_seconds, peak_kb = done.stdout.split()
    return Usage(int(status), float(seconds), float(cpu_seconds), int(peak_kb) / 1024, done.stderr)


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(titles: Sequence[str]) -> None:
    print_row(titles)
    print("|---" * len(titles) + "|")
