"""Attention keeps its meaning at every opset, as one node or spelled out."""

import numpy as np
import onnx
import onnx.parser
import pytest
from support.text_models import op_types

SIZES = {"N": 2, "S": 3, "T": 5, "P": 2}
QKV = "float[N,4,S,8] q, float[N,2,T,8] k, float[N,2,T,6] v"
PACKED = "float[N,S,32] q, float[N,T,16] k, float[N,T,12] v"
PAST = "float[N,2,P,8] pk, float[N,2,P,6] pv"


def attention(opset, inputs, node, outputs="y"):
    rank = "?,?,?" if inputs.startswith(PACKED) else "?,?,?,?"
    declared = [f"float[{rank if y == 'y' else '?,?,?,?'}] {y}" for y in outputs.split()]
    return onnx.parser.parse_model(
        f"""<ir_version: 11, opset_import: ["": {opset}]>
        g ({inputs}) => ({", ".join(declared)}) {{ {node} }}"""
    )


def feed_for(model):
    """Masks hide all keys from the second query. A padded cache has fewer keys than queries."""
    random, feed = np.random.default_rng(0), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [axis.dim_value or SIZES[axis.dim_param] for axis in tensor.shape.dim]
        data = random.standard_normal(shape, np.float32)
        if value.name == "m":
            data[..., 1, :] = -np.inf
        feed[value.name] = data > -0.5 if tensor.elem_type == onnx.TensorProto.BOOL else data
    return feed | ({"n": np.int64([4, 2])} if "n" in feed else {})


FORMS = {
    "boolean_mask": attention(23, f"{QKV}, bool[S,T] m", "y = Attention(q, k, v, m)"),
    "causal_float_mask": attention(
        24, f"{QKV}, float[N,1,S,T] m", "y = Attention<is_causal = 1>(q, k, v, m)"
    ),
    "packed": attention(
        23, PACKED, "y = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>(q, k, v)"
    ),
    "padded_cache": attention(
        24, f"{QKV}, int64[N] n", "y = Attention<is_causal = 1>(q, k, v, , , , n)"
    ),
    "window": attention(
        25, QKV, "y = Attention<left_window_size = 1, right_window_size = 0>(q, k, v)"
    ),
    "window_in_padded_cache": attention(
        25, f"{QKV}, int64[N] n", "y = Attention<left_window_size = 1>(q, k, v, , , , n)"
    ),
    "window_after_past": attention(
        25,
        f"{QKV}, {PAST}",
        "y, a, b = Attention<left_window_size = 2, is_causal = 1>(q, k, v, , pk, pv)",
        "y a b",
    ),
} | {
    f"scores_at_stage_{stage}": attention(
        23,
        f"{QKV}, float[S,7] m, float[N,2,2,8] pk, float[N,2,2,6] pv".replace(",T,", ",5,"),
        f"""y, a, b, s = Attention<softcap = 2.0, scale = 0.4, qk_matmul_output_mode = {stage}>(
            q, k, v, m, pk, pv)""",
        "y a b s",
    )
    for stage in range(4)
}


@pytest.fixture
def converted(rewrite, ort_session):
    """converted(model, *flags) gives the result, which must agree with `like` or the model."""

    def run(model, *flags, like=None):
        result = rewrite(model, *flags)
        assert result.verdict == "verified"
        feed = feed_for(model)
        outputs = [ort_session(each).run(None, feed) for each in (result.model, like or model)]
        for got, want in zip(*outputs, strict=True):
            np.testing.assert_allclose(got, want, 1e-4, 1e-5, equal_nan=False, strict=True)
        return result.model

    return run


@pytest.mark.parametrize("opset", [13, 22])
@pytest.mark.parametrize("name", FORMS)
def test_it_is_spelled_out_below_opset_23(name, opset, converted):
    result = converted(FORMS[name], "--opset", opset)
    onnx.checker.check_model(result, full_check=True)
    assert "Attention" not in op_types(result)


@pytest.mark.parametrize("name", FORMS)
def test_it_is_spelled_out_for_a_target_that_lacks_it(name, converted, tmp_path):
    (tmp_path / "own.target").write_text("format 1 runs all lacks Attention")
    assert "Attention" not in op_types(converted(FORMS[name], "--target", tmp_path / "own.target"))


@pytest.mark.parametrize(
    ("name", "opset", "stays"),
    [
        ("window", 24, False),
        ("window", 26, True),
        ("padded_cache", 23, False),
        ("padded_cache", 25, True),
        ("scores_at_stage_2", 25, True),
    ],
)
def test_it_stays_one_node_where_the_opset_has_its_form(name, opset, stays, converted):
    nodes = op_types(converted(FORMS[name], "--opset", opset))
    assert nodes == ["Attention"] if stays else "Attention" not in nodes


@pytest.mark.parametrize(
    ("name", "opset", "step"), [("causal_float_mask", 23, "Pad"), ("boolean_mask", 25, "Expand")]
)
def test_a_mask_of_unproven_length_is_widened(name, opset, step, converted):
    assert op_types(converted(FORMS[name], "--opset", opset))[-2:] == [step, "Attention"]


def test_the_axes_that_attention_ties_together_stay_equal(rewrite):
    assert rewrite(FORMS["packed"], "--opset", 18).report["verification"]["unequal_axes"] == []


def test_attributes_that_say_nothing_go_where_the_opset_forbids_them(converted):
    unbounded = attention(25, QKV, "y = Attention<left_window_size = -1>(q, k, v)")
    counted = attention(24, QKV, "y = Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, v)")
    for model, opset in [(unbounded, 24), (counted, 25)]:
        (node,) = converted(model, "--opset", opset).graph.node
        assert not node.attribute


@pytest.mark.parametrize(
    ("source", "target", "width", "widened"),
    [
        (24, 23, 2, "w = Pad(m, pads)"),
        (24, 18, 2, "w = Pad(m, pads)"),
        (23, 24, 1, "w = Expand(m, keys)"),
        (23, 18, 1, "w = Expand(m, keys)"),
    ],
)
def test_a_mask_that_is_shorter_than_the_keys(source, target, width, widened, converted):
    inputs = f"{QKV}, bool[S,{width}] m".replace(",T,", ",5,")
    # ONNX Runtime takes no such mask, so it runs a model that widens it first.
    constants = "pads = Constant<value_ints = [0, 0, 0, 3]>() keys = Constant<value_ints = [5]>()"
    like = attention(source, inputs, f"{constants} {widened} y = Attention(q, k, v, w)")
    converted(attention(source, inputs, "y = Attention(q, k, v, m)"), "--opset", target, like=like)


def test_check_knows_the_windows_of_opset_25(tool, tmp_path):
    model = onnx.ModelProto.FromString(FORMS["window"].SerializeToString())
    for opset, status in [(25, 0), (24, 1)]:
        model.opset_import[0].version = opset
        onnx.save(model, tmp_path / "model.onnx")
        report = tool("check", tmp_path / "model.onnx", status=status).stdout
        assert ("left_window_size" in report) == bool(status)
