"""Each flag of the rewrite does what docs/reference/commands.md says."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.text_models import model_of, operators, shape_of, write_model, write_rules

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_summary(tool, model, out, ort_session):
    process = tool(model, out)
    assert process.stderr == ""
    assert re.search(r"^nodes +6 -> 2$", process.stdout, re.M)
    assert re.search(r"^size +\d+ B -> \d+ B$", process.stdout, re.M)
    assert re.search(r"^operators +Transpose 2 -> 0, ", process.stdout, re.M)
    assert re.search(r"^rewrites +\w+ \d", process.stdout, re.M)
    assert re.search(r"^verdict +verified: largest error 0 ", process.stdout, re.M)
    feed = {"x": np.arange(6, dtype=np.float32).reshape(2, 3) / 10}
    np.testing.assert_array_equal(*(ort_session(path).run(None, feed) for path in (model, out)))


def test_json(tool, model, out, tmp_path):
    assert "verdict" in tool(model, out, "--json", tmp_path / "report.json").stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["format"], report["version"]) == ("onnx-rewrite/rewrite", 1)
    assert report["written"]
    assert report["before"]["bytes"] == model.stat().st_size
    assert report["after"] == {
        "path": str(out),
        "bytes": out.stat().st_size,
        "nodes": 2,
        "operators": {"Mul": 1, "Tanh": 1},
    }
    assert report["verification"]["verdict"] == "verified"
    manual = (DOCS / "reference/json.md").read_text()
    assert [key for key in [*report, *report["verification"]] if f"`{key}`" not in manual] == []


def test_help_has_examples_and_the_manual_has_its_flags(tool):
    text = tool("--help").stdout
    assert "Examples:\n  onnx-rewrite in.onnx out.onnx\n" in text
    manual = "".join(
        (DOCS / page).read_text() for page in ("reference/commands.md", "guide/migrating.md")
    )
    assert [flag for flag in re.findall(r"--[a-z-]+", text) if f"`{flag}" not in manual] == []


def test_version(tool):
    assert re.fullmatch(r"onnx-rewrite \d+\.\d+\.\d+\n", tool("--version").stdout)


def test_quiet_and_verbose(tool, model, out):
    quiet = tool(model, out, "--quiet")
    assert (quiet.stdout, quiet.stderr, out.exists()) == ("", "", True)
    verbose = tool(model, out, "--verbose")
    assert "simplifying" in verbose.stderr
    assert re.search(r"^runs +x \[\d+,\d+\]$", verbose.stdout, re.M)


def test_progress_shows_on_a_terminal(binary, model, out):
    reader, terminal = pty.openpty()
    subprocess.run([binary, model, out], stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    shown = os.read(reader, 4096)
    os.close(terminal)
    os.close(reader)
    assert b"\r\x1b[Kverifying" in shown


def test_list_passes(tool, tmp_path):
    rules = write_rules(tmp_path / "mine.rules", my_rule="Abs(Abs(x)) => Abs(x)")
    lines = tool("--list-passes", "--rules", rules).stdout.splitlines()
    entries = [re.fullmatch(r"(\w+) +(pass|rule|repair|lowering) +(\S.*)", line) for line in lines]
    assert all(entries)
    kinds = {entry[1]: entry[2] for entry in entries}
    assert (kinds["my_rule"], kinds["fold_constants"]) == ("rule", "pass")


def test_passes_and_skip(report, model, out):
    assert list(report(model, "--passes", "fold_constants")["rewrites"]) == ["fold_constants"]
    assert operators(out)["Transpose"] == 2
    assert "fold_constants" not in report(model, "--skip", "fold_constants")["rewrites"]
    assert operators(out)["Transpose"] == 0


def test_flags_do_not_swallow_the_paths(tool, model, out):
    tool("--skip", "fold_constants", "--dim", "batch=2", model, out)
    assert out.exists()


def test_rules(report, tmp_path, out):
    model = write_model(
        tmp_path / "in.onnx", "g (float[3] x) => (float[3] y) { n = Neg(x) y = Cosh(n) }"
    )
    rules = write_rules(tmp_path / "mine.rules", even="Cosh(Neg(x)) => Cosh(x)")
    assert report(model, "--rules", rules)["rewrites"]["even"] == 1
    assert operators(out) == {"Cosh": 1}


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        (["--input-shape", "x:4,W"], [4, "W"]),
        (["--input-shape", "4,7"], [4, 7]),
        (["--dim", "batch=1"], [1, "width"]),
        (["--input-shape", "x:4,W", "--dim", "W=9"], [4, 9]),
    ],
)
def test_input_shapes(tool, model, out, flags, shape):
    tool(model, out, *flags)
    graph = onnx.load(out).graph
    assert (shape_of(graph.input[0]), shape_of(graph.output[0])) == (shape, shape)


def test_a_fixed_shape_folds(tool, tmp_path, out):
    source = model_of("g (float[N,3] x) => (int64[2] y) { y = Shape(x) }")
    source.graph.input[0].name = source.graph.node[0].input[0] = "onnx::x:0"
    onnx.save(source, tmp_path / "in.onnx")
    tool(tmp_path / "in.onnx", out, "--input-shape", "onnx::x:0:5,3")
    assert "Shape" not in operators(out)


def test_verify_levels(report, tmp_path, out):
    model = write_model(
        tmp_path / "in.onnx",
        """g (float[64] x) => (bool[64] y) {
             s = Sinh(x)  c = Cosh(x)  q = Div(s, c)  t = Tanh(x)  y = Equal(q, t) }""",
    )
    rule = "Div(Sinh(x), Cosh(x)) => Tanh(x)"
    rules = ["--rules", write_rules(tmp_path / "r", kind="exact rule", tanh=rule)]
    assert report(model, *rules, "--verify", "none")["verification"] is None
    assert report(model, *rules, "--verify", "default")["verification"]["rejected"] == []
    # The rule is right up to rounding, which the Equal turns into another output.
    rejected = report(model, *rules, "--verify", "full")["verification"]["rejected"]
    assert [rejection["rewrite"] for rejection in rejected] == ["tanh"]


def test_test_shape(report, model):
    assert report(model, "--test-shape", "x:11,13")["verification"]["runs"][0] == "x [11,13]"


def test_test_input(report, tmp_path):
    model = write_model(
        tmp_path / "in.onnx", "g (float[N] x) => (float[N] y) <float k = {1e6}> { y = Min(x, k) }"
    )
    rules = ["--rules", write_rules(tmp_path / "r", no_limit="Min(x, const k) => Identity(x)")]
    np.save(tmp_path / "a:b.npy", np.array([1, 2e6], np.float32))
    assert report(model, *rules)["verification"]["rejected"] == []
    caught = report(model, *rules, "--test-input", f"x:{tmp_path}/a:b.npy")
    assert len(caught["verification"]["rejected"]) == 1


def test_seed_and_tolerances(report, tmp_path):
    model = write_model(
        tmp_path / "in.onnx", "g (float[9] x) => (float[9] y) <float k = {1.001}> { y = Mul(x, k) }"
    )
    rules = ["--rules", write_rules(tmp_path / "r", nearly="Mul(x, const k) => Identity(x)")]

    def rejected(*flags):
        return report(model, *rules, *flags)["verification"]["rejected"]

    assert rejected("--seed", 1) == rejected("--seed", 1) != rejected("--seed", 2) != []
    assert rejected("--rtol", 0.002) == rejected("--atol", 0.1) == []
    assert rejected("--rtol", 0.0005, "--atol", 0) != []


def test_constants(tool, model, out):
    tool(model, out, "--constants", "nodes")
    assert (operators(out)["Constant"], len(onnx.load(out).graph.initializer)) == (1, 0)
    tool(out, out, "--constants", "initializers")
    assert (operators(out)["Constant"], len(onnx.load(out).graph.initializer)) == (0, 1)


@pytest.fixture
def weighty(tmp_path):
    source = model_of(
        "g (float[N,256] x) => (float[N,256] y) { t = Transpose(w) y = MatMul(x, t) }"
    )
    weights = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    source.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(source, tmp_path / "weighty.onnx")
    return tmp_path / "weighty.onnx"


def test_external_data_is_written_on_request_and_kept(tool, weighty, out, tmp_path):
    tool(weighty, out, "--external-data")
    tool(out, tmp_path / "again.onnx")
    for path in (out, tmp_path / "again.onnx"):
        assert path.stat().st_size < 1000 < Path(f"{path}.data").stat().st_size
        onnx.checker.check_model(path)


def test_threads_do_not_change_the_output(tool, weighty, out):
    outputs = set()
    for threads in (1, 3):
        summary = tool(weighty, out, "--threads", threads).stdout
        outputs.add((summary, out.read_bytes()))
    assert len(outputs) == 1


def test_inline_functions(tool, tmp_path, out):
    model = write_model(
        tmp_path / "in.onnx",
        """g (float[3] x) => (float[3] y) { h = vendor.F(x)  y = vendor.F(h) }
           <domain: "vendor", opset_import: ["": 18]>
           F (p) => (q) { s = Sin(p)  c = Cos(s)  q = Tanh(c) }""",
    )
    tool(model, out)
    assert operators(out) == {"F": 2}
    tool(model, out, "--inline-functions")
    assert operators(out) == {"Sin": 2, "Cos": 2, "Tanh": 2}


def test_max_fold_growth(tool, tmp_path, out):
    model = write_model(
        tmp_path / "in.onnx",
        """g (float[5000] x) => (float[5000] y) <float lo = {0}, float hi = {5000}, float d = {1}> {
             r = Range(lo, hi, d)  y = Add(x, r) }""",
    )
    tool(model, out)
    assert "Range" in operators(out)
    tool(model, out, "--max-fold-growth", "1MB")
    assert "Range" not in operators(out)
