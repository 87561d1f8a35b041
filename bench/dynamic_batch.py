#!/usr/bin/env python3
"""Freeze models to batch 1 with onnxslim, free them with --dynamic-batch, and check the result.

    bench/dynamic_batch.py --tool build/bin/onnx-rewrite FOLDER_OR_MODEL...

A dynamic first axis becomes 1. Other dynamic axes get the sizes given with --dim, or else 128. In
ONNX Runtime, the freed model must give at batches 1, 2 and 5 what the frozen one gives for each
sample. A refusal is a fault if it names no node, or if the original shows independent samples.
A model is "broken" if it does not run once frozen. The exit status is 1 if there is any fault.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

BATCHES = (1, 2, 5)
DEFAULT_SIZE = 128
# Integer inputs stay below this or, if a model refuses that, below 2.
TOKEN_COUNT = 100

Feed = dict[str, np.ndarray]
Results = list[np.ndarray]


def open_model(path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def inputs_of(path: Path) -> dict[str, onnx.TypeProto.Tensor]:
    graph = onnx.load(path, load_external_data=False).graph
    defaults = {tensor.name for tensor in graph.initializer}
    return {
        value.name: value.type.tensor_type for value in graph.input if value.name not in defaults
    }


def frozen_shape(tensor: onnx.TypeProto.Tensor, dims: dict[str, int]) -> list[int]:
    return [
        axis.dim_value
        if axis.dim_value > 0
        else dims.get(axis.dim_param, DEFAULT_SIZE if position else 1)
        for position, axis in enumerate(tensor.shape.dim)
    ]


def freeze(model: Path, frozen: Path, shapes: dict[str, list[int]]) -> None:
    sizes = [f"{name}:{','.join(map(str, shape))}" for name, shape in shapes.items() if shape]
    command = [sys.executable, "-m", "onnxslim", model, frozen, "--input-shapes", *sizes]
    subprocess.run(list(map(str, command)), capture_output=True, check=True)


def draw_samples(frozen: Path, integer_end: int) -> list[Feed]:
    random = np.random.default_rng(0)
    samples: list[Feed] = [{} for _ in range(max(BATCHES))]
    for name, tensor in inputs_of(frozen).items():
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = frozen_shape(tensor, {})
        end = 2 if "mask" in name or "type" in name or dtype.kind == "b" else integer_end
        for sample in samples:
            data = (
                random.normal(size=shape) if dtype.kind == "f" else random.integers(0, end, shape)
            )
            sample[name] = np.asarray(data).astype(dtype)
    return samples


def accepted_samples(frozen: Path, session: ort.InferenceSession) -> list[Feed]:
    try:
        samples = draw_samples(frozen, TOKEN_COUNT)
        session.run(None, samples[0])
    except Exception:  # ONNX Runtime's errors share no narrower base class.
        samples = draw_samples(frozen, 2)
        session.run(None, samples[0])
    return samples


def agrees(parts: Results, whole: np.ndarray) -> bool:
    """Whether `whole` is the parts joined on the axis that grew or, if none did, each of them."""
    grown = [axis for axis, size in enumerate(parts[0].shape) if whole.shape[axis] != size]
    for expected in [np.concatenate(parts, grown[0])] if grown else parts:
        if expected.shape != whole.shape or expected.dtype != whole.dtype:
            return False
        rtol = {"float16": 1e-2, "float32": 1e-3, "float64": 1e-3}.get(expected.dtype.name, 0)
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        if not np.allclose(whole, expected, rtol, rtol / 10 * scale, equal_nan=True):
            return False
    return True


def difference(model: Path, reference: ort.InferenceSession, samples: list[Feed]) -> str | None:
    """How the model fails to give each sample its own result. They share inputs without a batch."""
    axes = {
        name: axis
        for name, tensor in inputs_of(model).items()
        for axis, size in reversed(list(enumerate(tensor.shape.dim)))
        if size.dim_value <= 0 and samples[0][name].shape[axis] == 1
    }
    if not axes:
        return "it has no dynamic batch"
    results = [
        reference.run(None, samples[0] | {name: sample[name] for name in axes})
        for sample in samples
    ]
    try:
        session = open_model(model)
        for batch in BATCHES:
            feed = samples[0] | {
                name: np.concatenate([sample[name] for sample in samples[:batch]], axis)
                for name, axis in axes.items()
            }
            for index, whole in enumerate(session.run(None, feed)):
                if not agrees([result[index] for result in results[:batch]], whole):
                    return f"output {index} differs at batch {batch}"
    except Exception as error:
        return " ".join(str(error).split())
    return None


def judge(model: Path, tool: list[str], dims: dict[str, int], work: Path) -> tuple[str, str]:
    """The outcome, and its cause."""
    frozen, freed = work / f"{model.stem}.frozen.onnx", work / "freed.onnx"
    shapes = {name: frozen_shape(tensor, dims) for name, tensor in inputs_of(model).items()}
    if not any(len(shape) > 1 and shape[0] == 1 for shape in shapes.values()):
        return "no batch", ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    try:
        if not frozen.exists():
            freeze(model, frozen, shapes)
        reference = open_model(frozen)
        samples = accepted_samples(frozen, reference)
    except Exception as error:
        return "broken", " ".join(str(error).split())

    command = [*tool, str(frozen), str(freed), "--dynamic-batch"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode == 0:
        wrong = difference(freed, reference, samples)
        return ("FAULT", wrong) if wrong else ("freed", "")
    message = process.stderr.strip().splitlines()[0].removeprefix(f"error: {frozen}: ")
    if process.returncode != 2 or ": node " not in message:
        return "FAULT", message
    if difference(model, reference, samples) is None:
        return "FAULT", f"the samples are independent, but {message}"
    return "refused", message


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path, metavar="FOLDER_OR_MODEL")
    parser.add_argument("--tool", required=True, type=shlex.split, help="the command to run")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the frozen models for reuse")
    arguments = parser.parse_args()
    dims = {name: int(size) for name, size in (dim.split("=") for dim in arguments.dim)}

    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.keep or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        for given in arguments.models:
            for model in sorted(given.glob("*.onnx")) if given.is_dir() else [given]:
                outcome, cause = judge(model, arguments.tool, dims, work)
                counts[outcome] += 1
                print(f"{model.stem:36} {outcome:10} {cause[:240]}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    sys.exit(1 if counts["FAULT"] else 0)


if __name__ == "__main__":
    main()
