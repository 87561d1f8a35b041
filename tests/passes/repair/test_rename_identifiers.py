import re

import numpy as np
import onnx
import pytest
from support.text_models import model_of, shape_of

X = np.float32([[1, -2]])


@pytest.fixture
def model():
    model = model_of(
        """"main graph" (float[n,m] "input.1", bool flag) => (float[n,m] "out:0") {
             ["/layer1/exp"] "a.b" = Exp("input.1")  ["layer1_exp"] a_b = Sin("a.b")
             "a/b" = Cos(a_b)  "while" = Tanh("a/b")  "12" = Add("while", "a.b")
             "out:0" = If(flag) <
               then_branch = yes () => (float[n,m] "r.0") { "r.0" = Mul("12", a_b) },
               else_branch = else () => (float[n,m] "r.0") { "r.0" = Sub("12", a_b) }> }"""
    )
    first, second = model.graph.input[0].type.tensor_type.shape.dim
    first.dim_param, second.dim_param = "batch size", "?"
    return model


def names_in(graph):
    yield graph.name
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        yield value.name
    for node in graph.node:
        yield from filter(None, (node.name, *node.input, *node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from names_in(attribute.g)


def invalid_names(model):
    return {
        name
        for name in names_in(model.graph)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name in ("while", "else")
    }


def test_interface_stays(rewrite, model):
    result = rewrite(model, "--rename-identifiers")
    assert invalid_names(result.model) == {"input.1", "out:0"}
    assert shape_of(result.model.graph.input[0]) == ["batch size", "?"]
    renamed = result.report["renamed"]
    assert renamed["values"] == {
        "a.b": "a_b_1",
        "a/b": "a_b_2",
        "while": "v_while",
        "12": "v_12",
        "r.0": "r_0",
    }
    assert renamed["nodes"] == {"/layer1/exp": "layer1_exp_1"}


def test_all(rewrite, ort_session, model):
    result = rewrite(model, "--rename-identifiers=all")
    onnx.checker.check_model(result.model)
    assert invalid_names(result.model) == set()
    assert shape_of(result.model.graph.input[0]) == ["batch_size", "?"]
    assert result.report["renamed"]["values"]["out:0"] == result.model.graph.output[0].name
    for flag in (np.array(True), np.array(False)):
        np.testing.assert_array_equal(
            ort_session(result.model).run(None, {"input_1": X, "flag": flag}),
            ort_session(model).run(None, {"input.1": X, "flag": flag}),
        )


def test_function_body(rewrite, ort_session):
    model = model_of(
        """g (float[1,2] x) => (float[1,2] y) { y = vendor.Twice(x) }
           <domain: "vendor", opset_import: ["": 18]>
           Twice ("in.0") => ("out.0") { "e.0" = Exp("in.0")  "out.0" = Add("e.0", "in.0") }"""
    )
    renamed = rewrite(model, "--rename-identifiers").model
    assert [list(node.output) for node in renamed.functions[0].node] == [["e_0"], ["out_0"]]
    np.testing.assert_allclose(ort_session(renamed).run(None, {"x": X})[0], np.exp(X) + X, 1e-6)


def test_names_stay_without_the_flag(rewrite, model):
    assert "a.b" in invalid_names(rewrite(model).model)


def test_unknown_scope_is_refused(rewrite, model):
    assert "some" in rewrite(model, "--rename-identifiers=some", status=2).stderr
