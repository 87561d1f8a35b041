"""When the batch is repaired unasked, and what `--dynamic-batch` makes of a dynamic one."""

import json

import numpy as np
import onnx
import pytest
from batch_models import traced
from support.text_models import shape_of

SEGMENTS = """g (float[AXIS,6] x) => (float[1,3] y) <int64[3] s = {1, 3, -1}, int64[1] a = {2}> {
    parts = Reshape(x, s)  y = ReduceMax<keepdims = 0>(parts, a) }"""
RESAMPLED = """g (float[AXIS,2,3,3] x) => (float[FIRST,2,3,3] y) <int64[4] s = {8, 2, 3, 3}> {
    y = Resize(x, , , s) }"""
INTERLEAVED = """g (float[AXIS,6] x) => (float[AXIS,6] y)
    <int64[3] halves = {1, 2, -1}, int64[2] back = {-1, 6}> {
    a = Reshape(x, halves)  b = Transpose<perm = [0, 2, 1]>(a)  y = Reshape(b, back) }"""
FAILING = """g (float[AXIS,2,3] x) => (float[AXIS,6] y) <int64[2] s = {1, 6}> {
    [baked] y = Reshape(x, s) }"""

RIGHT = {
    **{f"{axis}_in_segments": SEGMENTS.replace("AXIS", axis) for axis in ("time", "N", "batch")},
    **{
        f"resampled_{axis}": RESAMPLED.replace("AXIS", axis).replace("FIRST", first)
        for axis, first in (("frames", "?"), ("N", "8"), ("batch", "8"))
    },
    **{
        f"interleaved_{axis}": INTERLEAVED.replace("AXIS", axis)
        for axis in ("T", "num_boxes", "n_tokens", "seq_len")
    },
    "product": """g (float[batch,heads,2] x, float[rows,2] flat) => (float[batch,heads,2] y) {
        s = Shape(x)  a = Reshape(flat, s)  y = Add(a, x) }""",
    "product_that_broadcasts": """g (float[batch,n,2] x, float[rows,2] gain) => (float[rows,2] y)
        <int64[2] s = {-1, 2}> { a = Reshape(x, s)  y = Div(a, gain) }""",
    "unnamed_multiple": """g (float[?,3,2] x, float[?,2] gain) => (float[?,2] y)
        <int64[2] s = {-1, 2}> { a = Reshape(x, s)  y = Mul(a, gain) }""",
    "sum": """g (float[batch,2] x, float[kept,2] memory, float[total,2] gain)
        => (float[total,2] y) { all = Concat<axis = 0>(memory, x)  y = Mul(all, gain) }""",
    "named_as_a_product": """g (float["batch*beams",2] x, float[batch,beams] score)
        => (float["batch*beams",2] y) <int64[2] s = {-1, 1}> {
        a = Reshape(score, s)  y = Mul(a, x) }""",
    "axis_that_a_static_input_settles": """g (float[1,3] x, float[?,2] extra) => (float[1,5] y) {
        y = Concat<axis = 1>(x, extra) }""",
    "unnamed_weights": """g (float[?,3] x, float[?,2] m) => (float[?,2] y) { y = MatMul(x, m) }""",
    "statistics_of_groups": """g (float[batch,3] x) => (float[batch,3] y)
        <int64[2] groups = {2, -1}, int64[1] a = {0}, int64[2] back = {-1, 3}> {
        both = Reshape(x, groups)  m = ReduceMean(both, a)  d = Sub(both, m)
        y = Reshape(d, back) }""",
}


@pytest.fixture
def check(tool, tmp_path):
    def run(model):
        onnx.save(model, tmp_path / "checked.onnx")
        return json.loads(tool("check", tmp_path / "checked.onnx", "--json", status=None).stdout)

    return run


@pytest.mark.parametrize("name", RIGHT)
def test_right_model_is_neither_repaired_nor_blamed(rewrite, check, name):
    model = traced(RIGHT[name])
    for flags in ([], ["--verify", "none"]):
        result = rewrite(model, *flags)
        assert (result.repairs, result.report["warnings"]) == ([], [])
    assert check(model)["problems"] == []


@pytest.mark.parametrize("flags", [[], ["--verify", "none"]])
@pytest.mark.parametrize(
    "text",
    [
        FAILING.replace("AXIS", "N"),
        FAILING.replace("AXIS", "?"),
        RESAMPLED.replace("AXIS", "N").replace("FIRST", "N"),
        INTERLEAVED.replace("AXIS", "batch_size"),
    ],
    ids=["fails", "fails_unnamed", "contradicts_output", "mixes_named_batch"],
)
def test_each_kind_of_evidence_brings_the_repair(rewrite, text, flags):
    result = rewrite(traced(text), *flags)
    assert (result.repairs, result.report["warnings"]) == (["free_batch"], [])


