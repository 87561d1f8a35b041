"""Run a model on a built-in runtime: run_model.py RUNTIME MODEL INPUT_DIR OUTPUT_DIR

It reads input_0.npy, ... and writes output_0.npy, ..., with the runtime's release in runtime.txt.
The exit status is 1 if the runtime fails, and EX_UNAVAILABLE if it is not installed.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from direct import Array, Feed


@dataclass(frozen=True)
class Adapter:
    title: str
    # Its module and function. They are imported late, since even NumPy may be missing.
    function: str
    # The runtime's own module first.
    modules: tuple[str, ...]
    # What pip must install. The release is that of the first.
    packages: tuple[str, ...]
    major_version: str = ""


ADAPTERS = {
    "litert": Adapter(
        "LiteRT",
        "converted.run_litert",
        ("ai_edge_litert", "onnx2tf"),
        ("ai-edge-litert", "onnx2tf"),
    ),
    "mnn": Adapter("MNN", "converted.run_mnn", ("MNN",), ("MNN", "numpy")),
    "ncnn": Adapter("ncnn", "converted.run_ncnn", ("ncnn", "pnnx"), ("ncnn", "pnnx")),
    "onnxruntime": Adapter(
        "ONNX Runtime", "direct.run_onnxruntime", ("onnxruntime",), ("onnxruntime",)
    ),
    "opencv": Adapter(
        "OpenCV", "direct.run_opencv", ("cv2",), ("'opencv-python-headless==4.*'",), "4"
    ),
    "opencv5": Adapter(
        "OpenCV", "direct.run_opencv", ("cv2",), ("'opencv-python-headless==5.*'",), "5"
    ),
    "openvino": Adapter("OpenVINO", "direct.run_openvino", ("openvino",), ("openvino",)),
    "tensorrt": Adapter(
        "TensorRT-RTX",
        "direct.build_tensorrt",
        ("tensorrt_rtx_bindings",),
        ("tensorrt-rtx-cu13-bindings", "tensorrt-rtx-cu13-libs", "numpy"),
    ),
    "tract": Adapter("tract", "direct.run_tract", ("tract",), ("tract", "numpy")),
    "webgpu": Adapter(
        "ONNX Runtime's WebGPU plugin",
        "direct.run_webgpu",
        ("onnxruntime_ep_webgpu", "onnxruntime"),
        ("onnxruntime-ep-webgpu", "onnxruntime"),
    ),
    "wonnx": Adapter("WONNX", "direct.run_wonnx", ("wonnx",), ("wonnx", "numpy")),
}


def turn_telemetry_off() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO reports each import, unless this module is missing. None makes it so.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def load_runtime(name: str) -> str:
    """Imports a runtime, and gives its name with its release. ImportError says what to install."""
    adapter = ADAPTERS[name]
    turn_telemetry_off()
    # A backtrace would bury the message.
    os.environ["RUST_BACKTRACE"] = "0"
    try:
        for needed in (*adapter.modules, "numpy"):
            if importlib.util.find_spec(needed) is None:
                raise ImportError(f"there is no module {needed}")
        module = importlib.import_module(adapter.modules[0])
        release = getattr(module, "__version__", None)
        release = str(release or importlib.metadata.version(adapter.packages[0]))
        if adapter.major_version not in ("", release.partition(".")[0]):
            raise ImportError(f"it has {adapter.title} {release}")
    except ImportError as error:
        install = f"{sys.executable} -m pip install {' '.join(adapter.packages)}"
        raise ImportError(f"to run {name}, install it with: {install} ({error})") from error
    return f"{adapter.title} {release.partition('-')[0]}"


def run_model(name: str, model: Path, feed: Feed, scratch: Path | None = None) -> list[Array]:
    """The runtime must be loaded. Converters work in a new folder under `scratch`."""
    from signature import read_signature

    module, function = ADAPTERS[name].function.split(".")
    run = getattr(importlib.import_module(module), function)
    model, home = model.absolute(), Path.cwd()
    signature = read_signature(model)
    ordered = {name: feed[name] for name in signature.inputs}
    with tempfile.TemporaryDirectory(dir=scratch and scratch.absolute()) as folder:
        os.chdir(folder)
        try:
            return list(run(model, ordered, signature))
        finally:
            os.chdir(home)


def describe(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def main(name: str, model: Path, inputs: Path, outputs: Path) -> int:
    try:
        release = load_runtime(name)
    except ImportError as error:
        print(describe(error), file=sys.stderr)
        return os.EX_UNAVAILABLE
    import numpy as np

    from signature import read_signature

    outputs.mkdir(parents=True, exist_ok=True)
    (outputs / "runtime.txt").write_text(release + "\n")
    try:
        names = read_signature(model).inputs
        feed = {key: np.load(inputs / f"input_{index}.npy") for index, key in enumerate(names)}
        for index, array in enumerate(run_model(name, model, feed, outputs)):
            np.save(outputs / f"output_{index}.npy", array, allow_pickle=False)
    except BaseException as error:  # A panic in Rust is no Exception.
        print(describe(error), file=sys.stderr)
        return os.EX_UNAVAILABLE if isinstance(error, ImportError) else 1
    return 0


if __name__ == "__main__":
    if len(sys.argv) != 5 or sys.argv[1] not in ADAPTERS:
        sys.exit(f"{__doc__}\nRUNTIME is one of {', '.join(ADAPTERS)}.")
    status = main(sys.argv[1], *map(Path, sys.argv[2:]))
    sys.stdout.flush()
    sys.stderr.flush()
    # Some runtimes crash as they shut down.
    os._exit(status)
