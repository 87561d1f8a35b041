"""Arithmetic on sizes, and the operators that it feeds."""

import numpy as np
from onnx import TensorProto, helper
from property.fragment import Fragment, element_type, need, untyped
from property.idioms.common import (
    any_axis,
    any_order,
    any_size,
    idiom,
    size_of,
    sizes_of,
    some_axes,
)


@idiom()
def size_arithmetic(g, x, others):
    sizes = sizes_of(g, x, [any_size(g, g.pick(x, *others), 3) for _ in range(g.pick(1, 2))])
    if g.chance():
        return sizes
    total = g.op("Cast", g.op("ReduceProd", sizes, keepdims=0), to=element_type(g.dtype))
    return g.op("Add", x, total)


@idiom()
def computed_reshape(g, x, others):
    need(x.rank > 0)
    items = any_order(g, x.rank) if g.chance(0.3) else list(range(x.rank))
    at = g.random.randrange(x.rank)
    if at > 0 and g.chance():
        items[at - 1 : at + 1] = [g.op("Mul", *(size_of(g, x, i) for i in items[at - 1 : at + 1]))]
    elif g.chance():
        items[at : at + 1] = [g.op("Div", size_of(g, x, items[at]), [2]), [2]]
    if g.chance():
        items[g.random.randrange(len(items))] = [-1]
    if g.chance(0.3):
        items.insert(at, [1])
    allow_zero = g.pick(None, 1) if g.opset >= 14 else None
    return g.op("Reshape", x, sizes_of(g, x, items), allowzero=allow_zero)


@idiom()
def computed_slice(g, x, others):
    axis = any_axis(g, x) % x.rank
    size = size_of(g, x, axis)

    def bound():
        return g.pick(
            lambda: [0], lambda: size, lambda: g.op("Sub", size, [2]), lambda: any_size(g, x)
        )()

    if g.chance(0.2):
        zero, one = np.array(g.pick(0, 0, 1)), np.array(1)
        return g.op("Gather", x, g.op("Range", zero, g.op("Squeeze", bound()), one), axis=axis)
    return g.op(
        "Slice", x, starts=bound(), ends=bound(), axes=[axis], steps=g.pick(None, [2], [-1])
    )


@idiom()
def expansion(g, x, others):
    model = g.pick(x, *others)
    small = g.op("ReduceMax", x, axes=some_axes(g, x)) if g.chance(0.7) else x
    target = sizes_of(g, model, [g.pick(axis, axis, [1], [-1]) for axis in range(model.rank)])
    target = g.op("Where", g.op("Equal", target, [-1]), [1], target)
    if g.chance(0.2):
        value = g.op("Tile", small, [g.pick(1, 1, 2) for _ in range(x.rank)])
    else:
        value = g.op("Expand", small, target)
    return g.either_way(g.pick("Add", "Mul"), value, g.pick(x, model, 2.0)) if g.chance() else value


@idiom()
def resize(g, x, others):
    need(x.rank == 4)
    scales = [g.pick(2, 2, 1, 1.5, 0.5, 3, 1.3) for _ in range(2)]
    spatial = [
        g.op("Floor", g.op("Mul", g.op("Cast", size_of(g, x, 2 + at), to=1), np.float32(scale)))
        for at, scale in enumerate(scales)
    ]
    fixed = g.chance(0.2)
    sizes = sizes_of(
        g, x, [0, 1, *([[4], [3]] if fixed else [g.op("Cast", s, to=7) for s in spatial])]
    )
    mode = g.pick("nearest", "linear")
    if g.opset < 11:
        ratios = g.op("Div", g.op("Cast", sizes, to=1), g.op("Cast", g.op("Shape", x), to=1))
        return g.op("Upsample" if g.opset < 10 else "Resize", x, ratios, mode=mode)
    nothing = np.zeros(0, np.float32) if g.opset < 13 else None
    where = g.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel")
    return g.op(
        "Resize", x, nothing, nothing, sizes, mode=mode, coordinate_transformation_mode=where
    )


