"""What `check` passes and what a rewrite writes runs right on the real runtime.

ONNX_REWRITE_PROBES=1500 makes a long run, and ONNX_REWRITE_PROBES=17:18 repeats one seed.
"""

import os

import pytest
from runners import RUNTIMES
from target.probes import HEARTS, probe, with_dynamic_axes

SEEDS = range(*map(int, os.environ.get("ONNX_REWRITE_PROBES", str(len(HEARTS))).split(":")))
DYNAMIC_AXES = {1: [0], 2: [0, 2]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_probe(runtime, seed, runner, fit, problems, ort_session, tmp_path):
    model, feed, expected = probe(seed, ort_session)
    if runtime != "wonnx" and seed % 3:
        model = with_dynamic_axes(model, feed, DYNAMIC_AXES[seed % 3], ort_session) or model
    report = fit(model, runtime, status=None)
    assert report["verification"]["rejected"] == []
    assert report["written"] == (report["problems"] == [])

    found = problems(tmp_path / "in.onnx", "--target", runtime)
    # A fix may ask for more, such as static shapes.
    assert report["written"] == all(problem["fix"] == f"--target {runtime}" for problem in found)
    if not found:
        assert runner(runtime).fault(tmp_path / "in.onnx", feed, expected) is None
    if report["written"]:
        assert problems(tmp_path / "out.onnx", "--target", runtime) == []
        assert runner(runtime).fault(tmp_path / "out.onnx", feed, expected) is None
        assert runner("onnxruntime").fault(tmp_path / "out.onnx", feed, expected) is None
