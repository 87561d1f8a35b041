"""One node of each operator, from ONNX's backend suite, at any opset and on any type."""

import copy
from functools import cache

import onnx
from conformance.backend_suite import CASES, data_dir, model_path
from onnx import TensorProto, helper, numpy_helper

# Their further inputs are parameters, whatever their type.
WITH_PARAMETERS = {"CumSum", "DequantizeLinear", "Dropout", "OneHot", "QuantizeLinear", "Resize"}
# Their scales are floats for any type of data.
WITH_SCALES = {"QuantizeLinear", "Resize"}


def with_constant_parameters(name):
    model = onnx.load(model_path(name))
    op_type = model.graph.node[0].op_type
    for index, value in reversed(list(enumerate(model.graph.input))[1:]):
        if value.type.tensor_type.elem_type == TensorProto.INT64 or op_type in WITH_PARAMETERS:
            tensor = model.graph.initializer.add()
            tensor.CopyFrom(onnx.load_tensor(data_dir(name) / f"input_{index}.pb"))
            tensor.name = value.name
            del model.graph.input[index]
    return model


@cache
def float_nodes():
    """By operator, the case with the shortest name whose data are floats."""
    found = {}
    for name in sorted((name for name in CASES if name.startswith("node/")), key=len):
        graph = onnx.load(model_path(name)).graph
        node = graph.node[0]
        values = [*graph.input, *graph.output]
        if len(graph.node) > 1 or node.domain or node.op_type in found or not graph.input:
            continue
        data = graph.input[node.op_type == "Where"].type.tensor_type
        is_plain = all(value.type.HasField("tensor_type") for value in values)
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if is_plain and not has_body and data.elem_type == TensorProto.FLOAT:
            found[node.op_type] = with_constant_parameters(name)
    return found


def variant(op_type, element, opset):
    """None if the standard does not allow it."""
    model = copy.deepcopy(float_nodes()[op_type])
    model.ir_version, model.opset_import[0].version = 10, opset
    for value in [*model.graph.input, *model.graph.output]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = element
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and op_type not in WITH_SCALES:
            array = numpy_helper.to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(element))
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return model


def variants(elements, opset):
    """By a name such as Relu_int8."""
    named = {
        f"{op_type}_{TensorProto.DataType.Name(element).lower()}": variant(op_type, element, opset)
        for op_type in float_nodes()
        for element in elements
    }
    return {name: model for name, model in named.items() if model}


def side_by_side(models):
    """One model that holds them all, in which each node has its model's name."""
    whole = helper.make_model(
        helper.make_graph([], "all", [], []),
        opset_imports=next(iter(models.values())).opset_import,
        ir_version=10,
    )
    for name, model in models.items():
        graph = onnx.compose.add_prefix_graph(model.graph, f"{name}_")
        graph.node[0].name = name
        for field in ("node", "input", "output", "initializer"):
            getattr(whole.graph, field).extend(getattr(graph, field))
    return whole
