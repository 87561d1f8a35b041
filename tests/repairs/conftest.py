import json
from types import SimpleNamespace

import onnx
import pytest


@pytest.fixture
def rewrite(tool, tmp_path):
    """rewrite(model, *flags) gives the written model or None, the report, and standard error."""

    def run(model, *flags, status=0):
        source, out = tmp_path / "in.onnx", tmp_path / "out.onnx"
        onnx.save(model, source)
        out.unlink(missing_ok=True)
        process = tool(*flags, source, out, "--json", "-", status=status)
        report = json.loads(process.stdout) if process.stdout else {}
        return SimpleNamespace(
            model=onnx.load(out) if out.exists() else None,
            report=report,
            repairs=[repair["kind"] for repair in report.get("repairs", [])],
            verdict=(report.get("verification") or {}).get("verdict"),
            stderr=process.stderr,
        )

    return run