def test_mixing_along_an_axis_of_unknown_meaning_only_suggests_the_flag(rewrite, check):
    model = traced(INTERLEAVED.replace("AXIS", "N"))
    result = rewrite(model)
    (warning,) = result.report["warnings"]
    assert result.repairs == []
    assert "--dynamic-batch" in warning
    assert "right only" not in warning
    assert (check(model)["problems"], check(model)["warnings"]) == ([], [warning])
    assert rewrite(model, "--dynamic-batch").repairs == ["free_batch"]


def test_failure_along_time_is_reported_but_not_taken_for_a_batch(rewrite):
    model = traced(FAILING.replace("AXIS", "time"))
    result = rewrite(model)
    assert result.repairs == []
    assert 'only where axis 0 of "x" is 1: node "baked"' in result.report["warnings"][0]
    assert rewrite(model, "--dynamic-batch").repairs == ["free_batch"]


def test_unasked_repair_is_checked_even_without_verification(rewrite):
    """A scale of 1.5 leaves one sample as it is, but makes three of two."""
    model = traced(
        """g (float[batch,3] x) => (float[batch,3] y)
             <int64[2] one = {1, 3}, float[2] s = {1.5, 1}> {
             a = Reshape(x, one)  y = Resize(a, , s) }"""
    )
    result = rewrite(model, "--verify", "none")
    assert result.repairs == []
    assert "it was not repaired" in result.report["warnings"][0]


def test_freed_batch_does_not_absorb_a_baked_length(rewrite, ort_session):
    model = traced(
        """g (float[batch,length,2] x, float[1,1,2] w_token) => (float[batch,?,4] y)
             <int64[3] s = {1, 3, 4}> {
             all = Concat<axis = 1>(w_token, x)  y = Reshape(all, s) }"""
    )
    result = rewrite(model, "--passes", "free_batch")
    assert result.repairs == ["free_batch"]
    session = ort_session(result.model)
    assert session.run(None, {"x": np.ones((2, 5, 2), np.float32)})[0].shape == (2, 3, 4)
    with pytest.raises(Exception, match="Reshape"):
        session.run(None, {"x": np.ones((2, 2, 2), np.float32)})


def test_baked_batch_is_freed_beside_an_unnamed_state(rewrite, ort_session):
    model = traced(
        """g (float[?,3] x, float[2,?,3] state) => (float[?,3] y) <int64[2] s = {1, 3},
             int64 top = {1}> { h = Gather(state, top)  a = Sub(x, h)  y = Reshape(a, s) }"""
    )
    result = rewrite(model)
    assert result.repairs == ["free_batch"]
    x, state = np.float32(np.arange(12).reshape(4, 3)), np.float32(np.arange(24).reshape(2, 4, 3))
    (y,) = ort_session(result.model).run(None, {"x": x, "state": state})
    np.testing.assert_array_equal(y, x - state[1])


def hidden(mixing, constants=""):
    """The node's result `m` is so far below `x` that no test data let it show."""
    return f"""g (float[batch,4] x) => (float[batch,4] y) <float far = {{1e6}},
        int64[1] first = {{0}}, int64[1] one = {{1}}, int64 zero = {{0}} {constants}> {{
        {mixing}  low = Sub(m, far)  y = Max(x, low) }}"""


MIXING = {
    "maximum_of_all": hidden("[culprit] m = ReduceMax<keepdims = 0>(x)"),
    "mean": hidden("[culprit] m = ReduceMean(x, first)"),
    "sum_of_the_flattened": hidden(
        "flat = Reshape(x, all)  [culprit] m = ReduceSum(flat, first)", ", int64[1] all = {-1}"
    ),
    "softmax": hidden("[culprit] m = Softmax<axis = 0>(x)"),
    "transposed_softmax": hidden("t = Transpose(x)  [culprit] p = Softmax(t)  m = Transpose(p)"),
    "running_sum": hidden("[culprit] m = CumSum(x, zero)"),
    "best_sample": hidden("[culprit] m, at = TopK<axis = 0>(x, one)"),
    "first_sample": hidden("[culprit] m = Gather(x, zero)"),
    "reversed": hidden(
        "[culprit] m = Slice(x, back, end, first, back)",
        ", int64[1] back = {-1}, int64[1] end = {-9223372036854775807}",
    ),
    "previous_sample": hidden(
        "[culprit] p = Pad(x, pads)  m = Slice(p, first, last, first)",
        ", int64[4] pads = {1, 0, 0, 0}, int64[1] last = {-1}",
    ),
    "covariance": hidden("t = Transpose(x)  [culprit] c = MatMul(t, x)  m = MatMul(x, c)"),
    "similarity": hidden("[culprit] s = Gemm<transB = 1>(x, x)  m = ReduceMax(s, one)"),
    "layer_norm": hidden(
        "[culprit] m = LayerNormalization<axis = 0>(x, gain)", ", float[4] gain = {1, 2, 3, 4}"
    ),
    "batch_norm_in_training": hidden(
        "[culprit] m, mean, var = BatchNormalization<training_mode = 1>(x, k, k, k, k)",
        ", float[4] k = {1, 2, 3, 4}",
    ),
    "mean_and_variance": hidden("[culprit] m = MeanVarianceNormalization<axes = [0]>(x)"),
    "dynamic_quantisation": hidden("[culprit] q, m, z = DynamicQuantizeLinear(x)"),
    "in_a_branch": hidden(
        """n = Size(x)  c = Greater(n, many)  m = If(c) <
           then_branch = a () => (float[1,4] r) { [culprit] r = ReduceMax(x, first) },
           else_branch = b () => (float[?,4] s) { s = Neg(x) }>""",
        ", int64 many = {4000}",
    ),
}


