"""Random graphs give the same results in ONNX Runtime before and after they are rewritten.

ONNX_REWRITE_SEEDS=5000 makes a long run, and ONNX_REWRITE_SEEDS=17:18 repeats one seed.
With `pytest -s`, the run ends by naming the rewrites that never fired.
"""

import json
import os
import re

import onnx
import pytest
from property.oracle import assert_same_results
from property.random_graphs import random_case
from property.rule_examples import EXAMPLES, varied_example

VERIFIED_SHARE = 5


def seeds(quick):
    return range(*map(int, os.environ.get("ONNX_REWRITE_SEEDS", str(quick)).split(":")))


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
        first = rewrite("in.onnx", "out.onnx", "--verify", "none", *flags)
        fired.update(first["rewrites"])
        assert (first["warnings"], first["repairs"]) == ([], [])
        assert_same_results(case.model, onnx.load(tmp_path / "out.onnx"), case.feeds)

        second = rewrite("out.onnx", "again.onnx", "--verify", "none", *flags)
        assert (second["warnings"], second["repairs"]) == ([], [])
        assert second["after"]["operators"] == first["after"]["operators"], second["rewrites"]
        assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "out.onnx").read_bytes()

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
