from collections import Counter

import numpy as np
import onnx
import onnx.parser
import pytest


def model_of(opset, nodes, inputs="", constants="", outputs="float[?,?,?,?] y", rest=""):
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": {opset}, "local": 1]>
        g (float[N,4,2,3] x{inputs}) => ({outputs}) <{constants}> {{ {nodes} }} {rest}"""
    )


def case(source, target, nodes, operators, **more):
    return model_of(source, nodes, **more), target, operators.split()


def ints(**lists):
    return ", ".join(f"int64[{len(v)}] {k} = {{{str(v)[1:-1]}}}" for k, v in lists.items())


SCALES = "float[4] s = {1, 1, 2, 3}"
WEIGHTS = "float[3] w = {1, 2, 3}"
RANGE = "s = Shape(x)  n = Gather(s, zero)  y = Range(n, zero, step)"
POOL = "y = MaxPool<kernel_shape = [{}], strides = [{}], ceil_mode = 1>(x)"
BRANCHES = """y = If(c) <then_branch = a () => (float[?,?,?,?] p) { p = HardSwish(x) },
    else_branch = b () => (float[?,?,?,?] q) { q = Softmax<axis = 1>(x) }>"""

# The model, the opset to convert to, and the operators that the result has.
CONVERTED = {
    "softmax_last_axis_up": case(11, 13, "y = Softmax<axis = 3>(x)", "Softmax"),
    "softmax_flattens_up": case(11, 13, "y = Softmax(x)", "Flatten Softmax Reshape"),
    "softmax_last_axis_down": case(13, 9, "y = Softmax(x)", "Softmax"),
    "softmax_inner_axis_down": case(
        13, 12, "y = LogSoftmax<axis = 1>(x)", "Transpose LogSoftmax Transpose"
    ),
    "axes_up": case(
        9,
        18,
        "m = ReduceMax<axes = [1], keepdims = 0>(x)  y = Unsqueeze<axes = [0]>(m)",
        "ReduceMax Unsqueeze",
    ),
    "axes_down": case(
        18,
        7,
        "m = ReduceSum<keepdims = 0>(x, a)  y = Unsqueeze(m, b)",
        "ReduceSum Unsqueeze",
        constants=ints(a=[-2], b=[-1]),
    ),
    "reduce_nothing": case(18, 17, "y = ReduceSumSquare<noop_with_empty_axes = 1>(x)", "Mul"),
    "clip_up": case(10, 13, "y = Clip<max = 0.5>(x)", "Clip"),
    "clip_down": case(13, 10, "y = Clip(x, l)", "Clip", constants="float l = {-1}"),
    "clip_variable": case(13, 10, "y = Clip(x, l)", "Max", inputs=", float l"),
    "max_of_integers": case(
        13,
        11,
        "i = Cast<to = 7>(x)  y = Max(i, l)",
        "Cast Greater Where",
        constants=ints(l=[1]),
        outputs="int64[?,?,?,?] y",
    ),
    "pad_up": case(10, 18, "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(x)", "Pad"),
    "pad_axes_down": case(
        18, 10, "y = Pad(x, p, v, a)", "Pad", constants=ints(p=[1, 2], a=[-1]) + ", float v = {3}"
    ),
    "slice_up": case(9, 13, "y = Slice<starts = [1], ends = [3], axes = [1]>(x)", "Slice"),
    "slice_down": case(
        13, 9, "y = Slice(x, b, e, a)", "Slice", constants=ints(b=[1], e=[3], a=[-3])
    ),
    "split_up": case(11, 18, "a, b = Split<axis = 1>(x)  y = Sub(a, b)", "Split Sub"),
    "split_uneven_down": case(
        18, 11, "a, b = Split<axis = 3, num_outputs = 2>(x)  y = Sub(a, b)", "Split Sub"
    ),
    "split_dynamic_down": case(18, 11, "a, y = Split<num_outputs = 2>(x)", "Shape Div Slice"),
    "shape_down": case(15, 14, "y = Shape<end = -2>(x)", "Shape Slice", outputs="int64[2] y"),
    "allowzero_down": case(
        14,
        13,
        "y = Reshape<allowzero = 1>(x, t)",
        "Reshape",
        inputs="",
        constants=ints(t=[-1, 2, 2, 6]),
    ),
    "upsample_up": case(7, 19, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)", "Resize"),
    "resize_both_ways_up": case(
        10, 11, "y = Resize(x, s)", "Resize Resize", constants="float[4] s = {1, 0.6, 1, 1.7}"
    ),
    "resize_down": case(19, 7, 'y = Resize(x, "", s)', "Upsample", constants=SCALES),
    "resize_axes_down": case(
        18,
        11,
        'y = Resize<axes = [3], mode = "linear">(x, "", "", z)',
        "Resize",
        constants=ints(z=[7]),
    ),
    "depth_to_space": case(
        13,
        9,
        'c = Concat<axis = 1>(x, x)  y = DepthToSpace<blocksize = 2, mode = "CRD">(c)',
        "Gather DepthToSpace",
    ),
    "top_k": case(11, 9, "y, i = TopK<largest = 0>(x, k)", "Neg TopK Neg", constants=ints(k=[2])),
    "range": case(
        11,
        9,
        RANGE,
        "NonZero",
        constants="int64 zero = {0}, int64 step = {-2}",
        outputs="int64[?] y",
    ),
    "crossed_clip": case(
        13, 10, "y = Clip(x, l, h)", "Max Min", constants="float l = {1}, float h = {-1}"
    ),
    "idle_ceil_mode": case(12, 9, POOL.format("2, 2", "1, 1"), "MaxPool"),
    "window_in_padding": case(
        22, 12, POOL.format("1, 1", "2, 3"), "MaxPool", outputs="float[N,4,1,1] y"
    ),
    "variance_axes": case(13, 18, "y = MeanVarianceNormalization(x)", "MeanVarianceNormalization"),
    "trilu": case(14, 11, "y = Trilu<upper = 0>(x)", "Where"),
    "layer_norm": case(
        17, 9, "y = LayerNormalization(x, w, w)", "ReduceMean Sqrt", constants=WEIGHTS
    ),
    "rms_norm": case(23, 11, "y = RMSNormalization(x, w)", "ReduceMean Sqrt", constants=WEIGHTS),
    "group_norm": case(
        21,
        18,
        "y = GroupNormalization<num_groups = 2>(x, s, s)",
        "Reshape Reshape",
        constants=SCALES,
    ),
    "gelu": case(20, 13, "y = Gelu(x)", "Erf"),
    "attention": case(23, 13, "y = Attention<is_causal = 1>(x, x, x)", "MatMul Softmax MatMul"),
    "negative_indices": case(
        13, 8, "y = Gather<axis = 1>(x, i)", "Gather", constants=ints(i=[-1, 2])
    ),
    "extremes_of_booleans": case(
        20,
        11,
        "b = Cast<to = 9>(x)  a = ReduceMin(b, last)  y = ReduceMax(a, rows)",
        "ReduceMin ReduceMax Greater",
        constants=ints(last=[-1], rows=[2]),
        outputs="bool[?,?,?,?] y",
    ),
    "subgraphs": case(14, 11, BRANCHES, "If", inputs=", bool c"),
    "only_after_simplifying": case(13, 7, "y = Where(t, x, x)", "", constants="bool t = {1}"),
}

STAY_ONE_NODE = {"softmax_last_axis_up", "softmax_last_axis_down", "clip_down", "upsample_up"}

# The model, the opset, and what the error says of the node.
REFUSED = {
    "absent": case(13, 10, "y = Round(x)", "opset 10 has no Round"),
    "absent_in_body": case(20, 8, "y = Gelu(x)", "it needs Erf: opset 8 has no Erf"),
    "attribute": case(
        12, 9, "y = MaxPool<kernel_shape = [2, 2], ceil_mode = 1, strides = [2, 2]>(x)", "ceil_mode"
    ),
    "unknown_attribute": case(18, 15, "y = Relu<novel = 1>(x)", 'lacks its attribute "novel"'),
    "input_type": case(
        14, 13, "i = Cast<to = 3>(x)  y = Mul(i, i)", "may not be int8", outputs="int8[?,?,?,?] y"
    ),
    "result_type": case(
        13, 12, "y = Cast<to = 16>(x)", "cannot give bfloat16", outputs="bfloat16[?,?,?,?] y"
    ),
    "type_behind_a_body": case(
        19,
        14,
        "y = CastLike(x, t)",
        "cannot give float8e5m2",
        inputs=", float8e5m2 t",
        outputs="float8e5m2[?,?,?,?] y",
    ),
    "dropout_mask": case(
        13, 11, "y, m = Dropout(x)", "mask", outputs="float[?,?,?,?] y, bool[?,?,?,?] m"
    ),
    "variable_axes": case(
        18, 17, "y = ReduceMax(x, a)", "axes to be constant", inputs=", int64[1] a"
    ),
    "steps": case(13, 9, "y = Slice(x, b, e, b, e)", "no steps", constants=ints(b=[1], e=[3])),
    "wrap": case(
        19,
        18,
        'y = Pad<mode = "wrap">(x, p, "", a)',
        "cannot wrap",
        constants=ints(p=[1, 1], a=[3]),
    ),
    "sampling": case(
        13, 10, 'y = Resize<mode = "linear">(x, "", s)', "half_pixel", constants=SCALES
    ),
    "allowzero": case(
        14,
        13,
        "i = NonZero(x)  y = Reshape<allowzero = 1>(i, t)",
        "may hold a 0",
        inputs=", int64[2] t",
        outputs="int64[?,?] y",
    ),
    "training": case(
        13, 11, "y = Dropout(x, r, t)", "train", inputs=", bool t", constants="float r = {0.5}"
    ),
}


@pytest.fixture
def assert_converts(rewrite, outputs_of):
    def check(model, opset, *flags):
        result = rewrite(model, "--opset", opset, *flags)
        onnx.checker.check_model(result.model, full_check=True)
        assert result.verdict == "verified"
        for holder in (result.model, *result.model.functions):
            assert {entry.domain: entry.version for entry in holder.opset_import}[""] == opset
        for got, want in zip(outputs_of(result.model), outputs_of(model), strict=True):
            np.testing.assert_allclose(got, want, 1e-4, 1e-5, strict=True)
        return result

    return check


@pytest.mark.parametrize("name", CONVERTED)
def test_converts(name, assert_converts):
    model, opset, operators = CONVERTED[name]
    result = assert_converts(model, opset)
    assert Counter(operators) <= Counter(node.op_type for node in result.model.graph.node)
    assert len(result.model.graph.node) == 1 or name not in STAY_ONE_NODE
    assert [conversion["kind"] for conversion in result.report["conversions"]] == ["opset"]


@pytest.mark.parametrize("name", REFUSED)
def test_refuses(name, rewrite):
    model, opset, words = REFUSED[name]
    result = rewrite(model, "--opset", opset, status=2)
    assert result.model is None
    assert 'node producing "y" (' in result.stderr
    assert " ".join(words) in result.stderr


@pytest.mark.parametrize("opset", [9, 10])
@pytest.mark.parametrize("node", ["Gather<axis = 3>(x, i)", "ScatterElements<axis = 3>(x, i, x)"])
def test_indices_count_from_the_front_before_opset_11(node, opset, rewrite, outputs_of):
    shape = "[2,4,2,3]" if node.startswith("Scatter") else "[3]"
    model = model_of(11, f"y = {node}", f", int64{shape} i")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
    result = rewrite(model, "--opset", opset).model
    indices = np.int64([-1, 0, -2]) + np.zeros((2, 4, 2, 3) if "Scatter" in node else 3, np.int64)
    result.graph.output.add(name=result.graph.node[-1].input[1])
    y, counted = outputs_of(result, i=indices)
    np.testing.assert_array_equal(counted, indices % 3)
    np.testing.assert_array_equal(y, outputs_of(model, i=indices)[0])


def test_indices_that_cannot_be_negative_stay(assert_converts):
    model = model_of(
        11,
        "i = ArgMax<axis = 1>(v)  y = Gather<axis = 3>(x, i)",
        ", float[1,3] v",
        outputs="float[?,?,?,?,?] y",
    )
    assert [node.op_type for node in assert_converts(model, 10).model.graph.node] == [
        "ArgMax",
        "Gather",
    ]


@pytest.mark.parametrize(
    ("how", "pads"),
    [
        ('auto_pad = "SAME_UPPER", strides = [2, 1]', [0, 1, 1, 1]),
        ('auto_pad = "SAME_LOWER", strides = [2, 1]', [1, 1, 0, 1]),
        ("output_shape = [4, 7], strides = [2, 2]", [1, 0, 0, 0]),
        ('auto_pad = "SAME_UPPER"', []),
    ],
)
def test_uneven_cropping_is_spelled_out_before_opset_11(how, pads, assert_converts):
    model = model_of(11, f"y = ConvTranspose<{how}>(x, w)", ", float[4,1,3,3] w")
    (node,) = assert_converts(model, 10).model.graph.node
    assert [pad for each in node.attribute if each.name == "pads" for pad in each.ints] == pads


@pytest.mark.parametrize(("saturate", "is_clipped"), [(1, True), (0, False)])
def test_infinities_still_saturate_before_opset_24(saturate, is_clipped, rewrite, outputs_of):
    model = model_of(24, f"f = Cast<to = 18, saturate = {saturate}>(x)  y = Cast<to = 1>(f)")
    result = rewrite(model, "--opset", 23).model
    assert ("Clip" in [node.op_type for node in result.graph.node]) == is_clipped
    x = np.resize(np.float32([np.inf, -np.inf, np.nan, 1e9, 3]), (1, 4, 2, 3))
    expected = [240, -240, np.nan, 240, 3] if saturate else [np.nan] * 4 + [3]
    np.testing.assert_array_equal(outputs_of(result, x=x)[0].flat[:5], expected)


def test_a_refusal_names_every_node(rewrite):
    model = model_of(13, "a = Round(x)  b = Relu(a)  y = CumSum(b, k)", constants="int64 k = {1}")
    stderr = rewrite(model, "--opset", 10, status=2).stderr
    assert '"a" (Round)' in stderr
    assert '"y" (CumSum)' in stderr
    assert "Relu" not in stderr


@pytest.mark.parametrize("opset", [6, 1000, -1])
def test_an_opset_out_of_range_is_refused(opset, rewrite):
    assert "from 7 to" in rewrite(model_of(13, "y = Relu(x)"), f"--opset={opset}", status=2).stderr


@pytest.mark.parametrize(("opset", "ir_version"), [(8, 3), (9, 4), (11, 6), (18, 8), (23, 11)])
def test_the_ir_version_is_the_lowest_that_has_the_opset(opset, ir_version, assert_converts):
    model = model_of(13, "y = Mul(x, w)", constants=WEIGHTS)
    assert assert_converts(model, opset).model.ir_version == ir_version


def test_an_input_with_a_default_needs_ir_4(assert_converts):
    constants = WEIGHTS + ", float k = {2}"
    model = model_of(13, "p = Mul(x, w)  y = Add(p, k)", ", float[3] w", constants)
    assert assert_converts(model, 8).model.ir_version == 4


def test_fusions_use_the_new_opset(assert_converts):
    model = model_of(20, "n = LayerNormalization(x, w, w)  y = Gelu(n)", constants=WEIGHTS)
    again = assert_converts(assert_converts(model, 11).model, 20).model
    assert [node.op_type for node in again.graph.node] == ["LayerNormalization", "Gelu"]


def with_function(body):
    header = '<domain: "local", opset_import: ["": 11]>'
    calls = "a = local.f<axis = 1>(x)  y = local.f<axis = 3>(a)"
    return model_of(11, calls, rest=f"{header} f <axis> (p) => (q) {{ {body} }}")


def test_a_function_is_converted_where_it_is(assert_converts):
    model = with_function("m = ReduceSum<axes = [1]>(p)  q = Mul(p, m)")
    converted = assert_converts(model, 18).model
    assert [node.op_type for node in converted.graph.node] == ["f", "f"]
    assert converted.ir_version == 8


def test_a_function_whose_form_depends_on_its_caller_is_inlined(assert_converts):
    assert not assert_converts(
        with_function("q = Softmax<axis: int = @axis>(p)"), 18
    ).model.functions


def test_a_legacy_opset_converts_without_its_repair(rewrite, outputs_of):
    model = model_of(6, "y = Mul<broadcast = 1, axis = 1>(x, s)", constants=SCALES)
    result = rewrite(model, "--opset", 17, "--skip", "lift_opset")
    [y] = outputs_of(result.model, x=np.ones((1, 4, 2, 3), np.float32))
    assert y[0, :, 0, 0].tolist() == [1, 1, 2, 3]
