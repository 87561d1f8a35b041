"""ONNX's backend test cases, read from the installed onnx package."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
CASES = {
    f"{kind}/{case.name}": case
    for kind in KINDS
    for case in sorted(load_model_tests(kind=kind), key=lambda case: case.name)
}

REFUSED_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
REFUSED_OPERATORS = {"ImageDecoder"}


def model_path(name):
    return Path(CASES[name].model_dir, "model.onnx")


def data_dir(name):
    return Path(CASES[name].model_dir, "test_data_set_0")


def refused_operator(model):
    """The operator that keeps the evaluator from running the model, if there is one."""
    for node in model.graph.node:
        if node.domain in REFUSED_DOMAINS or node.op_type in REFUSED_OPERATORS:
            return node.op_type
    return None


def read_value(path, declared):
    """An array, a list of arrays, or None for an empty optional."""
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def assert_same(actual, expected, case):
    if not isinstance(expected, np.ndarray):
        assert type(actual) is type(expected)
        for pair in zip(actual or [], expected or [], strict=True):
            assert_same(*pair, case)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if case.name.startswith("test_bernoulli"):
        # The expected outputs are one draw of a generator that the standard doesn't specify.
        assert np.isin(actual, (0, 1)).all()
    elif expected.dtype.kind in "Obiu":
        np.testing.assert_array_equal(actual, expected)
    elif actual.tobytes() != expected.tobytes():
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), case.rtol, case.atol)


def assert_expected_outputs(name, model, folder):
    for index, output in enumerate(model.graph.output):
        actual, expected = (
            read_value(place / f"output_{index}.pb", output.type)
            for place in (folder, data_dir(name))
        )
        assert_same(actual, expected, CASES[name])


def check_in_parallel(request, check):
    """Starts check(**parameters) for each selected test that uses the fixture of `request`.

    Yields the futures by test, so that the processes run on every core while pytest goes on.
    """
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1)
    yield {
        item.nodeid: pool.submit(check, **item.callspec.params)
        for item in request.session.items
        if request.fixturename in item.fixturenames
    }
    pool.shutdown(cancel_futures=True)
