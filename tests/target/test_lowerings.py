"""Each lowering that is written in C++ fires on one model, rightly, and not on a near miss."""

import re
from pathlib import Path

import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from runners import difference
from target.models import model_with_weights, random_feed

LOOP = """g (float[2,3] x, int64 m) => (float[2,3] y, float[?,2,3] all)
    <int64 n = {3}, bool go = {1}> {
    y, all = Loop(%s, go, x) <body = b (int64 i, bool c, float[2,3] v)
        => (bool c2, float[2,3] w, float[2,3] row) {
        c2 = Identity(c) w = Sin(v) row = Cos(v) }> }"""
IF = """g (float[2,3] x, bool c, int64[2] at) => (float[2,3] y) {
    y = If(c) <then_branch = t () => (float[2,3] a) { a = %s },
               else_branch = e () => (float[2,3] b) { b = Cos(x) }> }"""
DEFORM = """g (float[N,4,%s,6] x, float[N,24,2,4] shift, float[N,12,2,4] mask, float[6,2,2,3] w_,
    float[6] b_) => (float[N,6,2,4] y) {
    y = DeformConv<group=2, offset_group=2, strides=[2,1], dilations=[2,2], pads=[0,1,1,1]>(
        x, w_, shift, b_, mask) }"""
ROI_ALIGN = """g (float[2,3,H,5] x, float[3,4] noise) => (float[3,3,2,3] y)
    <float[3,4] boxes = {0,0,6,3, -5,-4,13,9, 2,1,2,1}, int64[3] of = {1,0,1}> {
    regions = Add(boxes, noise)
    y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, sampling_ratio=%s>(
        x, regions, of) }"""
CALL = """g (float[2] x) => (float[2] y) { y = %s(x) }
    <domain: "vendor", opset_import: ["": 18]> Own (a) => (b) { b = Sin(a) }"""
SCATTER = "float[%s] x, float[2,2,3] u", "y = ScatterND(x, at, u)"
BOX = "int64[2,2,2] at = {0,1, 0,2, 1,1, 1,2}"
APART = "int64[2,2,2] at = {1,3, 0,0, 1,-4, 0,%s}"
STEM = """g (float[N,3,H,W] x, float[2,12,1,1] w_) => (float[] y)
    <int64[1] even = {0}, int64[1] odd = {1}, int64[1] end = {9223372036854775807},
     int64[1] rows = {2}, int64[1] columns = {3}, int64[1] two = {2}> {
    top = Slice(x, even, end, rows, two) low = Slice(x, odd, end, rows, two)
    a = Slice(top, even, end, columns, two) b = Slice(low, even, end, columns, two)
    c = Slice(top, odd, end, columns, two) d = Slice(low, odd, end, columns, two)
    stack = Concat<axis=1>(%s) y = Conv(stack, w_) }"""
NORM = """g (float[N,2,3,W] x, float[2] s_, float[2] b_) => (float[] y)
    <float[2] m = {0.5, -1}, float[2] v = {1, 2}> { %s }"""
RNN_INPUTS = "float[%s,4] x, float[2,6,4] w_, float[2,6,2] r_, float[2,12] b_"
GRU = 'y = GRU<hidden_size=2, direction="bidirectional"%s>(x, w_, r_, b_%s)'
LEVELS = "float s = {0.02}, int8 z = {-3}"


def one(inputs, node, constants="", output="float"):
    return f"g ({inputs}) => ({output}[] y) <{constants}> {{ {node} }}".replace("<>", "")


