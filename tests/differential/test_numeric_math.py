"""Elementwise operators, reductions and matrix products, against ONNX Runtime and NumPy."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper

SHAPE_PAIRS = [
    ((), ()),
    ((3, 1, 5), (4, 1)),
    ((2, 3, 4), ()),
    ((1, 1), (2, 0, 3)),
    ((2, 1, 3, 1), (1, 4, 1, 5)),
    ((3, 70, 301), (3, 1, 301)),
]


def normal(rng, *shape, dtype=np.float32):
    return np.asarray(rng.standard_normal(shape), dtype)


@pytest.mark.parametrize("op", ["Add", "Sub", "Div", "Max", "Less", "GreaterOrEqual", "Pow"])
def test_broadcasting(agree, rng, op):
    for left, right in SHAPE_PAIRS:
        agree(op, 16, [np.abs(normal(rng, *left)), normal(rng, *right)])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8, np.uint64])
def test_integer_arithmetic_is_exact_and_wraps(agree, rng, dtype):
    limits = np.iinfo(dtype)
    a = rng.integers(limits.min + 1, limits.max, (4, 5), dtype)
    b = rng.integers(max(limits.min, -9), 9, 5, dtype) | dtype(1)
    for op in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Greater", "BitwiseXor"]:
        agree(op, 18, [a, b])
    agree("Abs", 18, [a])
    agree("Sign", 18, [a])
    agree("Clip", 18, [a, None, a[0, 0]])


def test_integer_powers_are_exact(ours):
    # ONNX Runtime goes through a double, which loses the low digits.
    (y,) = ours("Pow", 15, [np.array([3, -1, 2, -7]), np.array([39, -3, -1, 0])])
    assert y.tolist() == [3**39, -1, 0, 1]


def test_broadcasting_before_opset_7(ours, rng):
    # ONNX Runtime has no kernels this old.
    a, b = normal(rng, 2, 3, 3), normal(rng, 3)
    np.testing.assert_array_equal(ours("Sub", 6, [a, b], broadcast=1, axis=1)[0], a - b[:, None])
    np.testing.assert_array_equal(ours("Sub", 6, [a, b], broadcast=1)[0], a - b)
    np.testing.assert_array_equal(ours("Less", 1, [a, b], broadcast=1, axis=1)[0], a < b[:, None])
    np.testing.assert_array_equal(ours("PRelu", 6, [a, b])[0], np.where(a < 0, a * b[:, None], a))
    assert "does not fit" in ours("Add", 6, [a, a[0]], broadcast=1, axis=2, status=2)


def test_where(agree, rng):
    condition = rng.random((2, 1, 4)) < 0.5
    for dtype in [np.float32, np.int64, np.uint8]:
        x, y = rng.integers(0, 99, (3, 1)).astype(dtype), rng.integers(0, 99, 4).astype(dtype)
        agree("Where", 16, [condition, x, y])


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("Exp", np.exp),
        ("Tanh", np.tanh),
        ("Erf", np.vectorize(math.erf)),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    ],
)
def test_vectorised_functions_are_within_three_ulps(ours, rng, op, exact):
    sizes = np.concatenate([np.geomspace(1e-38, 200, 50_000), rng.random(50_001) * 5])
    x = np.concatenate([sizes, -sizes, [0, np.inf, -np.inf, np.nan]]).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    (y,) = ours(op, 13, [x])
    assert np.isnan(y[-1])
    np.testing.assert_array_max_ulp(y[:-1], expected[:-1], 3)


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Clip", 6, {"min": -0.5}),
        ("Clip", 11, {}),
        ("Elu", 6, {"alpha": -0.3}),
        ("Celu", 12, {"alpha": 2.5}),
        ("Selu", 6, {"gamma": 0.5}),
        ("LeakyRelu", 6, {"alpha": 1.5}),
        ("HardSigmoid", 6, {"alpha": -0.7, "beta": 0.1}),
        ("HardSwish", 14, {}),
        ("Softplus", 1, {}),
        ("Shrink", 9, {"lambd": 1.0, "bias": 2.0}),
        ("Gelu", 20, {}),
        ("Gelu", 20, {"approximate": "tanh"}),
        ("Round", 11, {}),
    ],
)
def test_activations(agree, op, opset, attributes):
    x = np.concatenate([np.arange(-6, 6, 0.125), [-200, 200]]).astype(np.float32)
    agree(op, opset, [x], **attributes)


@pytest.mark.parametrize(
    "to",
    ["FLOAT16", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"],
)
def test_casts_to_small_floats_round_as_numpy_does(ours, to):
    # Every pattern of the upper 16 bits, and with them ties, near ties, subnormals and overflows.
    upper = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    x = (upper | np.array([0, 1, 0x1000, 0x3000, 0x8000], np.uint32)).view(np.float32).ravel()
    number = TensorProto.DataType.Value(to)
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = x.astype(helper.tensor_dtype_to_np_dtype(number))
        expected = narrow.astype(np.float32)
        for source in [x, x.astype(np.float64)]:
            (y,) = ours("Cast", 21, [source], to=number, saturate=0)
            np.testing.assert_array_equal(y.astype(np.float32), expected)
    np.testing.assert_array_equal(ours("Cast", 21, [narrow], to=TensorProto.FLOAT)[0], expected)


def test_casts_between_numbers_and_strings(agree):
    reals = np.array([0, -0.9, 1.5, -100.7, 0.1, 120], np.float32)
    for to in [TensorProto.INT8, TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING]:
        agree("Cast", 13, [reals], to=to)
    for to in [TensorProto.UINT8, TensorProto.INT32, TensorProto.FLOAT, TensorProto.STRING]:
        agree("Cast", 13, [np.array([-1, 300, 2**53 + 1, -(2**63)])], to=to)
    texts = np.array(["1e-5", "+INF", "-inf", "NaN", "3.25"], object)
    agree("Cast", 13, [texts], to=TensorProto.FLOAT)
    agree("Cast", 13, [np.array(["9007199254740993", "-4"], object)], to=TensorProto.INT64)


@pytest.mark.parametrize(
    "name", ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]
)
def test_reductions(agree, rng, name):
    op, x = f"Reduce{name}", rng.uniform(0.5, 1.5, (2, 3, 4, 17)).astype(np.float32)
    agree(op, 1, [x], axes=[0, 2], keepdims=0)
    agree(op, 11, [x], axes=[-1, 1])
    agree(op, 11, [x[0, 0]], keepdims=0)
    agree(op, 18, [x, np.array([0, 1, 3])])
    agree(op, 18, [x[:0], np.array([2])])
    agree(op, 18, [rng.integers(1, 6, (3, 4), np.int32), np.array([0])])


def test_long_sums_do_not_drift(ours):
    x = np.full((1 << 20, 2), 0.1, np.float32)
    for axes in [[0], [0, 1]]:
        (mean,) = ours("ReduceMean", 13, [x], axes=axes)
        assert (mean == np.float32(0.1)).all()


def test_searches_and_running_sums(agree, rng):
    x = rng.integers(0, 3, (3, 5, 4)).astype(np.float32)
    agree("ArgMax", 1, [x])
    agree("ArgMin", 11, [x], axis=-1, keepdims=0)
    agree("ArgMax", 12, [x], axis=1, select_last_index=1)
    agree("CumSum", 11, [x, np.int32(1)], exclusive=1, reverse=1)
    agree("CumSum", 14, [x.astype(np.int64), np.int64(-1)])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((3, 4), (2, 1, 4, 2)),
        ((2, 3, 4), (1, 1, 4, 2)),
        ((3, 0), (0, 2)),
        ((0, 3, 4), (4, 2)),
        ((2, 333, 40), (40, 777)),
    ],
)
def test_matmul(agree, rng, left, right):
    agree("MatMul", 13, [normal(rng, *left), normal(rng, *right)], atol=1e-5)
    agree("MatMul", 13, [rng.integers(-(2**20), 2**20, shape) for shape in (left, right)])


@pytest.mark.parametrize("trans_a", [0, 1])
@pytest.mark.parametrize("trans_b", [0, 1])
def test_gemm(agree, rng, trans_a, trans_b):
    a, b = normal(rng, 150, 7), normal(rng, 7, 300)
    operands = [a.T.copy() if trans_a else a, b.T.copy() if trans_b else b]
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": 0.5, "beta": -2.0, "atol": 1e-5}
    agree("Gemm", 7, [*operands, normal(rng, 150, 1)], **attributes)
    agree("Gemm", 11, operands, **attributes)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ba", [(2, 3)]),
        ("iij->ji", [(3, 3, 2)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("b h q d, b h k d -> b q h k", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("i...,i...", [(3, 2), (3, 2)]),
        ("ab,cd->da", [(2, 3), (4, 5)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(agree, rng, equation, shapes):
    agree("Einsum", 12, [normal(rng, *shape) for shape in shapes], equation=equation, atol=1e-5)


def test_determinant(agree, rng):
    agree("Det", 11, [normal(rng, 2, 3, 5, 5)], rtol=1e-4)
    agree("Det", 11, [np.zeros((3, 3), np.float32)])
