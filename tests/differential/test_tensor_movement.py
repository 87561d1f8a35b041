"""Operators that move elements: old versions, odd attributes, other types and empty tensors."""

import itertools

import numpy as np
import pytest


def ints(*values):
    return np.array(values, np.int64)


def numbered(*shape, dtype=np.float32):
    values = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    return values.astype(str).astype(object) if dtype is object else values.astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64, object])
def test_transpose(agree, rng, dtype):
    for shape in [(67, 35), (2, 1, 33, 3), (3, 0, 2), (2, 3, 4, 5, 2), (3, 40, 2, 37), ()]:
        perm = {"perm": rng.permutation(len(shape)).tolist()} if len(shape) > 2 else {}
        agree("Transpose", 13, [numbered(*shape, dtype=dtype)], **perm)


def test_views(agree):
    x = numbered(1, 3, 1, 2)
    agree("Squeeze", 1, [x], axes=[2])
    agree("Squeeze", 11, [x], axes=[-2, 0])
    agree("Squeeze", 13, [x])
    agree("Squeeze", 13, [x, ints()])
    agree("Unsqueeze", 1, [x], axes=[5, 0])
    agree("Unsqueeze", 13, [numbered(), ints(-1, 0)])
    agree("Flatten", 1, [x], axis=4)
    agree("Flatten", 11, [numbered(0, 3, 2)], axis=-1)
    agree("Reshape", 5, [x, ints(0, -1, 0)])
    agree("Reshape", 14, [numbered(2, 0), ints(0, 5)], allowzero=1)
    agree("Reshape", 14, [numbered(1, 1), ints()])
    for start, end in [(-9, 9), (3, 1), (-2, -1)]:
        agree("Shape", 15, [x], start=start, end=end)


def test_slice(agree, rng):
    x = numbered(5, 4, 6)
    agree("Slice", 1, [x], starts=[1, -3], ends=[1000, -1])
    agree("Slice", 1, [x], starts=[2], ends=[1], axes=[2])
    agree("Slice", 10, [x, *np.int32([[4], [-9], [1], [-2]])])
    for _ in range(25):
        axes = rng.permutation(3)[: rng.integers(1, 4)] - rng.choice([0, 3])
        starts, ends = rng.integers(-8, 9, (2, len(axes)))
        steps = rng.choice([-3, -1, 1, 2], len(axes))
        agree("Slice", 13, [x, starts, ends, axes, steps])


def test_split_and_concat(agree):
    x = numbered(2, 7)
    agree("Split", 2, [x], outputs=3, axis=1, split=[3, 0, 4])
    agree("Split", 11, [x], outputs=2, axis=-2)
    agree("Split", 13, [numbered(2, 7, dtype=object), ints(6, 1)], outputs=2, axis=1)
    agree("Split", 18, [x], outputs=3, axis=1, num_outputs=3)
    agree("Concat", 4, [x, numbered(2, 0), numbered(2, 1)], axis=1)
    agree("Concat", 13, [numbered(2, 1, dtype=object)] * 3, axis=-1)
    agree("Concat", 13, [numbered(3, 50_001), numbered(3, 7), numbered(3, 20_000)], axis=1)


def test_expand_and_tile(agree):
    agree("Expand", 8, [numbered(3, 1), ints(2, 1, 4)])
    agree("Expand", 13, [numbered(2, 1, 3, dtype=object), ints(2, 1)])
    agree("Expand", 13, [numbered(1, 3), ints(0, 1)])
    agree("Expand", 13, [numbered(), ints()])
    agree("Tile", 6, [numbered(2, 1, 3), ints(2, 3, 2)])
    agree("Tile", 13, [numbered(2, 3, dtype=np.int8), ints(0, 2)])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(agree, rng, mode):
    x = numbered(5, 6, 5)
    if mode != "wrap":
        agree("Pad", 2, [x], mode=mode, pads=[0, 1, 2, 1, 0, 3], value=1.5)
    agree("Pad", 19, [x, ints(1, 2, 0, 3), np.float32(9), ints(-1, 0)], mode=mode)
    for _ in range(5):
        agree("Pad", 19, [x, rng.integers(-1, 3, 6)], mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pads_longer_than_the_axis_follow_numpy(ours, mode):
    # The standard defines the modes by numpy.pad; ONNX Runtime refuses to reflect twice.
    x = numbered(3)
    np.testing.assert_array_equal(
        ours("Pad", 19, [x, ints(7, 8)], mode=mode)[0], np.pad(x, (7, 8), mode)
    )


def test_gather(agree, rng):
    x = numbered(3, 4, 5)
    agree("Gather", 1, [x, np.int32(2)], axis=1)
    agree("Gather", 11, [x, rng.integers(-5, 5, (2, 3))], axis=-1)
    agree("Gather", 13, [x, ints()], axis=1)
    agree("Gather", 13, [numbered(3, dtype=object), ints(2, 2, 0)])
    for axis in range(-1, 2):
        agree("GatherElements", 11, [x, rng.integers(-3, 3, (2, 3, 4))], axis=axis)
    agree("GatherND", 11, [x, rng.integers(-3, 3, (2, 2, 2))])
    agree("GatherND", 12, [x, rng.integers(-4, 4, (3, 2, 1))], batch_dims=1)
    agree("GatherND", 13, [x, rng.integers(0, 5, (3, 4, 1))], batch_dims=2)
    agree("Compress", 9, [x, np.array([True, False, True])], axis=2)
    agree("Compress", 11, [x, np.zeros(4, bool)])


def test_gather_rows_of_strings(ours):
    # ONNX Runtime copies only the first string of each row.
    words = numbered(3, 2, dtype=object)
    np.testing.assert_array_equal(ours("Gather", 13, [words, ints(2, 0)])[0], words[[2, 0]])


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64])
def test_scatter_with_reduction(agree, rng, reduction, dtype):
    x, updates = (rng.integers(-99, 99, shape).astype(dtype) for shape in [(3, 4), (5, 4)])
    agree("ScatterElements", 18, [x, rng.integers(-3, 3, (5, 4)), updates], reduction=reduction)
    agree("ScatterND", 18, [x, rng.integers(-3, 3, (5, 1)), updates], reduction=reduction)