# For each lowering: what the target refuses, a model where it fires, and one where it must not.
CASES = {
    "fold_refused_node": (
        "lacks Expand",
        one(
            "float[9,999] x",
            "e = Expand(k, s) y = MatMul(x, e)",
            "float[1] k = {1}, int64[1] s = {999}",
        ),
        one("float[1] x", "y = Expand(x, s)", "int64[1] s = {999}"),
    ),
    "inline_refused_call": ("needs no_functions", CALL % "vendor.Own", CALL % "vendor.Other"),
    "spell_out_window": (
        'refuse "": Conv<auto_pad="SAME_LOWER">()',
        one(
            "float[N,1,7,8] x, float[2,1,2,3] w_",
            'y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w_)',
        ),
        one(
            "float[N,1,H,8] x, float[2,1,2,3] w_",
            'y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w_)',
        ),
    ),
    "resample_by_gathers": (
        "lacks Resize",
        one("float[N,2,5,4] x", 'y = Resize<mode="cubic">(x, , s)', "float[4] s = {1,1,1.7,0.6}"),
        one("float[N,2,H,4] x", 'y = Resize<mode="cubic">(x, , s)', "float[4] s = {1,1,1.7,0.6}"),
    ),
    "split_by_slices": (
        "lacks Split",
        one("float[N,5] x", "a, b = Split<axis=1, num_outputs=2>(x) y = Concat<axis=1>(b, a)"),
        one("float[N,5] x", "a, b = Split<axis=0, num_outputs=2>(x) y = Concat<axis=0>(b, a)"),
    ),
    "pad_by_concat": (
        "lacks Pad",
        one("float[2,5] x", "y = Pad(x, p, v)", "int64[4] p = {1,-1,2,3}, float v = {7}"),
        one("float[2,5] x, float v", "y = Pad(x, p, v)", "int64[4] p = {1,-1,2,3}"),
    ),
    "expand_by_product": (
        "lacks Expand",
        one("float[N,1] x", "y = Expand(x, s)", "int64[3] s = {2,1,3}"),
        one("float[1,1] x, float[N,3] z", "s = Shape(z) y = Expand(x, s)"),
    ),
    "transpose_by_swaps": (
        'refuse "": Transpose<perm=p>() unless p == inverse(p)',
        one("float[2,3,4,5] x", "y = Transpose<perm=[1,2,3,0]>(x)"),
        one("float[2,3,4,5] x", "y = Transpose<perm=[1,0,3,2]>(x)"),
    ),
    "concat_on_first_axis": (
        'refuse "": Concat<axis=a>() if a != 0',
        one("float[N,3,2] x, float[N,3,5] z", "y = Concat<axis=-1>(x, z)"),
        one("float[N,3,2] x, float[5,3,2] z", "y = Concat<axis=0>(x, z)"),
    ),
    "grid_sample_by_gathers": (
        "lacks GridSample",
        one("float[2,3,4,5] x, float[2,6,7,2] g", "y = GridSample(x, g)"),
        one(
            "float[2,3,4,5] x, float[2,6,7,2] g", 'y = GridSample<padding_mode="reflection">(x, g)'
        ),
    ),
    "deform_conv_by_grid_sample": ("lacks DeformConv", DEFORM % 5, DEFORM % "H"),
    "roi_align_by_gathers": ("lacks RoiAlign", ROI_ALIGN % 2, ROI_ALIGN % 0),
    "conv_transpose_by_conv": (
        "lacks ConvTranspose",
        one(
            "float[1,4,3,4] x, float[4,3,2,3] w_",
            "y = ConvTranspose<group=2, strides=[3,2], pads=[2,0,0,1],"
            " output_padding=[1,0]>(x, w_)",
        ),
        one(
            "float[1,4,3,4] x, float[4,3,2,3] w_", 'y = ConvTranspose<auto_pad="SAME_UPPER">(x, w_)'
        ),
    ),
    "unroll_counted_loop": ("lacks Loop", LOOP % "n", LOOP % "m"),
    "if_by_where": ("lacks If", IF % "Sin(x)", IF % "Gather(x, at)"),
    "einsum_by_matmul": (
        "lacks Einsum",
        one("float[N,2,S,4] q", 'y = Einsum<equation="bhid,bhjd->bhij">(q, q)'),
        one("float[N,N] x", 'y = Einsum<equation="ii->i">(x)'),
    ),
    "scatter_by_concat": (
        "lacks ScatterND",
        one(SCATTER[0] % "2,4,3", SCATTER[1], BOX),
        one(SCATTER[0] % "2,4,3", SCATTER[1], APART % 2),
    ),
    "scatter_by_gather": (
        "lacks ScatterND",
        one(SCATTER[0] % "2,4,3", SCATTER[1], APART % 2),
        one(SCATTER[0] % "2,4,3", SCATTER[1], APART % 0),
    ),
    "slices_by_space_to_depth": (
        'refuse "": Slice<steps=s>() if s != none unless s == 1',
        STEM % "a, b, c, d",
        STEM % "a, b, c, c",
    ),
    "squeeze_listed_axes": (
        'refuse "": Squeeze<axes=none>()',
        one("float[1,T,1,4] x, float[1,T,4] z", "s = Squeeze(x) y = Add(z, s)"),
        one("float[4,T,1] x, float[1,1,1] z", "s = Squeeze(x) y = Add(z, s)"),
    ),
    "sort_top_k": (
        'refuse "": TopK<sorted=0>()',
        one("float[N,5] x", "y, i = TopK<sorted=0>(x, k)", "int64[1] k = {1}"),
        one("float[N,5] x", "y, i = TopK(x, k)", "int64[1] k = {1}"),
    ),
    "batch_norm_by_statistics": (
        "lacks BatchNormalization",
        NORM
        % """n, p, q = BatchNormalization<training_mode=1, momentum=0.7>(x, s_, b_, m, v)
            t = Mul(p, q) u = ReduceSum(t) y = Add(n, u)""",
        NORM % "y = BatchNormalization(x, s_, b_, m, v)",
    ),
    "quantize_by_arithmetic": (
        "lacks QuantizeLinear",
        one("float[N,30] x", "y = QuantizeLinear(x, s, z)", LEVELS, "int8"),
        one(
            "float[N,30] x",
            "y = QuantizeLinear(x, s, z)",
            "float s = {0.5}, float8e5m2 z = {0}",
            "float8e5m2",
        ),
    ),
    "dequantize_by_arithmetic": (
        "lacks DequantizeLinear",
        one(
            "int8[N,2,3] x",
            "y = DequantizeLinear(x, s, z)",
            "float[2] s = {0.5, 3}, int8[2] z = {-3, 7}",
        ),
        "g (int8[] x) => (float[] y) <float[2] s = {0.5, 3}> { y = DequantizeLinear(x, s) }",
    ),
    "dynamic_quantize_by_arithmetic": (
        "lacks DynamicQuantizeLinear",
        one("float[N,30] x", "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"),
        one("float[N,30] x", "y = QuantizeLinear(x, s, z)", LEVELS, "int8"),
    ),
    "integer_product_in_float": (
        "lacks MatMulInteger",
        one("uint8[N,258] a, int8[258,3] b", "y = MatMulInteger(a, b)", output="int32"),
        one("uint8[N,259] a, int8[259,3] b", "y = MatMulInteger(a, b)", output="int32"),
    ),
    "recurrence_without_defaults": (
        'refuse "": y: GRU() if input(y, 4) != none',
        one(RNN_INPUTS % "3,2", GRU % ("", ", n"), "int32[2] n = {3, 3}"),
        one(RNN_INPUTS % "3,2", GRU % ("", ", n"), "int32[2] n = {3, 2}"),
    ),
    "recurrence_with_time_first": (
        'refuse "": GRU<layout=1>()',
        one(
            "float[N,T,4] x, float[1,6,4] w_, float[1,6,2] r_",
            "y = GRU<hidden_size=2, layout=1>(x, w_, r_)",
        ),
        one(RNN_INPUTS % "T,N", GRU % ("", "")),
    ),
    "recurrence_with_initial_state": (
        'refuse "": y: GRU() if input(y, 5) == none',
        one(RNN_INPUTS % "T,N", GRU % ("", "")),
        one(RNN_INPUTS % "T,N" + ", float[2,N,2] first", GRU % ("", ", , first")),
    ),
    "recurrence_without_lengths": (
        'refuse "": y: GRU|LSTM() if input(y, 4) != none',
        one(RNN_INPUTS % "T,N" + ", int32[N] n", GRU % ("", ", n")),
        one(
            "float[T,N,4] x, float[1,8,4] w_, float[1,8,2] r_, int32[N] n",
            "all, last, y = LSTM<hidden_size=2>(x, w_, r_, , n)",
        ),
    ),
    "compute_in_accepted_type": (
        "runs Where on int32",
        one("bool[N] c, bool[N] a, bool[N] b", "y = Where(c, a, b)", output="bool"),
        one("bool[N] c, int64[N] a, int64[N] b", "y = Where(c, a, b)", output="int64"),
    ),
    "unroll_recurrence": (
        "lacks GRU",
        one(
            "float[3,2,4] x, float[2,6,4] w_, float[2,6,2] r_, float[2,12] b_",
            'y = GRU<hidden_size=2, direction="bidirectional">(x, w_, r_, b_)',
        ),
        one(
            "float[3,2,4] x, float[1,6,4] w_, float[1,6,2] r_",
            "y = GRU<hidden_size=2, clip=0.5>(x, w_, r_)",
        ),
    ),
    "layout_by_reshape": (
        "lacks Flatten",
        one("float[N,3,4] x", "y = Flatten<axis=2>(x)"),
        one("float[N,M,K,L] x", "y = Flatten<axis=2>(x)"),
    ),
    "gather_on_first_axis": (
        'refuse "": Gather<axis=a>() if a != 0',
        one("float[2,5,3] x", "y = Gather<axis=1>(x, at)", "int64[3] at = {4,-3,4}"),
        one("float[N,5,3] x", "y = Gather<axis=1>(x, at)", "int64[3] at = {4,-3,4}"),
    ),
    "move_by_flat_gather": (
        "lacks GatherElements",
        one("float[2,3] x", "y = GatherElements<axis=1>(x, at)", "int64[2,2] at = {2,0,1,-1}"),
        one("float[2,3] x, int64[2,2] at", "y = GatherElements<axis=1>(x, at)"),
    ),
    "halve_operand_list": (
        'refuse "": Max(_, _, _)',
        one("float[3] a, float[3] b, float[2,3] c", "y = Max(a, b, c)"),
        one("float[3] a, float[3] b", "y = Max(a, b)"),
    ),
    "broadcast_at_one_rank": (
        'refuse "": y: Add(_..., x) unless rank(x) == rank(y)',
        one("float[N,3] a, float[3] b", "y = Add(a, b)"),
        one("float[N,3] a, float[1,3] b", "y = Add(a, b)"),
    ),
    "select_by_gather": (
        "lacks Where",
        one("bool[2,1,3] c, float[4,3] x", "y = Where(c, x, k)", "float k = {-inf}"),
        one("bool[2,1,3] c, float[N,3] x", "y = Where(c, x, k)", "float k = {-inf}"),
    ),
    "expand_standard_function": (
        "lacks Mish, Sin",
        one("float[N,3] x", "y = Mish(x)"),
        one("float[N,3] x", "y = Sin(x)"),
    ),
    "compute_in_wider_type": (
        "runs Max, Add on float lacks ReduceMax",
        one("uint8[3] a, uint8[3] b", "y = Max(a, b)", output="uint8"),
        one("uint8[3] a, uint8[3] b", "y = Add(a, b)", output="uint8"),
    ),
}
NOT_IN_ONNX_RUNTIME = {"compute_in_accepted_type", "recurrence_with_time_first"}


