"""What is written passes the checks that the input passed, and is counted as it is in the file."""

import numpy as np
import onnx
import onnxruntime
import pytest
from support.text_models import model_of, op_types


def old_model(text, opset):
    model = model_of(text, opset)
    model.ir_version = 6
    return model


def run_optimised(model, **inputs):
    """At ONNX Runtime's default level, where it folds by what inference says."""
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)


def assert_valid_and_equal(original, result, **inputs):
    onnx.checker.check_model(original, full_check=True)
    onnx.checker.check_model(result, full_check=True)
    pairs = zip(run_optimised(original, **inputs), run_optimised(result, **inputs), strict=True)
    for wanted, got in pairs:
        np.testing.assert_allclose(got, wanted, rtol=1e-6, strict=True)


def ramp(*shape):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype(np.float32)


# Folding `twice` shows that the branches differ in length, which opset 10 does not allow.
UNEQUAL_BRANCHES = """g (float[4] x, bool c) => (float[?] y) <int64[1] one = {1}> {
    same = Identity(x)
    y = If(c) <then_branch = t () => (float[?] a) { a = Neg(same) },
               else_branch = e () => (float[?] b) { twice = Add(one, one)  b = Tile(x, twice) }>
}"""


@pytest.mark.parametrize("level", ["default", "none"])
def test_the_edit_that_makes_a_file_invalid_is_withdrawn(rewrite, level):
    model = old_model(UNEQUAL_BRANCHES, 10)
    result = rewrite(model, "--verify", level)
    assert (op_types(result.model), result.stderr) == (["If"], "")
    assert result.report["after"]["operators"]["Add"] == 1
    onnx.checker.check_model(result.model, full_check=True)


def test_the_same_edit_is_made_where_it_is_valid(rewrite):
    result = rewrite(old_model(UNEQUAL_BRANCHES, 11))
    assert "Add" not in result.report["after"]["operators"]


def test_stale_shapes_in_the_input_do_not_excuse_a_result_that_no_runtime_loads(rewrite):
    model = old_model(UNEQUAL_BRANCHES, 10)
    model.graph.output.append(onnx.helper.make_tensor_value_info("z", 1, [9]))
    model.graph.node.append(onnx.helper.make_node("Abs", ["x"], ["z"]))
    with pytest.raises(onnx.shape_inference.InferenceError):
        onnx.checker.check_model(model, full_check=True)
    assert rewrite(model).report["after"]["operators"]["Add"] == 1


def test_an_unknown_operator_does_not_end_the_check(rewrite):
    model = old_model(UNEQUAL_BRANCHES, 10)
    model.graph.output.append(onnx.helper.make_tensor_value_info("z", 1, [4]))
    model.graph.node.insert(0, onnx.helper.make_node("Own", ["x"], ["z"], domain="vendor"))
    assert rewrite(model).report["after"]["operators"]["Add"] == 1


def test_shapes_that_make_an_old_if_invalid_are_refused_with_a_way_out(rewrite):
    model = old_model(
        """g (float[N] x, bool c) => (float[?] y) {
             y = If(c) <then_branch = t () => (float[?] a) { a = Neg(x) },
                        else_branch = e () => (float[?] b) { b = Concat<axis = 0>(x, x) }> }""",
        10,
    )
    refused = rewrite(model, "--dim", "N=3", status=2)
    assert refused.model is None
    assert "node If (y)" in refused.stderr
    assert "try --opset 11" in refused.stderr
    lifted = rewrite(model, "--dim", "N=3", "--opset", "11").model
    assert_valid_and_equal(model, lifted, x=ramp(3), c=np.array(False))


# Each is invalid at 4 elements, and valid at 6.
SIZED_BRANCHES = {
    "Reshape": "r = Reshape(x, rows)  b = ReduceSum<keepdims = 0>(r, zero)",
    "Add": "s = Shape(x)  filled = ConstantOfShape(s)  b = Add(filled, w)",
    "ConstantOfShape": "s = Shape(x)  left = Sub(s, five)  b = ConstantOfShape(left)",
    "Div": "s = Shape(x)  left = Sub(s, four)  q = Div(five, left)  b = Cast<to = 1>(q)",
}


@pytest.mark.parametrize("op_type", SIZED_BRANCHES)
def test_a_size_that_an_untaken_branch_cannot_take_is_refused(rewrite, op_type):
    model = model_of(
        f"""g (float[N] x, bool c) => (float[?] y)
            <int64[2] rows = {{-1, 6}}, int64[1] zero = {{0}}, int64[1] four = {{4}},
             int64[1] five = {{5}}, float[6] w = {{1, 2, 3, 4, 5, 6}}> {{
            y = If(c) <then_branch = t () => (float[?] a) {{ a = Neg(x) }},
                       else_branch = e () => (float[?] b) {{ {SIZED_BRANCHES[op_type]} }}> }}"""
    )
    run_optimised(model, x=ramp(4), c=np.array(True))
    refused = rewrite(model, "--dim", "N=4", status=2)
    assert refused.model is None
    assert f"would not load the result: node {op_type} (" in refused.stderr
    fitting = rewrite(model, "--dim", "N=6").model
    assert_valid_and_equal(model, fitting, x=ramp(6), c=np.array(False))


def pooling(pool):
    return model_of(
        f"""g (float[1,2,H,W] x) => (float[1,2,?,?] y, int64[4] sizes) {{
              y = {pool}(x)  sizes = Shape(y) }}""",
        19,
    )


