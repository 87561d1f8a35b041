import json

import onnx
import pytest


@pytest.fixture
def saved(tmp_path):
    """saved(model or its text, name) gives the path of a file that holds it."""

    def save(model, name="model.onnx"):
        if isinstance(model, str):
            header = '<ir_version: 9, opset_import: ["" : 17, "custom" : 1]>\n'
            model = onnx.parser.parse_model(model if model.lstrip()[0] == "<" else header + model)
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def diff(tool, saved):
    """diff(a, b, *flags) gives the JSON report, with the exit status under "status"."""

    def run(a, b, *flags):
        paths = saved(a, "a.onnx"), saved(b, "b.onnx")
        process = tool("diff", *paths, "--json", *flags, status=None)
        assert process.stdout, process.stderr
        return json.loads(process.stdout) | {"status": process.returncode}

    return run
