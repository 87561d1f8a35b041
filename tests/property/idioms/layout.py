"""Idioms that only move elements, and work that is done between them."""

import math

import numpy as np
from property.fragment import need
from property.idioms.common import (
    END,
    affine,
    any_axis,
    any_order,
    idiom,
    padded,
    size_of,
    sizes_of,
    some_axes,
)


@idiom(2)
def transposes(g, x, others):
    need(x.rank > 1)
    order = any_order(g, x.rank)
    value = g.op("Transpose", x, perm=order)
    shape = [x.shape[axis] for axis in order]
    for _ in range(g.pick(0, 1, 1, 2)):
        value = g.pick(
            lambda v: g.op(g.pick("Relu", "Sigmoid"), v),
            lambda v: affine(g, v, shape),
            lambda v: g.op("Add", v, g.op("Transpose", g.pick(x, *others), perm=order)),
            lambda v: g.op("Softmax", v, axis=any_axis(g, x)),
            lambda v: g.op("ReduceMean", v, axes=some_axes(g, x), keepdims=g.pick(1, 1, 0)),
            lambda v: g.op("Concat", v, g.op("Transpose", x, perm=order), axis=any_axis(g, x)),
            lambda v: sliced(g, v, x),
            lambda v: padded(g, v, x.rank),
        )(value)
    back = g.pick(
        np.argsort(order).tolist(), np.argsort(order).tolist(), any_order(g, x.rank), None
    )
    return g.op("Transpose", value, perm=back) if g.chance(0.85) else value


@idiom(2)
def views(g, x, others):
    value, rank = x, x.rank
    for _ in range(g.pick(1, 2, 3, 4)):
        at = g.random.randint(0, rank)
        step = g.pick("Unsqueeze", "Unsqueeze", "Squeeze", "Flatten", "Reshape", "Transpose", "Abs")
        if step == "Unsqueeze":
            value, rank = g.op(step, value, axes=[at]), rank + 1
        elif step == "Squeeze":
            axes = g.pick([at], [at], g.random.sample(range(rank + 2), 2))
            value = g.op("Unsqueeze", value, axes=axes)
            value = g.op(step, value, axes=g.pick(axes, axes[::-1], None))
        elif step == "Flatten":
            value, rank = g.op(step, value, axis=at), 2
        elif step == "Reshape":
            target = [0] * min(at, 2) + g.pick([-1], [-1, 1], [1, -1], [2, -1], [-1, 2])
            value, rank = g.op(step, value, target), len(target)
        else:
            value = g.op(step, value, perm=any_order(g, rank) if step == "Transpose" else None)
    return g.op("Reshape", value, g.op("Shape", x)) if g.chance(0.3) else value


def sliced(g, value, x):
    axes = some_axes(g, x)[:2]
    if g.opset >= 10 and g.chance(0.2):
        bounds = (-1, -1, 2, END, -9), (-END, -END, 0, -3), (-1, -1, -2)
    else:
        bounds = (0, 0, 1, -1, -2, -9), (END, END, 2**31 - 1, -1, 1, 2, 3), (1, 1, 1, 2)
    starts, ends, steps = ([g.pick(*choices) for _ in axes] for choices in bounds)
    steps = steps if g.opset >= 10 and set(steps) != {1} else None
    if g.opset >= 10 and g.chance(0.15):
        lists = starts, ends, axes, steps or [1] * len(axes)
        starts, ends, axes, steps = (
            np.clip(x, -(2**31), 2**31 - 1).astype(np.int32) for x in lists
        )
    return g.op("Slice", value, starts=starts, ends=ends, axes=axes, steps=steps)


@idiom()
def slices(g, x, others):
    value = sliced(g, x, x)
    return sliced(g, value, x) if g.chance(0.7) else value


