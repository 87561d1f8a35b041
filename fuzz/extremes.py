"""Copies of a model that each have one extreme number or shape, which mutation is slow to find."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

NUMBERS = (0, -1, 99, -99, 1 << 32, (1 << 63) - 1, -(1 << 63))
SHAPES: tuple[list[int], ...] = ([], [0], [2], [2, 0], [1, 1, 1, 1, 1, 1])
MAX_LIST = 8
FILLERS: dict[int, object] = {
    AttributeProto.INT: 1,
    AttributeProto.INTS: [0, 1],
    AttributeProto.FLOAT: 2.0,
    AttributeProto.FLOATS: [1.0, 2.0],
}


def extreme_lists(numbers: list[int]) -> Iterator[list[int]]:
    yield from ([], numbers[1:], [*numbers, 1])
    for number in NUMBERS:
        yield [*numbers[:-1], number]
        if len(numbers) > 1:
            yield [number] * len(numbers)


def kind_of(formal: Any) -> int:
    """As AttributeProto numbers it."""
    return int(formal.type)


def schema_of(model: onnx.ModelProto) -> onnx.defs.OpSchema:
    """That of the first node, which is the one that is varied."""
    node = model.graph.node[0]
    version = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
    return onnx.defs.get_schema(node.op_type, version, node.domain)


def at_each_version(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """With the node cut to the operands and attributes that the version takes."""
    while True:
        yield model
        model = deepcopy(model)
        node = model.graph.node[0]
        imported = next(entry for entry in model.opset_import if entry.domain == node.domain)
        imported.version = schema_of(model).since_version - 1
        if not onnx.defs.has(node.op_type, imported.version, node.domain):
            return
        schema = schema_of(model)
        del node.input[schema.max_input :]
        kept = {each.name: each for each in node.attribute if each.name in schema.attributes}
        for name, formal in schema.attributes.items():
            if formal.required and name not in kept and kind_of(formal) in FILLERS:
                kept[name] = onnx.helper.make_attribute(name, FILLERS[kind_of(formal)])
        del node.attribute[:]
        node.attribute.extend(kept.values())


def with_extreme_attributes(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """Also those that the node leaves at their defaults."""
    given = {attribute.name: list(attribute.ints) for attribute in model.graph.node[0].attribute}
    for name, formal in schema_of(model).attributes.items():
        is_list = kind_of(formal) == AttributeProto.INTS
        if not is_list and kind_of(formal) != AttributeProto.INT:
            continue
        kind = AttributeProto.INTS if is_list else AttributeProto.INT
        for value in extreme_lists(given.get(name, [1, 1])) if is_list else NUMBERS:
            copy = deepcopy(model)
            attributes = copy.graph.node[0].attribute
            if name in given:
                del attributes[list(given).index(name)]
            attributes.append(onnx.helper.make_attribute(name, value, attr_type=kind))
            yield copy


def with_extreme_constants(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    for index, tensor in enumerate(model.graph.initializer):
        array = numpy_helper.to_array(tensor)
        if array.dtype.kind not in "iuf":
            continue
        others = [np.ones(shape, array.dtype) for shape in SHAPES]
        if array.size <= MAX_LIST:
            with np.errstate(over="ignore"):
                others += [np.full(array.shape, number).astype(array.dtype) for number in NUMBERS]
        for other in others:
            copy = deepcopy(model)
            copy.graph.initializer[index].CopyFrom(numpy_helper.from_array(other, tensor.name))
            yield copy


def extremes_of(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    node = model.graph.node[0]
    if not onnx.defs.has(node.op_type, node.domain):
        return
    for version in at_each_version(model):
        yield from with_extreme_attributes(version)
        yield from with_extreme_constants(version)
