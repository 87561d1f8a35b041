"""The sizes at which models are verified: empty axes, formulas, switches and lost failures."""

import numpy as np
import pytest
from support.text_models import model_of, op_types, shape_of, write_rules

EMPTY_TESTS = {
    "if": """none = Equal(n, zero)
             y = If(none)<then_branch = a () => (float p) { p = Constant<value = float {7}>() },
                          else_branch = b () => (float q) { q = Identity(sum) }>""",
    "where": "some = Greater(n, zero)  y = Where(some, sum, seven)",
    "arithmetic": "none = Less(n, one)  flag = Cast<to = 1>(none)  y = Add(sum, flag)",
    "clamp": "safe = Max(n, one)  count = Cast<to = 1>(safe)  y = Div(sum, count)",
}


def counting(nodes):
    return model_of(
        f"""g (float[n,4] x) => (float y)
            <int64 zero = {{0}}, int64 one = {{1}}, int64 minus = {{-5}}, float seven = {{7}}> {{
              kept = Relu(x)  s = Shape(kept)  n = Gather(s, zero)
              sum = ReduceSum<keepdims = 0>(kept)  {nodes} }}"""
    )


@pytest.mark.parametrize("name", EMPTY_TESTS)
def test_a_test_for_an_empty_axis_stays(rewrite, ort_session, name):
    model = counting(EMPTY_TESTS[name])
    before, after = ort_session(model), ort_session(rewrite(model, "--verify", "none").model)
    for count in (0, 1, 3):
        feed = {"x": np.ones([count, 4], np.float32)}
        assert after.run(None, feed) == before.run(None, feed)


def test_a_comparison_that_no_size_can_fail_goes(rewrite):
    result = rewrite(counting("some = Greater(n, minus)  y = Where(some, sum, seven)"))
    assert op_types(result.model) == ["Relu", "ReduceSum"]


def test_the_verifier_tries_an_axis_empty_that_the_model_tests(rewrite, tmp_path):
    rules = write_rules(tmp_path / "wrong.rules", kind="exact rule", wrong="Where(_, a, _) => a")
    [rejection] = rewrite(counting(EMPTY_TESTS["where"]), "--rules", rules).report["verification"][
        "rejected"
    ]
    assert "[0,4]" in rejection["difference"]


def decoder(total="past + new"):
    return model_of(
        f"""g (float[batch,past,4] cache, float[batch,new,4] x, float[batch,"{total}"] mask)
              => (float[batch,"{total}",4] y) <int64[1] last = {{2}}> {{
              all = Concat<axis = 1>(cache, x)  same = Identity(all)
              column = Unsqueeze(mask, last)  y = Mul(same, column) }}"""
    )


def test_an_axis_named_by_a_formula_gets_its_size(rewrite):
    result = rewrite(decoder(), "--strict")
    assert result.report["verification"]["unequal_axes"] == []


def test_an_axis_with_any_name_is_solved_for(rewrite):
    assert rewrite(decoder("total"), "--strict").verdict == "verified"


def test_a_tie_that_only_a_run_shows_is_found(rewrite):
    model = model_of(
        """g (float[new] x, float[total] mask, float[past] cache) => (float[?] y)
           <int64 zero = {0}, int64 one = {1}> {
             all = Concat<axis = 0>(cache, x)  n = Size(all)  at = Range(zero, n, one)
             seen = Gather(mask, at)  same = Identity(seen)  y = Mul(same, all) }"""
    )
    assert rewrite(model, "--strict").verdict == "verified"


@pytest.mark.parametrize(
    ("dims", "mask"),
    [
        (["batch=1"], [1, "past + new"]),
        (["new=1"], ["batch", "past + 1"]),
        (["past=6", "new=2"], ["batch", 8]),
    ],
)
def test_fixed_sizes_carry_over_to_formulas(rewrite, dims, mask):
    result = rewrite(decoder(), "--strict", *(f"--dim={dim}" for dim in dims))
    assert shape_of(result.model.graph.input[2]) == mask
    assert shape_of(result.model.graph.output[0]) == [*mask, 4]


def test_a_contradiction_is_refused(rewrite):
    result = rewrite(decoder(), "--dim=past=6", "--dim=new=2", "--input-shape=mask:1,9", status=2)
    assert '"past + new" cannot be 9' in result.stderr


def test_each_setting_of_a_switch_gets_sizes_of_its_own(rewrite):
    model = model_of(
        """g (float[1,n] x, int64 rate) => (float[1,?] y)
           <int64 fast = {16000}, int64[2] wide = {1, 512}, int64[2] narrow = {1, 256}> {
             is_fast = Equal(rate, fast)
             y = If(is_fast)<
               then_branch = a () => (float[1,?] p) {
                 b = Reshape(x, wide)  c = Neg(b)  p = Neg(c) },
               else_branch = b () => (float[1,?] q) {
                 d = Reshape(x, narrow)  e = Neg(d)  q = Neg(e) }> }"""
    )
    runs = " ".join(rewrite(model, "--strict").report["verification"]["runs"])
    assert "[1,512]" in runs
    assert "[1,256]" in runs


def test_a_failure_that_becomes_an_answer_is_named(rewrite):
    model = model_of(
        """g (float[2,length,4] x) => (float[2,length,4] y) <int64[2] baked = {16, 4}> {
             flat = Reshape(x, baked)  s = Shape(flat)  zeros = ConstantOfShape(s)
             sum = ReduceSum<keepdims = 0>(zeros)  y = Add(x, sum) }"""
    )
    result = rewrite(model, "--skip", "free_sizes")
    assert result.verdict == "partly_verified"
    assert 'the original fails where axis "length"' in result.report["verification"]["reasons"][0]
    assert rewrite(model, "--dim", "length=8").verdict == "verified"
