"""Convolutions, pools, normalisations and recurrent operators, against ONNX Runtime."""

import numpy as np
import pytest

SEEDS = range(24)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def draw(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def draw_window(rng, *, dilates=True):
    """The sizes of an image, and the attributes of a window that fits into it."""
    rank = int(rng.choice([1, 2, 2, 3]))
    kernel = draw(rng, 1, 4, rank)
    # ONNX Runtime wants pads below the kernel's size, and no dilations beside auto_pad.
    window = {"kernel_shape": kernel, "strides": draw(rng, 1, 3, rank)}
    if rng.random() < 0.3:
        window["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        window["strides"] = np.minimum(window["strides"], kernel).tolist()
    else:
        window["pads"] = [int(rng.integers(size)) for size in kernel * 2]
        if dilates:
            window["dilations"] = draw(rng, 1, 2, rank)
    return draw(rng, 7, 12, rank), window


@pytest.mark.parametrize("seed", SEEDS)
def test_conv(agree, seed):
    rng = np.random.default_rng(seed)
    image, window = draw_window(rng)
    group, filters = draw(rng, 1, 3, 2)
    for channels in [1, 3]:
        x = normal(rng, 2, group * channels, *image)
        w = normal(rng, group * filters, channels, *window["kernel_shape"])
        bias = normal(rng, group * filters) if seed % 2 else None
        agree("Conv", 11, [x, w, bias], group=group, atol=1e-4, **window)


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((1, 70, 37, 41), (150, 70, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 40, 30, 30), (600, 20, 1, 1), {"group": 2}),
        ((1, 8, 9, 9), (4, 8, 1, 1), {"pads": [0, 0, 1, 2]}),
        ((1, 2, 40, 40), (3, 2, 21, 21), {"pads": [30, 0, 0, 30]}),
        ((1, 30, 57, 57), (30, 1, 5, 5), {"group": 30, "strides": [2, 2], "pads": [9, 2, 2, 9]}),
        ((1, 61, 700), (7, 61, 11), {"dilations": [5], "pads": [25, 25]}),
        ((1, 3, 900), (5, 3, 300), {"strides": [2], "pads": [200, 10]}),
        ((0, 3, 5, 5), (2, 3, 3, 3), {}),
    ],
)
def test_conv_over_many_tiles(agree, rng, x, w, attributes):
    agree(
        "Conv", 11, [normal(rng, *x), normal(rng, *w), normal(rng, w[0])], atol=2e-4, **attributes
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose(agree, seed):
    rng = np.random.default_rng(seed)
    image, window = draw_window(rng)
    group, channels = draw(rng, 1, 3, 2)
    filters = 40 if seed % 6 == 0 else 2
    window["output_padding"] = [int(rng.integers(stride)) for stride in window["strides"]]
    x = normal(rng, 2, group * channels, *image)
    w = normal(rng, group * channels, filters, *window["kernel_shape"])
    bias = normal(rng, group * filters)
    agree("ConvTranspose", 11, [x, w, bias], group=group, atol=1e-4, **window)


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_to_a_given_shape(agree, rng, auto_pad):
    inputs = [normal(rng, 1, 2, 30, 25), normal(rng, 2, 3, 4, 4)]
    attributes = {"strides": [2, 2], "output_shape": [61, 49], "auto_pad": auto_pad}
    agree("ConvTranspose", 11, inputs, atol=1e-5, **attributes)


def test_deform_conv(agree, rng):
    x, w = normal(rng, 2, 12, 11, 12), normal(rng, 4, 6, 3, 2)
    offsets, mask = 3 * normal(rng, 2, 36, 11, 6), normal(rng, 2, 18, 11, 6)
    window = {"strides": [1, 2], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    inputs = [x, w, offsets, normal(rng, 4), mask]
    agree("DeformConv", 19, inputs, group=2, offset_group=3, atol=1e-4, **window)


@pytest.mark.parametrize("seed", SEEDS)
def test_pools(agree, seed):
    rng = np.random.default_rng(seed)
    image, window = draw_window(rng)
    x = normal(rng, 2, 3, *image)
    window["ceil_mode"] = seed % 2
    agree("MaxPool", 22, [x], outputs=2, storage_order=seed // 2 % 2, **window)
    agree("AveragePool", 22, [x], count_include_pad=seed // 2 % 2, **window)
    agree("LpPool", 22, [x], p=1 + seed % 3, **window)


@pytest.mark.parametrize("seed", range(4))
def test_old_pools(agree, seed):
    rng = np.random.default_rng(seed)
    image, window = draw_window(rng, dilates=False)
    x = normal(rng, 1, 2, *image)
    agree("MaxPool", 7, [x], **window)
    agree("AveragePool", 7, [x], count_include_pad=seed % 2, **window)
    agree("MaxPool", 12, [(40 * x).astype(np.int8)], **window)
    for op in ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]:
        agree(op, 7, [x])


def test_same_padding_counts_the_dilation(ours):
    # ONNX Runtime pads for the undilated kernel, but the standard's formula has the dilation.
    x = np.arange(5, dtype=np.float32).reshape(1, 1, 5)
    (y,) = ours("MaxPool", 22, [x], kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER")
    assert y.ravel().tolist() == [1, 2, 3, 4, 3]


def test_unpool_and_region_pool(agree, rng):
    x = normal(rng, 2, 3, 9, 7)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    agree("MaxUnpool", 11, agree("MaxPool", 12, [x], outputs=2, **window), **window)
    # Indices count in the stated shape, which may be larger than the natural one.
    stated = [np.float32([[[5, 6]]]), np.int64([[[1, 4]]]), np.int64([1, 1, 5])]
    agree("MaxUnpool", 11, stated, kernel_shape=[2], strides=[2])
    regions = np.array([[0, 1, 2, 9, 13], [1, -4, 3, 30, 3], [1, 40, 40, 50, 50]], np.float32)
    agree("MaxRoiPool", 7, [x, regions], pooled_shape=[3, 2], spatial_scale=0.5)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_flattens_only_before_opset_13(agree, rng, op):
    x = 30 * normal(rng, 2, 3, 37)
    for opset in [7, 11, 13]:
        agree(op, opset, [x], atol=1e-5)
        agree(op, opset, [x], axis=0, atol=1e-5)
    agree(op, 13, [x[:, :0]])


def test_batch_normalization(agree, rng):
    def statistics(*shape):
        return [np.abs(normal(rng, *shape)) + 0.1 for _ in range(4)]

    x = normal(rng, 4, 3, 5)
    agree("BatchNormalization", 7, [x, *statistics(3, 5)], spatial=0)
    agree("BatchNormalization", 9, [x[:, :, 0], *statistics(3)], epsilon=0.1)
    agree("BatchNormalization", 15, [x, *statistics(3)], outputs=3, training_mode=1, momentum=0.7)


def test_other_normalizations(agree, rng):
    x = normal(rng, 2, 6, 3, 19)
    per_channel = [x, normal(rng, 6), normal(rng, 6)]
    agree("InstanceNormalization", 6, per_channel, epsilon=0.01)
    agree("GroupNormalization", 21, per_channel, num_groups=2, atol=1e-5)
    agree("LayerNormalization", 17, [x, normal(rng, 3, 19), normal(rng, 3, 19)], axis=2, outputs=3)
    agree("LayerNormalization", 17, [x, normal(rng, 19)])
    agree("RMSNormalization", 23, [x, normal(rng, 6, 3, 19)], axis=-3)
    agree("LpNormalization", 7, [x * (x > 1)], axis=1, p=1)
    agree("LRN", 7, [x], size=5, alpha=0.3, beta=0.6, bias=2.0)
    agree("MeanVarianceNormalization", 9, [x], axes=[0, 3], atol=1e-5)


def recurrent_inputs(rng, gates, directions):
    steps, batch, features, hidden = 5, 4, 3, 6
    inputs = [
        normal(rng, steps, batch, features),
        normal(rng, directions, gates * hidden, features) / 2,
        normal(rng, directions, gates * hidden, hidden) / 2,
        normal(rng, directions, 2 * gates * hidden) / 2,
        np.array([5, 2, 0, 3], np.int32),
        normal(rng, directions, batch, hidden),
    ]
    if gates == 4:
        inputs += [normal(rng, directions, batch, hidden), normal(rng, directions, 3 * hidden)]
    return inputs


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"clip": 0.5, "activations": ["Relu"]}),
        ("GRU", {"clip": 0.8}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"], "activation_alpha": [0.3, 0.1]}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"clip": 0.8}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.9, 0.5, 0.7, 0.6],
                "activation_beta": [1.5, 0.1, 0.4, 0.2],
            },
        ),
    ],
)
def test_recurrent(agree, rng, op, attributes, direction):
    directions = 2 if direction == "bidirectional" else 1
    if "activations" in attributes:
        attributes = {**attributes, "activations": attributes["activations"] * directions}
    inputs = recurrent_inputs(rng, {"RNN": 1, "GRU": 3, "LSTM": 4}[op], directions)
    outputs = 3 if op == "LSTM" else 2
    agree(
        op, 7, inputs, outputs=outputs, direction=direction, hidden_size=6, atol=1e-5, **attributes
    )


def test_batch_first_layout_only_transposes(ours, rng):
    # ONNX Runtime does not implement this layout.
    inputs = recurrent_inputs(rng, 4, 2)
    node = {"outputs": 3, "direction": "bidirectional", "hidden_size": 6}
    y, hidden, memory = ours("LSTM", 14, inputs, **node)
    swapped = [x.swapaxes(0, 1) if index in (0, 5, 6) else x for index, x in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), hidden.swapaxes(0, 1), memory.swapaxes(0, 1)]
    for actual, wanted in zip(ours("LSTM", 14, swapped, layout=1, **node), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
