"""A few nodes under construction, written alike for every opset, and ways to nearly spoil them."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Attributes that go by another name once they are inputs.
INPUT_NAMES = {"value": "constant_value", "k": "K"}
SIBLINGS = [
    ["Add", "Sub", "Mul", "Div"],
    ["Min", "Max"],
    ["Relu", "Sigmoid", "Tanh", "Erf", "Neg", "Abs"],
    ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"],
    ["Floor", "Ceil"],
    ["Less", "Greater", "Equal"],
    ["And", "Or"],
    ["Softmax", "LogSoftmax"],
    ["MaxPool", "AveragePool"],
]


class Unfit(Exception):
    """The idiom doesn't apply to this value or at this opset."""


def need(condition):
    if not condition:
        raise Unfit


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def untyped(names):
    return [helper.make_empty_tensor_value_info(name) for name in names]


class Fragment:
    def __init__(self, random, opset, dtype=np.float32, numbers=None):
        self.random = random
        self.opset = opset
        self.dtype = dtype
        self.numbers = numbers or itertools.count()
        self.nodes = []

    def name(self):
        return f"v{next(self.numbers)}_"

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def weights(self, *shape, low=-1.0, high=1.0):
        generator = np.random.default_rng(self.random.getrandbits(32))
        return generator.uniform(low, high, shape).astype(self.dtype)

    def constant(self, value):
        """Python's floats take the fragment's type, and its integers are int64."""
        if not isinstance(value, np.ndarray | np.generic):
            value = np.array(value)
            value = value.astype(self.dtype if value.dtype == float and value.size else np.int64)
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def op(self, op_type, *inputs, outputs=1, **attributes):
        """Operands may be constants. Attributes become inputs where the opset wants that."""
        need(onnx.defs.has(op_type, self.opset))
        schema = onnx.defs.get_schema(op_type, self.opset)
        inputs = list(inputs)
        formal = [parameter.name for parameter in schema.inputs]
        attributes = {key: value for key, value in attributes.items() if value is not None}
        for key in [key for key in attributes if key not in schema.attributes]:
            need(INPUT_NAMES.get(key, key) in formal)
            position = formal.index(INPUT_NAMES.get(key, key))
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = attributes.pop(key)
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        node = helper.make_node(op_type, names, [self.name() for _ in range(outputs)])
        for key, value in attributes.items():
            kind = int(schema.attributes[key].type)
            is_list = kind in (onnx.AttributeProto.INTS, onnx.AttributeProto.FLOATS)
            need(is_list == isinstance(value, list))
            need(kind == onnx.AttributeProto.STRING or not isinstance(value, str))
            is_float = kind == onnx.AttributeProto.FLOAT
            node.attribute.append(
                helper.make_attribute(key, float(value) if is_float else value, attr_type=kind)
            )
        self.nodes.append(node)
        return str(node.output[0]) if outputs == 1 else list(node.output)

    def either_way(self, op_type, a, b):
        return self.op(op_type, *self.pick((a, b), (b, a)))

    def mutate(self):
        """Changes one operand order, operator, attribute or constant."""
        need(self.nodes)
        node = self.random.choice(self.nodes)
        siblings = [op for family in SIBLINGS if node.op_type in family for op in family]
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            tensor.CopyFrom(numpy_helper.from_array(self._nudged(numpy_helper.to_array(tensor))))
        elif self.chance(0.15):
            earlier = [n.output[0] for n in self.nodes[: self.nodes.index(node)]]
            need(earlier and node.input)
            node.input[self.random.randrange(len(node.input))] = self.random.choice(earlier)
        elif node.attribute and self.chance(0.8):
            self._mutate_attribute(node)
        elif siblings and self.chance():
            node.op_type = self.random.choice(siblings)
        else:
            node.input[:2] = node.input[:2][::-1]

    def _mutate_attribute(self, node):
        attribute = self.random.choice(node.attribute)
        if self.chance(0.2):
            node.attribute.remove(attribute)
        elif attribute.ints:
            attribute.ints[:] = self._nudged(np.array(attribute.ints)).ravel().tolist()
        elif attribute.name == "to":
            attribute.i = self.pick(1, 6, 7, 9, 11)
        elif attribute.type == attribute.INT:
            is_flag = attribute.name != "axis" and attribute.i in (0, 1)
            attribute.i = 1 - attribute.i if is_flag else attribute.i + self.pick(1, -1)
        elif attribute.type == attribute.FLOAT:
            attribute.f = self.pick(attribute.f * 2, attribute.f + 0.25, 0.0)

    def _nudged(self, array):
        need(array.size)
        array = array.copy()
        flat = array.reshape(-1)
        at = self.random.randrange(array.size)
        if array.dtype == bool:
            flat[at] = not flat[at]
        elif array.dtype.kind in "iu":
            if array.size > 1 and self.chance(0.3):
                return np.roll(array, 1)
            need(abs(int(flat[at])) < 100)
            flat[at] = np.array(self.pick(int(flat[at]) + 1, int(flat[at]) - 1, 0, -1)).astype(
                array.dtype
            )
        elif self.chance(0.4):
            ones = (1,) * self.pick(1, 2, 4, 5)
            return array.reshape(self.pick(ones + array.shape, array.shape + ones[:2], (-1,)))
        else:
            flat[at] = self.pick(flat[at] * 1.02, -flat[at], flat[at] + 1, 0)
        return array
