import json
import os
from contextlib import ExitStack
from pathlib import Path

import onnx
import pytest
from runners import Runner

VULKAN_DRIVERS = Path("/usr/share/vulkan/icd.d")


@pytest.fixture(scope="session")
def runner():
    """runner(name) gives that runtime, which is started once."""
    started = {}

    def get(runtime):
        has_driver = any(VULKAN_DRIVERS.glob("*.json"))
        if runtime == "wonnx" and not has_driver:
            assert "ONNX_REWRITE_NEEDS_VULKAN" not in os.environ, "no Vulkan driver is installed"
            pytest.skip("WONNX needs a Vulkan driver, such as Debian's mesa-vulkan-drivers")
        if runtime not in started:
            started[runtime] = stack.enter_context(Runner(runtime, timeout=120))
        return started[runtime]

    with ExitStack() as stack:
        yield get


@pytest.fixture
def fit(tool, tmp_path):
    """fit(model, target, *flags) rewrites in.onnx to out.onnx, and gives the report."""

    def run(model, target, *flags, status=0):
        onnx.save(model, tmp_path / "in.onnx")
        paths = (tmp_path / "in.onnx", tmp_path / "out.onnx")
        process = tool(*paths, "--target", target, "--json", "-", *flags, status=status)
        assert process.returncode in (0, 1), process.stderr
        return json.loads(process.stdout)

    return run


@pytest.fixture
def problems(tool, tmp_path):
    """problems(model or path, *flags) gives what `check` lists."""

    def run(model, *flags):
        if not isinstance(model, Path):
            onnx.save(model, tmp_path / "checked.onnx")
            model = tmp_path / "checked.onnx"
        process = tool("check", model, "--json", *flags, status=None)
        assert process.returncode in (0, 1), process.stderr
        found = json.loads(process.stdout)["problems"]
        assert process.returncode == bool(found)
        return found

    return run