@idiom()
def same_padding(g, x, others):
    need(x.rank == 4 and x.shape[1])
    stride, kernel = g.pick(1, 2, 2, 3), g.pick(1, 2, 3, 5)
    fronts, backs = [], []
    for axis in (2, 3):
        size = size_of(g, x, axis)
        steps = g.op("Div", g.op("Sub", size, [1]), [stride])
        total = g.op("Sub", g.op("Add", g.op("Mul", steps, [stride]), [kernel]), size)
        total = g.op("Max", total, [0]) if g.opset >= 12 else total
        fronts.append(g.op("Div", total, [2]))
        backs.append(g.op("Sub", total, fronts[-1]))
    if g.chance(0.3):
        fronts, backs = backs, fronts
    value = g.op("Pad", x, pads=sizes_of(g, x, [[0, 0], *fronts, [0, 0], *backs]))
    if g.chance(0.3):
        op = g.pick("MaxPool", "AveragePool")
        return g.op(op, value, kernel_shape=[kernel] * 2, strides=[stride] * 2)
    return g.op("Conv", value, g.weights(2, x.shape[1], kernel, kernel), strides=[stride] * 2)


@idiom()
def pixel_shuffle(g, x, others):
    need(x.rank == 4 and x.shape[1])
    channels = x.shape[1]

    def scaled(op):
        return [g.op(op, size_of(g, x, axis), [2]) for axis in (2, 3)]

    if g.chance():
        blocks, order = g.pick(
            ([channels // 4, 2, 2], [0, 1, 4, 2, 5, 3]), ([2, 2, channels // 4], [0, 3, 4, 1, 5, 2])
        )
        before, after = [0, blocks, 2, 3], [0, [channels // 4], *scaled("Mul")]
    else:
        height, width = scaled("Div")
        order = g.pick([0, 3, 5, 1, 2, 4], [0, 1, 3, 5, 2, 4])
        before, after = [0, 1, height, [2], width, [2]], [0, [channels * 4], height, width]
    value = g.op("Transpose", g.op("Reshape", x, sizes_of(g, x, before)), perm=order)
    return g.op("Reshape", value, sizes_of(g, x, after))


@idiom()
def selection(g, x, others):
    """Gives an axis whose size depends on the data, and is often 0."""
    axis = any_axis(g, x) % x.rank
    rest = [other for other in range(x.rank) if other != axis]
    peaks = g.op("ReduceMax", x, axes=rest, keepdims=0) if rest else x
    found = g.op("NonZero", g.op("Greater", peaks, g.pick(0.3, 1.7, 50.0)))
    return g.op("Gather", x, g.op("Squeeze", found, axes=[0]), axis=axis)


@idiom()
def counted_loop(g, x, others):
    """A body that uses its counter, may stop early, and may have a scan output."""
    axis = any_axis(g, x)
    inside = Fragment(g.random, g.opset, g.dtype, g.numbers)
    trip, going, total = inside.name(), inside.name(), inside.name()
    step = inside.pick(lambda: trip, lambda: inside.op("Squeeze", any_size(inside, x, 1)))()
    updated = inside.op(g.pick("Add", "Mul"), total, step)
    goes_on = inside.op("Less", trip, 1) if g.chance(0.3) else inside.op("Identity", going)
    scanned = [inside.op("Gather", x, trip, axis=axis)] if g.chance(0.3) else []
    types = {trip: TensorProto.INT64, going: TensorProto.BOOL, total: TensorProto.INT64}
    arguments = [helper.make_tensor_value_info(name, type_, []) for name, type_ in types.items()]
    body = helper.make_graph(inside.nodes, "body", arguments, untyped([goes_on, updated, *scanned]))
    trips = g.pick(1, 2, 3, g.op("Gather", g.op("Shape", x), axis % x.rank))
    condition = g.pick(None, np.array(True), np.array(True), np.array(bool(scanned)))
    return g.op("Loop", trips, condition, 2, body=body, outputs=1 + len(scanned))
