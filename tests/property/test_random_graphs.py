"""Random graphs give the same results in ONNX Runtime before and after they are rewritten.

ONNX_REWRITE_SEEDS=5000 makes a long run, and ONNX_REWRITE_SEEDS=17:18 repeats one seed.
With `pytest -s`, the run ends by naming the rewrites that never fired.
"""

import json
import os
import re

import numpy as np
import onnx
import pytest
from property.float_sizes import float_size_case
from property.oracle import RuntimeRefusal, assert_accepted_alike, assert_same_results, run_all
from property.random_graphs import FIRST_AXES_BY_MEANING, random_case
from property.rule_examples import EXAMPLES, varied_example
from support.text_models import shape_of

VERIFIED_SHARE = 5


def seeds(quick):
    return range(*map(int, os.environ.get("ONNX_REWRITE_SEEDS", str(quick)).split(":")))


def feed_at_sizes(warning, feed):
    """The feed, stretched to the shapes at which the warning says that the model fails."""
    listed = re.search(r"fails at (.*?): ", warning)[1]
    shapes = {name: json.loads(shape) for name, shape in re.findall(r"(\w+) (\[.*?\])", listed)}
    return {name: np.resize(array, shapes.get(name, array.shape)) for name, array in feed.items()}


def assert_left_unrepaired(case, report):
    """An axis whose name says nothing may be a batch, so there the flag may be suggested."""
    assert report["repairs"] == []
    shapes = {value.name: shape_of(value) for value in case.model.graph.input}
    for warning in report["warnings"]:
        # An axis that is declared dynamic may follow from a static input or from a weight.
        if re.match(r"the model runs where .*, but fails at ", warning):
            with pytest.raises(RuntimeRefusal):
                run_all(case.model, [feed_at_sizes(warning, case.feeds[0])])
            continue
        suggestion = re.match(r'a size of \d+ may be baked in for axis 0 of "(\w+)"', warning)
        assert suggestion, warning
        assert shapes[suggestion[1]][0] not in FIRST_AXES_BY_MEANING, warning


def lost_a_concat(report):
    """A Concat is evidence that an axis may be empty, so without it a second run may do more."""
    before, after = (report[side]["operators"].get("Concat", 0) for side in ("before", "after"))
    return after < before


@pytest.fixture(scope="module")
def fired(tool):
    names = set()
    yield names
    listed = [line.split()[0] for line in tool("--list-passes").stdout.splitlines() if line.strip()]
    print("\nnever fired:", *[name for name in listed if name not in names])


@pytest.fixture
def check(tool, tmp_path, fired):
    def rewrite(source, target, *flags):
        report = tmp_path / "report.json"
        tool(tmp_path / source, tmp_path / target, "--quiet", "--json", report, *flags)
        return json.loads(report.read_text())

    def run(case, seed):
        onnx.save(case.model, tmp_path / "in.onnx")
        flags = ["--inline-functions"] if seed % 3 == 0 else []
        if seed % 2 == 1:
            # It lifts the vetoes of a plain rewrite, so that every rewrite gets its turn.
            (tmp_path / "any.target").write_text('format 2 runs all domains "local"')
            flags += ["--target", tmp_path / "any.target"]
        first = rewrite("in.onnx", "out.onnx", "--verify", "none", *flags)
        fired.update(first["rewrites"])
        assert_left_unrepaired(case, first)
        result = onnx.load(tmp_path / "out.onnx")
        assert_accepted_alike(case.model, result)
        assert_same_results(case.model, result, case.feeds)

        second = rewrite("out.onnx", "again.onnx", "--verify", "none", *flags)
        assert_left_unrepaired(case, second)
        is_settled = (tmp_path / "again.onnx").read_bytes() == (tmp_path / "out.onnx").read_bytes()
        if not is_settled and lost_a_concat(first):
            rewrite("again.onnx", "out.onnx", "--verify", "none", *flags)
            is_settled = (tmp_path / "again.onnx").read_bytes() == (
                tmp_path / "out.onnx"
            ).read_bytes()
        assert is_settled, second["rewrites"]

        if seed % VERIFIED_SHARE == 0:
            rejected = rewrite("in.onnx", "verified.onnx", *flags)["verification"]["rejected"]
            # A fusion may be finite where the original overflows, and the verifier rightly says so.
            assert all(re.search("instead of -?(inf|nan)", r["difference"]) for r in rejected), (
                rejected
            )

    return run


@pytest.mark.parametrize("seed", seeds(80))
def test_random_graph(check, seed):
    check(random_case(seed), seed)


@pytest.mark.parametrize("seed", seeds(len(EXAMPLES) + 30))
def test_varied_rule_example(check, seed):
    check(varied_example(seed), seed)


@pytest.mark.parametrize("seed", seeds(40))
def test_size_arithmetic_in_floats(check, seed):
    check(float_size_case(seed), seed)
