#!/usr/bin/env python3
"""Shows how time and memory grow with ten times the nodes, for many shapes of graph.

Each graph is rewritten at --nodes and at a tenth of that, with and without verification, on one
thread. Time is processor time. The smaller graph is run before and after the larger, and its mean
counts. Of several rounds, the one with the median ratio is shown. Exits 1 if a run fails or a ratio
is over --limit.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import mean

import onnx
from meter import DEFAULT_TOOL, Usage, measure, print_header, print_row
from scale_graphs import GRAPHS, QUADRATIC_TO_RUN, make_model

MODES = {"none": ["--verify", "none"], "verified": []}


def run_round(models: list[Path], mode: str, options: argparse.Namespace) -> tuple[Usage, Usage]:
    """Short runs vary the most, and a machine's speed drifts, so they surround the long one."""

    def run(model: Path) -> Usage:
        command = [options.tool, model, model.with_suffix(".out"), "--threads", "1", *MODES[mode]]
        return measure(command, timeout=options.timeout)

    small, large = models
    runs = [run(model) for model in (small, small, large, small, small)]
    long_run = runs.pop(2)
    worst = max(runs, key=lambda usage: abs(usage.status))
    return replace(worst, cpu_seconds=mean(usage.cpu_seconds for usage in runs)), long_run


def compare(name: str, folder: Path, options: argparse.Namespace) -> bool:
    models = [folder / "small.onnx", folder / "large.onnx"]
    for model, nodes in zip(models, (options.nodes // 10, options.nodes), strict=True):
        onnx.save(make_model(name, nodes), model)
    cells = [f"`{name}`"]
    passed = True
    for mode in options.modes:
        if mode == "verified" and name in QUADRATIC_TO_RUN:
            cells += ["not run", "not run"]
            continue
        rounds = [run_round(models, mode, options) for _ in range(options.rounds)]
        if failed := next((run for pair in rounds for run in pair if run.status != 0), None):
            print(f"{name}, {mode}: {failed.complaint()}", file=sys.stderr)
            cells += ["failed", "failed"]
            passed = False
            continue
        rounds.sort(key=lambda pair: pair[1].cpu_seconds / pair[0].cpu_seconds)
        small, large = rounds[len(rounds) // 2]
        time, memory = large.cpu_seconds / small.cpu_seconds, large.peak_mb / small.peak_mb
        cells.append(f"{large.cpu_seconds:.2f} s ({time:.1f})")
        cells.append(f"{large.peak_mb:.0f} MB ({memory:.1f})")
        passed &= max(time, memory) <= options.limit
    print_row(cells)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", help=", ".join(GRAPHS))
    parser.add_argument("--tool", type=Path, default=DEFAULT_TOOL, help="the onnx-rewrite binary")
    parser.add_argument("--nodes", type=int, default=200_000, help="of the larger graph")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--limit", type=float, default=12, help="the largest acceptable ratio")
    parser.add_argument("--timeout", type=int, default=120, help="in seconds, for each run")
    options = parser.parse_args()
    if unknown := set(options.graphs) - set(GRAPHS):
        parser.error(f"no such graph: {', '.join(sorted(unknown))}")

    print(f"At {options.nodes:,} nodes, and in brackets over that at {options.nodes // 10:,}:\n")
    print_header(
        ["Graph", *(f"{what}, {mode}" for mode in options.modes for what in ("Time", "Memory"))]
    )
    with tempfile.TemporaryDirectory() as folder:
        results = [compare(name, Path(folder), options) for name in options.graphs or GRAPHS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
