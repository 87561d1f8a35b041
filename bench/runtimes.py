#!/usr/bin/env python3
"""Count the models that each runtime runs right: as exported, after onnxslim, and after us.

    bench/runtimes.py --tool build/bin/onnx-rewrite --judge JUDGE --work FOLDER FOLDER_OR_MODEL...

JUDGE is the folder of the judge's `cases.py` and `oracle.py`, which load each model and choose its
inputs. Every model gets the first of its listed shapes, at a batch of 1, in all three columns.
Results are kept in the work folder by the hash of each file, so a second run repeats only what
has changed. The exit status is 1 if `check` passes a model that does not run, or if we write one.
"""

import argparse
import hashlib
import importlib
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from runners import Array, Feed, Runner

COLUMNS = ("as exported", "after onnxslim", "after onnx-rewrite")
RUNTIMES = ("opencv", "opencv5", "tract", "wonnx")


@dataclass
class Subject:
    name: str
    exported: Path
    slimmed: Path
    feed: Feed
    expected: list[Array]


def fix_shapes(case: Any, path: Path) -> dict[str, list[int]]:
    """Saves the model with static inputs, and changes nothing else."""
    model = onnx.load(case.model)
    shapes = {}
    for value in model.graph.input:
        if value.name not in case.shapes[0]:
            continue
        axes = value.type.tensor_type.shape.dim
        shapes[value.name] = sizes = list(case.shapes[0][value.name])
        if not axes[0].HasField("dim_value"):
            sizes[0] = 1
        for axis, size in zip(axes, sizes, strict=True):
            axis.dim_value = size
    if not path.exists():
        onnx.save(model, path)
    return shapes


def prepare(case: Any, oracle: Any, work: Path) -> Subject:
    exported, slimmed = work / f"{case.name}.onnx", work / f"{case.name}.slim.onnx"
    feed = oracle.draw_inputs(case, fix_shapes(case, exported), 0)
    if not slimmed.exists():
        command = [sys.executable, "-m", "onnxslim", str(exported), str(slimmed)]
        subprocess.run(command, capture_output=True, check=False)
    with Runner("onnxruntime") as reference:
        expected = reference.run(case.reference or exported, feed)
    if isinstance(expected, str):
        raise SystemExit(f"ONNX Runtime does not run {case.name}: {expected}")
    return Subject(case.name, exported, slimmed, feed, expected)


def fault_of(runtime: str, path: Path, subject: Subject) -> str:
    """Empty if the runtime gives the expected outputs."""
    with path.open("rb") as file:
        record = path.with_name(f"{hashlib.file_digest(file, 'sha1').hexdigest()}.{runtime}")
    if not record.exists():
        with Runner(runtime) as runner:
            record.write_text(runner.fault(path, subject.feed, subject.expected) or "")
    return record.read_text()


def measure(tool: Path, runtime: str, subject: Subject) -> tuple[list[bool], list[str]]:
    """Whether the model runs right in each column, and the promises that were broken."""

    def run_tool(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
        command: list[str | Path] = [tool, *arguments, "--target", runtime]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    ours = subject.exported.with_name(f"ours.{runtime}.onnx")
    ours.unlink(missing_ok=True)
    report = json.loads(run_tool(subject.exported, ours, "--json", "-").stdout)
    faults, broken = [], []
    for column, path in zip(COLUMNS, (subject.exported, subject.slimmed, ours), strict=True):
        faults.append(fault_of(runtime, path, subject) if path.exists() else "not written")
        if path.exists() and faults[-1] and run_tool("check", path).returncode == 0:
            broken.append(f"{runtime}, {subject.name} {column}: check passes, but {faults[-1]}")
    reasons = sorted({problem["message"] for problem in report["problems"]})
    marks = " ".join("-" if fault else "+" for fault in faults)
    print(f"{subject.name:<24}{runtime:<9}{marks}", *reasons[:3], faults[-1][:200], flush=True)
    return [not fault for fault in faults], broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tool", type=Path, required=True)
    parser.add_argument("--judge", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--runtimes", type=lambda text: text.split(","), default=RUNTIMES)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.judge))
    cases, oracle = importlib.import_module("cases"), importlib.import_module("oracle")
    arguments.work.mkdir(parents=True, exist_ok=True)

    sources = cases.find(arguments.models)
    rows: dict[str, list[list[bool]]] = {runtime: [] for runtime in arguments.runtimes}
    broken = []
    for source in sources:
        subject = prepare(cases.load(source), oracle, arguments.work)
        for runtime, results in rows.items():
            rights, promises = measure(arguments.tool, runtime, subject)
            results.append(rights)
            broken += promises

    print(f"\n| Of {len(sources)} models | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for runtime, results in rows.items():
        counts = (str(sum(column)) for column in zip(*results, strict=True))
        print(f"| {runtime} | {' | '.join(counts)} |")
    print(*broken, sep="\n")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
