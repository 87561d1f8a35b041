"""Run many models through one of the adapters that we ship, and compare the results.

Each runtime lives in a process of its own, because some crash on a model that they can't handle,
and because two releases of OpenCV can't share one. OpenCV 5 is looked for in the folder `opencv5`
of the Python environment, where `pip install --target` puts it.
"""

import os
import pickle
import select
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np

Array = np.ndarray[Any, Any]
Feed = dict[str, Array]

# Those that tests/requirements.txt installs.
RUNTIMES = ("onnxruntime", "opencv", "opencv5", "tract", "wonnx")


def difference(expected: list[Array], actual: list[Array], runtime: str) -> str | None:
    """WONNX gives flat lists, and OpenCV pads shapes with ones; both have their own types."""

    def outline(array: Array) -> list[int]:
        return [array.size] if runtime == "wonnx" else [size for size in array.shape if size != 1]

    for index, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if not isinstance(got, np.ndarray) or outline(wanted) != outline(got):
            return f"output {index} has the shape {np.shape(got)}, not {wanted.shape}"
        a, b = (array.astype(np.float64).ravel() for array in (wanted, got))
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        rtol = {"float16": 1e-2, "float32": 1e-3, "float64": 1e-3}.get(wanted.dtype.name, 0)
        if not np.allclose(b, a, rtol, rtol / 10 * scale, equal_nan=True):
            with np.errstate(invalid="ignore"):
                return f"output {index} is off by {np.abs(a - b).max():.3g} at scale {scale:.3g}"
    return None


class Runner:
    """One runtime, which is started again after a crash."""

    def __init__(self, runtime: str, timeout: float = 600) -> None:
        self.runtime = runtime
        self._timeout = timeout
        self._worker: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, path: Path, feed: Feed) -> list[Array] | str:
        """The outputs, or what went wrong."""
        self._worker = self._worker or self._start()
        requests, answers = self._worker.stdin, self._worker.stdout
        assert requests and answers
        pickle.dump((path, feed), requests)
        requests.flush()
        if not select.select([answers], [], [], self._timeout)[0]:
            self._stop()
            return "it timed out"
        try:
            answer: list[Array] | str | ImportError = pickle.load(answers)
        except EOFError:
            self._stop()
            return "it crashed"
        if isinstance(answer, ImportError):
            raise answer
        return answer

    def fault(self, path: Path, feed: Feed, expected: list[Array]) -> str | None:
        actual = self.run(path, feed)
        return actual if isinstance(actual, str) else difference(expected, actual, self.runtime)

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, __file__, self.runtime],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"XDG_RUNTIME_DIR": tempfile.gettempdir(), **os.environ},
        )

    def _stop(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker.communicate()
            self._worker = None


def serve(runtime: str) -> None:
    # Runtimes print to standard output too.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "adapters"))
    from run_model import describe, load_runtime, run_model

    if runtime == "opencv5":
        sys.path.insert(0, str(Path(sys.prefix, "opencv5")))
    while True:
        path, feed = pickle.load(sys.stdin.buffer)
        answer: object
        try:
            load_runtime(runtime)
            answer = run_model(runtime, path, feed)
        except ImportError as error:
            answer = ImportError(describe(error))
        except BaseException as error:  # A panic in Rust is no Exception.
            answer = describe(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
