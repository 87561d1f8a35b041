"""Short random chains of common operators, with their attributes varied."""

import copy
from math import prod

import numpy as np
import onnx
from target.probe_graph import ProbeGraph

UNARY = (
    "Abs Atan Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity Mish Neg Relu "
    "Round Selu Sigmoid Sign Sin Softplus Softsign Tanh ThresholdedRelu LeakyRelu"
)
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare Mean Sum"


def unary(g, x, shape):
    op_type = g.pick(*UNARY.split())
    has_alpha = op_type in ("Elu", "HardSigmoid", "LeakyRelu") and g.chance()
    return g.op(op_type, x, alpha=0.3 if has_alpha else None)


def positive_unary(g, x, shape):
    positive = g.op("Add", g.op("Abs", x), g.constant(0.5))
    if g.chance(0.3):
        return g.op("Pow", positive, g.constant(1.7))
    return g.op(g.pick("Log", "Sqrt", "Reciprocal"), positive)


def broadcastable(g, shape):
    return [size if g.chance(0.7) else 1 for size in shape[g.number(0, len(shape)) :]]


def binary(g, x, shape):
    op_type = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Sum", "Mean", "PRelu")
    operands = [x, g.operand(shape if g.chance(0.3) else broadcastable(g, shape))]
    return g.op(op_type, *(operands if op_type == "PRelu" or g.chance(0.7) else operands[::-1]))


def power(g, x, shape):
    return g.op("Pow", x, g.constant(g.pick(2.0, 3.0)))


def clip(g, x, shape):
    return g.op("Clip", x, min=g.pick(None, 0.0, -0.25, -1.0), max=g.pick(None, 6.0, 0.75, 1.0))


def select(g, x, shape):
    def compare():
        op_type = g.pick("Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal")
        return g.op(op_type, x, g.operand(broadcastable(g, shape)))

    def mask():
        bits = g.rng.integers(0, 2, broadcastable(g, shape))
        if g.chance():
            return g.constant(bits.astype(bool))
        return g.op("Cast", g.input(np.asarray(bits)), to=onnx.TensorProto.BOOL)

    condition = g.pick(
        compare,
        mask,
        lambda: g.op("Not", compare()),
        lambda: g.op(g.pick("And", "Or", "Xor"), compare(), mask()),
        lambda: g.op("IsNaN", x),
    )()
    if g.chance(0.3):
        return g.op("Mul", x, g.op("Cast", condition, to=onnx.TensorProto.FLOAT))
    return g.op("Where", condition, *g.rng.permutation([x, g.operand(broadcastable(g, shape))]))


def truncate(g, x, shape):
    whole = g.op("Cast", x, to=g.pick(onnx.TensorProto.INT32, onnx.TensorProto.INT64))
    return g.op("Cast", whole, to=onnx.TensorProto.FLOAT)


def reduce(g, x, shape):
    axes = g.rng.permutation(len(shape))[: g.number(1, len(shape))] - g.pick(0, len(shape))
    axes = axes.tolist() if g.chance(0.9) else None
    return g.op("Reduce" + g.pick(*REDUCTIONS.split()), x, axes=axes, keepdims=g.pick(0, 1, None))


def arg_extreme(g, x, shape):
    found = g.op(g.pick("ArgMax", "ArgMin"), x, axis=g.axis(len(shape)), keepdims=g.pick(0, 1))
    return g.op("Cast", found, to=onnx.TensorProto.FLOAT)


def along_axis(g, x, shape):
    axis = g.axis(len(shape))
    return g.pick(
        lambda: g.op("Softmax", x, axis=g.pick(axis, -1, None)),
        lambda: g.op(g.pick("Softmax", "LogSoftmax"), x, axis=axis),
        lambda: g.op("LpNormalization", x, axis=axis, p=g.pick(1, 2)),
        lambda: g.op("CumSum", x, g.constant(axis), reverse=g.pick(0, 1), exclusive=g.pick(0, 1)),
        lambda: g.op("TopK", x, g.constant([1]), axis=axis, outputs=2)[0],
    )()


