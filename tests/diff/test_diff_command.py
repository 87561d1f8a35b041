"""Verdicts, exit codes and the text of diff."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import graphs
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

DOCS = Path(__file__).parents[2] / "docs"
BASE = """
    m (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}> {
        a = Mul(x, w)
        b = LeakyRelu<alpha = 0.5>(a)
        y = Tanh(b)
    }"""
REORDERED = BASE.replace("Mul(x, w)", "Mul(w, x)")
RETRAINED = BASE.replace("{1, 2}", "{1, 2.5}")
NEW_INPUT_NAME = re.sub(r"\bx\b", "image", BASE)


def graph(body, signature="(float[N,2] x) => (float[N,2] y)"):
    return f"m {signature} {{ {body} }}"


def changes(entries):
    return [tuple(entry.values()) for entry in entries]


@pytest.mark.parametrize(
    ("other", "verdict", "status"),
    [
        (BASE, "identical", 0),
        (
            BASE.replace("<float[2] w = {1, 2}> {", "{ w = Constant<value_floats = [1.0, 2.0]>()"),
            "identical",
            0,
        ),
        (re.sub(r"\bb\b", "other", BASE), "the same but for names", 0),
        (NEW_INPUT_NAME, "the same but for names", 1),
        (REORDERED, "different in structure with matching outputs", 1),
        (BASE.replace("{1, 2}", "{1, 2.000001}"), "different in weights with matching outputs", 1),
        (RETRAINED, "different in behaviour", 1),
    ],
)
def test_the_last_line_is_the_verdict(tool, saved, other, verdict, status):
    process = tool("diff", saved(BASE, "a.onnx"), saved(other, "b.onnx"), status=status)
    assert process.stdout.splitlines()[-1] == f"verdict: {verdict}"


@pytest.mark.parametrize(
    ("other", "failing"),
    [
        (NEW_INPUT_NAME, {"interface"}),
        (REORDERED, {"structure"}),
        (RETRAINED, {"weights", "behaviour"}),
        (BASE.replace("0.5", "0.25"), {"structure", "behaviour"}),
    ],
)
def test_fail_on_chooses_what_counts(diff, other, failing):
    for kind in ("interface", "structure", "weights", "behaviour"):
        assert diff(BASE, other, "--fail-on", kind)["status"] == (kind in failing), kind


def test_behaviour_that_was_not_compared_does_not_pass(diff):
    custom = BASE.replace("Tanh", "custom.Tanh")
    for report in (
        diff(BASE, custom, "--fail-on", "behaviour"),
        diff(BASE, RETRAINED, "--fail-on", "behaviour", "--no-run"),
    ):
        assert (report["verdict"], report["status"]) == ("not_compared", 2)


def test_trouble_names_the_file_and_overwrites_nothing(tool, saved, tmp_path):
    model = saved(BASE)
    contents = model.read_bytes()
    (tmp_path / "cut.onnx").write_bytes(contents[:30])
    assert "cut.onnx" in tool("diff", model, tmp_path / "cut.onnx", status=2).stderr
    assert "absent.onnx" in tool("diff", tmp_path / "absent.onnx", model, status=2).stderr
    tool("diff", model, model, "--fail-on", "names", status=2)
    tool("diff", model, model, "--html", model, status=2)
    assert model.read_bytes() == contents


def test_interface_opsets_and_metadata(diff):
    a = graph("y = Add(x, z)", "(float[N,2] x, float[N,2] z) => (float[N,2] y)")
    b = """<ir_version: 9, opset_import: ["" : 18], producer_name: "p", doc_string: "d",
            metadata_props: ["key" : "value"]>"""
    b += graph("y = Add(x, z)", "(float[3,2] z, float[3,2] x) => (float[3,2] y, float[3,2] x)")
    report = diff(a, b)
    assert changes(report["interface"]) == [
        ("input_type", "x", "float[N,2]", "float[3,2]"),
        ("input_position", "x", "0", "1"),
        ("input_type", "z", "float[N,2]", "float[3,2]"),
        ("input_position", "z", "1", "0"),
        ("output_type", "y", "float[N,2]", "float[3,2]"),
        ("output", "x", None, "float[3,2]"),
    ]
    assert changes(report["opsets"]) == [
        ("opset", "ai.onnx", "17", "18"),
        ("opset", "custom", "1", None),
    ]
    assert changes(report["metadata"]) == [
        ("field", "doc_string", None, "d"),
        ("field", "producer_name", None, "p"),
        ("property", "key", None, "value"),
    ]
    assert report["verdict"] == "matching_outputs"
    assert report["behaviour"]["runs"] == ["x [3,2], z [3,2]"]


@pytest.mark.parametrize(
    ("other", "failure"),
    [
        (BASE.replace("[N,2] x", "[N,3] x"), 'no value of input "x"'),
        (graph("y = Add(x, z)", "(float[N,2] x, float[2] z) => (float[N,2] y)"), 'input "z"'),
        (graph("s = Constant<value_ints = [7, 9]>() y = Reshape(x, s)"), "second model fails"),
    ],
)
def test_a_model_that_cannot_stand_in_behaves_differently(diff, other, failure):
    report = diff(BASE, other)
    assert report["verdict"] == "different_behaviour"
    assert failure in report["behaviour"]["failures"][0]


def test_an_opset_alone_can_change_behaviour(diff):
    body = graph("y = Softmax<axis = 1>(x)", "(float[2,3,4] x) => (float[2,3,4] y)")
    report = diff(*(f'<ir_version: 7, opset_import: ["" : {v}]> {body}' for v in (11, 13)))
    assert (report["hunks"], report["verdict"]) == ([], "different_behaviour")


def test_weights_are_measured(diff):
    (weight,) = diff(BASE, RETRAINED)["weights"]
    assert weight == {
        "before": "w",
        "after": "w",
        "type": "float[2]",
        "elements": 2,
        "changed_elements": 1,
        "largest_change": 0.5,
        "relative_change": pytest.approx(0.5 / np.hypot(1, 2.5)),
    }


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float64])
def test_one_element_of_a_large_weight(diff, dtype):
    def model(last):
        g = graphs.Builder()
        table = np.ones(200_001, dtype)
        table[-1] = last
        y = g.node("Cast", g.constant(table), to=1)
        return g.model([], [graphs.tensor_info(y, [200_001])])

    (weight,) = diff(model(1), model(4), "--no-run")["weights"]
    assert (weight["changed_elements"], weight["largest_change"]) == (1, 3)


def test_the_first_divergence_is_where_the_edit_is(diff):
    model = graphs.encoder(4)
    edited = graphs.copy_of(model)
    node = [node for node in edited.graph.node if node.op_type == "Softmax"][2]
    node.attribute[0].i = 2
    edited, names = graphs.disguised(edited, 0)
    behaviour = diff(model, edited)["behaviour"]
    assert [output["matches"] for output in behaviour["outputs"]] == [False]
    first = behaviour["first_divergence"]
    assert (first["node"], first["after"]) == (node.name, names[node.output[0]])


def test_values_that_agree_again_are_not_the_divergence(diff):
    tail = "d = Relu(c) y = LeakyRelu<alpha = {}>(e) e = Neg(d)"
    a = graph("k = Constant<value_float = 2.0>() a = Mul(x, k) c = Add(a, a)" + tail.format(0.5))
    b = graph("k = Constant<value_float = 4.0>() a = Mul(x, k) c = Identity(a)" + tail.format(0.1))
    assert diff(a, b)["behaviour"]["first_divergence"]["before"] == "y"


def test_random_operators_draw_the_same_on_both_sides(diff):
    a = graph("r = RandomNormalLike(x) y = Add(r, x)")
    b = graph("i = Identity(x) r = RandomNormalLike(i) y = Add(r, x)")
    assert diff(a, b)["verdict"] == "matching_outputs"


def test_normalize_drops_noise_and_keeps_changes(diff):
    noisy = BASE.replace("y = Tanh(b)", "i = Identity(b) c = Cast<to = 1>(i) y = Tanh(c)")
    assert diff(BASE, noisy)["added_nodes"] == 2
    assert diff(BASE, noisy, "--normalize")["status"] == 0
    report = diff(RETRAINED, noisy, "--normalize")
    assert (report["hunks"], report["verdict"]) == ([], "different_behaviour")


def test_external_data_is_no_difference(tool, saved, tmp_path):
    model = graphs.stack(2)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(5000, np.float32), "unread"))
    inside = saved(model)
    onnx.save(model, tmp_path / "outside.onnx", save_as_external_data=True, size_threshold=0)
    assert "verdict: identical" in tool("diff", inside, tmp_path / "outside.onnx").stdout


def test_colour_only_on_a_terminal(tool, binary, saved):
    paths = saved(BASE, "a.onnx"), saved(RETRAINED, "b.onnx")
    assert "\x1b" not in tool("diff", *paths, status=1).stdout
    for variables, is_coloured in (({}, True), ({"NO_COLOR": "1"}, False)):
        ours, theirs = pty.openpty()
        subprocess.run([binary, "diff", *paths], stdout=theirs, env=variables, check=False)
        assert (b"\x1b[31m" in os.read(ours, 4096)) == is_coloured
        os.close(ours)
        os.close(theirs)


def test_the_documented_git_recipe(binary, saved, tmp_path):
    page = (DOCS / "guide/diff-and-inspect.md").read_text()
    recipe = re.search(r"```sh\n(echo '\*\.onnx.*?)```", page, re.DOTALL)[1]
    variables = {"PATH": f"{binary.parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    def shell(script):
        options = {"cwd": tmp_path, "env": variables, "capture_output": True, "text": True}
        return subprocess.run(["sh", "-ec", script], check=True, **options).stdout

    saved(BASE, "my model.onnx")
    shell(f"git init -q\n{recipe}git add .")
    assert "LeakyRelu" in shell("git diff --cached")
    saved(RETRAINED, "my model.onnx")
    text = shell("git diff")
    assert "--- a/my model.onnx" in text
    assert "verdict: different in behaviour" in text
    assert "LeakyRelu" in shell("rm *.onnx; git diff")


def test_every_json_key_is_documented(tool, diff, saved):
    def keys_in(value):
        if isinstance(value, list):
            return {key for item in value for key in keys_in(item)}
        if not isinstance(value, dict):
            return set()
        by_name = ("operators", "opsets", "fields", "metadata", "parameters_by_type")
        return set(value).union(*(keys_in(v) for k, v in value.items() if k not in by_name))

    reports = [diff(BASE, RETRAINED.replace("0.5", "0.25"))]
    reports.append(json.loads(tool("inspect", saved(BASE), "--json").stdout))
    assert [(r["format"], r["version"]) for r in reports] == [
        ("onnx-rewrite/diff", 1),
        ("onnx-rewrite/inspect", 1),
    ]
    page = (DOCS / "reference/json.md").read_text()
    assert keys_in(reports) - set(re.findall(r"`(\w+)`", page)) == set()
