"""The rule language as users write it, and the files that they stored with earlier releases."""

from pathlib import Path

import pytest
from support.text_models import model_of, op_types

FORMAT_1 = Path(__file__).parents[2] / "testdata" / "format1"


@pytest.fixture
def rules(tmp_path):
    def write(text, version=2):
        path = tmp_path / "own.rules"
        path.write_text(f"format {version}\n{text}")
        return path

    return write


def one_node(call, kind="float"):
    return model_of(f"g ({kind}[N,3] x) => ({kind}[N,3] y) {{ y = {call} }}")


@pytest.mark.parametrize(("kind", "left"), [("float", ["Max"]), ("double", ["Relu"])])
def test_types_have_names(rewrite, rules, kind, left):
    path = rules("rule mine: Relu(x) if type(x) == float => Max(x, 0)")
    result = rewrite(one_node("Relu(x)", kind), "--rules", path, "--passes", "mine")
    assert op_types(result.model) == left


def test_an_expression_may_have_a_name(rewrite, rules):
    path = rules("""
        define is_matrix(a) = rank(a) == 2
        define floor_at_zero(a) = Max(a, 0)
        rule mine: Relu(x) if is_matrix(x) => floor_at_zero(x)""")
    result = rewrite(one_node("Relu(x)"), "--rules", path, "--passes", "mine")
    assert (op_types(result.model), result.verdict) == (["Max"], "verified")


@pytest.mark.parametrize(("call", "fires"), [("Atan(n)", True), ("Softmax(n)", False)])
def test_traits_are_sets_of_operators(rewrite, rules, call, fires):
    path = rules("rule mine: op: Unary<...>(Neg(Neg(x))) => op(x)")
    graph = f"g (float[N,3] x) => (float[N,3] y) {{ m = Neg(x)  n = Neg(m)  y = {call} }}"
    result = rewrite(model_of(graph), "--rules", path, "--passes", "mine")
    assert ("Neg" not in op_types(result.model)) == fires


@pytest.mark.parametrize(
    ("declaration", "call"),
    [('external Ramp = "vendor::Ramp"', "vendor.Ramp(x)"), ("external Ramp", "Ramp(x)")],
)
def test_an_unknown_operator_is_replaced_on_trust(rewrite, rules, declaration, call):
    path = rules(f"{declaration}\nrule mine: Ramp(x) => Relu(x)")
    result = rewrite(one_node(call), "--rules", path)
    assert (op_types(result.model), result.verdict) == (["Relu"], "partly_verified")
    assert rewrite(one_node(call), "--rules", path, "--strict", status=1).model is None


def test_a_replacement_may_be_a_plugin(rewrite, rules):
    path = rules('external Ramp = "acme::Ramp" version 3\nrule mine: Relu(x) => Ramp(x)')
    model = rewrite(one_node("Relu(x)"), "--rules", path).model
    assert [(node.domain, node.op_type) for node in model.graph.node] == [("acme", "Ramp")]
    assert {entry.domain: entry.version for entry in model.opset_import}["acme"] == 3


def test_a_targets_plugin_replaces_only_what_it_refuses(rewrite, tmp_path):
    target = tmp_path / "board.target"
    target.write_text("""format 2
        runs all
        domains "acme"
        refuse "it has no Relu of matrices": Relu(x) if rank(x) == 2
        external Ramp = "acme::Ramp"
        rule by_plugin: Relu(x) => Ramp(x)""")
    graph = "g (float[N,3] x, float[N] v) => (float[N,3] y, float[N] w) { y = Relu(x) w = Relu(v) }"
    assert sorted(op_types(rewrite(model_of(graph), "--target", target).model)) == ["Ramp", "Relu"]


def test_an_undeclared_operator_is_a_mistake(tool, rules):
    process = tool("test-rules", rules("rule mine: Rlu(x) => x"), status=2)
    assert "own.rules:2:" in process.stderr
    assert "Rlu" in process.stderr


@pytest.mark.parametrize(
    ("replacement", "example", "status"),
    [
        ("Max(x, 0)", "fires (float[N,3] x): Relu(x) => Max", 0),
        ("Max(x, 0)", "stays (float[N,3] x): Abs(x)", 0),
        ("Max(x, 0)", "fires (float[N,3] x): Abs(x) => Max", 1),
        ("Max(x, 0)", "stays (float[N,3] x): Relu(x)", 1),
        ("Max(x, 1)", "fires (float[N,3] x): Relu(x) => Max", 1),
    ],
)
def test_examples_are_run(tool, rules, replacement, example, status):
    path = rules(f"rule mine: Relu(x) => {replacement}\n{example}")
    process = tool("test-rules", path, status=status)
    assert ("own.rules:3" in process.stdout + process.stderr) == bool(status)


@pytest.mark.parametrize("name", ["casts.rules", "broadcasting.rules"])
def test_released_rule_files_hold(tool, name):
    tool("test-rules", FORMAT_1 / name)


def test_a_released_target_file_holds(rewrite):
    graph = "g (float[2,3] x) => (float[2,3] y) { y = HardSwish(x) }"
    result = rewrite(model_of(graph), "--target", FORMAT_1 / "wonnx.target")
    assert "HardSwish" not in op_types(result.model)


def test_new_words_are_still_names_in_format_1(rewrite, rules):
    text = """operators Unary = Cast
        rule define: external: Unary<to=float>(Abs(x)) if float == 11 => Abs(external(x))"""
    graph = "g (float[3] x) => (double[3] y) { a = Abs(x)  y = Cast<to = 11>(a) }"
    result = rewrite(model_of(graph), "--rules", rules(text, version=1), "--passes", "define")
    assert op_types(result.model) == ["Cast", "Abs"]


@pytest.mark.parametrize(("version", "status"), [(1, 0), (2, 1)])
def test_only_in_format_1_does_runs_all_take_any_name(rewrite, tmp_path, version, status):
    target = tmp_path / "board.target"
    target.write_text(f"format {version}\nruns all")
    result = rewrite(one_node("Ramp(x)"), "--target", target, status=status)
    assert (result.model is None) == bool(status)


def test_a_rule_that_is_named_is_made_whatever_other_runtimes_lack(rewrite):
    graph = "g (float[N] x) => (float[N] y) { s = Softplus(x)  t = Tanh(s)  y = Mul(x, t) }"
    assert op_types(rewrite(model_of(graph), "--passes", "fuse_mish").model) == ["Mish"]