@pytest.mark.parametrize("name", MIXING)
def test_flag_finds_mixing_that_no_run_shows(rewrite, name):
    result = rewrite(traced(MIXING[name]), "--dynamic-batch", status=2)
    assert 'node "culprit"' in result.stderr
    assert rewrite(traced(MIXING[name])).report["warnings"] == []


def test_flag_finds_mixing_inside_a_function(rewrite):
    model = traced(hidden("m = local.Peak(x)"))
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    model.functions.append(
        onnx.parser.parse_function(
            '<domain: "local", opset_import: ["" : 18]> Peak (v) => (p) { p = ReduceMax(v) }'
        )
    )
    assert "(ReduceMax)" in rewrite(model, "--dynamic-batch", status=2).stderr


def test_flag_finds_by_a_run_what_the_graph_does_not_show(rewrite):
    text = """g (float[batch,4] x) => (float[batch,4] y) {
        size = Size(x)  count = Cast<to = 1>(size)  y = Div(x, count) }"""
    assert 'output "y"' in rewrite(traced(text), "--dynamic-batch", status=2).stderr


STATE = """g (float[X,4] x, float[2,STATE,4] state) => (float[X,4] y, float[2,STATE,4] next)
    <int64 top = {1}> { h = Gather(state, top)  y = Mul(h, x)  next = Add(state, y) }"""
INDEPENDENT = {
    "unnamed_state": STATE.replace("X", "?").replace("STATE", "?"),
    "state_of_the_same_name": STATE.replace("X", "N").replace("STATE", "N"),
    "state_of_another_name": STATE.replace("X", "batch").replace("STATE", "unk__7"),
    "state_of_dynamic_depth": """g (float[?,4] x, float[?,?,4] state) => (float[?,4] y)
        <int64[1] layers = {0}> { h = ReduceSum<keepdims = 0>(state, layers)  y = Add(h, x) }""",
    "recurrent_state": """g (float[?,5,3] x, float[1,?,2] h, float[1,2,3] w_in, float[1,2,2] w_back)
        => (float[1,?,2] y) { steps = Transpose<perm = [1, 0, 2]>(x)
        all, y = RNN<hidden_size = 2>(steps, w_in, w_back, , , h) }""",
    "shared_table": """g (float[?,4] x, float[?,4] table) => (float[?,?] y) {
        y = Gemm<transB = 1>(x, table) }""",
    "reductions_within_a_sample": hidden("p = Softmax(x)  m = ReduceMax(p, one)"),
    "reduction_of_sizes": """g (float[batch,4] x) => (float[?] y) {
        s = Shape(x)  count = ReduceProd(s)  y = Reshape(x, count) }""",
    "first_sample_for_its_shape": """g (float[batch,n] x) => (float[batch,n] y)
        <int64 zero = {0}> {
        first = Gather(x, zero)  s = Shape(first)  ones = ConstantOfShape(s)  y = Add(x, ones) }""",
    "two_batches_through_one_layer": """g (float[batch,4] a, float[batch,4] b) => (float[batch,4] y)
        { both = Concat<axis = 0>(a, b)  p = Softmax(both)
        left, right = Split<num_outputs = 2>(p)  y = Sub(left, right) }""",
    "sorted_and_restored": """g (float[batch,1] x) => (float[batch,1] y) {
        n = Shape<end = 1>(x)  sorted, order = TopK<axis = 0>(x, n)  e = Exp(sorted)
        y = ScatterElements(x, order, e) }""",
    "loop_over_samples": """g (float[batch,4] x) => (float[batch,1] y) <int64 zero = {0}> {
        s = Shape(x)  n = Gather(s, zero)
        y = Loop(n, ) <body = step (int64 i, bool go) => (bool on, float[1] peak) {
            on = Identity(go)  row = Gather(x, i)  peak = ReduceMax(row) }> }""",
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_flag_accepts_independent_samples(rewrite, name):
    model = traced(INDEPENDENT[name])
    result = rewrite(model, "--dynamic-batch")
    assert result.repairs == []
    assert not any("independence" in text for text in result.report["verification"]["reasons"])
    assert list(map(shape_of, result.model.graph.input)) == list(map(shape_of, model.graph.input))


@pytest.mark.parametrize("name", ["product", "product_that_broadcasts", "unnamed_multiple"])
def test_flag_says_that_it_cannot_run_tied_axes_apart(rewrite, name):
    result = rewrite(traced(RIGHT[name]), "--dynamic-batch")
    assert result.repairs == []
    assert any("depend on the batch" in text for text in result.report["verification"]["reasons"])
