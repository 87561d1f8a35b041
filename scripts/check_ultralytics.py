"""Exports YOLO models through ultralytics with `slim` swapped for ours, and compares the outputs.

    pip install . ultralytics onnx onnxruntime onnxslim
    python scripts/check_ultralytics.py [yolo11n.yaml ...]

Each model is built from its configuration, with seeded weights, and nothing is downloaded. It is
exported static and dynamic: without a simplifier, with onnxslim, and with onnx_rewrite.
"""

import argparse
import os
import sys
import tempfile
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxslim
from numpy.typing import NDArray

import onnx_rewrite

SIZE = 160
STATIC_SHAPES = [(1, 3, SIZE, SIZE)]
DYNAMIC_SHAPES = [*STATIC_SHAPES, (2, 3, 96, 224), (3, 3, 256, 64)]
# Of each output channel's largest magnitude, since boxes and scores differ in scale.
TOLERANCE = 1e-3

Outputs = list[NDArray[np.float32]]


def build(configuration: str) -> Any:
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO(configuration)
    # With their initial statistics, the layers shrink any image to nothing.
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.model.train()(torch.rand(4, 3, SIZE, SIZE))
    model.model.eval()
    return model


def export(model: Any, simplifier: Any, dynamic: bool) -> onnx.ModelProto:
    """`simplifier` is the module that ultralytics gets when it imports onnxslim, or None."""
    returned: list[onnx.ModelProto] = []

    def slim(proto: onnx.ModelProto) -> onnx.ModelProto:
        returned.append(simplifier.slim(proto))
        return returned[-1]

    if simplifier:
        stand_in: Any = SimpleNamespace(slim=slim, __version__=simplifier.__version__)
        sys.modules["onnxslim"] = stand_in
    path = model.export(format="onnx", imgsz=SIZE, dynamic=dynamic, simplify=bool(simplifier))
    sys.modules["onnxslim"] = onnxslim
    # ultralytics turns an exception into a warning, and saves the model as it was.
    if simplifier and not returned:
        sys.exit(f"{simplifier.__name__}.slim failed")
    return onnx.load(path)


def run(model: onnx.ModelProto, shapes: list[tuple[int, int, int, int]], seed: int = 0) -> Outputs:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    random = np.random.default_rng(seed)
    images = [random.random(shape, np.float32) for shape in shapes]
    return [output for image in images for output in session.run(None, {"images": image})]


def error_between(expected: Outputs, actual: Outputs) -> float:
    errors = []
    for want, got in zip(expected, actual, strict=True):
        if want.shape != got.shape:
            return np.inf
        scale = np.abs(want).max(axis=-1, keepdims=True) + np.finfo(np.float32).tiny
        errors.append((np.abs(got - want) / scale).max())
    return float(np.max(errors))


def predict_through_ultralytics(model: onnx.ModelProto, dynamic: bool) -> None:
    """It takes the task from the metadata, and tells a dynamic model by its declared shapes."""
    from ultralytics import YOLO

    onnx.save(model, "simplified.onnx")
    loaded = YOLO("simplified.onnx")
    loaded.predict(np.zeros((SIZE, SIZE, 3), np.uint8), imgsz=SIZE, device="cpu")
    if bool(loaded.predictor.model.dynamic) != dynamic:
        sys.exit("ultralytics is mistaken about whether the model is dynamic")


def check(model: Any, name: str, dynamic: bool) -> bool:
    plain, theirs, ours = (export(model, each, dynamic) for each in (None, onnxslim, onnx_rewrite))
    onnx.checker.check_model(ours, full_check=True)
    predict_through_ultralytics(ours, dynamic)
    shapes = DYNAMIC_SHAPES if dynamic else STATIC_SHAPES
    expected = run(plain, shapes)
    their_error, error = (error_between(expected, run(each, shapes)) for each in (theirs, ours))
    other_image = error_between(expected, run(plain, shapes, seed=1))
    print(
        f"{name} {'dynamic' if dynamic else 'static'}: {len(plain.graph.node)} nodes;"
        f" onnxslim {len(theirs.graph.node)}, error {their_error:.1e};"
        f" onnx_rewrite {len(ours.graph.node)}, error {error:.1e};"
        f" another image differs by {other_image:.1e}"
    )
    return error <= TOLERANCE < other_image


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks `slim` in an ultralytics export.")
    parser.add_argument("configurations", nargs="*", default=["yolo11n.yaml"])
    configurations = parser.parse_args().configurations
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(
            YOLO_CONFIG_DIR=folder, YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0"
        )
        from ultralytics import settings

        settings.update({"sync": False})
        passed = []
        for name in configurations:
            model = build(name)
            passed += [check(model, name, dynamic) for dynamic in (False, True)]
    print("passed" if all(passed) else "FAILED")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
