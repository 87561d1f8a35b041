"""What exporters write, with its parameters drawn at random.

An idiom takes a Fragment, a float Value and the earlier values, and gives the names of its results.
It may write nonsense: a fragment is kept only if ONNX Runtime runs it.
"""

import math

import numpy as np
from property.fragment import element_type, need

IDIOMS = []
END = 2**63 - 1


def idiom(function):
    IDIOMS.append(function)
    return function


def any_axis(g, x):
    need(x.rank > 0)
    return g.random.randrange(-x.rank if g.opset >= 11 else 0, x.rank)


def some_axes(g, x):
    need(x.rank > 0)
    axes = g.random.sample(range(x.rank), g.random.randint(1, min(x.rank, 3)))
    return sorted(axes) if g.opset < 11 else [g.pick(axis, axis, axis - x.rank) for axis in axes]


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


def batch_norm(g, value, channels):
    need(channels)
    scale, bias, mean = (g.weights(channels) for _ in range(3))
    variance = g.weights(channels, low=0.2, high=2)
    return g.op("BatchNormalization", value, scale, bias, mean, variance, epsilon=g.pick(None, 0.1))


def around(g, value, shape):
    """What a Conv or a product may absorb."""
    if g.chance(0.3) and len(shape) > 1:
        return batch_norm(g, value, shape[1])
    return affine(g, value, shape) if g.chance(0.7) else value


def padded(g, value, rank):
    def side():
        return [0, 0] + [g.pick(0, 1, 1, 2) for _ in range(rank - 2)]

    mode = g.pick(None, None, "constant", "edge")
    return g.op("Pad", value, pads=side() + side(), mode=mode, value=g.pick(None, None, 0.0, 1.0))