def test_scatter(agree):
    agree("Scatter", 9, [numbered(2, 4), ints([3, 0]), -numbered(1, 2)], axis=1)
    words = numbered(2, 2, dtype=object)
    agree("ScatterND", 11, [words, ints([1, 0], [0, -1]), np.array(["a", "b"], object)])


def test_top_k(agree, rng):
    x = rng.integers(-3, 3, (4, 9, 3))
    agree("TopK", 1, [x.astype(np.float32)], outputs=2, k=2, axis=1)
    agree("TopK", 10, [x.astype(np.float32), ints(0)], outputs=2)
    for largest, dtype in itertools.product([0, 1], [np.float64, np.int64]):
        agree("TopK", 11, [x.astype(dtype), ints(4)], outputs=2, axis=-2, largest=largest)


def test_unique(agree, rng):
    x = rng.integers(-1, 1, (6, 2, 2))
    for in_order, axis in itertools.product([0, 1], [{}, {"axis": 0}, {"axis": -1}]):
        agree("Unique", 11, [x], outputs=4, sorted=in_order, **axis)
    agree("Unique", 11, [np.array(["b", "", "ab", "b"], object)], outputs=4)


def test_non_zero(agree, ours):
    agree("NonZero", 9, [np.float32([[0, -0.0, 0.25], [np.nan, 0, -1]])])
    agree("NonZero", 13, [np.zeros((2, 0), bool)])
    # The standard gives a scalar the shape (0, N), and ONNX Runtime (1, N).
    assert ours("NonZero", 13, [np.float32(1)])[0].shape == (0, 1)


def test_generators(agree):
    for bounds in [(0, 1, 0.1), (1, -2.5, -0.5), (3, 1, 1), (0, 0.9, 0.3)]:
        agree("Range", 11, np.float32(bounds))
    agree("Range", 11, np.int16([-30000, 30000, 25000]))
    agree("ConstantOfShape", 9, [ints()])
    for k in (-5, -1, 2):
        agree("EyeLike", 9, [numbered(3, 4)], k=k, dtype=7)
        for upper in (0, 1):
            agree("Trilu", 14, [numbered(2, 3, 4), np.int64(k)], upper=upper)


def test_one_hot(agree, ours):
    indices, values = ints([0, -1], [5, 2]), np.float32([3, 7])
    for axis in (0, 1, -1):
        agree("OneHot", 11, [indices, np.int64(3), values], axis=axis)
    # Before opset 11 a negative index selects nothing. ONNX Runtime counts it from the back.
    assert (ours("OneHot", 9, [ints(-1), np.int64(3), values])[0] == 3).all()


def test_blocks_and_reversal(agree):
    agree("DepthToSpace", 1, [numbered(2, 18, 2, 3)], blocksize=3)
    agree("DepthToSpace", 11, [numbered(2, 18, 2, 3)], blocksize=3, mode="CRD")
    agree("SpaceToDepth", 1, [numbered(2, 2, 6, 3)], blocksize=3)
    agree("ReverseSequence", 10, [numbered(3, 4, 2), ints(1, 3, 2, 3)])
    agree("ReverseSequence", 10, [numbered(3, 4, 2), ints(4, 1, 2)], batch_axis=0, time_axis=1)
    agree("CenterCropPad", 18, [numbered(5, 4, 3), ints(2, 6)], axes=[0, -1])


def test_dropout_passes_its_input_on(agree):
    agree("Dropout", 7, [numbered(2, 3)], ratio=0.9)
    agree("Dropout", 13, [numbered(2, 3), np.float32(0.9), np.False_], outputs=2)
