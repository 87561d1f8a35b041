"""Forms that a real runtime refuses or misruns as exported, and runs right after the rewrite."""

import numpy as np
import pytest
from target.models import model_with_weights, random_feed

CASES = {
    "wonnx: transposed Gemm": """
        g (float[1,12] x, float[10,12] w_, float[10] b_) => (float[1,10] y) {
            y = Gemm<transB=1>(x, w_, b_) }""",
    "wonnx: vector product": """
        g (float[7] x, float[7,3] w_, float[3] b_) => (float[3] y) {
            t = MatMul(x, w_) y = Add(t, b_) }""",
    "wonnx: Concat of channels, in a batch": """
        g (float[2,3,4] x) => (float[2,6,4] y) { y = Concat<axis=1>(x, x) }""",
    "wonnx: Gelu, LayerNormalization and Softmax": """
        g (float[2,3,8] x, float[8] s_) => (float[2,3,8] y) {
            n = LayerNormalization(x, s_) a = Gelu(n) y = Softmax(a) }""",
    "wonnx: masked attention": """
        g (float[2,4,4] x, int64[2,1,4] mask) => (float[2,4,4] y)
          <float low = {-inf}, float zero = {0}> {
            on = Cast<to=9>(mask) bias = Where(on, zero, low) s = Add(x, bias) p = Softmax(s)
            bad = IsNaN(p) y = Where(bad, zero, p) }""",
    "opencv: Unsqueeze of two axes": """
        g (float[2,3] x) => (float[1,2,1,3] y) <int64[2] axes = {0, 2}> {
            t = Relu(x) y = Unsqueeze(t, axes) }""",
    "opencv: computed sizes of a Resize, at a dynamic batch": """
        g (float[N,2,4,6] x) => (float[N,2,8,12] y) <int64[4] k = {1, 1, 2, 2}> {
            s = Shape(x) t = Mul(s, k)
            y = Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(x, , , t)
        }""",
    "opencv: a constant that two nodes read": """
        g (float[2,4] x, float[2,4] k_) => (float[2,8] y) {
            t = Add(x, k_) y = Concat<axis=1>(t, k_) }""",
    "opencv5: Gelu as dynamo exports it": """
        g (float[1,5,8] x) => (float[1,5,8] y)
          <float r = {1.4142135}, float one = {1}, float h = {0.5}> {
            d = Div(x, r) e = Erf(d) a = Add(e, one) s = Mul(h, a) y = Mul(x, s) }""",
    "opencv: GridSample": """
        g (float[1,2,5,6] x, float[1,3,4,2] grid) => (float[1,2,3,4] y) {
            y = GridSample(x, grid) }""",
    "opencv: DeformConv": """
        g (float[1,2,5,6] x, float[1,18,3,4] shift, float[4,2,3,3] w_) => (float[1,4,3,4] y) {
            y = DeformConv(x, w_, shift) }""",
    "opencv5: DeformConv": """
        g (float[N,2,5,6] x, float[N,18,3,4] shift, float[4,2,3,3] w_) => (float[N,4,3,4] y) {
            y = DeformConv(x, w_, shift) }""",
    "tract: counted Loop": """
        g (float[N,3] x) => (float[N,3] y) <int64 n = {3}, bool go = {1}> {
            y = Loop(n, go, x) <body = b (int64 i, bool c, float[N,3] v)
                => (bool c2, float[N,3] w) { c2 = Identity(c) w = Sin(v) }> }""",
    "onnxruntime: Max of int16": """
        g (int16[3] a, int16[3] b) => (int16[3] y) { y = Max(a, b) }""",
}


MASKED_ATTENTION = """g (float[1,2,3,4] x, float[3,3] mask) => (float[1,2,3,4] y) {
    y = Attention<is_causal=1>(x, x, x, mask) }"""


def test_masked_attention_needs_no_bool(fit):
    report = fit(model_with_weights(MASKED_ATTENTION, opset=23), "wonnx")
    assert report["verification"]["verdict"] == "verified"


@pytest.mark.parametrize("runtime", ["opencv5", "tract"])
def test_a_query_that_sees_no_key_gives_zeros(runtime, runner, fit, tmp_path):
    model = model_with_weights(MASKED_ATTENTION, opset=23)
    feed = random_feed(model) | {"mask": np.float32([[-np.inf, 0, 1]] * 3)}
    assert fit(model, runtime)["verification"]["verdict"] == "verified"
    expected = runner("onnxruntime").run(tmp_path / "in.onnx", feed)
    assert not expected[0][:, :, 0].any()
    assert runner(runtime).fault(tmp_path / "out.onnx", feed, expected) is None


@pytest.mark.parametrize("name", CASES)
def test_it_runs_only_after_the_rewrite(name, runner, fit, problems, tool, tmp_path):
    runtime = name.split(":")[0]
    model = model_with_weights(CASES[name], opset=20)
    feed = random_feed(model)
    report = fit(model, runtime)
    assert report["verification"]["verdict"] == "verified"

    original, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
    if runtime == "onnxruntime":
        expected = [np.maximum(feed["a"], feed["b"])]
    else:
        expected = runner("onnxruntime").run(original, feed)
    assert runner(runtime).fault(original, feed, expected) is not None
    fixes = {problem["fix"] for problem in problems(original, "--target", runtime)}
    assert fixes == {f"--target {runtime}"}
    assert runner(runtime).fault(result, feed, expected) is None
    assert problems(result, "--target", runtime) == []

    tool(result, tmp_path / "again.onnx", "--target", runtime)
    assert (tmp_path / "again.onnx").read_bytes() == result.read_bytes()
