"""Each case of the suite still gives its expected outputs after the full rewrite."""

import tempfile
from pathlib import Path

import backend_suite as suite
import onnx
import pytest
from onnx import numpy_helper

FIRST_IR_WITH_UNLISTED_INITIALIZERS = 4


def turn_inputs_into_constants(model, source, folder):
    """Sequences and optionals stay inputs, and their files go to `folder`."""
    graph = model.graph
    defaults = {tensor.name for tensor in graph.initializer}
    remaining = []
    for index, value in enumerate(value for value in graph.input if value.name not in defaults):
        data = (source / f"input_{index}.pb").read_bytes()
        if value.type.HasField("tensor_type"):
            graph.initializer.add().ParseFromString(data)
            graph.initializer[-1].name = value.name
        else:
            (folder / f"input_{len(remaining)}.pb").write_bytes(data)
            remaining.append(value)
    del graph.input[:]
    graph.input.extend(remaining)
    model.ir_version = max(model.ir_version, FIRST_IR_WITH_UNLISTED_INITIALIZERS)


def folded_outputs(graph):
    """The outputs' values if all of them are constants, which need no run."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    if all(output.name in constants for output in graph.output):
        return [numpy_helper.to_array(constants[output.name]) for output in graph.output]
    return None


def computation(model):
    graph = model.graph
    inputs = [value.name for value in graph.input]
    return model.opset_import, model.functions, graph.node, graph.initializer, inputs


@pytest.fixture(scope="module")
def rewrites(request, tool):
    def check(name, inputs):
        model = onnx.load(suite.model_path(name))
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            source, input_dir, target = suite.model_path(name), suite.data_dir(name), folder / "out"
            if inputs == "constant":
                turn_inputs_into_constants(model, input_dir, folder)
                source, input_dir = folder / "in", folder
                source.write_bytes(model.SerializeToString())
            tool(source, target, env=suite.ENVIRONMENT)
            result = onnx.ModelProto.FromString(target.read_bytes())

            assert [o.name for o in result.graph.output] == [o.name for o in model.graph.output]
            if (outputs := folded_outputs(result.graph)) is not None:
                suite.assert_expected(name, model, outputs)
            # An unchanged model is the one that test_suite_evaluated.py runs.
            elif computation(result) != computation(model):
                suite.assert_runs_as_expected(tool, name, model, target, input_dir)

    yield from suite.check_in_parallel(request, check)


@pytest.mark.parametrize("inputs", ["variable", "constant"])
@pytest.mark.parametrize("name", suite.CASES)
def test_case(name, inputs, rewrites, request):
    rewrites[request.node.nodeid].result()
