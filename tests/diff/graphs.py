"""Models for the tests of diff, and ways to disguise one."""

import random
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4


def tensor_info(name, shape=("N", WIDTH)):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


class Builder:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes = []
        self.initializers = []

    def constant(self, array):
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weight(self, *shape):
        return self.constant((self.rng.normal(size=shape) / 2).astype(np.float32))

    def node(self, op, *inputs, **attributes):
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def model(self, inputs, outputs):
        graph = helper.make_graph(self.nodes, "model", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def random_graph(seed, size=60):
    """Few kinds of node, so that many look alike; some are duplicates and some are dead."""
    rng = random.Random(seed)
    g = Builder(seed)
    values = ["x", "y"]
    for _ in range(size):
        a, b = (rng.choice(values[-6:] if rng.random() < 0.8 else values) for _ in range(2))
        op = rng.choice(["Tanh", "Neg", "LeakyRelu", "Add", "Sub", "MatMul"])
        if op == "MatMul":
            values.append(g.node(op, a, g.weight(WIDTH, WIDTH)))
        elif op == "LeakyRelu":
            values.append(g.node(op, a, alpha=rng.choice([0.125, 0.25])))
        else:
            values.append(g.node(op, a, b) if op in ("Add", "Sub") else g.node(op, a))
    return g.model([tensor_info("x"), tensor_info("y")], [tensor_info(v) for v in values[-3:]])


def stack(layers, tied=True):
    """Residual layers that all read one mask. If `tied`, even their weights are the same."""
    g = Builder()
    shared = g.weight(WIDTH, WIDTH)
    mask = g.node("Neg", "mask")
    x = "x"
    for _ in range(layers):
        h = g.node("MatMul", x, shared if tied else g.weight(WIDTH, WIDTH))
        h = g.node("LeakyRelu", g.node("Add", h, mask), alpha=0.125)
        x = g.node("Sub", x, g.node("Tanh", h))
    return g.model([tensor_info("x"), tensor_info("mask")], [tensor_info(x)])


def encoder(layers=6):
    """A transformer as PyTorch's tracer writes one, with its repeated shape arithmetic."""
    g = Builder()

    def size(x, axis):
        size = g.node("Gather", g.node("Shape", x), g.constant(np.int64(axis)), axis=0)
        return g.node("Unsqueeze", size, g.constant([0]))

    def reshape(x, *tail):
        target = g.node("Concat", size(x, 0), size(x, 1), g.constant(tail), axis=0)
        return g.node("Reshape", x, target)

    def linear(x):
        return g.node("Add", g.weight(8), g.node("MatMul", x, g.weight(8, 8)))

    def heads(x, perm):
        return g.node("Transpose", reshape(linear(x), 2, 4), perm=perm)

    def norm(x):
        centred = g.node("Sub", x, g.node("ReduceMean", x, axes=[-1]))
        squares = g.node("Pow", centred, g.constant(np.float32(2)))
        variance = g.node("ReduceMean", squares, axes=[-1])
        deviation = g.node("Sqrt", g.node("Add", variance, g.constant(np.float32(1e-5))))
        return g.node(
            "Add", g.node("Mul", g.node("Div", centred, deviation), g.weight(8)), g.weight(8)
        )

    x = "x"
    for _ in range(layers):
        h = norm(x)
        scores = g.node("MatMul", heads(h, [0, 2, 1, 3]), heads(h, [0, 2, 3, 1]))
        mixed = g.node("MatMul", g.node("Softmax", scores, axis=-1), heads(h, [0, 2, 1, 3]))
        x = g.node("Add", x, linear(reshape(g.node("Transpose", mixed, perm=[0, 2, 1, 3]), 8)))
        x = g.node("Add", x, linear(g.node("LeakyRelu", linear(norm(x)), alpha=0.125)))
    shape = ("batch", "length", 8)
    return g.model([tensor_info("x", shape)], [tensor_info(x, shape)])


def nested():
    """Functions that call each other, and a branch inside a loop."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17, "local" : 1]>
        model (float[N,4] x, bool flag) => (float[N,4] y)
        <int64 trips = {3}, bool go = {1}, float[4] bias = {1, 2, 3, 4}> {
            a = local.Outer(x)
            b = local.Outer(a)
            c = Loop(trips, go, b) <body = body (int64 i, bool on, float[N,4] s)
                    => (bool more, float[N,4] next) {
                more = Identity(on)
                l = LeakyRelu<alpha = 0.25>(s)
                d = Sub(l, a)
                next = If(flag) <
                    then_branch = yes () => (float[N,4] t) { u = Tanh(d) t = Sub(u, bias) },
                    else_branch = no () => (float[N,4] e) { v = Tanh(d) e = Sub(v, s) }>
            }>
            y = local.Inner(c)
        }
        <domain: "local", opset_import: ["" : 17]>
        Inner (p) => (q) { r = LeakyRelu<alpha = 0.125>(p) w = Tanh(r) q = Sub(w, p) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Outer (m) => (n) { k = local.Inner(m) j = Neg(k) n = Sub(m, j) }
    """)
    return with_node_names(model)


def published(name):
    """A real network from the onnx package, which leaves out the large weights. Each gets a short
    vector in its place, so the graph can be compared but not run."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in constants]
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    read = {name for node in nodes for name in node.input}
    weights = [tensor for tensor in graph.initializer if tensor.name in read]
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            weights.append(numpy_helper.from_array(np.ones(5, np.float32), node.output[0]))
    graph = helper.make_graph(nodes, name, inputs, graph.output, weights)
    return with_node_names(helper.make_model(graph, opset_imports=model.opset_import))


def with_node_names(model):
    for body in bodies(model):
        for node in body.node:
            node.name = f"{node.op_type}_{node.output[0]}"
    return model


def bodies(model):
    """The main graph, the functions, and all subgraphs."""
    found = [model.graph, *model.functions]
    for body in found:
        found.extend(a.g for node in body.node for a in node.attribute if a.HasField("g"))
    return found


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def disguised(model, seed, interface=False):
    """New names and a new order, and half of the initializers as Constant nodes.

    Returns the model and its names by the old ones.
    """
    rng = random.Random(seed)
    model = copy_of(model)
    names = {"": ""}
    if not interface:
        names |= {port.name: port.name for port in (*model.graph.input, *model.graph.output)}

    def new(name):
        return names.setdefault(name, f"n{rng.getrandbits(48):x}")

    def rename(items):
        for index, item in enumerate(items):
            if isinstance(item, str):
                items[index] = new(item)
            else:
                item.name = new(item.name)

    inputs = {port.name for port in model.graph.input}
    for tensor in list(model.graph.initializer):
        if tensor.name not in inputs and rng.random() < 0.5:
            model.graph.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
            model.graph.initializer.remove(tensor)
    functions = {(function.domain, function.name) for function in model.functions}
    rename(model.functions)
    for body in reversed(bodies(model)):
        for items in (body.input, body.output, body.value_info, body.node):
            rename(items)
        rename(getattr(body, "initializer", []))
        for node in body.node:
            rename(node.input)
            rename(node.output)
            if (node.domain, node.op_type) in functions:
                node.op_type = new(node.op_type)
        body.node.sort(key=lambda _: rng.random())
    model.functions.sort(key=lambda _: rng.random())
    return model, names
