#!/usr/bin/env python3
"""Compares onnx-rewrite with other simplifiers on your models: nodes, time and peak memory.

Each tool is a process of its own at its defaults, so the peers' times include starting Python.
None of them checks its result, and neither does this script. The tools take turns, and the best of
several rounds counts. Exits 1 if onnx-rewrite fails on a model.
"""

import argparse
import importlib.util
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import onnx
from meter import DEFAULT_TOOL, measure, print_header, print_row

# By name: the module, and a program that turns the file `old` into the file `new`.
PYTHON_PEERS = {
    "onnxslim": ("onnxslim", "onnxslim.slim(old, new)"),
    "onnxsim": (
        "onnxsim",
        "import onnx; model, _ = onnxsim.simplify(old); onnx.save_model(model, new)",
    ),
    "ort": (
        "onnxruntime",
        "how = onnxruntime.SessionOptions(); how.optimized_model_filepath = new;"
        "how.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC;"
        "onnxruntime.InferenceSession(old, how, providers=['CPUExecutionProvider'])",
    ),
}
TOOLS = ["verified", "unverified", *PYTHON_PEERS, "cp"]


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_mb: float
    nodes: int


Row = dict[str, Figures]


@dataclass(frozen=True)
class Ratio:
    """One figure of ours, over the lowest that any of these peers has on the same model."""

    title: str
    figure: Callable[[Figures], float]
    ours: str
    peers: tuple[str, ...]


RATIOS = [
    Ratio("Time", lambda run: run.seconds, "verified", ("onnxslim", "onnxsim")),
    Ratio("Time", lambda run: run.seconds, "unverified", ("ort",)),
    Ratio("Time", lambda run: run.seconds, "unverified", ("cp",)),
    Ratio("Peak memory", lambda run: run.peak_mb, "verified", tuple(PYTHON_PEERS)),
    Ratio("Peak memory", lambda run: run.peak_mb, "unverified", tuple(PYTHON_PEERS)),
    Ratio("Nodes", lambda run: max(run.nodes, 1), "verified", tuple(PYTHON_PEERS)),
]


def count_nodes(nodes: Iterable[onnx.NodeProto]) -> int:
    """With those of subgraphs, and without Constant."""
    count = 0
    for node in nodes:
        count += node.op_type != "Constant"
        for attribute in node.attribute:
            count += sum(count_nodes(graph.node) for graph in (attribute.g, *attribute.graphs))
    return count


def nodes_in(path: Path) -> int:
    model = onnx.load(path, load_external_data=False)
    return count_nodes(model.graph.node) + sum(count_nodes(f.node) for f in model.functions)


def command_of(name: str, model: Path, result: Path, tool: Path) -> list[str | Path]:
    if name in PYTHON_PEERS:
        module, program = PYTHON_PEERS[name]
        program = f"import sys, {module}; old, new = sys.argv[1:]; {program}"
        return [sys.executable, "-c", program, model, result]
    if name == "cp":
        return ["cp", model, result]
    return [tool, model, result, *(["--verify", "none"] if name == "unverified" else [])]


def run_tools(model: Path, options: argparse.Namespace) -> Row:
    """A tool that fails is left out."""
    before = nodes_in(model)  # This also brings the file into the page cache.
    row: Row = {}
    failed = set()
    for name in options.tools * options.rounds:
        if name in failed:
            continue
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder) / "result.onnx"
            usage = measure(command_of(name, model, result, options.tool), timeout=options.timeout)
            if usage.status != 0 or not result.exists():
                print(f"{model}: {name}: {usage.complaint()}", file=sys.stderr)
                failed.add(name)
                row.pop(name, None)
            elif name not in row or usage.seconds < row[name].seconds:
                nodes = row[name].nodes if name in row else nodes_in(result)
                row[name] = Figures(usage.seconds, usage.peak_mb, nodes)
    cells = {
        name: f"{run.seconds:.2f} s"
        + ("" if name == "cp" else f", {run.peak_mb:.0f} MB, {run.nodes} nodes")
        for name, run in row.items()
    }
    print_row([f"`{model.stem}`", before, *(cells.get(name, "failed") for name in options.tools)])
    return row


def print_ratios(rows: dict[Path, Row], tools: list[str]) -> None:
    print_header(["Ratio", "Geometric mean", "Worst", "On"])
    for ratio in RATIOS:
        by_model = {}
        for model, row in rows.items():
            theirs = [ratio.figure(row[peer]) for peer in ratio.peers if peer in row]
            if theirs and ratio.ours in row:
                by_model[model] = ratio.figure(row[ratio.ours]) / min(theirs)
        if not by_model:
            continue
        peers = [peer for peer in ratio.peers if peer in tools]
        over = peers[0] if len(peers) == 1 else f"the best of {', '.join(peers)}"
        worst = max(by_model, key=by_model.__getitem__)
        title = f"{ratio.title}, {ratio.ours}, over {over}"
        mean = geometric_mean(by_model.values())
        print_row([title, f"{mean:.2f}", f"{by_model[worst]:.2f}", f"`{worst.stem}`"])


def is_installed(name: str) -> bool:
    return name not in PYTHON_PEERS or importlib.util.find_spec(PYTHON_PEERS[name][0]) is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--tool", type=Path, default=DEFAULT_TOOL, help="the onnx-rewrite binary")
    parser.add_argument(
        "--tools",
        nargs="+",
        choices=TOOLS,
        default=[name for name in TOOLS if is_installed(name)],
        help="by default all that are installed; the first two are onnx-rewrite, ort is ONNX "
        "Runtime's basic level, and cp copies the model's file without any external data",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--timeout", type=int, default=600, help="in seconds, for each run")
    options = parser.parse_args()

    print_header(["Model", "Nodes", *options.tools])
    rows = {model: run_tools(model, options) for model in options.models}
    print()
    print_ratios(rows, options.tools)
    ours = {"verified", "unverified"}.intersection(options.tools)
    return 0 if all(ours <= row.keys() for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
