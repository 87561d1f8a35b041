#!/usr/bin/env python3
"""Times the structural diff: against onnxslim on a given model, and at ten times the nodes.

Our time is that of the whole process; onnxslim's leaves out starting Python, loading and saving.
The best of several rounds counts. Exits 1 if a ratio is over its limit.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxslim
from meter import DEFAULT_TOOL
from onnx import TensorProto, helper, numpy_helper

LIMIT_AGAINST_ONNXSLIM = 0.25
LIMIT_AT_TEN_TIMES = 15
NODES_PER_LAYER = 5


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def diff_seconds(a: Path, b: Path, options: argparse.Namespace) -> float:
    def run() -> None:
        command = [options.tool, "diff", "--no-run", a, b]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        if status != 1:
            sys.exit(f"diff of {a} and {b} ended with {status}, where a difference was expected")

    return min(seconds_of(run) for _ in range(options.rounds))


def against_onnxslim(model: Path, folder: Path, options: argparse.Namespace) -> bool:
    rewritten = folder / "rewritten.onnx"
    subprocess.run([options.tool, model, rewritten, "--quiet"], check=True)
    ours = diff_seconds(model, rewritten, options)
    loaded = onnx.load(model)
    theirs = seconds_of(lambda: onnxslim.slim(loaded))
    print(f"{model.stem}: diff {ours:.3f} s, onnxslim {theirs:.2f} s, ratio {ours / theirs:.3f}")
    return ours / theirs < LIMIT_AGAINST_ONNXSLIM


def write_stack(path: Path, layers: int, edited: float) -> None:
    """Identical layers with one weight and one mask, so that nothing but position tells them apart.

    The given share of them gets another attribute or a further node.
    """
    rng = random.Random(0)
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: str) -> str:
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"]))
        return str(nodes[-1].output[0])

    x = "x"
    for _ in range(layers):
        h = add("LeakyRelu", add("Add", add("MatMul", x, "w"), "mask"))
        if rng.random() < edited / 2:
            nodes[-1].attribute.append(helper.make_attribute("alpha", 0.5))
        if rng.random() < edited / 2:
            h = add("Neg", h)
        x = add("Sub", x, add("Tanh", h))
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 4]) for n in ("x", "mask", x)]
    weight = numpy_helper.from_array(np.eye(4, dtype=np.float32), "w")
    graph = helper.make_graph(nodes, "stack", ports[:2], ports[2:], [weight])
    onnx.save(helper.make_model(graph), path)


def at_ten_times(edited: float, folder: Path, options: argparse.Namespace) -> bool:
    times = []
    for nodes in (options.nodes, 10 * options.nodes):
        write_stack(folder / "a.onnx", nodes // NODES_PER_LAYER, 0)
        write_stack(folder / "b.onnx", nodes // NODES_PER_LAYER, edited)
        times.append(diff_seconds(folder / "a.onnx", folder / "b.onnx", options))
    small, large = times
    print(
        f"{edited:.0%} of layers edited: {options.nodes} nodes {small:.3f} s, "
        f"{10 * options.nodes} nodes {large:.3f} s, ratio {large / small:.1f}"
    )
    return large / small <= LIMIT_AT_TEN_TIMES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="to diff against their rewrites")
    parser.add_argument("--tool", type=Path, default=DEFAULT_TOOL)
    parser.add_argument("--nodes", type=int, default=3540, help="of the smaller generated graph")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        held = [against_onnxslim(model, Path(name), options) for model in options.models]
        held += [at_ten_times(edited, Path(name), options) for edited in (0.01, 0.5)]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
