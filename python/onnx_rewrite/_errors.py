"""The exceptions. A file that cannot be read or written raises OSError instead."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx_rewrite.results import RewriteResult


class Error(RuntimeError):
    """The base of the others."""


class InputError(Error, ValueError):
    """A model is invalid, or an argument is wrong or does not suit the model."""


class UnsupportedError(Error, NotImplementedError):
    """The request may well be valid, but it is beyond what is implemented."""


class _DiscardError(Error):
    """The rewritten model was discarded. `result` has the report."""

    def __init__(self, message: str, result: RewriteResult) -> None:
        # Pickling, as between processes, passes `args` to the constructor.
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


class VerificationError(_DiscardError):
    """The rewritten model failed verification, or with `strict` was only partly verified."""


class TargetError(_DiscardError):
    """The model cannot be made to run on the target. `result.problems` says why."""