def window(g, count, kernel):
    attributes = {"strides": g.pick(None, [2] * count, [g.pick(1, 2, 3) for _ in range(count)])}
    if g.chance(0.2):
        attributes["auto_pad"] = g.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    elif g.chance(0.7):
        attributes["pads"] = [g.pick(size // 2, size // 2, 0) for size in kernel * 2]
    return attributes


@idiom
def arithmetic(g, x, others):
    value = affine(g, x, x.shape)
    return g.op(g.pick("Add", "Mul", "Sub", "Max"), value, g.pick(*others)) if g.chance() else value


@idiom
def neutral(g, x, others):
    op, number = g.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Mul", -1), ("Mul", 0))
    operand = np.full_like(operand_for(g, g.pick(x, *others).shape), number)
    if g.chance(0.3):
        fill = g.op("ConstantOfShape", g.op("Shape", g.pick(x, *others)))
        operand = g.op("Add", g.op("Cast", fill, to=element_type(g.dtype)), float(number))
    return g.op(op, x, operand) if g.chance(0.7) else g.op(op, operand, x)


@idiom
def unary_chain(g, x, others):
    value = x
    for _ in range(g.pick(1, 2, 3)):
        op = g.pick("Relu", "Neg", "Abs", "Clip", "Identity", "Dropout", "Tanh", "Min", "Max")
        if op == "Clip":
            value = g.op(op, value, min=g.pick(None, 0.0, -0.5, 1.0), max=g.pick(None, 6.0, 0.5))
        else:
            value = g.op(op, value, *([g.pick(0.0, 0.5, -0.5)] if op in ("Min", "Max") else []))
    return value


@idiom
def casts(g, x, others):
    value = g.op("Mul", x, 100.0)
    for _ in range(g.pick(1, 2, 3)):
        value = g.op("Cast", value, to=g.pick(1, 6, 7, 9, 11))
    if g.chance(0.3):
        return g.op("CastLike", value, x)
    return g.op("Cast", value, to=element_type(g.dtype))


@idiom
def masks(g, x, others):
    mask = g.op(g.pick("Less", "Greater"), x, g.pick(0.1, operand_for(g, x.shape)))
    for _ in range(g.pick(0, 1, 2)):
        mask = g.pick(
            lambda m: g.op("Not", m),
            lambda m: g.either_way(g.pick("And", "Or"), m, g.pick(m, np.array(g.chance()))),
            lambda m: g.op("Cast", g.op("Cast", m, to=g.pick(1, 7)), to=9),
            lambda m: g.op("Equal", g.op("Cast", m, to=7), g.pick(0, 1, 2)),
        )(mask)
    if g.chance(0.2):
        mask = np.full(operand_for(g, x.shape).shape, g.chance())
    return g.op("Where", mask, g.pick(x, 0.0, 1.0), g.pick(x, -2.0, *others))


@idiom
def convolution(g, x, others):
    need(x.rank in (3, 4) and x.shape[1])
    channels, count = x.shape[1], x.rank - 2
    group = g.pick(1, 1, channels, math.gcd(channels, 2))
    filters = group * g.pick(1, 2, 3)
    kernel = [g.pick(1, 2, 3, 3) for _ in range(count)]
    attributes = {"group": group, **window(g, count, kernel)}
    if "auto_pad" not in attributes and g.chance(0.2):
        attributes["dilations"] = [2] * count
    value = g.pick(lambda: x, lambda: padded(g, x, x.rank), lambda: around(g, x, x.shape))()
    bias = [g.weights(filters)] if g.chance() else []
    if g.chance(0.25):
        weight = g.weights(channels, filters // group, *kernel)
        value = g.op("ConvTranspose", value, weight, *bias, **attributes)
    else:
        weight = g.weights(filters, channels // group, *kernel)
        value = g.op("Conv", value, weight, *bias, **attributes)
    return around(g, value, (None, filters) + (None,) * count)


@idiom
def pool(g, x, others):
    need(x.rank in (3, 4))
    op = g.pick("MaxPool", "AveragePool")
    kernel = [g.pick(1, 2, 3)] * (x.rank - 2)
    attributes = window(g, x.rank - 2, kernel)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.pick(None, 1)
    value = g.op("Relu", x) if g.chance(0.3) else x
    value = padded(g, value, x.rank) if g.chance(0.7) else value
    # Before opset 22, ONNX Runtime contradicts its own shape inference on the last window.
    if g.opset >= 22 or (kernel[0] == 3 and len(set(attributes) & {"pads", "auto_pad"}) == 0):
        attributes["ceil_mode"] = g.pick(None, 1)
    return g.op(op, value, kernel_shape=kernel, **attributes)


@idiom
def product(g, x, others):
    need(x.rank > 0 and x.shape[-1])
    inner, width = x.shape[-1], g.pick(1, 3, 4)
    value = around(g, x, x.shape) if g.chance(0.3) else x
    if x.rank == 2 and g.chance():
        flipped = g.pick(0, 1)
        weight = g.weights(width, inner) if flipped else g.weights(inner, width)
        bias = [operand_for(g, (x.shape[0], width))] if g.chance(0.7) else []
        scales = {"alpha": g.pick(None, 0.5), "beta": g.pick(None, None, 2.0, 0.0)}
        turned = g.pick(0, 0, 1)
        value = g.op("Transpose", value) if turned else value
        value = g.op("Gemm", value, weight, *bias, transA=turned, transB=flipped, **scales)
    elif g.chance(0.2):
        rows = g.op("MatMul", g.op("Reshape", value, [-1, inner]), g.weights(inner, width))
        value = g.op("Reshape", rows, sizes_of(g, x, [*range(x.rank - 1), [width]]))
    else:
        value = g.op("MatMul", value, g.weights(*g.pick((inner, width), (inner, width), (inner,))))
    return around(g, value, (*x.shape[:-1], width))


@idiom
def frozen_batch_norm(g, x, others):
    need(x.rank > 1 and x.shape[1])
    target = [1, -1] + [1] * (x.rank - 2)
    weight, bias, mean, variance = (
        g.op("Reshape", g.weights(x.shape[1], low=0.3, high=2), target) for _ in range(4)
    )
    scale = g.op("Div", weight, g.op("Sqrt", g.op("Add", variance, 1e-5)))
    shift = g.op("Sub", bias, g.op("Mul", mean, scale))
    return g.either_way("Add", g.either_way("Mul", x, scale), shift)


@idiom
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


@idiom
def views(g, x, others):
    value, rank = x, x.rank
    for _ in range(g.pick(1, 2, 3, 4)):
        at = g.random.randint(0, rank)
        step = g.pick("Unsqueeze", "Unsqueeze", "Squeeze", "Flatten", "Reshape", "Transpose", "Abs")
        if step == "Unsqueeze":
            value, rank = g.op(step, value, axes=[at]), rank + 1
        elif step == "Squeeze":
            value = g.op(step, g.op("Unsqueeze", value, axes=[at]), axes=g.pick([at], None))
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
    return g.op("Slice", value, starts=starts, ends=ends, axes=axes, steps=steps)


@idiom
def slices(g, x, others):
    value = sliced(g, x, x)
    return sliced(g, value, x) if g.chance(0.7) else value


@idiom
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


@idiom
def concats(g, x, others):
    axis = any_axis(g, x)
    empty = g.op("Slice", x, starts=[0], ends=[0], axes=[axis])
    inner = g.op("Concat", x, g.pick(x, empty, g.op("Neg", x)), axis=axis)
    value = g.op("Concat", *g.pick([inner], [x, inner], [inner, inner]), axis=axis)
    if g.chance(0.3):
        return g.op("Gather", value, g.pick(0, -1, [1], [0, 1]), axis=g.pick(axis, 0))
    return sliced(g, value, x) if g.chance() else value


@idiom
def sequences(g, x, others):
    axis = any_axis(g, x)
    if g.chance():
        items = g.op("SequenceConstruct", x, g.op("Neg", x))
        if g.chance():
            items = g.op("SequenceInsert", items, g.op("Abs", x), *g.pick([], [0], [-1]))
    else:
        chunk = g.pick([], [1], [2], [[1, (x.shape[axis] or 2) - 1]])
        items = g.op("SplitToSequence", x, *chunk, axis=axis, keepdims=g.pick(0, 1))
    if g.chance():
        return g.op("ConcatFromSequence", items, axis=axis, new_axis=g.pick(0, 1))
    return [g.op("SequenceAt", items, g.pick(0, 1, -1)) for _ in range(2)]


@idiom
def reductions(g, x, others):
    axes = some_axes(g, x)
    op = g.pick("ReduceSum", "ReduceMean", "ReduceMax")
    inner = g.pick(lambda: x, lambda: g.op("Abs", x), lambda: g.op("Mul", x, x))()
    keeps = g.pick(0, 1)
    value = g.op(op, inner, axes=axes, keepdims=keeps)
    if g.chance(0.3):
        return g.op(op, value, axes=g.pick([0], None), keepdims=g.pick(0, 1))
    return g.op("Squeeze" if keeps else "Unsqueeze", value, axes=axes) if g.chance(0.7) else value


def squared(g, value):
    return g.op("Pow", value, 2.0) if g.chance() else g.op("Mul", value, value)


@idiom
def normalisation(g, x, others):
    need(x.rank > 0)
    axes = g.pick([-1], [x.rank - 1], list(range(min(2, x.rank - 1), x.rank)), some_axes(g, x))
    value = g.op("Sub", x, g.op("ReduceMean", x, axes=axes)) if g.chance(0.6) else x
    variance = g.op("ReduceMean", squared(g, value), axes=axes)
    deviation = g.op("Sqrt", g.either_way("Add", variance, g.pick(1e-2, 0.1)))
    if g.chance():
        value = g.op("Div", value, deviation)
    else:
        inverse = g.op("Reciprocal", deviation) if g.chance() else g.op("Div", 1.0, deviation)
        value = g.either_way("Mul", value, inverse)
    for op in ("Mul", "Add")[: g.pick(0, 1, 2, 2)]:
        operand = g.weights(x.shape[-1] or 1) if g.chance() else operand_for(g, x.shape)
        value = g.either_way(op, value, operand)
    return value


@idiom
def group_norm(g, x, others):
    need(x.rank > 2 and x.shape[1])
    groups = math.gcd(x.shape[1], g.pick(2, 3, 4))
    value = g.op("Reshape", x, [0, groups, -1])
    ones = np.ones(groups, g.dtype)
    value = g.op("InstanceNormalization", value, ones, ones * 0, epsilon=0.01)
    value = g.op("Reshape", value, g.op("Shape", x))
    shape = (x.shape[1],) + (1,) * (x.rank - 2)
    return g.op("Add", g.op("Mul", value, g.weights(*shape)), g.weights(*shape))


@idiom
def unit_length(g, x, others):
    axes = g.pick([any_axis(g, x)], some_axes(g, x))
    if g.chance():
        length = g.op("Sqrt", g.op("ReduceSum", squared(g, x), axes=axes))
    else:
        length = g.op(g.pick("ReduceL1", "ReduceL2"), x, axes=axes)
    if g.chance():
        length = g.op("Clip", length, min=g.pick(1e-12, 0.5))
    return g.op("Div", x, g.op("Expand", length, g.op("Shape", x)) if g.chance() else length)


@idiom
def activation(g, x, others):
    def product_of(*factors):
        a, b, c = g.random.sample(factors, 3)
        return g.either_way("Mul", g.op("Mul", a, b), c)

    def gelu():
        inner = g.op("Div", x, 2**0.5) if g.chance() else g.either_way("Mul", x, 0.5**0.5)
        return product_of(x, 0.5, g.either_way("Add", g.op("Erf", inner), 1.0))

    def tanh_gelu():
        inner = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3.0), 0.044715))
        gate = g.op("Tanh", g.op("Mul", inner, (2 / math.pi) ** 0.5))
        return product_of(x, 0.5, g.op("Add", gate, 1.0))

    def hard_swish():
        gate = g.op("Clip", g.op("Add", x, 3.0), min=0.0, max=6.0)
        value = g.op("Div", g.op("Mul", x, gate) if g.chance() else gate, 6.0)
        return g.op("Mul", x, value) if g.chance() else value

    def softplus():
        value = g.op("Log", g.either_way("Add", g.op("Exp", x), 1.0))
        return g.op("Mul", x, g.op("Tanh", value)) if g.chance() else value

    def softmax():
        axes = g.pick([any_axis(g, x)], some_axes(g, x))
        power = g.op("Exp", g.op("Sub", x, g.op("ReduceMax", x, axes=axes)) if g.chance() else x)
        return g.op("Div", power, g.op("ReduceSum", power, axes=axes))

    return g.pick(
        gelu,
        tanh_gelu,
        hard_swish,
        softplus,
        softmax,
        lambda: g.op("Log", g.op("Softmax", x, axis=any_axis(g, x))),
        lambda: g.op("Mul", x, g.op("HardSigmoid", x, alpha=g.pick(1 / 6, None))),
        lambda: g.op("Mul", x, g.op("Sigmoid", x)),
        lambda: g.op("Where", g.op("Greater", x, 0.0), x, g.op("Mul", x, 0.1)),
    )()


@idiom
def attention(g, x, others):
    need(x.rank in (3, 4))
    keys = g.op("Transpose", g.op("Tanh", x), perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    if g.chance(0.3):
        scores = g.op("MatMul", g.op("Mul", x, 0.7), g.op("Mul", keys, 0.7))
    else:
        scores = g.op(g.pick("Mul", "Div"), g.op("MatMul", x, keys), g.pick(0.5, 2.0, -1.0))
    if g.chance():
        scores = g.op("Add", scores, operand_for(g, (*x.shape[:-1], x.shape[-2])))
    return g.op("MatMul", g.op("Softmax", scores, axis=x.rank - 1), g.op("Abs", x))


@idiom
def rotation(g, x, others):
    need(x.rank > 1 and x.shape[-1] and x.shape[-1] % 2 == 0)
    half, last = x.shape[-1] // 2, x.rank - 1
    front = g.op("Slice", x, starts=[0], ends=[half], axes=[last])
    back = g.op("Slice", x, starts=[half], ends=[END], axes=[last])
    turned = g.op("Concat", g.op("Neg", back), front, axis=last)
    angles = g.weights(x.shape[-2] or 1, half)
    angles = np.concatenate([angles, g.pick(angles, angles, -angles)], -1)
    return g.op("Add", g.op("Mul", x, np.cos(angles)), g.op("Mul", turned, np.sin(angles)))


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
        real = g.op(g.pick("Mul", "Div"), real, np.float32(g.pick(2, 0.5, 3, 1.5, 0.7, -2)))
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


@idiom
def size_arithmetic(g, x, others):
    sizes = sizes_of(g, x, [any_size(g, g.pick(x, *others), 3) for _ in range(g.pick(1, 2))])
    if g.chance():
        return sizes
    total = g.op("Cast", g.op("ReduceProd", sizes, keepdims=0), to=element_type(g.dtype))
    return g.op("Add", x, total)


@idiom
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


@idiom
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


@idiom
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


@idiom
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


@idiom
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


@idiom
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


@idiom
def selection(g, x, others):
    """Gives an axis whose size depends on the data, and is often 0."""
    axis = any_axis(g, x) % x.rank
    rest = [other for other in range(x.rank) if other != axis]
    peaks = g.op("ReduceMax", x, axes=rest, keepdims=0) if rest else x
    found = g.op("NonZero", g.op("Greater", peaks, g.pick(0.3, 1.7, 50.0)))
    return g.op("Gather", x, g.op("Squeeze", found, axes=[0]), axis=axis)


# Most rules are about these.
IDIOMS += [convolution, convolution, convolution, product, product, transposes, views]
