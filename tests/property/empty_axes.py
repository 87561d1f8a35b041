"""The ways in which a model shows that an axis of its input may be empty."""

import numpy as np
from onnx import helper
from property.fragment import Fragment, element_type, untyped
from property.idioms.common import END, size_of


def behind_operators(g, x, axis, keeps_shape=False):
    """`x` after a few operators that leave the axis where it is."""
    others = [other for other in range(x.rank) if other != axis]
    order = g.random.sample(range(x.rank), x.rank)
    steps = [
        lambda v: g.op(g.pick("Relu", "Tanh", "Neg", "Identity", "Sigmoid"), v),
        lambda v: g.op("Cast", v, to=element_type(x.dtype)),
        lambda v: g.either_way(g.pick("Add", "Mul"), v, 0.5),
        lambda v: g.op("Where", g.op("Greater", v, 0.1), v, 0.0),
        lambda v: g.op("Squeeze", g.op("Unsqueeze", v, axes=[0]), axes=[0]),
        lambda v: g.op(
            "Transpose", g.op("Transpose", v, perm=order), perm=np.argsort(order).tolist()
        ),
    ]
    if others:
        other = g.random.choice(others)
        steps.append(lambda v: g.op("Slice", v, starts=[0], ends=[END], axes=[other]))
        steps.append(lambda v: g.op("Sub", v, g.op("ReduceSum", v, axes=[other])))
        if not keeps_shape:
            steps.append(lambda v: g.op("Concat", v, v, axis=other))
    if x.rank - 1 in others and x.shape[-1]:
        width = x.shape[-1]
        steps.append(lambda v: g.op("MatMul", v, g.weights(width, width)))
        steps.append(lambda v: g.op("Softmax", v, axis=x.rank - 1))
    value = x
    for _ in range(g.pick(0, 1, 2, 3, 6)):
        value = g.random.choice(steps)(value)
    return value


def emptiness_test(g, x, axis):
    """One Boolean that tells whether the axis is empty, or whether it is not."""
    value = behind_operators(g, x, axis) if g.chance(0.4) else x
    size = g.pick(
        lambda: size_of(g, x, axis),
        lambda: g.op("Gather", g.op("Shape", value), axis),
        lambda: g.op("Gather", g.op("Shape", value), axis),
        lambda: g.op("Size", value),
        lambda: g.op("ReduceProd", g.op("Shape", value), keepdims=0),
    )()
    dtype = g.pick(np.int64, np.int64, np.int32, np.float32)
    size = size if dtype == np.int64 else g.op("Cast", size, to=element_type(dtype))
    test = g.pick(
        lambda: g.either_way("Equal", size, dtype(0)),
        lambda: g.op("Greater", size, dtype(0)),
        lambda: g.op("Less", dtype(0), size),
        lambda: g.op("Less", size, dtype(1)),
        lambda: g.op("LessOrEqual", size, dtype(0)),
        lambda: g.op("GreaterOrEqual", size, dtype(1)),
        lambda: g.op("Cast", size, to=element_type(bool)),
    )()
    return g.op("Not", test) if g.chance(0.3) else test


def guard(g, x, axis):
    """A result that an If, a Where or arithmetic makes depend on whether the axis is empty."""
    test = emptiness_test(g, x, axis)
    total = g.op("ReduceSum", x, keepdims=0)
    form = g.pick("If", "Where", "arithmetic")
    if form == "Where":
        return g.op(form, test, *g.pick((total, 7.0), (7.0, total)))
    if form == "arithmetic":
        return g.either_way("Add", total, g.op("Cast", test, to=element_type(x.dtype)))
    branches = {}
    for name, shift in (("then_branch", 3.0), ("else_branch", -5.0)):
        inside = Fragment(g.random, g.opset, g.dtype, g.numbers)
        result = inside.op("Add", total, shift)
        branches[name] = helper.make_graph(inside.nodes, name, [], untyped([result]))
    return g.op(form, test, **branches)
