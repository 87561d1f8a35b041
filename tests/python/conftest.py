import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support.text_models import model_of

import onnx_rewrite


@pytest.fixture
def proto():
    """Of its five operators, Conv and Relu remain."""
    return model_of(
        """g (float[batch,2,width] x) => (float[batch,2,width] y)
           <float[2,2,1] w = {1, 2, -3, 4}, float[2] k = {2, 3}, float[2] c = {0.5, 1}> {
             a = Identity(x)  b = Conv(a, w)  minus = Neg(c)
             d = BatchNormalization(b, k, minus, c, k)  y = Relu(d) }"""
    )


@pytest.fixture
def path(proto, tmp_path):
    onnx.save(proto, tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


@pytest.fixture(scope="session")
def python():
    """python(*arguments, status=0) runs an interpreter that finds the package."""
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(onnx_rewrite.__file__).parents[1]),
        # Unlike the wheel, the build tree has no libstdc++ of its own, and the system's may be old.
        "LD_LIBRARY_PATH": str(Path(sys.base_prefix, "lib")),
    }

    def run(*arguments, status=0, **options):
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=300, **options
        )
        assert process.returncode == status, process.stderr
        return process

    return run
