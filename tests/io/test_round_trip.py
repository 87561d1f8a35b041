"""What the tool doesn't change comes out as it went in, as ONNX's own library reads it."""

import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

# Field 1000, holding the number 7.
UNKNOWN_FIELD = b"\xc0\x3e\x07"


def parse(text, opset=21):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["custom": 1, "": {opset}]> {text}'
    )


def passing_to_custom_operator(*tensors):
    """A model that no rewrite can touch."""
    names = ", ".join(tensor.name for tensor in tensors)
    model = parse(f"g (float[2] x) => (float[2] y) {{ y = custom.Op(x, {names}) }}")
    model.graph.initializer.extend(tensors)
    return model


@pytest.fixture
def rewrite(tool, tmp_path):
    def run(model, *flags):
        (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
        tool(tmp_path / "in.onnx", tmp_path / "out.onnx", "--verify", "none", *flags)
        return onnx.load(tmp_path / "out.onnx")

    return run


def test_documentation_and_unknown_fields_survive(rewrite):
    model = passing_to_custom_operator(numpy_helper.from_array(np.float32([1, 2]), "w"))
    graph = model.graph
    node = graph.node[0]
    node.name = "only"
    node.attribute.extend(
        helper.make_attribute(name, value)
        for name, value in {
            "number": 1,
            "tensor": numpy_helper.from_array(np.int8([3]), "inner"),
            "tensors": [numpy_helper.from_array(np.int8([4]), "item")],
            "types": [helper.make_tensor_type_proto(TensorProto.FLOAT, [1])],
        }.items()
    )
    model.producer_name, model.producer_version = "maker", "1.2"
    model.domain, model.model_version = "org.example", 3
    graph.input[0].type.denotation = "AUDIO"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_TIME"
    described = [model, graph, node, graph.input[0], graph.output[0], graph.initializer[0]]
    for message in described:
        message.metadata_props.add(key="key", value="value")
    for message in [*described, *node.attribute]:
        message.doc_string = "words"
        message.MergeFromString(UNKNOWN_FIELD)
    assert rewrite(model) == model


def test_spelled_out_default_domain_survives(rewrite):
    model = parse("g (float[2] x) => (float[2] y) { t = Exp(x) y = custom.Op(t) }")
    model.opset_import[1].domain = model.graph.node[0].domain = "ai.onnx"
    result = rewrite(model)
    assert result.opset_import == model.opset_import
    assert result.graph.node == model.graph.node


@pytest.mark.parametrize("count", [5, 5001])
def test_typed_fields_keep_their_values(rewrite, count):
    tensors = []
    for name, code in TensorProto.DataType.items():
        if name not in ("UNDEFINED", "STRING"):
            values = (np.arange(count) % 2 + (name == "FLOAT8E8M0")).astype(np.float32)
            values = values.astype(helper.tensor_dtype_to_np_dtype(code))
            tensors.append(helper.make_tensor(f"w{code}", code, [count], values))
    tensors.append(helper.make_tensor("text", TensorProto.STRING, [2], [b"a", b""]))
    tensors.append(helper.make_tensor("minus", TensorProto.INT16, [2], [-1, -300]))

    result = rewrite(passing_to_custom_operator(*tensors))
    for before, after in zip(tensors, result.graph.initializer, strict=True):
        assert (after.name, after.data_type) == (before.name, before.data_type)
        assert numpy_helper.to_array(after).tolist() == numpy_helper.to_array(before).tolist()


def test_sparse_and_newer_initializers_survive(rewrite):
    newer = TensorProto(name="newer", data_type=99, dims=[5000], raw_data=bytes(range(250)) * 20)
    model = passing_to_custom_operator(newer)
    values = numpy_helper.from_array(np.float32([5]), "sparse")
    indices = numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    model.graph.node[0].input.append("sparse")
    assert rewrite(model) == model


@pytest.mark.parametrize("flags", [[], ["--rename-identifiers"]])
def test_quantisation_annotation_keeps_its_value_and_its_scale(rewrite, flags):
    model = parse(
        "g (float[2] x) => (float[2] y) <float scale = {0.5}> { t = Exp(x) y = custom.Op(t) }"
    )
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "exp.1"
    for name in ("exp.1", "gone"):
        annotation = model.graph.quantization_annotation.add(tensor_name=name)
        annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")

    graph = rewrite(model, *flags).graph
    (annotation,) = graph.quantization_annotation
    (scale,) = graph.initializer
    assert annotation.tensor_name == graph.node[0].output[0]
    assert annotation.quant_parameter_tensor_names[0].value == scale.name
    assert numpy_helper.to_array(scale) == 0.5


def test_trained_initializers_are_not_folded(rewrite):
    model = parse(
        "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { e = Exp(w) y = Add(x, e) }"
    )
    training = model.training_info.add()
    training.algorithm.CopyFrom(
        onnx.parser.parse_graph("step () => (float[2] next) { next = Sub(w, y) }")
    )
    training.update_binding.add(key="w", value="next")

    result = rewrite(model)
    assert result.training_info == model.training_info
    assert result.graph.input == model.graph.input
    assert [node.op_type for node in result.graph.node] == ["Exp", "Add"]
    assert [tensor.name for tensor in result.graph.initializer] == ["w"]


def test_external_data_is_read_from_more_files_than_may_be_open(tool, tmp_path):
    weights = [np.full(1100, index, np.float32) for index in range(300)]
    model = passing_to_custom_operator(
        *(numpy_helper.from_array(weight, f"w{index}") for index, weight in enumerate(weights))
    )
    onnx.save(
        model, tmp_path / "in.onnx", save_as_external_data=True, all_tensors_to_one_file=False
    )
    tool(
        *(tmp_path / "in.onnx", tmp_path / "out.onnx", "--verify", "none"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    written = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal([numpy_helper.to_array(tensor) for tensor in written], weights)


@pytest.mark.parametrize("form", ["initializers", "nodes"])
def test_external_data_is_rewritten_in_place(tool, ort_session, tmp_path, form):
    weight = np.arange(2000, dtype=np.float32)
    model = parse("g (float[2000] x) => (float[2000] y) { y = Max(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="model.onnx.data")

    tool(path, path, "--constants", form)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert path.stat().st_size < weight.nbytes
    onnx.checker.check_model(path, full_check=True)
    (result,) = ort_session(path).run(None, {"x": np.zeros_like(weight)})
    np.testing.assert_array_equal(result, weight)


@pytest.mark.parametrize("size", [8, 8000])
def test_raw_data_of_the_wrong_size_is_refused(tool, tmp_path, size):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], raw_data=bytes(size))
    onnx.save(passing_to_custom_operator(tensor), tmp_path / "in.onnx")
    refusal = tool(tmp_path / "in.onnx", tmp_path / "out.onnx", status=2).stderr
    assert f'in.onnx: initializer "w": float[3] needs 12 bytes of data, but has {size}' in refusal
    assert not (tmp_path / "out.onnx").exists()


def test_a_constant_stays_in_the_graph_that_had_it(rewrite):
    model = parse("""g (bool c, float[2] x) => (float[2] y) <float[2] outer = {2, 3}> {
        y = If(c) <then_branch = a () => (float[2] p) { p = Mul(x, outer) },
                   else_branch = b () => (float[2] q) <float[2] inner = {4, 5}> {
                       q = Add(x, inner) }> }""")
    graph = rewrite(model).graph
    assert [tensor.name for tensor in graph.initializer] == ["outer"]
    branches = {a.name: [t.name for t in a.g.initializer] for a in graph.node[0].attribute}
    assert branches == {"then_branch": [], "else_branch": ["inner"]}
