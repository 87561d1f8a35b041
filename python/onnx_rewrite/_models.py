"""Models on their way to the library and back. Only a ModelProto needs the onnx package."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Union

from onnx_rewrite._errors import UnsupportedError

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto

    from onnx_rewrite import _native

StrPath = Union[str, "os.PathLike[str]"]
Model = Union[StrPath, bytes, bytearray, memoryview, "ModelProto"]


def is_proto(model: object) -> bool:
    # Whoever holds one has imported onnx.
    return "onnx" in sys.modules and isinstance(model, sys.modules["onnx"].ModelProto)


def source_of(model: Model, name: str = "<model>") -> _native.Source:
    if isinstance(model, (str, os.PathLike)):
        return os.fsdecode(model)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return name, [bytes(model)]
    if not is_proto(model):
        raise TypeError(f"expected a path, bytes or a ModelProto, not {type(model).__name__}")
    from google.protobuf.message import EncodeError

    try:
        return name, [model.SerializeToString()]
    except (EncodeError, ValueError):
        pass
    try:
        return name, [piece.SerializeToString() for piece in _pieces_of(model)]
    except (EncodeError, ValueError) as error:
        raise UnsupportedError(
            f"{name}: one of its tensors, nodes or functions is over 2 GiB\n"
            "note: save the model with external data, and give its path"
        ) from error


def _pieces_of(model: ModelProto) -> Iterator[ModelProto]:
    """For a model past protobuf's 2 GiB. Messages that are read one after the other merge."""
    from onnx import GraphProto, ModelProto

    def split(message: Any) -> Iterator[dict[str, Any]]:
        for field, value in message.ListFields():
            if field.name in ("node", "initializer", "functions"):
                yield from ({field.name: [item]} for item in value)
            elif field.name != "graph":
                yield {field.name: value}

    yield from (ModelProto(**fields) for fields in split(model))
    yield from (ModelProto(graph=GraphProto(**fields)) for fields in split(model.graph))


def parse_model(serialized: bytes, external_data: bytes) -> ModelProto:
    from onnx import ModelProto

    model: ModelProto = ModelProto.FromString(serialized)
    for tensor in _tensors_in(model) if external_data else ():
        if tensor.external_data:
            place = {entry.key: entry.value for entry in tensor.external_data}
            start = int(place["offset"])
            tensor.raw_data = external_data[start : start + int(place["length"])]
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model


def _tensors_in(message: Any) -> Iterator[TensorProto]:
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(item)
