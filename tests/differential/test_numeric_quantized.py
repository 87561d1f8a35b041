"""Quantised operators and ONNX Runtime's own, against ONNX Runtime."""

import functools

import numpy as np
import pytest


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def levels(rng, dtype, *shape):
    # Seven bits, since ONNX Runtime's products of uint8 and int8 saturate on some processors.
    return rng.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def scales(rng, *shape):
    return np.asarray(rng.uniform(0.01, 0.03, shape), np.float32)


@pytest.fixture
def contrib(agree):
    def check(op_type, inputs, **node):
        return agree(op_type, 1, inputs, **{"domain": "com.microsoft", "atol": 2e-5, **node})

    return check


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((), {}), ((7,), {}), ((3,), {"axis": -1}), ((2, 3, 3), {"block_size": 3})],
)
def test_quantize_and_dequantize(agree, rng, dtype, shape, attributes):
    parameters = [scales(rng, *shape), levels(rng, dtype, *shape)]
    (y,) = agree("QuantizeLinear", 21, [3 * normal(rng, 2, 7, 3), *parameters], **attributes)
    agree("DequantizeLinear", 21, [y, *parameters], **attributes)


def test_ties_round_to_even_before_the_zero_point_is_added(agree):
    x = np.array([-1e30, -1.5, -0.5, 0.5, 1.5, 2.5, 1e30], np.float32)
    agree("QuantizeLinear", 10, [x, np.float32(1), np.uint8(7)])


def test_dynamic_quantize(agree, rng):
    x = normal(rng, 5, 9)
    for data in [x, np.abs(x), -np.abs(x), 0 * x]:
        agree("DynamicQuantizeLinear", 11, [data], outputs=3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_products(agree, rng, dtype):
    unsigned, weights = (
        functools.partial(levels, rng, np.uint8),
        functools.partial(levels, rng, dtype),
    )
    a, b = unsigned(2, 3, 3000), weights(3000, 5)
    agree("MatMulInteger", 10, [a, b, unsigned(), weights(5)])
    output = [np.float32(0.9), unsigned()]
    agree("QLinearMatMul", 10, [a, scales(rng), unsigned(), b, scales(rng, 5), weights(5), *output])

    x, w = unsigned(2, 4, 6, 7), weights(6, 2, 3, 3)
    window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [1, 2]}
    agree("ConvInteger", 10, [x, w, unsigned(), weights()], **window)
    bias = rng.integers(-999, 999, 6, np.int32)
    operands = [x, scales(rng), unsigned(), w, scales(rng, 6), weights()]
    agree("QLinearConv", 10, [*operands, np.float32(0.1), unsigned(), bias], **window)


def test_gelu_variants(contrib, rng):
    x, bias = normal(rng, 2, 3, 20), normal(rng, 20)
    contrib("Gelu", [x])
    contrib("BiasGelu", [x, bias])
    contrib("FastGelu", [x])
    contrib("FastGelu", [x, bias])
    contrib("QuickGelu", [x])
    contrib("QuickGelu", [x], alpha=1.0)


def test_fused_normalizations(agree, contrib, rng):
    x, skip = normal(rng, 2, 3, 8), normal(rng, 2, 3, 8)
    gamma, beta, bias = normal(rng, 3, 8)
    agree("SimplifiedLayerNormalization", 17, [x, gamma], epsilon=0.01)
    contrib("SkipLayerNormalization", [x, skip[0], gamma])
    contrib("SkipLayerNormalization", [x, skip, gamma, beta, bias], epsilon=0.1, outputs=4)
    contrib("SkipSimplifiedLayerNormalization", [x, skip, gamma, bias], outputs=4)


def test_embedding_with_normalization(contrib, rng):
    ids, segments, positions = rng.integers(0, 2, (3, 2, 5), np.int32)
    words, places, kinds = normal(rng, 3, 9, 8)
    mask = np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)
    affine = list(normal(rng, 2, 8))
    op = "EmbedLayerNormalization"
    contrib(op, [ids, None, words, places, None, *affine], outputs=2)
    contrib(op, [ids, segments, words, places, kinds, *affine, mask, positions], outputs=3)


def test_fused_matmul(contrib, rng):
    contrib("FusedMatMul", [normal(rng, 2, 4, 3), normal(rng, 4, 5)], transA=1, alpha=0.5)
    operands = [normal(rng, 3, 2, 6, 4), normal(rng, 5, 2, 6, 4)]
    contrib("FusedMatMul", operands, transBatchA=1, transBatchB=1, transB=1)


def test_products_to_float(contrib, rng):
    b, b_scale, b_zero = levels(rng, np.int8, 16, 5), scales(rng, 5), levels(rng, np.int8, 5)
    bias = normal(rng, 5)
    contrib("DynamicQuantizeMatMul", [normal(rng, 2, 3, 16), b, b_scale, b_zero, bias])
    a, a_zero = levels(rng, np.uint8, 2, 3, 16), levels(rng, np.uint8)
    contrib("MatMulIntegerToFloat", [a, b, scales(rng), b_scale, a_zero, b_zero, bias])


