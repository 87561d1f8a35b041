"""Graphs that compute sizes in floats, as a detector's preprocessing does.

Regrouping such arithmetic moves a Floor only at the few sizes where the result is nearly whole. So
the inputs are mere vectors, and each graph runs at hundreds of lengths.
"""

import contextlib
from random import Random

import numpy as np
from onnx import helper
from property.fragment import Fragment, Unfit, element_type, need, untyped
from property.oracle import RuntimeRefusal, run_all
from property.random_graphs import OPSETS, Case

RUNS = 200
LONGEST = 900
# Few are exact in binary, and many undo each other.
FACTORS = [3, 5, 6, 7, 10, 49, 100, 255, 320, 0.1, 0.3, 0.7, 1.1, 0.875, 1 / 3, 1 / 7, 2, 0.5]
RAMP = np.arange(LONGEST, dtype=np.float32)


def length_of(g, name):
    """A vector of one float. It may come from an integer that is no size."""
    size = g.op("Shape", name)
    size = g.pick(
        lambda: size,
        lambda: size,
        lambda: g.op("Add", size, [g.pick(1, 2)]),
        lambda: g.op("Add", g.op("ArgMax", name), [1]),
    )()
    return g.op("Cast", size, to=element_type(g.dtype))


def scaled(g, value, lengths, factors):
    factor = float(g.random.choice(factors))
    other = g.random.choice(lengths)

    def by_ratio():
        ratio = g.pick(
            lambda: g.op("Div", factor, other),
            lambda: g.either_way("Mul", g.op("Reciprocal", other), factor),
            lambda: g.op("Div", 1.0, other),
            lambda: g.op("Reciprocal", other),
        )()
        return g.either_way("Mul", value, ratio)

    def by_root():
        root = g.pick(lambda: g.op("Sqrt", value), lambda: g.op("Pow", value, 0.5))()
        return g.pick(
            lambda: root,
            lambda: g.op("Mul", root, root),
            lambda: g.op("Pow", root, 2.0),
            lambda: g.op("Mul", value, g.op("Reciprocal", root)),
            lambda: g.op("Div", value, root),
        )()

    return g.pick(
        lambda: g.either_way("Mul", value, factor),
        lambda: g.either_way("Mul", value, factor),
        lambda: g.op("Div", value, factor),
        lambda: g.op("Div", value, factor),
        lambda: g.either_way("Add", value, factor),
        lambda: g.op("Sub", g.op("Add", value, factor), factor),
        lambda: g.either_way("Mul", value, other),
        lambda: g.op("Div", value, other),
        lambda: g.op(g.pick("Min", "Max"), value, other),
        lambda: g.op("Pow", value, g.pick(2.0, -1.0, 1.0)),
        lambda: g.op("Cast", g.op("Cast", value, to=g.pick(1, 11)), to=element_type(g.dtype)),
        by_ratio,
        by_ratio,
        by_root,
    )()


def tipped(g, value, lengths):
    """Something that a last bit of `value` can change altogether."""

    def whole():
        rounding = g.pick("Floor", "Floor", "Ceil", "Round", "Identity")
        return g.op("Cast", g.op(rounding, value), to=7)

    def size():
        return g.op("Add", g.op("Mod", whole(), [50]), [1]) if g.chance() else whole()

    def resized():
        scale = g.op("Cast", g.op("Clip", value, min=0.5, max=9.0), to=1)
        return g.op("Resize", "x", np.zeros(0, np.float32), scale)

    def compared():
        other = g.pick(*lengths, g.op("Floor", g.op("Add", value, 0.5)))
        return g.op(g.pick("Less", "Greater", "Equal"), value, other)

    return g.pick(
        whole,
        whole,
        compared,
        resized,
        lambda: g.op(g.pick("Floor", "Ceil"), value),
        lambda: g.op("Mod", value, g.pick(1.0, 2.0), fmod=1),
        lambda: g.op("Where", compared(), "x", g.op("Neg", "x")),
        lambda: g.op("Slice", "x", starts=[0], ends=size(), axes=[0]),
        lambda: g.op("Range", 0.0, g.op("Squeeze", g.op("Min", value, 1000.0)), 1.0),
        lambda: g.op("ConstantOfShape", g.op("Min", size(), [1000])),
    )()


def draw_case(random):
    g = Fragment(random, random.choice(OPSETS), random.choice([np.float32] * 5 + [np.float64]))
    lengths = [length_of(g, name) for name in g.pick(["x"], ["x", "y"])]
    factors = random.sample(FACTORS, 3)
    results = []
    for _ in range(g.pick(1, 2, 3)):
        value = random.choice(lengths)
        for _ in range(g.pick(1, 2, 2, 3, 4)):
            value = scaled(g, value, lengths, factors)
        results.append(tipped(g, value, lengths))

    # Static lengths make it all a matter of folding.
    fixed = {name: random.randint(1, LONGEST) for name in "xy" if g.chance(0.15)}
    ramp = RAMP.astype(g.dtype)
    feeds = [
        {name: ramp[: fixed.get(name) or random.randint(1, LONGEST)] for name in "xy"}
        for _ in range(RUNS)
    ]
    inputs = [
        helper.make_tensor_value_info(name, element_type(g.dtype), [fixed.get(name, f"{name}_len")])
        for name in "xy"
    ]
    graph = helper.make_graph(g.nodes, "float_sizes", inputs, untyped(results))
    opsets = [helper.make_opsetid("", g.opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    runs = run_all(model, feeds)
    for output, arrays in zip(model.graph.output, zip(*runs, strict=True), strict=True):
        # A float beyond the range of an integer has no defined Cast.
        need(np.abs(np.concatenate(arrays) * 1.0).max(initial=0) < 1e9)
        output.type.CopyFrom(helper.make_tensor_type_proto(element_type(arrays[0].dtype), [None]))
    return Case(model, feeds)


def float_size_case(seed):
    random = Random(seed)
    while True:
        with contextlib.suppress(Unfit, RuntimeRefusal):
            return draw_case(random)
