"""Attention and the other operators that the standard defines by a function body."""

import itertools

import numpy as np
import pytest

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.fixture
def qkv(rng):
    """Three queries and five keys, of four and of two heads."""
    return [normal(rng, 2, 4, 3, 8), normal(rng, 2, 2, 5, 8), normal(rng, 2, 2, 5, 6)]


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("shape", [(3, 5), (4, 3, 5), (2, 1, 3, 5)])
def test_masks_that_hide_whole_rows(agree, rng, qkv, shape, is_causal):
    kept = rng.random(shape) < 0.6
    kept[..., 1, :] = False
    for mask in (kept, np.where(kept, normal(rng, *shape), -np.inf)):
        (y,) = agree("Attention", 23, [*qkv, mask], is_causal=is_causal, **CLOSE)
        assert not y[:, :, 1].any()


@pytest.mark.parametrize("stage", range(4))
def test_each_stage_of_the_scores_with_a_past(agree, rng, qkv, stage):
    inputs = [*qkv, normal(rng, 3, 7), normal(rng, 2, 2, 2, 8), normal(rng, 2, 2, 2, 6)]
    node = {"softcap": 1.5, "scale": 0.3, "qk_matmul_output_mode": stage}
    agree("Attention", 23, inputs, outputs=4, **node, **CLOSE)


def test_heads_packed_in_the_last_axis(agree, rng):
    inputs = [normal(rng, 2, 3, 32), normal(rng, 2, 5, 16), normal(rng, 2, 5, 12)]
    agree("Attention", 23, inputs, q_num_heads=4, kv_num_heads=2, is_causal=1, **CLOSE)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_the_queries_end_where_a_padded_cache_does(agree, qkv, is_causal):
    inputs = [*qkv, None, None, None, np.int64([4, 2])]
    agree("Attention", 24, inputs, is_causal=is_causal, **CLOSE)


@pytest.mark.parametrize(("left", "right"), [(0, 0), (1, -1), (-1, 1), (1, 2)])
def test_windows(agree, rng, qkv, left, right):
    node = {"left_window_size": left, "right_window_size": right, **CLOSE}
    agree("Attention", 25, qkv, **node)
    agree("Attention", 25, [*qkv, None, None, None, np.int64([5, 3])], **node)
    past = [normal(rng, 2, 2, 2, 8), normal(rng, 2, 2, 2, 6)]
    agree("Attention", 25, [*qkv, None, *past], outputs=3, **node)


def test_a_short_mask_broadcasts_at_opset_23_and_hides_keys_later(ours, agree, qkv):
    # ONNX Runtime refuses both.
    column = np.ones((3, 1), bool)
    for opset, same_as in [(23, [1, 1, 1, 1, 1]), (24, [1, 0, 0, 0, 0])]:
        (expected,) = agree("Attention", opset, [*qkv, column & np.array(same_as, bool)], **CLOSE)
        np.testing.assert_array_equal(ours("Attention", opset, [*qkv, column])[0], expected)


@pytest.mark.parametrize(
    ("opset", "more", "node", "message"),
    [
        (23, [np.ones((3, 2), bool)], {}, "broadcast"),
        (24, [], {"left_window_size": 1}, "opset 24 has no left_window_size"),
        (25, [], {"right_window_size": -2}, "may not be -2"),
        (24, [None, None, None, np.int64([1])], {}, "nonpad_kv_seqlen"),
        (23, [None, np.ones((2, 2, 1, 8), np.float32)], {}, "input 5 is missing"),
        (23, [], {"qk_matmul_output_mode": 4}, "may not be 4"),
    ],
)
def test_invalid_attention(ours, qkv, opset, more, node, message):
    assert message in ours("Attention", opset, [*qkv, *more], status=2, **node)


@pytest.mark.parametrize(("interleaved", "rotated"), list(itertools.product([0, 1], [4, 8])))
def test_rotary_embedding(agree, rng, interleaved, rotated):
    node = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": 2, **CLOSE}
    for x in (normal(rng, 2, 2, 3, 8), normal(rng, 2, 3, 16)):
        tables = normal(rng, 2, 9, rotated // 2)
        agree("RotaryEmbedding", 23, [x, *tables, rng.integers(0, 9, (2, 3))], **node)
        agree("RotaryEmbedding", 23, [x, *normal(rng, 2, 2, 3, rotated // 2)], **node)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(agree, rng, op_type, reduction):
    inputs = [normal(rng, 3, 4, 5), rng.integers(0, 4, (3, 5)), rng.random(4, np.float32)]
    agree(op_type, 13, inputs, reduction=reduction, ignore_index=2, **CLOSE)
    agree(op_type, 13, inputs[:2], reduction=reduction, **CLOSE)


def test_mean_variance_normalization_far_from_zero(ours, rng):
    x = normal(rng, 2, 3, 4) + 1000
    (y,) = ours("MeanVarianceNormalization", 13, [x], axes=[0, -1])
    wide = x.astype(np.float64)
    expected = (wide - wide.mean((0, 2), keepdims=True)) / wide.std((0, 2), keepdims=True)
    np.testing.assert_allclose(y, expected, rtol=1e-6)


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op_type", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_cosine_windows(agree, op_type, periodic):
    agree(op_type, 17, [np.int64(37)], periodic=periodic)
