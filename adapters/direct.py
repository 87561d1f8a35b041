"""The runtimes that load an ONNX file themselves.

An ImportError says that something must be installed, and that the model is not to blame.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from signature import Signature

Array = np.ndarray[Any, Any]
Feed = dict[str, Array]

NO_WEBGPU_DEVICE = "webgpu needs a Vulkan driver that it accepts, such as a recent Mesa"


def run_onnxruntime(model: Path, feed: Feed, signature: Signature) -> list[Array]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return list(session.run(signature.outputs, feed))


def run_webgpu(model: Path, feed: Feed, signature: Signature) -> list[Array]:
    """A node that would fall back to the CPU is a refusal."""
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    def find_devices() -> list[Any]:
        return [d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name()]

    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    if not find_devices():
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    devices = find_devices()
    if not devices:
        raise ImportError(NO_WEBGPU_DEVICE)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices(devices[:1], {})
    try:
        session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
    except Exception as error:  # Its errors share no narrower base class.
        if "RequestAdapterStatus" in str(error):
            raise ImportError(NO_WEBGPU_DEVICE) from error
        raise
    return list(session.run(signature.outputs, feed))


def run_opencv(model: Path, feed: Feed, signature: Signature) -> list[Array]:
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(str(model))
    for name, array in feed.items():
        # Release 4 computes everything in float32, and has no scalars.
        blob = np.atleast_1d(array).astype(np.float32) if cv2.__version__[0] == "4" else array
        # The bindings would take a third axis for channels.
        matrix = cv2.Mat(blob, wrap_channels=False)  # type: ignore[no-untyped-call]
        net.setInput(matrix, name)
    return list(net.forward(signature.outputs))


def run_openvino(model: Path, feed: Feed, signature: Signature) -> list[Array]:
    import openvino

    # By default, some processors compute in 16 bits.
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    used = {name for port in compiled.inputs for name in port.get_names()}
    results = compiled({name: array for name, array in feed.items() if name in used})
    return [np.array(results[index]) for index in range(len(signature.outputs))]


def run_tract(model: Path, feed: Feed, _signature: Signature) -> list[Array]:
    import tract

    typed = tract.onnx().load(model).into_model()
    inputs = [feed[typed.input_name(index)] for index in range(typed.input_count())]
    return [tensor.to_numpy().copy() for tensor in typed.into_runnable().run(inputs)]


def run_wonnx(model: Path, feed: Feed, signature: Signature) -> list[Array]:
    import wonnx

    def as_floats(array: Array) -> list[float]:
        # The bindings take only floats, and copy their bits to the device. There, integers have 32.
        words = array.astype(np.int32).view(np.float32) if array.dtype.kind == "i" else array
        return list(words.ravel().tolist())

    session = wonnx.Session.from_path(str(model))
    results = session.run({name: as_floats(array) for name, array in feed.items()})
    return [np.array(results[name]) for name in signature.outputs]


def build_tensorrt(model: Path, feed: Feed, _signature: Signature) -> list[Array]:
    """Parses the model and builds an engine, which needs no GPU. Nothing is run."""
    import tensorrt_rtx_bindings as trt

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(model)):
        errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        raise RuntimeError(errors[0] if errors else "the parser refuses the model")

    # An engine for dynamic axes needs their ranges.
    profile = builder.create_optimization_profile()
    for index in range(network.num_inputs):
        tensor = network.get_input(index)
        array = feed[tensor.name]
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[array.ravel().tolist()] * 3)
        elif -1 in tuple(tensor.shape):
            profile.set_shape(tensor.name, *[array.shape] * 3)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config) is None:
        raise RuntimeError("no engine was built")
    return []
