"""Grows a small model node by node, for probes.py."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The first opset in which an attribute is an input, and that input's position.
MOVED = {
    ("Clip", "min"): (11, 1),
    ("Clip", "max"): (11, 2),
    ("Pad", "pads"): (11, 1),
    ("Pad", "value"): (11, 2),
    ("Slice", "starts"): (10, 1),
    ("Slice", "ends"): (10, 2),
    ("Slice", "axes"): (10, 3),
    ("Slice", "steps"): (10, 4),
    ("Split", "split"): (13, 1),
    ("Squeeze", "axes"): (13, 1),
    ("Unsqueeze", "axes"): (13, 1),
    ("ReduceSum", "axes"): (13, 1),
    ("Reduce", "axes"): (18, 1),
}


class ProbeGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(11, 12, 13, 14, 16, 17, 18, 19, 20, 22, 23)
        self.nodes, self.initializers, self.feed = [], [], {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def numbers(self, low, high, count):
        return [self.number(low, high) for _ in range(count)]

    def chance(self, share=0.5):
        return self.rng.random() < share

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def normal(self, shape):
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def input(self, array):
        name = f"in{len(self.feed)}"
        self.feed[name] = array
        return name

    def constant(self, data):
        array = np.asarray(data)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def weight(self, *shape):
        return self.constant(self.normal(shape))

    def operand(self, shape):
        return self.weight(*shape) if self.chance() else self.input(self.normal(shape))

    def op(self, op_type, *inputs, outputs=1, **attributes):
        """Attributes that are None are left out, and those that have become inputs are moved."""
        inputs = list(inputs)
        attributes = {name: value for name, value in attributes.items() if value is not None}
        for name in list(attributes):
            moved = MOVED.get((op_type, name)) or MOVED.get((op_type[:6], name))
            if moved and self.opset >= moved[0]:
                inputs += [""] * (moved[1] + 1 - len(inputs))
                inputs[moved[1]] = self.constant(attributes.pop(name))
        results = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, results, **attributes))
        return results[0] if outputs == 1 else results

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "probe", inputs, results, self.initializers)
        imports = [helper.make_opsetid("", self.opset)]
        version = helper.find_min_ir_version_for(imports)
        model = helper.make_model(graph, opset_imports=imports, ir_version=version)
        return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)

    def shape(self, name):
        axes = self.model(name).graph.output[0].type.tensor_type.shape.dim
        return [axis.dim_value for axis in axes]
