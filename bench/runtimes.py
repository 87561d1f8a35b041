#!/usr/bin/env python3
"""Count the models that each runtime runs right: as exported, after onnxslim, and after us.

    bench/runtimes.py --tool build/bin/onnx-rewrite --work FOLDER MODEL.onnx...

Inputs come from MODEL.npz, as for same_bits.py, and each model gets the fixed shapes of its first
sample. The runtimes are those of this Python environment. With --judge, the judge's folder supplies
the models, their inputs at a batch of 1, and each runtime in an environment of its own.
Results are kept in the work folder by the hash of each file, so a second run repeats only what
has changed. The exit status is 1 if a plain rewrite breaks a model that ran, or if a model that
`check` passes or that we write for a target does not run.
"""

import argparse
import hashlib
import importlib
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from runners import Array, Feed, Runner
from same_bits import outputs_of, own_cases

COLUMNS = ("as exported", "after onnxslim", "after a plain rewrite", "with the target")
RUNTIMES = ("opencv", "opencv5", "tract", "wonnx", "openvino", "mnn", "ncnn", "litert")
# Quantisers turn another runtime's rounding into whole steps.
QUANTIZED_TOLERANCE = 0.03


@dataclass
class Subject:
    name: str
    # The files of all columns but the last, which differs by runtime.
    files: tuple[Path, Path, Path]
    # Given a runtime and a file, says what is wrong there, if anything.
    test: Callable[[str, Path], str | None]


def judge(module: str) -> Any:
    return importlib.import_module(module)


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def with_rewrites(tool: Path, exported: Path) -> tuple[Path, Path, Path]:
    slimmed, plain = (exported.with_suffix(f".{form}.onnx") for form in ("slim", "plain"))
    if not slimmed.exists():
        run(sys.executable, "-m", "onnxslim", exported, slimmed)
    plain.unlink(missing_ok=True)
    run(tool, exported, plain)
    return exported, slimmed, plain


def fault_here(feed: Feed, expected: list[Array], runtime: str, path: Path) -> str | None:
    with Runner(runtime) as runner:
        return runner.fault(path, feed, expected)


def own_subjects(tool: Path, models: list[Path], work: Path) -> Iterator[Subject]:
    for name, path, (feed, *_) in own_cases(models):
        model, exported = onnx.load(path), work / f"{name}.onnx"
        for value in (value for value in model.graph.input if value.name in feed):
            axes = value.type.tensor_type.shape.dim
            for axis, size in zip(axes, feed[value.name].shape, strict=False):
                axis.dim_value = size
        onnx.save(model, exported)
        test = partial(fault_here, feed, outputs_of(exported, [feed]))
        yield Subject(name, with_rewrites(tool, exported), test)


def judges_subjects(tool: Path, models: list[Path], work: Path) -> Iterator[Subject]:
    oracle, loaded = judge("oracle"), map(judge("cases").load, judge("cases").find(models))
    for case in filter(judge("on_runtimes").has_only_numbers, loaded):
        exported = work / f"{case.name}.onnx"
        feed = judge("on_runtimes").freeze(case, exported)
        expected = oracle.open_model(exported).run(None, feed)
        is_quantized = any("Quantize" in name for name in oracle.operators(exported))
        tolerance = QUANTIZED_TOLERANCE if is_quantized else case.tolerance
        test = partial(oracle.fault_on, feed=feed, expected=expected, tolerance=tolerance)
        yield Subject(case.name, with_rewrites(tool, exported), test)


def fault_of(runtime: str, path: Path, subject: Subject) -> str:
    """Empty if the runtime gives the expected outputs."""
    if not path.exists():
        return "not written"
    with path.open("rb") as file:
        record = path.with_name(f"{hashlib.file_digest(file, 'sha1').hexdigest()}.{runtime}")
    if not record.exists():
        record.write_text(subject.test(runtime, path) or "")
    return record.read_text()


def measure(tool: Path, runtime: str, subject: Subject) -> tuple[list[bool], list[str]]:
    """Whether the model runs right in each column, and the promises that were broken."""
    exported, target = subject.files[0], ("--target", runtime)
    fitted = exported.with_name(f"ours.{runtime}.onnx")
    fitted.unlink(missing_ok=True)
    report = json.loads(run(tool, exported, fitted, "--json", "-", *target).stdout or "{}")
    faults, broken = [], []
    for column, path in zip(COLUMNS, (*subject.files, fitted), strict=True):
        faults.append(fault_of(runtime, path, subject))
        if faults[-1] and path.exists():
            is_promised = path == fitted or run(tool, "check", path, *target).returncode == 0
            broken += [f"FALSE: {runtime}, {subject.name} {column}: {faults[-1]}"] * is_promised
    if faults[2] and not faults[0]:
        broken.append(f"HARM: {runtime}, {subject.name}: {faults[2]}")
    reasons = sorted({problem["message"] for problem in report.get("problems", [])})
    marks = " ".join("-" if fault else "+" for fault in faults)
    print(f"{subject.name:<24}{runtime:<9}{marks}", *reasons[:3], faults[-1][:200], flush=True)
    return [not fault for fault in faults], broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tool", type=Path, required=True)
    parser.add_argument("--judge", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--runtimes", type=lambda text: text.split(","), default=RUNTIMES)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.judge:
        sys.path.insert(0, str(arguments.judge))
    arguments.work.mkdir(parents=True, exist_ok=True)

    find = judges_subjects if arguments.judge else own_subjects
    subjects = list(find(arguments.tool, arguments.models, arguments.work))
    rows: dict[str, list[list[bool]]] = {runtime: [] for runtime in arguments.runtimes}
    broken = []
    for subject in subjects:
        for runtime, results in rows.items():
            rights, promises = measure(arguments.tool, runtime, subject)
            results.append(rights)
            broken += promises

    print(f"\n| Of {len(subjects)} models | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|")
    for runtime, results in rows.items():
        counts = (str(sum(column)) for column in zip(*results, strict=True))
        print(f"| {runtime} | {' | '.join(counts)} |")
    print(*broken, sep="\n")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
