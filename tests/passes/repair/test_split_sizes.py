import numpy as np
import pytest
from support.text_models import model_of

X = np.arange(20, dtype=np.float32).reshape(2, 10)
HEAD = "g (float[n,10] x) => (float[n,?] a, float[n,?] b, float[n,?] c)"


def split(sizes):
    return model_of(
        f"""{HEAD} <int64[{sizes.count(",") + 1}] sizes = {{{sizes}}}> {{
            [culprit] a, b, c = Split<axis = -1>(x, sizes) }}"""
    )


OVERSHOOTING = {
    "input": split("4, 4, 4"),
    "attribute": model_of(HEAD + "{ a, b, c = Split<axis = 1, split = [4, 4, 4]>(x) }", 11),
    "computed": model_of(
        HEAD
        + """<int64[1] two = {2}, int64[1] three = {3}> {
            width = Shape<start = 1>(x)  more = Add(width, two)  chunk = Div(more, three)
            sizes = Concat<axis = 0>(chunk, chunk, chunk)  a, b, c = Split<axis = 1>(x, sizes) }"""
    ),
}


@pytest.mark.parametrize("name", OVERSHOOTING)
def test_last_chunk_is_shortened(rewrite, ort_session, name):
    result = rewrite(OVERSHOOTING[name])
    assert (result.repairs, result.verdict) == (["repair_split_sizes"], "verified")
    assert "(4, 4, 4) of 10, and gets (4, 4, 2)" in result.report["repairs"][0]["description"]
    parts = ort_session(result.model).run(None, {"x": X})
    for actual, expected in zip(parts, np.split(X, [4, 8], 1), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_later_split_is_judged_after_the_earlier_repair(rewrite, ort_session):
    result = rewrite(
        model_of(
            """g (float[n,10] x) => (float[n,?] y) <int64[3] sizes = {4, 4, 4}> {
                 a, b, c = Split<axis = 1>(x, sizes)  joined = Concat<axis = 1>(c, b, a)
                 d, e, y = Split<axis = 1>(joined, sizes) }"""
        )
    )
    assert result.repairs == ["repair_split_sizes"] * 2
    np.testing.assert_array_equal(ort_session(result.model).run(None, {"x": X})[0], X[:, 2:4])


def in_branch(sizes):
    return model_of(
        f"""g (float[n,10] x, bool flag) => (float[n,?] y) <int64[3] sizes = {{{sizes}}}> {{
              y = If(flag) <
                then_branch = t () => (float[n,?] c) {{ a, b, c = Split<axis = 1>(x, sizes) }},
                else_branch = e () => (float[n,?] d) {{ d = Neg(x) }}> }}"""
    )


def test_split_in_a_branch(rewrite, ort_session):
    session = ort_session(rewrite(in_branch("4, 4, 4")).model)
    np.testing.assert_array_equal(session.run(None, {"x": X, "flag": np.array(True)})[0], X[:, 8:])


def test_wrong_sizes_in_a_branch_that_may_never_run_stay(rewrite):
    assert rewrite(in_branch("3, 3, 3")).repairs == []


@pytest.mark.parametrize(
    "sizes", ["3, 3, 3", "5, 5, 5", "2, 4, 6", "4, 4, 5", "12, -1, -1", "5, 5"]
)
def test_other_wrong_sizes_are_an_error(rewrite, sizes):
    result = rewrite(split(sizes), status=2)
    assert 'node "culprit"' in result.stderr
    assert f"({sizes})" in result.stderr
    assert result.model is None


def test_right_sizes_stay(rewrite):
    assert rewrite(split("4, 4, 2")).repairs == []


def test_repair_can_be_skipped(rewrite):
    assert rewrite(split("4, 4, 4"), "--skip", "repair_split_sizes").repairs == []
