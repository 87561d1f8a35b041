"""Simplifies, repairs, compares and runs ONNX models, and verifies what it changes."""

from onnx_rewrite import _native
from onnx_rewrite._api import diff, inspect, rewrite, run
from onnx_rewrite._errors import Error, InputError, UnsupportedError, VerificationError
from onnx_rewrite._onnxsim import simplify
from onnx_rewrite._onnxslim import slim
from onnx_rewrite.results import DiffResult, Inspection, RewriteResult

__version__: str = _native.VERSION

__all__ = [
    "DiffResult",
    "Error",
    "InputError",
    "Inspection",
    "RewriteResult",
    "UnsupportedError",
    "VerificationError",
    "__version__",
    "diff",
    "inspect",
    "rewrite",
    "run",
    "simplify",
    "slim",
]
