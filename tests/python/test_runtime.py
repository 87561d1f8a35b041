"""Real runtimes, from the Python package."""

import shlex
import sys
from pathlib import Path

import onnx
import pytest
from support.text_models import model_of, op_types

import onnx_rewrite

MODEL = model_of("g (float[2,8] x) => (float[2,8] y) { a = Selu(x) y = Sin(a) }")


def faulty(tmp_path, fault):
    script = Path(__file__).parents[1] / "runtime/faulty_runtime.py"
    return shlex.join([sys.executable, str(script), str(tmp_path / "calls.log"), fault])


def test_a_built_in_runtime_uses_this_interpreter(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = onnx_rewrite.rewrite(MODEL, runtime="onnxruntime")
    assert result.confirmed_on.startswith("ONNX Runtime 1.")
    assert onnx_rewrite.debug(MODEL, runtime="onnxruntime")


def test_a_repair(tmp_path):
    saved = tmp_path / "saved.target"
    result = onnx_rewrite.rewrite(MODEL, runtime=faulty(tmp_path, "wrong:Selu"), save_target=saved)
    assert result.on_runtime.faults[0].lowerings == ["selu_by_elu"]
    assert onnx_rewrite.rewrite(MODEL, target=saved).model == result.model


def test_a_fault_that_remains(tmp_path):
    runtime = faulty(tmp_path, "crash:Sin")
    with pytest.raises(onnx_rewrite.TargetError) as raised:
        onnx_rewrite.rewrite(MODEL, runtime=runtime)
    assert raised.value.result.on_runtime.status == "failed"

    result = onnx_rewrite.debug(MODEL, tmp_path / "small.onnx", runtime=runtime)
    assert not result
    assert result.on_runtime.faults[0].nodes[0].operator == "Sin"
    assert op_types(onnx.load(result.reproducer)) == ["Sin"]