def normalize(g, x, shape):
    axis = g.pick(-1, -1, g.axis(len(shape)))
    channel = [g.weight(shape[1]) for _ in range(3)] if g.chance() else None
    if not channel:
        scale = [g.weight(*shape[axis:]) for _ in range(g.number(1, 2))]
        op_type = g.pick("LayerNormalization", "LayerNormalization", "RMSNormalization")
        return g.op(op_type, x, *scale, axis=axis, epsilon=0.01)
    if g.chance():
        return g.op("InstanceNormalization", x, *channel[:2], epsilon=0.01)
    return g.op("BatchNormalization", x, *channel, g.constant(np.abs(g.normal(shape[1])) + 0.1))


def reshape(g, x, shape):
    rank = len(shape)
    cut = g.number(0, rank)
    added = g.rng.permutation(rank + 2)[: g.number(1, 2)].tolist()
    ones = [axis - g.pick(0, rank) for axis, size in enumerate(shape) if size == 1]
    return g.pick(
        lambda: g.op("Reshape", x, g.constant([*[0] * cut, -1])),
        lambda: g.op("Reshape", x, g.constant([prod(shape[:cut]), 1, *shape[cut:][::-1]])),
        lambda: g.op("Flatten", x, axis=cut),
        lambda: g.op("Unsqueeze", x, axes=added),
        lambda: g.op("Squeeze", x, axes=ones[:1] or None),
    )()


def transpose(g, x, shape):
    order = g.rng.permutation(len(shape)).tolist()
    return g.op("Transpose", x, perm=order if g.chance(0.9) else None)


def stretch(g, x, shape):
    if g.chance():
        return g.op("Tile", x, g.constant(g.numbers(1, 2, len(shape))))
    sizes = [*g.pick([], [2]), *(g.pick(1, 3 if size == 1 else size) for size in shape)]
    return g.op("Expand", x, g.constant(sizes))


def cut(g, x, shape):
    axis = g.axis(len(shape))
    size = shape[axis]
    if size > 1 and g.chance(0.4):
        first = g.number(1, size - 1)
        parts = g.op("Split", x, axis=axis, split=[first, size - first], outputs=2)
        return g.op("Concat", *parts[::-1], axis=axis) if g.chance() else g.pick(*parts)
    start, end, step = g.pick(
        (g.number(-size, size - 1), 2**63 - 1, g.pick(1, 2)),
        (0, g.pick(-1, g.number(1, size + 2)), g.pick(1, 3)),
        (-1, -(2**63), -1),
    )
    steps = [step] if step != 1 or g.chance() else None
    return g.op("Slice", x, starts=[start], ends=[end], axes=[axis], steps=steps)


def concat(g, x, shape):
    axis = g.axis(len(shape))
    others = [list(shape) for _ in range(g.pick(1, 1, 2, 8))]
    for other in others:
        other[axis] = g.number(1, 3)
    return g.op("Concat", *g.rng.permutation([x, *map(g.operand, others)]), axis=axis)


def gather(g, x, shape):
    axis = g.axis(len(shape))
    is_elementwise = g.chance(0.25)
    sizes = shape if is_elementwise else g.numbers(1, 3, g.number(0, 2))
    indices = np.asarray(g.rng.integers(g.pick(0, -shape[axis]), shape[axis], sizes))
    given = g.input(np.asarray(indices % shape[axis])) if g.chance(0.3) else g.constant(indices)
    return g.op("GatherElements" if is_elementwise else "Gather", x, given, axis=axis)


def pad(g, x, shape):
    mode = g.pick(None, "constant", "constant", "reflect", "edge")
    fixed = g.pick(0, 2, 2) if len(shape) > 2 else 0
    pads = [g.number(0, min(2, size - 1)) * (at >= fixed) for at, size in enumerate(shape)]
    back = [g.number(0, amount + 1) * (amount > 0) for amount in pads]
    return g.op("Pad", x, pads=pads + back, mode=mode, value=g.pick(None, 0.0, 1.25))