@idiom()
def parts(g, x, others):
    axis = any_axis(g, x)
    size = x.shape[axis] or 2
    cuts = sorted({0, size, g.random.randint(0, size), g.pick(size // 2, (size + 1) // 2)})
    form = g.pick("Slice", "Split", "Gather")
    if form == "Slice":
        ends = [*cuts[1:-1], g.pick(size, END)]
        spans = zip(cuts, ends, strict=False)
        pieces = [g.op(form, x, starts=[a], ends=[b], axes=[axis]) for a, b in spans]
    elif form == "Split":
        need(len(cuts) > 2)
        pieces = g.op(form, x, split=np.diff(cuts).tolist(), axis=axis, outputs=len(cuts) - 1)
    else:
        need(size <= 4)
        as_list = g.chance()
        indices = [g.pick(index, index, index - size) for index in range(size)]
        pieces = [g.op(form, x, [index] if as_list else index, axis=axis) for index in indices]
        if not as_list and g.chance():
            pieces = [g.op("Unsqueeze", piece, axes=[axis]) for piece in pieces]
    if g.chance(0.3):
        g.random.shuffle(pieces)
    return g.op("Concat", *pieces, axis=axis) if g.chance() else pieces


@idiom()
def concats(g, x, others):
    axis = any_axis(g, x)
    empty = g.op("Slice", x, starts=[0], ends=[0], axes=[axis])
    inner = g.op("Concat", x, g.pick(x, empty, g.op("Neg", x)), axis=axis)
    value = g.op("Concat", *g.pick([inner], [x, inner], [inner, inner]), axis=axis)
    if g.chance(0.3):
        return g.op("Gather", value, g.pick(0, -1, [1], [0, 1]), axis=g.pick(axis, 0))
    return sliced(g, value, x) if g.chance() else value


@idiom()
def sequences(g, x, others):
    axis = any_axis(g, x)
    if g.chance():
        items = g.op("SequenceConstruct", x, g.op("Neg", x))
        if g.chance():
            items = g.op("SequenceInsert", items, g.op("Abs", x), *g.pick([], [0], [-1]))
    else:
        chunk = g.pick([], [1], [2], [[1, max(x.shape[axis] or 2, 2) - 1]])
        items = g.op("SplitToSequence", x, *chunk, axis=axis, keepdims=g.pick(0, 1))
    if g.chance():
        return g.op("ConcatFromSequence", items, axis=axis, new_axis=g.pick(0, 1))
    return [g.op("SequenceAt", items, g.pick(0, 1, -1)) for _ in range(2)]


def factors_of(g, x, axis):
    """The sizes that an axis can be cut into, as items for `sizes_of`."""
    size = x.shape[axis]
    if size is None:
        return [g.op("Div", size_of(g, x, axis), [2]), [2]] if g.chance(0.15) else [axis]
    first = math.gcd(size, g.pick(1, 2, 2, 3))
    return g.pick([[size]], [[first], [size // first]], [[size // first], [first]])


@idiom(3)
def shuffle(g, x, others):
    need(x.rank > 0)
    value = x
    items = [item for axis in range(x.rank) for item in factors_of(g, x, axis)]
    items = [size_of(g, x, item) if isinstance(item, int) else item for item in items]
    for _ in range(g.pick(1, 1, 2)):
        order = list(range(len(items)))
        start = g.random.randrange(len(items))
        order[start : start + 3] = g.random.sample(order[start : start + 3], len(order[start:][:3]))
        order = g.pick(order, order, any_order(g, len(items)))
        value = g.op("Transpose", g.op("Reshape", value, sizes_of(g, x, items)), perm=order)
        items = [items[axis] for axis in order]
        merged = []
        for item in items:
            merged.append(g.op("Mul", merged.pop(), item) if merged and g.chance(0.4) else item)
        value = g.op("Reshape", value, g.pick(sizes_of(g, x, merged), g.op("Shape", x)))
        value = g.op("Tanh", value) if g.chance(0.15) else value
    return value


@idiom(2)
def rows(g, x, others):
    """Work on a flattened or transposed tensor, which is then restored."""
    need(x.rank > 1 and x.shape[-1])
    width = x.shape[-1]
    order = [*any_order(g, x.rank - 1), x.rank - 1] if g.chance(0.4) else None

    def viewed(value):
        return (
            g.op("Transpose", value, perm=order) if order else g.op("Reshape", value, [-1, width])
        )

    value = viewed(x)
    for _ in range(g.pick(1, 2, 3)):
        value = g.pick(
            lambda v: g.op("MatMul", v, g.weights(width, width)),
            lambda v: g.op("Gemm", v, g.weights(width, width), g.weights(width), transB=1),
            lambda v: g.op("LayerNormalization", v, g.weights(width), epsilon=0.1),
            lambda v: g.op("Softmax", v, axis=g.pick(None, -1, 1, 0)),
            lambda v: g.op("Sub", v, g.op("ReduceMax", v, axes=[g.pick(-1, -1, 1, 0)])),
            lambda v: g.op("Mul", v, viewed(g.pick(x, *others))),
            lambda v: g.op("Add", v, g.weights(*g.pick((width,), (1, width), (1, 1), ()))),
            lambda v: g.op("Clip", v, min=-1.0),
        )(value)
    if order:
        return g.op("Transpose", value, perm=np.argsort(order).tolist())
    return g.op("Reshape", value, g.op("Shape", x))


@idiom(2)
def packed_heads(g, x, others):
    need(x.rank == 3 and x.shape[-1])
    heads, depth = g.pick(1, 2, 3), g.pick(1, 2)
    width = 3 * heads * depth
    value = g.op("MatMul", x, g.weights(x.shape[-1], width))
    value = g.either_way("Add", value, g.weights(g.pick(width, width, 1))) if g.chance() else value
    if g.chance():
        thirds = g.op("Split", value, split=[width // 3] * 3, axis=2, outputs=3)
        if g.chance():
            thirds = [g.op("MatMul", x, g.weights(x.shape[-1], width // 3)) for _ in thirds]
            thirds = [g.op("Add", t, g.weights(width // 3)) if g.chance() else t for t in thirds]
        thirds = [g.op("Reshape", third, [0, 0, heads, depth]) for third in thirds]
        q, k, v = (g.op("Transpose", third, perm=[0, 2, 1, 3]) for third in thirds)
    else:
        sizes, order = g.pick(
            ([3, heads, depth], [2, 0, 3, 1, 4]), ([heads, 3, depth], [3, 0, 2, 1, 4])
        )
        value = g.op("Transpose", g.op("Reshape", value, [0, 0, *sizes]), perm=order)
        if g.chance():
            q, k, v = (g.op("Gather", value, index, axis=0) for index in any_order(g, 3))
        else:
            thirds = g.op("Split", value, split=[1, 1, 1], axis=0, outputs=3)
            q, k, v = (g.op("Squeeze", third, axes=[0]) for third in thirds)
    q, k = (g.op("Mul", side, 0.6) if g.chance(0.4) else side for side in (q, k))
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2]))
    scores = g.op("Div", scores, 3.0) if g.chance() else scores
    return g.op("MatMul", g.op("Softmax", scores, axis=3), v)


@idiom(2)
def along_first_axis(g, x, others):
    """What a model does to time, frames or boxes, and what would be a fault in a batch."""
    need(x.rank > 1 and all(x.shape[1:]))
    rest = list(x.shape[1:])
    if x.rank == 4 and g.opset >= 11 and g.chance():
        nothing = np.zeros(0, np.float32) if g.opset < 13 else None
        return g.op("Resize", x, nothing, nothing, [g.pick(1, 2, 4), *rest])
    segments = g.pick(2, rest[0], math.prod(rest))
    value = g.op("Reshape", x, [1, segments, -1])
    if g.chance():
        return g.op(g.pick("ReduceMean", "ReduceMax"), value, axes=[2], keepdims=0)
    value = (
        g.op("Transpose", value, perm=[0, 2, 1]) if g.chance() else g.op("Softmax", value, axis=2)
    )
    return g.op("Reshape", value, [-1, *rest])
