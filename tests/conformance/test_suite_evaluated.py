"""Each case of the suite gives its expected outputs, or is refused by the operator's name."""

import tempfile
from pathlib import Path

import backend_suite as suite
import onnx
import pytest


@pytest.fixture(scope="module")
def evaluations(request, tool):
    def check(name):
        model = onnx.load(suite.model_path(name))
        refused = suite.refused_operator(model)
        with tempfile.TemporaryDirectory() as folder:
            flags = ("--input-dir", suite.data_dir(name), "--output-dir", folder)
            process = tool("run", suite.model_path(name), *flags, status=2 if refused else 0)
            if refused:
                assert f"{refused}): the evaluator does not implement" in process.stderr
            else:
                suite.assert_expected_outputs(name, model, Path(folder))

    yield from suite.check_in_parallel(request, check)


@pytest.mark.parametrize("name", suite.CASES)
def test_case(name, evaluations, request):
    evaluations[request.node.nodeid].result()


def test_few_node_cases_are_excused():
    names = [name for name in suite.CASES if name.startswith("node/")]
    excused = [
        name
        for name in names
        if "bernoulli" in name or suite.refused_operator(onnx.load(suite.model_path(name)))
    ]
    assert len(names) > 1700
    assert len(excused) <= 0.05 * len(names)