def product(g, x, shape):
    depth, width = shape[-1], g.pick(1, 3, 4, 8, 10)
    if len(shape) == 2 and g.chance(0.7):
        flip_a, flip_b = g.pick(0, 0, 1), g.pick(0, 1)
        sizes = [shape[1 - flip_a], width]
        operands = [x, g.operand(sizes[::-1] if flip_b else sizes)]
        bias = g.pick([width], [width], [], [1, width], [shape[flip_a], 1], [shape[flip_a], width])
        operands += [g.operand(bias)] if g.chance(0.8) else []
        scales = {"alpha": g.pick(None, None, 0.5), "beta": g.pick(None, None, 2.0)}
        return g.op("Gemm", *operands, transA=flip_a, transB=flip_b, **scales)
    stack = g.pick([], shape[:-2], broadcastable(g, shape[:-2]))
    if g.chance(0.15):
        return g.op("MatMul", g.operand([*stack, width, shape[-2:][0]]), x)
    return g.op("MatMul", x, g.operand([*stack, depth, width] if g.chance(0.9) else [depth]))


def window(g, axes):
    kernel = g.pick([3] * axes, [3] * axes, [1] * axes, g.numbers(1, 3, axes))
    strides = g.pick(None, [1] * axes, [2] * axes, g.numbers(1, 2, axes))
    if g.chance(0.2):
        mode = g.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        return {"kernel_shape": kernel, "strides": strides, "auto_pad": mode}
    uneven = [g.number(0, size - 1) for size in kernel * 2]
    pads = g.pick(None, [size // 2 for size in kernel * 2], uneven)
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}


def convolve(g, x, shape):
    attributes = window(g, len(shape) - 2)
    kernel = attributes["kernel_shape"]
    attributes["kernel_shape"] = kernel if g.chance(0.85) else None
    if "pads" in attributes and g.chance(0.2):
        attributes["dilations"] = [2] * len(kernel)
    group = g.pick(1, 1, shape[1], 2 - shape[1] % 2)
    filters = group * g.pick(1, 3, 4, 8)
    bias = [g.weight(filters)] if g.chance(0.7) else []
    if g.chance(0.25):
        weight = g.weight(shape[1], filters // group, *kernel)
        return g.op("ConvTranspose", x, weight, *bias, group=group, **attributes)
    weight = g.normal([filters, shape[1] // group, *kernel])
    weight = g.constant(weight) if g.chance(0.9) else g.input(weight)
    return g.op("Conv", x, weight, *bias, group=group, **attributes)


def pool(g, x, shape):
    if g.chance(0.25):
        return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    attributes = window(g, len(shape) - 2) | {"ceil_mode": g.pick(None, 0, 1)}
    if g.chance():
        return g.op("MaxPool", x, **attributes)
    return g.op("AveragePool", x, count_include_pad=g.pick(None, 0, 1), **attributes)


def resize(g, x, shape):
    mode = g.pick("nearest", "nearest", "linear", "linear", "cubic")
    coordinates = g.pick(None, "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    rounding = g.pick(None, "floor", "floor")
    if mode == "nearest" and g.chance():
        coordinates, rounding = "asymmetric", "floor"
    scales = [1.0, 1.0, *(g.pick(2.0, 2.0, 4.0, 0.5, 1.5) for _ in shape[2:])]
    nothing = g.constant(np.zeros(0)) if g.opset < 13 else ""
    sizes = [max(int(size * scale), 1) for size, scale in zip(shape, scales, strict=True)]
    amounts = [g.constant(scales)] if g.chance() else [nothing, g.constant(sizes)]
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    return g.op("Resize", x, nothing, *amounts, mode=mode, **attributes)


def rearrange(g, x, shape):
    return g.pick(
        lambda: g.op("DepthToSpace", x, blocksize=2, mode=g.pick(None, "CRD")),
        lambda: g.op("SpaceToDepth", x, blocksize=2),
        lambda: g.op("Trilu", x, g.constant(g.number(-1, 1)), upper=g.pick(0, 1)),
    )()


def sample(g, x, shape):
    batch, channels, height, width = shape
    if g.chance(0.7):
        padding = g.pick("zeros", "border")
        grid = g.input(g.normal([batch, 3, 5, 2]))
        return g.op("GridSample", x, grid, padding_mode=padding, align_corners=g.pick(0, 1))
    fields = 2 - channels % 2
    offsets = g.input(g.normal([batch, fields * 18, height, width]))
    mask = [g.input(g.normal([batch, fields * 9, height, width]))] if g.chance() else []
    operands = [x, g.weight(4, channels, 3, 3), offsets, g.weight(4), *mask]
    return g.op("DeformConv", *operands, offset_group=fields, pads=[1] * 4)


def recur(g, x, shape):
    op_type, gates = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction, ways = g.pick((None, 1), ("bidirectional", 2), ("reverse", 1))
    sizes = ([gates * 4, shape[2]], [gates * 4, 4], [gates * 8], None, [shape[1], 4])
    count = g.pick(2, 3, 3, 5)
    operands = [g.weight(ways, *own) if own else "" for own in sizes[:count]]
    operands += [g.weight(ways, shape[1], 4)] if count == 5 and op_type == "LSTM" else []
    reset = g.pick(0, 1) if op_type == "GRU" else None
    attributes = {"hidden_size": 4, "direction": direction, "linear_before_reset": reset}
    results = g.op(op_type, x, *operands, outputs=3 if gates == 4 else 2, **attributes)
    return g.pick(results[0], *results)


# The ranks that each step takes.
STEPS = {
    **dict.fromkeys((unary, positive_unary, binary, power, clip, select, truncate), range(6)),
    **dict.fromkeys((reshape, reduce, arg_extreme, along_axis, transpose, stretch), range(1, 6)),
    **dict.fromkeys((cut, concat, gather, pad, product), range(1, 6)),
    **dict.fromkeys((convolve, pool), range(3, 6)),
    normalize: range(2, 5),
    resize: range(3, 5),
    recur: [3],
    rearrange: [4],
    sample: [4],
}
# Each of these is the heart of a probe in turn, and others may stand before and after it.
HEARTS = [*STEPS, convolve, convolve, pool, product, binary, resize, unary]


def draw_probe(seed, attempt):
    g = ProbeGraph([seed, attempt])
    heart = HEARTS[seed % len(HEARTS)]
    rank = g.pick(*(rank for rank in (1, 2, 2, 3, 3, 4, 4, 4, 4, 5) if rank in STEPS[heart]))
    shape = [g.pick(1, 1, 2, 4), g.pick(1, 3, 4, 16), *g.numbers(4, 8, 3)][:rank]
    values = [g.input(g.normal(shape if rank > 1 else [g.pick(4, 7)]))]
    for step in g.pick([heart], [heart, None], [None, heart], [None, heart, None]):
        shape = g.shape(values[-1])
        fitting = [other for other in HEARTS if len(shape) in STEPS[other]]
        if 0 in shape or (step and step not in fitting):
            raise ValueError("no step fits")
        values.append((step or g.pick(*fitting))(g, values[-1], shape))
    outputs = values[-2:] if len(values) > 2 and g.chance(0.3) else values[-1:]
    read = {name for node in g.nodes for name in node.input}
    g.feed = {name: array for name, array in g.feed.items() if name in read}
    return g.model(*outputs), g.feed


def probe(seed, open_session):
    """A model that ONNX Runtime runs, its inputs and its outputs."""
    for attempt in range(1000):
        try:
            model, feed = draw_probe(seed, attempt)
            onnx.checker.check_model(model)
            expected = open_session(model).run(None, feed)
        except Exception:  # Most operators are missing from some opset.
            continue
        declared = [value.type.tensor_type.shape.dim for value in model.graph.output]
        shapes = [tuple(axis.dim_value for axis in axes) for axes in declared]
        is_sound = all(x.size and np.isfinite(x).all() for x in expected)
        if is_sound and shapes == [x.shape for x in expected]:
            return model, feed, expected
    raise AssertionError("no probe runs")


def with_dynamic_axes(model, feed, axes, open_session):
    """The model with these axes of its first input dynamic; None if no other size fits there."""
    model = copy.deepcopy(model)
    first = model.graph.input[0]
    declared = first.type.tensor_type.shape.dim
    if max(axes) >= len(declared):
        return None
    for axis in axes:
        declared[axis].dim_param = f"size{axis}"
    del model.graph.value_info[:]
    for output in model.graph.output:
        for axis in output.type.tensor_type.shape.dim:
            axis.Clear()
    try:
        for extra in (1, 4):
            sizes = [n + extra * (axis in axes) for axis, n in enumerate(feed[first.name].shape)]
            open_session(model).run(None, feed | {first.name: np.resize(feed[first.name], sizes)})
    except Exception:
        return None
    return model
