"""The list of idioms, and the pieces that they share."""

import numpy as np
from property.fragment import need

IDIOMS = []
END = 2**63 - 1


def idiom(weight=1):
    def register(function):
        IDIOMS.extend([function] * weight)
        return function

    return register


def any_axis(g, x):
    need(x.rank > 0)
    return g.random.randrange(-x.rank if g.opset >= 11 else 0, x.rank)


def some_axes(g, x):
    need(x.rank > 0)
    axes = g.random.sample(range(x.rank), g.random.randint(1, min(x.rank, 3)))
    return axes if g.opset < 11 else [g.pick(axis, axis, axis - x.rank) for axis in axes]


def any_order(g, rank):
    return g.random.sample(range(rank), rank)


def operand_for(g, shape, low=-1.0, high=1.0):
    """A constant that broadcasts with this shape, most often along one axis."""
    along = g.pick(1, len(shape) - 1, g.random.randint(0, len(shape)))
    sizes = [size if size and (i == along or g.chance(0.1)) else 1 for i, size in enumerate(shape)]
    while sizes and sizes[0] == 1 and g.chance(0.6):
        sizes.pop(0)
    return g.weights(*sizes, low=low, high=high)


def affine(g, value, shape):
    for _ in range(g.pick(1, 1, 2, 3)):
        op = g.pick("Add", "Mul", "Add", "Mul", "Sub", "Div")
        operand = operand_for(g, shape, *g.pick((0.5, 2), (0.5, 2), (-2, -0.5)))
        value = g.op(op, value, operand) if op == "Div" else g.either_way(op, value, operand)
    return value


def padded(g, value, rank):
    def side():
        return [0, 0] + [g.pick(0, 1, 1, 2) for _ in range(rank - 2)]

    mode = g.pick(None, None, "constant", "edge")
    return g.op("Pad", value, pads=side() + side(), mode=mode, value=g.pick(None, None, 0.0, 1.0))


def size_of(g, x, axis):
    """A vector of one element."""
    if g.opset >= 15 and g.chance(0.3):
        return g.op("Shape", x, start=axis, end=axis + 1)
    shape = g.op("Shape", x)
    if g.chance(0.3):
        return g.op("Slice", shape, starts=[axis], ends=[axis + 1], axes=[0])
    return g.op("Unsqueeze", g.op("Gather", shape, g.pick(axis, axis - x.rank)), axes=[0])


def sizes_of(g, x, items):
    """A vector from axes of `x`, lists of numbers and computed vectors."""
    need(items)
    pieces = [size_of(g, x, item) if isinstance(item, int) else item for item in items]
    return g.op("Concat", *pieces, axis=0)


def any_size(g, x, depth=2):
    need(x.rank > 0)
    if depth == 0 or g.chance(0.25):
        return size_of(g, x, g.random.randrange(x.rank))
    size = any_size(g, x, depth - 1)
    op = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Where", "float", "int32")
    if op == "float":
        real = g.op("Cast", size, to=1)
        for _ in range(g.pick(1, 1, 2)):
            factor = np.float32(g.pick(2, 0.5, 3, 1.5, 0.7, -2, 1 / 3, 0.1, 10))
            real = g.op(g.pick("Mul", "Div"), real, factor)
        return g.op("Cast", g.op(g.pick("Floor", "Ceil", "Identity"), real), to=7)
    if op == "int32":
        return g.op("Cast", g.op("Cast", size, to=6), to=7)
    if op in ("Div", "Mod"):
        return g.op(op, size, [g.pick(2, 3, -2)], fmod=g.pick(0, 1) if op == "Mod" else None)
    other = any_size(g, x, depth - 1) if g.chance() else [g.pick(1, 2, 3, -1)]
    if op == "Where":
        test = g.op(g.pick("Equal", "Less", "Greater"), size, other)
        return g.op(op, test, g.pick([1], other), size)
    return g.either_way(op, size, other)