@pytest.mark.parametrize("op", ["MaxPool<", "LpPool<", "AveragePool<count_include_pad = 1,"])
@pytest.mark.parametrize(
    ("window", "height", "width"),
    [
        ("kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 2, 2]", 8, 7),
        ("kernel_shape = [2, 3], strides = [2, 2], pads = [0, 0, 1, 0]", 4, 6),
        ("kernel_shape = [1, 1], strides = [3, 2]", 5, 5),
    ],
)
def test_a_pool_that_inference_miscounts_is_respelled(rewrite, op, window, height, width):
    model = pooling(f"{op} ceil_mode = 1, {window}>")
    result = rewrite(model, "--input-shape", f"x:1,2,{height},{width}")
    assert (result.report["rewrites"]["trim_pool_padding"], result.verdict) == (1, "verified")
    assert_valid_and_equal(model, result.model, x=ramp(1, 2, height, width))


def test_a_pool_that_inference_counts_right_is_left_alone(rewrite):
    model = pooling("MaxPool<ceil_mode = 1, kernel_shape = [2, 2], strides = [2, 2]>")
    result = rewrite(model, "--input-shape", "x:1,2,5,5")
    assert result.model.graph.node[0].attribute == model.graph.node[0].attribute


def test_a_pool_gets_no_padding_that_would_enter_its_mean(rewrite):
    window = "ceil_mode = 1, kernel_shape = [1, 2], strides = [3, 2]"
    for counts, fires in ((0, True), (1, False)):
        model = pooling(f"AveragePool<count_include_pad = {counts}, {window}>")
        result = rewrite(model, "--input-shape", "x:1,2,5,5")
        assert ("trim_pool_padding" in result.report["rewrites"]) == fires


@pytest.mark.parametrize(("opset", "axes"), [(10, [0, 2]), (11, [2, 0])])
def test_an_old_squeeze_gets_its_axes_in_order(rewrite, opset, axes):
    model = old_model(
        "g (float[] x) => (float[?] y) { s = Squeeze<axes = [2, 0]>(x)  y = Neg(s) }", opset
    )
    result = rewrite(model, "--input-shape", "x:1,3,1").model
    assert result.graph.node[0].attribute[0].ints == axes
    onnx.checker.check_model(result, full_check=True)


def test_going_down_to_opset_10_leaves_a_squeeze_that_loads(rewrite):
    model = model_of(
        """g (float[1,N,1] x) => (float[N] y) <int64[2] axes = {-1, 0}> { y = Squeeze(x, axes) }"""
    )
    assert_valid_and_equal(model, rewrite(model, "--opset", "10").model, x=ramp(1, 3, 1))


@pytest.mark.parametrize(("opset", "initializers"), [(8, ["twice"]), (9, [])])
def test_constant_nodes_hold_only_what_their_opset_allows(rewrite, opset, initializers):
    model = old_model(
        """g (float[N] x) => (float[?] y) <int64[1] twice = {2}, float k = {3}> {
             t = Tile(x, twice)  y = Add(t, k) }""",
        opset,
    )
    result = rewrite(model, "--constants", "nodes")
    assert [tensor.name for tensor in result.model.graph.initializer] == initializers
    assert ("stay initializers" in result.stderr) == bool(initializers)
    assert_valid_and_equal(model, result.model, x=ramp(3))


def test_a_long_list_of_sizes_stays_out_of_the_external_data(tool, tmp_path, out):
    parts = ", ".join(f"p{index}" for index in range(200))
    sizes = ", ".join(str(index + 1) for index in range(200))
    model = model_of(
        f"""g (float[20100] x) => (float[?] y) <int64[200] sizes = {{{sizes}}}> {{
              {parts} = Split(x, sizes)  y = Concat<axis = 0>(p9, p3) }}"""
    )
    onnx.save(model, tmp_path / "in.onnx")
    tool(tmp_path / "in.onnx", out, "--external-data", "--passes", "remove_no_ops")
    onnx.checker.check_model(out, full_check=True)


def test_an_input_that_fails_the_checks_is_still_simplified(rewrite):
    model = model_of("g (float[3] x, int64[3] k) => (float[3] y) { a = Identity(x) y = Add(a, k) }")
    assert op_types(rewrite(model, "--skip", "repair_invalid_nodes").model) == ["Add"]


def test_a_type_error_that_a_stored_type_hid_is_not_blamed_on_the_rewrite(rewrite):
    model = model_of(
        """g (double[3] x, int32[3] k) => (double[3] y) <double[3] f> {
             f = Cast<to = 1>(k)  y = Add(x, f) }"""
    )
    assert op_types(rewrite(model).model) == ["Cast", "Add"]


def test_the_checker_prints_nothing_into_the_report(rewrite):
    model = old_model("g (float[1,3,2,2] x) => (float[1,3,2,2] y) { y = ImageScaler(x) }", 9)
    assert rewrite(model).report["written"]


def test_nodes_are_counted_as_the_files_have_them(rewrite):
    model = model_of(
        """g (float[3] x) => (float[3] y, float[3] z, float[3] w) {
             y = vendor.Twice<k = 2.0>(x)  z = Identity(y)  n = Neg(x)  w = Neg(n) }
           <domain: "vendor", opset_import: ["": 18]>
           Twice <k> (a) => (b) { f = Constant<value_float: float = @k>()  b = Mul(a, f) }"""
    )
    result = rewrite(model)
    assert op_types(result.model) == ["Twice", "Identity", "Identity"]
    assert (result.report["before"]["nodes"], result.report["after"]["nodes"]) == (5, 4)
    assert result.report["after"]["operators"] == {"vendor.Twice": 1, "Identity": 2, "Mul": 1}
