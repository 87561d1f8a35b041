import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto
from support.text_models import model_of, shape_of

X = np.float32([[-1, 2, 3], [4, -5, 6]])


def chain():
    model = model_of(
        """g (float[N,3] x, float[N,3] skip, bool c) => (float[N,3] y, float[?,3] z) {
            [first] a = Relu(x)
            b = Neg(a)
            twice = Concat<axis = 0>(b, b)
            z = Abs(twice)
            y = If(c) <
                then_branch = p () => (float[N,3] s) { inner = Exp(b)  s = Add(inner, skip) },
                else_branch = q () => (float[N,3] t) { t = Sub(b, skip) }>
        }"""
    )
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "a:0"
    return model


def border(values):
    return {value.name: shape_of(value) for value in values}


def test_outputs_cut_away_what_follows_and_the_inputs_of_that(rewrite, outputs_of):
    result = rewrite(chain(), "--outputs", "b", "--outputs", "a:0")
    onnx.checker.check_model(result.model, full_check=True)
    assert border(result.model.graph.input) == {"x": ["N", 3]}
    assert list(border(result.model.graph.output).items()) == [("b", ["N", 3]), ("a:0", ["N", 3])]
    np.testing.assert_array_equal(outputs_of(result.model, x=X), [-X.clip(0), X.clip(0)])
    assert [conversion["kind"] for conversion in result.report["conversions"]] == ["cut"]


def test_inputs_reach_into_subgraphs(rewrite, outputs_of):
    result = rewrite(chain(), "--inputs", "c", "--inputs", "b", "--inputs", "skip")
    assert list(border(result.model.graph.input)) == ["c", "b", "skip"]
    y, _ = outputs_of(result.model, b=X, skip=2 * X, c=np.array(False))
    np.testing.assert_array_equal(y, -X)
    assert result.verdict == "verified"


def test_dropping_an_output_keeps_the_inputs(rewrite):
    graph = rewrite(chain(), "--drop-outputs", "y").model.graph
    assert list(border(graph.input)) == ["x", "skip", "c"]
    assert list(border(graph.output)) == ["z"]
    assert "If" not in [node.op_type for node in graph.node]


def test_a_dtype_adds_a_cast_at_the_border(rewrite, outputs_of):
    model = rewrite(chain(), "--inputs", "a:0:int32", "--outputs", "b:fp16").model
    onnx.checker.check_model(model, full_check=True)
    assert model.graph.input[0].type.tensor_type.elem_type == TensorProto.INT32
    [b] = outputs_of(model, **{"a:0": X.astype(np.int32)})
    np.testing.assert_array_equal(b, -X.astype(np.float16), strict=True)


def test_the_values_own_dtype_adds_none(rewrite):
    model = rewrite(
        chain(), "--inputs", "a:0:fp32", "--outputs", "b:float", "--passes", "fold_shapes"
    )
    assert [node.op_type for node in model.model.graph.node] == ["Neg"]


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ((), ["twice_0", 3]),
        (("--input-shape", "x:2,3"), [4, 3]),
        (("--dim", "N=3"), [6, 3]),
        (("--input-shape", "twice:7,3"), [7, 3]),
        (("--input-shape", "7,3"), [7, 3]),
        (("--dim", "twice_0=8"), [8, 3]),
    ],
)
def test_shapes_may_be_given_on_either_side_of_the_cut(flags, shape, rewrite):
    model = rewrite(chain(), "--inputs", "twice", "--outputs", "z", *flags).model
    assert border(model.graph.input) == {"twice": shape}


def test_test_inputs_go_by_the_new_names(rewrite, tmp_path):
    np.save(tmp_path / "b.npy", np.zeros((11, 3), np.float32))
    flags = ("--inputs", "b", "--outputs", "z", "--test-input", f"b:{tmp_path / 'b.npy'}")
    assert "[11,3]" in rewrite(chain(), *flags).report["verification"]["runs"][0]


def test_a_constant_and_one_of_several_results_become_inputs(rewrite, outputs_of):
    model = model_of(
        """g (float[2,3] x) => (float[1,3] y) <float[3] w = {1, 2, 3}> {
            a, b = Split<num_outputs = 2>(x)  s = Sub(a, b)  y = Mul(s, w) }"""
    )
    cut = rewrite(model, "--inputs", "x", "--inputs", "a", "--inputs", "w").model
    onnx.checker.check_model(cut, full_check=True)
    [y] = outputs_of(cut, x=X, a=2 * X[1:], w=X[0])
    np.testing.assert_array_equal(y, X[1:] * X[0])


def test_a_value_of_unknown_type_must_be_declared(rewrite):
    model = model_of("g (float[3] x) => (float[3] y) { a = vendor.Op(x)  y = Relu(a) }")
    assert "a:DTYPE" in rewrite(model, "--inputs", "a", status=2).stderr
    assert "rank" in rewrite(model, "--inputs", "a:fp32", status=2).stderr
    result = rewrite(model, "--inputs", "a:fp32", "--input-shape", "a:3")
    assert [node.op_type for node in result.model.graph.node] == ["Relu"]


def test_an_input_that_nothing_reads_stays_with_a_warning(rewrite):
    result = rewrite(chain(), "--inputs", "x", "--inputs", "b", "--outputs", "z")
    assert list(border(result.model.graph.input)) == ["x", "b"]
    assert result.report["warnings"] == ['no output depends on the input "x"']


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--outputs nope", 'no value is named "nope"'),
        ("--outputs b:fp17", '"fp17" is not an element type'),
        ("--outputs first", 'its result is "a:0"'),
        ("--outputs inner", '"inner" lies inside node producing "y" (If)'),
        ("--outputs b --outputs b", "twice"),
        ("--inputs b", '"c" is read by node producing "y" (If)'),
        ("--drop-outputs b", "there are y, z"),
        ("--drop-outputs y --drop-outputs z", "no output would be left"),
        ("--outputs x:fp16", "both an input and an output"),
        ("--outputs b:int4", "opset 18 cannot cast float to int4"),
    ],
)
def test_refuses(flags, message, rewrite):
    result = rewrite(chain(), *flags.split(), status=2)
    assert message in result.stderr
    assert result.model is None


@pytest.mark.parametrize(
    "line",
    [
        "in.onnx out.onnx --outputs b z --inputs x",
        "--outputs b in.onnx out.onnx --outputs z",
        "--outputs b --outputs z in.onnx out.onnx",
    ],
)
def test_a_list_of_names_never_swallows_the_paths(line, tool, tmp_path):
    onnx.save(chain(), tmp_path / "in.onnx")
    tool(*line.split(), cwd=tmp_path)
    assert list(border(onnx.load(tmp_path / "out.onnx").graph.output)) == ["b", "z"]


def test_a_list_before_the_paths_overwrites_nothing(tool, tmp_path):
    onnx.save(chain(), tmp_path / "in.onnx")
    before = (tmp_path / "in.onnx").read_bytes()
    tool("--outputs", "b", "z", "in.onnx", "out.onnx", cwd=tmp_path, status=2)
    assert (tmp_path / "in.onnx").read_bytes() == before
