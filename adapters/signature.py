"""Read the names and shapes of a model's inputs and outputs, without the onnx package."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Field numbers of onnx.proto.
MODEL_GRAPH = 7
GRAPH_INITIALIZER, GRAPH_INPUT, GRAPH_OUTPUT = 5, 11, 12
TENSOR_NAME = 8
VALUE_NAME = 1
VALUE_AXES = (2, 1, 2, 1)  # type.tensor_type.shape.dim
AXIS_SIZE = 1
# Protobuf's wire types.
VARINT, DELIMITED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}


@dataclass(frozen=True)
class Signature:
    """Inputs with a default are left out. A dynamic axis is None."""

    inputs: list[str]
    outputs: list[str]
    output_shapes: list[list[int | None]]


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = shift = 0
    while True:
        byte = data[at]
        number |= (byte & 0x7F) << shift
        at += 1
        shift += 7
        if byte < 0x80:
            return number, at


def fields(message: memoryview, wanted: int) -> Iterator[int | memoryview]:
    at = 0
    while at < len(message):
        key, at = read_varint(message, at)
        number, wire_type = divmod(key, 8)
        value: int | memoryview
        if wire_type == VARINT:
            value, at = read_varint(message, at)
        else:
            if wire_type == DELIMITED:
                size, at = read_varint(message, at)
            else:
                size = FIXED_BYTES[wire_type]
            value, at = message[at : at + size], at + size
        if number == wanted:
            yield value


def parts(message: memoryview, *path: int) -> Iterator[memoryview]:
    """The messages or strings at the end of a path of field numbers."""
    for part in fields(message, path[0]):
        if isinstance(part, memoryview):
            yield from parts(part, *path[1:]) if path[1:] else [part]


def texts(message: memoryview, *path: int) -> list[str]:
    return [bytes(part).decode(errors="surrogateescape") for part in parts(message, *path)]


def size_of(axis: memoryview) -> int | None:
    size = next(fields(axis, AXIS_SIZE), None)
    # Some exporters write -1, which is read as a huge number.
    return size if isinstance(size, int) and size < 2**63 else None


def read_signature(path: Path) -> Signature:
    with path.open("rb") as file:
        model = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    defaults = set(texts(model, MODEL_GRAPH, GRAPH_INITIALIZER, TENSOR_NAME))
    inputs = texts(model, MODEL_GRAPH, GRAPH_INPUT, VALUE_NAME)
    shapes = [
        [size_of(axis) for axis in parts(output, *VALUE_AXES)]
        for output in parts(model, MODEL_GRAPH, GRAPH_OUTPUT)
    ]
    outputs = texts(model, MODEL_GRAPH, GRAPH_OUTPUT, VALUE_NAME)
    return Signature([name for name in inputs if name not in defaults], outputs, shapes)
