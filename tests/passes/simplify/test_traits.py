"""An elementwise operator needs only its row of traits to be treated like any other."""

import pytest
from support.text_models import model_of, op_types

UNARY = [
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Cosh",
    "Elu",
    "Gelu",
    "Mish",
    "Shrink",
    "Sinh",
    "Softsign",
    "Tan",
    "ThresholdedRelu",
]


@pytest.mark.parametrize("operator", UNARY)
def test_transposes_cancel_around_it(rewrite, operator):
    graph = f"""g (float[N,3,4] x) => (float[N,3,4] y) {{
        a = Transpose<perm = [0, 2, 1]>(x)  b = {operator}(a)
        y = Transpose<perm = [0, 2, 1]>(b) }}"""
    assert op_types(rewrite(model_of(graph, 20)).model) == [operator]


@pytest.mark.parametrize("operator", ["GreaterOrEqual", "LessOrEqual", "Mean", "Mod<fmod = 1>"])
def test_transposes_cancel_around_two_operands(rewrite, operator):
    result = "bool" if "Equal" in operator else "float"
    graph = f"""g (float[N,3,4] x, float[N,3,4] z) => ({result}[N,3,4] y) {{
        a = Transpose<perm = [0, 2, 1]>(x)  b = Transpose<perm = [0, 2, 1]>(z)
        c = {operator}(a, b)  y = Transpose<perm = [0, 2, 1]>(c) }}"""
    assert op_types(rewrite(model_of(graph)).model) == [operator.split("<")[0]]


def test_transposes_stay_around_what_works_along_an_axis(rewrite):
    graph = """g (float[N,3,4] x) => (float[N,3,4] y) {
        a = Transpose<perm = [0, 2, 1]>(x)  b = Hardmax(a)
        y = Transpose<perm = [0, 2, 1]>(b) }"""
    assert op_types(rewrite(model_of(graph)).model) == ["Transpose", "Hardmax", "Transpose"]


@pytest.mark.parametrize("operator", UNARY)
def test_it_comes_before_an_expand(rewrite, operator):
    graph = f"""g (float[1,3] x) => (float[5,3] y) <int64[2] sizes = {{5, 3}}> {{
        a = Expand(x, sizes)  y = {operator}(a) }}"""
    assert op_types(rewrite(model_of(graph, 20)).model) == [operator, "Expand"]
