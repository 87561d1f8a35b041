#!/usr/bin/env python3
"""Convert models to another opset and back to their own, and judge both results by ONNX Runtime.

    bench/opset_round_trip.py --tool build/bin/onnx-rewrite --judge JUDGE FOLDER_OR_MODEL...

JUDGE is the folder of the judge's `cases.py` and `oracle.py`, which load each model, choose its
inputs and compare the outputs. The exit status is 1 if any conversion is refused or wrong.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx


def opset_of(path: Path) -> int:
    imports = onnx.load(path, load_external_data=False).opset_import
    return next(int(entry.version) for entry in imports if entry.domain in ("", "ai.onnx"))


def convert(tool: Path, source: Path, target: Path, opset: int, oracle: Any) -> tuple[bool, str]:
    """Whether the result is right, and the tool's verdict or what went wrong."""
    flags = ["--opset", str(opset), "--threads", "1", "--json", "-"]
    process = subprocess.run(
        [tool, source, target, *flags], capture_output=True, text=True, check=False
    )
    if process.returncode != 0:
        return False, " ".join(process.stderr.split())[:300]
    if (written := opset_of(target)) != opset:
        return False, f"has opset {written}"
    fault = oracle.fault(target)
    return fault is None, fault or json.loads(process.stdout)["verification"]["verdict"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tool", type=Path, required=True)
    parser.add_argument("--judge", type=Path, required=True)
    parser.add_argument("--opset", type=int, default=23)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.judge))
    cases, oracles = importlib.import_module("cases"), importlib.import_module("oracle")

    sources, right = cases.find(arguments.models), 0
    for source in sources:
        case = cases.load(source)
        oracle, own = oracles.Oracle(case), opset_of(case.model)
        with tempfile.TemporaryDirectory() as folder:
            there, back = Path(folder, "there.onnx"), Path(folder, "back.onnx")
            is_right, outcome = convert(arguments.tool, case.model, there, arguments.opset, oracle)
            line = f"{case.name:<24} {own} -> {arguments.opset}: {outcome}"
            if is_right:
                is_right, outcome = convert(arguments.tool, there, back, own, oracle)
                line += f"; -> {own}: {outcome}"
        right += is_right
        print("ok   " if is_right else "WRONG", line, flush=True)
    print(f"{right} of {len(sources)} models are right both times")
    return int(right != len(sources))


if __name__ == "__main__":
    sys.exit(main())