def quantized_lstm_inputs(rng, dtype, directions, per_column):
    hidden, features = 6, 10
    shape = (directions, 4 * hidden) if per_column else (directions,)
    # ONNX Runtime wants one zero point for all columns, and 0 for int8.
    zero = np.full(shape, 60 if dtype == np.uint8 else 0, dtype)
    weights = [levels(rng, dtype, directions, depth, 4 * hidden) for depth in (features, hidden)]
    states = [normal(rng, directions, 1, hidden) for _ in range(2)]
    bias, peepholes = normal(rng, directions, 8 * hidden), normal(rng, directions, 3 * hidden)
    quantization = [scales(rng, *shape), zero, scales(rng, *shape), zero]
    return [normal(rng, 5, 1, features), *weights, bias, None, *states, peepholes, *quantization]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("per_column", [False, True])
def test_dynamic_quantize_lstm(contrib, rng, dtype, direction, per_column):
    inputs = quantized_lstm_inputs(rng, dtype, 1 + (direction == "bidirectional"), per_column)
    contrib("DynamicQuantizeLSTM", inputs, outputs=3, hidden_size=6, direction=direction)


def test_dynamic_quantize_lstm_checks_its_scales(ours, rng):
    inputs = quantized_lstm_inputs(rng, np.int8, 1, per_column=True)
    inputs[10] = scales(rng, 1, 5)
    error = ours("DynamicQuantizeLSTM", 1, inputs, domain="com.microsoft", status=2)
    assert "input 10 is float[1,5], but must have shape [1,24]" in error


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits(contrib, rng, bits):
    packed = functools.partial(rng.integers, 0, 256, dtype=np.uint8)
    inputs = [normal(rng, 2, 3, 40), packed((130, 3, 2 * bits)), scales(rng, 130, 3)]
    node = {"K": 40, "N": 130, "bits": bits, "block_size": 16}
    contrib("MatMulNBits", inputs, **node)
    zero_points = packed((130, -(-3 * bits // 8)))
    contrib("MatMulNBits", [*inputs, zero_points, None, normal(rng, 130)], **node)
    if bits == 4:
        contrib("MatMulNBits", [*inputs, 8 + normal(rng, 130, 3)], **node)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(contrib, rng, quant_type):
    inputs = [normal(rng, 3, 21), rng.integers(0, 256, 53, np.uint8), 50 * scales(rng, 7)]
    contrib("MatMulBnb4", inputs, K=21, N=5, block_size=16, quant_type=quant_type)


MASKS = [
    None,
    np.array([3, 5], np.int32),
    np.array([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]], np.int32),
    np.tri(5, dtype=np.int32)[None, ::-1].repeat(2, 0),
]


@pytest.mark.parametrize("mask", [*MASKS, np.array([4, 5, 1, 2], np.int32)])
def test_attention(contrib, rng, mask):
    x, weights, bias = normal(rng, 2, 5, 7), normal(rng, 7, 28) / 2, normal(rng, 28)
    inputs = [x, weights, bias, mask, None, normal(rng, 1, 2, 5, 5)]
    contrib("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 12], mask_filter_value=-3.0)


def test_causal_attention_with_a_past(contrib, rng):
    past, bias = normal(rng, 2, 2, 2, 2, 4), normal(rng, 24)
    node = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    inputs = [normal(rng, 2, 3, 7), normal(rng, 7, 24) / 2, bias, MASKS[2], past]
    contrib("Attention", inputs, scale=0.3, **node)
    x, weights = levels(rng, np.uint8, 2, 3, 7), levels(rng, np.int8, 7, 24)
    zero_points = [np.uint8(60), np.int8(3)]
    inputs = [x, weights, bias, scales(rng), scales(rng, 24), MASKS[2], *zero_points, past]
    contrib("QAttention", inputs, **node)


@pytest.mark.parametrize("mask", MASKS)
def test_multi_head_attention(contrib, rng, mask):
    query, key, value = normal(rng, 2, 5, 8), normal(rng, 2, 5, 8), normal(rng, 2, 5, 6)
    inputs = [query, key, value, normal(rng, 22), mask, normal(rng, 2, 1, 5, 5)]
    contrib("MultiHeadAttention", inputs, num_heads=2)


def test_multi_head_attention_with_caches(contrib, rng):
    query, key, value = normal(rng, 3, 2, 3, 8)
    cache = list(normal(rng, 2, 2, 2, 6, 4))
    contrib("MultiHeadAttention", [query, *cache], num_heads=2)
    inputs = [query, key, value, None, None, None, *cache]
    contrib("MultiHeadAttention", inputs, num_heads=2, unidirectional=1, outputs=3)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(contrib, rng, interleaved):
    caches, positions = list(normal(rng, 2, 9, 2)), rng.integers(0, 9, (2, 3))
    rotate = functools.partial(contrib, "RotaryEmbedding", interleaved=interleaved)
    rotate([normal(rng, 2, 3, 12), positions, *caches])
    rotate([normal(rng, 2, 5, 3, 4), np.array([4]), *caches])
    rotate([normal(rng, 2, 3, 12), positions, *caches], num_heads=2, rotary_embedding_dim=4)
