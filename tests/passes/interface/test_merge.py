"""`merge` gives what the two models give one after the other."""

import json

import numpy as np
import onnx
import pytest
from support.text_models import model_of, shape_of

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(2, 3, 2)


@pytest.fixture
def merge(tool, tmp_path):
    def run(first, second, *flags, status=0):
        paths = [tmp_path / name for name in ("a.onnx", "b.onnx", "out.onnx")]
        onnx.save(first, paths[0])
        onnx.save(second, paths[1])
        process = tool("merge", *paths, *flags, "--json", "-", status=status)
        if status != 0:
            assert not paths[2].exists()
            return process.stderr
        assert json.loads(process.stdout)["verification"]["verdict"] == "verified"
        onnx.checker.check_model(paths[2], full_check=True)
        return onnx.load(paths[2])

    return run


def one_node(node, opset=18, shape="N,3,2"):
    return model_of(f"g (float[{shape}] x) => (float[{shape}] y) {{ [node] y = {node} }}", opset)


def names(values):
    return [value.name for value in values]


def test_a_chain_keeps_the_meaning_of_each_opset(merge, outputs_of):
    first, second = one_node("Softmax<axis = 1>(x)", 11), one_node("Softmax<axis = 1>(x)", 13)
    merged = merge(first, second, "--connect", "y=x")
    assert (names(merged.graph.input), names(merged.graph.output)) == (["x"], ["y"])
    [expected] = outputs_of(second, x=outputs_of(first, x=X)[0])
    np.testing.assert_allclose(outputs_of(merged, x=X)[0], expected, rtol=1e-6)


def test_side_by_side_they_share_an_input_of_one_name(merge, outputs_of):
    merged = merge(one_node("Abs(x)"), one_node("Neg(x)", shape="batch,3,2"))
    assert (names(merged.graph.input), names(merged.graph.output)) == (["x"], ["y", "y_2"])
    assert shape_of(merged.graph.output[1]) == ["N", 3, 2]
    np.testing.assert_array_equal(outputs_of(merged, x=X), [np.abs(X), -X])


def test_inputs_that_differ_stay_apart_and_so_do_their_axes(merge):
    merged = merge(one_node("Abs(x)"), one_node("Neg(x)", shape="N,5"))
    assert names(merged.graph.input) == ["x", "x_2"]
    assert shape_of(merged.graph.input[1]) == ["N_2", 5]


def test_functions_of_one_name_stay_apart(merge, outputs_of):
    def calling(body):
        return model_of(
            f"""g (float[N,3,2] x) => (float[N,3,2] y) {{ y = vendor.F(x) }}
                <domain: "vendor", opset_import: ["": 18]> F (a) => (b) {{ b = {body}(a) }}"""
        )

    merged = merge(calling("Exp"), calling("Neg"), "--connect", "y=x")
    np.testing.assert_allclose(outputs_of(merged, x=X)[0], -np.exp(X), rtol=1e-6)


def test_nms_is_appended(merge, outputs_of):
    detector = model_of(
        """g (float[1,5,4] x) => (float[1,5,4] boxes, float[1,1,5] scores) {
             boxes = Abs(x)  m = ReduceMax<axes = [2]>(x)
             scores = Transpose<perm = [0, 2, 1]>(m) }""",
        13,
    )
    nms = model_of(
        """g (float[1,K,4] b, float[1,1,K] s, int64[1] most) => (int64[?,3] kept) {
             kept = NonMaxSuppression(b, s, most) }""",
        11,
    )
    connections = ["--connect", "boxes=b", "--connect", "scores=s"]
    merged = merge(detector, nms, *connections, "--input-value", "most=3")
    assert names(merged.graph.input) == ["x"]
    boxes, scores = outputs_of(detector)
    [expected] = outputs_of(nms, b=boxes, s=scores, most=np.array([3]))
    np.testing.assert_array_equal(outputs_of(merged)[0], expected)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--connect", "y=x"], 'cannot feed input "x", which is float[N,5]'),
        (["--connect", "z=x"], 'no output of the first model is named "z"'),
        (["--connect", "y=z"], 'no input of the second model is named "z"'),
        (["--connect", "y"], "is not OUTPUT=INPUT"),
    ],
)
def test_a_bad_connection_is_refused(merge, flags, cause):
    assert cause in merge(one_node("Abs(x)"), one_node("Neg(x)", shape="N,5"), *flags, status=2)