@pytest.fixture
def lower(fit, tmp_path):
    def run(name, which, status):
        target = tmp_path / "own.target"
        target.write_text(f"format 1 runs all {CASES[name][0]}")
        model = model_with_weights(CASES[name][which], opset=19)
        model.opset_import.append(onnx.helper.make_opsetid("vendor", 1))
        for function in model.functions:
            function.opset_import[0].version = 19
        return model, fit(model, target, status=status)

    return run


@pytest.mark.parametrize("name", CASES)
def test_it_fires(name, lower, ort_session, tmp_path):
    model, report = lower(name, 1, 0)
    assert name in report["rewrites"]
    assert report["verification"]["verdict"] == "verified"
    feed = random_feed(model)
    original = ReferenceEvaluator(model) if name in NOT_IN_ONNX_RUNTIME else ort_session(model)
    outputs = [each.run(None, feed) for each in (original, ort_session(tmp_path / "out.onnx"))]
    assert difference(*outputs, "onnxruntime") is None


@pytest.mark.parametrize("name", CASES)
def test_near_miss(name, lower):
    _, report = lower(name, 2, None)
    assert name not in report["rewrites"]
    assert report["verification"]["rejected"] == []


def test_every_lowering_has_a_case_or_examples(tool):
    rows = [line.split() for line in tool("--list-passes").stdout.splitlines()]
    folder = Path(__file__).parents[2] / "patterns" / "lowering"
    text = "".join(path.read_text() for path in folder.glob("*.rules"))
    rules = re.findall(r"^\w*exact rule (\w+):", text, re.MULTILINE)
    assert sorted(row[0] for row in rows if row[1] == "lowering") == sorted([*CASES, *rules])
