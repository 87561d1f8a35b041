"""Long and wide graphs, which take other paths through the passes than small ones do."""

import json
import resource

import numpy as np
import onnx
import onnx.parser
import pytest
import scale_graphs
from scale_graphs import fan, graph

# Enough for the program, and too little for 24 bytes on each of the nodes.
STACK_BYTES = 192 * 1024
LONG = 9000


def with_small_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))


@pytest.mark.parametrize(
    "name", ["unfoldable_chain", "dead_chain", "weight_chain", "size_arithmetic"]
)
def test_no_recursion_follows_the_depth_of_a_graph(tool, tmp_path, name):
    model, result = tmp_path / "model.onnx", tmp_path / "result.onnx"
    onnx.save(scale_graphs.make_model(name, LONG), model)

    def run(*arguments, status=0):
        return tool(*arguments, status=status, preexec_fn=with_small_stack).stdout

    report = json.loads(run(model, result, "--threads", 1, "--json", "-"))
    assert report["verification"]["verdict"] == "verified"
    assert json.loads(run("inspect", model, "--json"))
    assert json.loads(run("diff", model, result, "--threads", 1, "--json", status=None))


@pytest.fixture
def rewrite(tool, tmp_path, ort_session):
    """Gives the result for a model's text, having compared the two in ONNX Runtime."""

    def run(text, *flags, rows=3, **others):
        model = onnx.parser.parse_model(scale_graphs.HEADER + text)
        onnx.save(model, tmp_path / "model.onnx")
        tool(tmp_path / "model.onnx", tmp_path / "result.onnx", "--verify", "none", *flags)
        result = onnx.load(tmp_path / "result.onnx")
        feed = {"x": np.random.default_rng(0).standard_normal((rows, 4), np.float32), **others}
        expected, actual = (ort_session(each).run(None, feed)[0] for each in (model, result))
        np.testing.assert_array_equal(actual, expected)
        return result

    return run


def count(model, op_type):
    return sum(node.op_type == op_type for node in model.graph.node)


def test_duplicates_are_found_among_many_users(rewrite):
    branch = "a@ = Elu<alpha=@.5>(x) b@ = Elu<alpha=@.5>(x) OUT = Mul(a@, b@)"
    assert count(rewrite(fan(300, branch)), "Elu") == 100


@pytest.mark.parametrize(("op_type", "left"), [("Add", 1), ("Min", 1), ("Sub", 2)])
def test_among_many_users_only_commuting_operands_change_places(rewrite, op_type, left):
    branch = f"a@ = {op_type}(x, z) b@ = {op_type}(z, x) OUT = Max(a@, b@)"
    text = fan(150, branch, inputs="float[N,4] x, float[4] z")
    assert count(rewrite(text, z=np.arange(4, dtype=np.float32)), op_type) == left


@pytest.mark.parametrize(("outer", "left"), [("Sin", 0), ("Cos", 40)])
def test_among_many_users_a_branch_shares_only_with_the_graph_around_it(rewrite, outer, left):
    link = f"o@ = {outer}(x) i@_ = If<{scale_graphs.BRANCHES}>(c) OUT = Mul(o@, i@_)"
    text = scale_graphs.chain(7 * 40, link, inputs="float[N,4] x, bool c")
    branches = [
        attribute.g
        for node in rewrite(text, c=np.array(False)).graph.node
        for attribute in node.attribute
        if attribute.name == "else_branch"
    ]
    assert len(branches) == 40
    assert sum(node.op_type == "Sin" for branch in branches for node in branch.node) == left


@pytest.mark.parametrize(("reader", "left"), [("c300", 1), ("c150", 2)])
def test_a_long_nest_of_concats_is_joined_up_to_a_part_with_another_reader(rewrite, reader, left):
    lines = ["c0 = Sin(x)"]
    lines += [f"e{at} = Elu<alpha={at}.5>(x)" for at in range(300)]
    for at in range(300):
        parts = f"c{at}, e{at}" if at % 3 else f"e{at}, c{at}"
        lines.append(f"c{at + 1} = Concat<axis=0>({parts})")
    lines += [f"m = ReduceMax({reader})", "y = Mul(c300, m)"]
    assert count(rewrite(graph(lines)), "Concat") == left


def test_constants_that_differ_only_at_their_end_are_told_apart_and_tied(rewrite):
    zeros = "0," * 2999
    constants = ", ".join(f"float[3000,1] c{at} = {{{zeros}{at % 10}}}" for at in range(30))
    text = fan(60, "e@ = Elu<alpha=@.5>(x) OUT = Max(e@, c@)", constants)
    assert len(rewrite(text, rows=1).graph.initializer) == 10
