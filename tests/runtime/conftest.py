import json
import shlex
import sys
from pathlib import Path

import onnx
import pytest


@pytest.fixture(autouse=True)
def quiet_children(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def faulty(tmp_path):
    """faulty(*faults) is the command of a runtime with these faults. It logs to calls.log."""
    script = Path(__file__).with_name("faulty_runtime.py")
    return lambda *faults: shlex.join(
        [sys.executable, str(script), str(tmp_path / "calls.log"), *faults]
    )


@pytest.fixture
def script(tmp_path):
    """script(code) is a runtime in Python, in which `x` is the first input and `y` the output."""

    def write(code):
        path = tmp_path / "runtime.py"
        path.write_text(
            "import sys\nimport numpy as np\n"
            f"x = np.load(sys.argv[2] + '/input_0.npy')\n{code}\n"
            "np.save(sys.argv[3] + '/output_0.npy', y)\n"
        )
        return shlex.join([sys.executable, str(path)])

    return write


@pytest.fixture
def debug(tool, tmp_path):
    """debug(model, runtime, *flags) gives the report."""

    def run(model, runtime, *flags, status=1):
        onnx.save(model, tmp_path / "in.onnx")
        arguments = ("debug", tmp_path / "in.onnx", "--runtime", runtime, *flags, "--json=-")
        return json.loads(tool(*arguments, status=status).stdout)

    return run
