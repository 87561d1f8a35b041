"""Arithmetic, layers and activations."""

import math

import numpy as np
from property.fragment import element_type, need
from property.idioms.common import (
    END,
    affine,
    any_axis,
    idiom,
    operand_for,
    padded,
    sizes_of,
    some_axes,
)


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


def window(g, count, kernel):
    attributes = {"strides": g.pick(None, [2] * count, [g.pick(1, 2, 3) for _ in range(count)])}
    if g.chance(0.2):
        attributes["auto_pad"] = g.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    elif g.chance(0.7):
        attributes["pads"] = [g.pick(size // 2, size // 2, 0) for size in kernel * 2]
    return attributes


@idiom()
def arithmetic(g, x, others):
    value = affine(g, x, x.shape)
    return g.op(g.pick("Add", "Mul", "Sub", "Max"), value, g.pick(*others)) if g.chance() else value


@idiom()
def neutral(g, x, others):
    op, number = g.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Mul", -1), ("Mul", 0))
    operand = np.full_like(operand_for(g, g.pick(x, *others).shape), number)
    if g.chance(0.3):
        fill = g.op("ConstantOfShape", g.op("Shape", g.pick(x, *others)))
        operand = g.op("Add", g.op("Cast", fill, to=element_type(g.dtype)), float(number))
    return g.op(op, x, operand) if g.chance(0.7) else g.op(op, operand, x)


@idiom()
def unary_chain(g, x, others):
    value = x
    for _ in range(g.pick(1, 2, 3)):
        op = g.pick("Relu", "Neg", "Abs", "Clip", "Identity", "Dropout", "Tanh", "Min", "Max")
        if op == "Clip":
            value = g.op(op, value, min=g.pick(None, 0.0, -0.5, 1.0), max=g.pick(None, 6.0, 0.5))
        else:
            value = g.op(op, value, *([g.pick(0.0, 0.5, -0.5)] if op in ("Min", "Max") else []))
    return value


@idiom()
def casts(g, x, others):
    value = g.op("Mul", x, 100.0)
    for _ in range(g.pick(1, 2, 3)):
        value = g.op("Cast", value, to=g.pick(1, 6, 7, 9, 11))
    if g.chance(0.3):
        return g.op("CastLike", value, x)
    return g.op("Cast", value, to=element_type(g.dtype))


@idiom()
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


@idiom(4)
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


@idiom()
def pool(g, x, others):
    need(x.rank in (3, 4))
    op = g.pick("MaxPool", "AveragePool")
    kernel = [g.pick(1, 2, 3)] * (x.rank - 2)
    attributes = window(g, x.rank - 2, kernel)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.pick(None, 1)
    value = g.op("Relu", x) if g.chance(0.3) else x
    value = padded(g, value, x.rank) if g.chance(0.7) else value
    if g.opset >= 10:
        attributes["ceil_mode"] = g.pick(None, 1)
    return g.op(op, value, kernel_shape=kernel, **attributes)


@idiom(3)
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


@idiom()
def frozen_batch_norm(g, x, others):
    need(x.rank > 1 and x.shape[1])
    target = [1, -1] + [1] * (x.rank - 2)
    weight, bias, mean, variance = (
        g.op("Reshape", g.weights(x.shape[1], low=0.3, high=2), target) for _ in range(4)
    )
    scale = g.op("Div", weight, g.op("Sqrt", g.op("Add", variance, 1e-5)))
    shift = g.op("Sub", bias, g.op("Mul", mean, scale))
    return g.either_way("Add", g.either_way("Mul", x, scale), shift)


@idiom()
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


@idiom()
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


@idiom()
def group_norm(g, x, others):
    need(x.rank > 2 and x.shape[1])
    groups = math.gcd(x.shape[1], g.pick(2, 3, 4))
    value = g.op("Reshape", x, [0, groups, -1])
    ones = np.ones(groups, g.dtype)
    value = g.op("InstanceNormalization", value, ones, ones * 0, epsilon=0.01)
    value = g.op("Reshape", value, g.op("Shape", x))
    shape = (x.shape[1],) + (1,) * (x.rank - 2)
    return g.op("Add", g.op("Mul", value, g.weights(*shape)), g.weights(*shape))


@idiom()
def unit_length(g, x, others):
    axes = g.pick([any_axis(g, x)], some_axes(g, x))
    if g.chance():
        length = g.op("Sqrt", g.op("ReduceSum", squared(g, x), axes=axes))
    else:
        length = g.op(g.pick("ReduceL1", "ReduceL2"), x, axes=axes)
    if g.chance():
        length = g.op("Clip", length, min=g.pick(1e-12, 0.5))
    return g.op("Div", x, g.op("Expand", length, g.op("Shape", x)) if g.chance() else length)


@idiom()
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


@idiom()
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


@idiom()
def rotation(g, x, others):
    need(x.rank > 1 and x.shape[-1] and x.shape[-1] % 2 == 0)
    half, last = x.shape[-1] // 2, x.rank - 1
    front = g.op("Slice", x, starts=[0], ends=[half], axes=[last])
    back = g.op("Slice", x, starts=[half], ends=[END], axes=[last])
    turned = g.op("Concat", g.op("Neg", back), front, axis=last)
    angles = g.weights(x.shape[-2] or 1, half)
    angles = np.concatenate([angles, g.pick(angles, angles, -angles)], -1)
    return g.op("Add", g.op("Mul", x, np.cos(angles)), g.op("Mul", turned, np.sin(angles)))


@idiom()
def quantised(g, x, others):
    need(x.rank > 0 and x.shape[-1])

    def pair(value):
        scale, zero = np.float32(g.pick(0.0371, 0.0113)), np.int8(g.pick(0, 3))
        return g.op("DequantizeLinear", g.op("QuantizeLinear", value, scale, zero), scale, zero)

    weight = g.op("Transpose", pair(g.constant(g.weights(2, x.shape[-1]))))
    return affine(g, g.op("MatMul", pair(x), weight), (*x.shape[:-1], 2))
