"""Resampling and detection operators, in the modes and versions that the suite leaves out."""

import itertools

import numpy as np
import pytest

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
CLOSE = {"rtol": 1e-4, "atol": 2e-5}


@pytest.fixture
def image(rng):
    return rng.standard_normal((2, 2, 7, 10)).astype(np.float32)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_upsample_and_resize(agree, image, mode):
    agree("Upsample", 7, [image], mode=mode, scales=[1.0, 1.0, 2.0, 1.5], **CLOSE)
    agree("Upsample", 9, [image, np.float32([1, 1, 1.7, 3])], mode=mode, **CLOSE)
    for scales in [(0.6, 0.7), (2.3, 0.5), (1, 2)]:
        agree("Resize", 10, [image, np.float32([1, 1, *scales])], mode=mode, **CLOSE)


@pytest.mark.parametrize("coordinates", [*COORDINATES, "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_resize_nearest(agree, image, coordinates, rounding):
    opset = 11 if coordinates == "tf_half_pixel_for_nn" else 19
    unused = np.float32([]) if opset == 11 else None
    for sizes in [(14, 5), (1, 23)]:
        inputs = [image, unused, unused, np.int64([2, 2, *sizes])]
        agree(
            "Resize",
            opset,
            inputs,
            coordinate_transformation_mode=coordinates,
            nearest_mode=rounding,
        )


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_interpolating(agree, image, coordinates, mode):
    node = {"coordinate_transformation_mode": coordinates, "mode": mode, **CLOSE}
    agree("Resize", 19, [image, None, None, np.int64([2, 2, 1, 17])], **node)
    agree(
        "Resize",
        19,
        [image, None, None, np.int64([2, 2, 12, 4])],
        exclude_outside=mode == "cubic",
        **node,
    )
    agree("Resize", 19, [image, None, np.float32([0.55, 1.35])], axes=[2, 3], **node)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_resize_antialias(agree, image, mode, exclude_outside):
    inputs = [image, None, None, np.int64([2, 2, 3, 4])]
    agree("Resize", 18, inputs, mode=mode, antialias=1, exclude_outside=exclude_outside, **CLOSE)


def test_align_corners_spans_the_rounded_size(agree):
    inputs = [np.float32([[0, 1, 2, 3]]), None, np.float32([1, 0.6])]
    node = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    assert agree("Resize", 19, inputs, **node)[0].tolist() == [[0, 3]]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_crop(agree, image, mode):
    roi = np.float32([0, 0, -0.2, 0.3, 1, 1, 0.8, 1.3])
    agree(
        "Resize",
        13,
        [image, roi, None, np.int64([2, 2, 5, 6])],
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
        **CLOSE,
    )


def test_resize_other_ranks_and_types(agree, rng, image):
    volume = rng.standard_normal((1, 2, 3, 4, 5)).astype(np.float32)
    agree("Resize", 13, [volume, None, np.float32([1, 1, 2, 0.5, 1.4])], mode="linear", **CLOSE)
    pixels = rng.integers(0, 256, (1, 4, 5, 3), np.uint8)
    agree("Resize", 13, [pixels, None, np.float32([1, 2, 3, 1])])
    for policy in ("not_larger", "not_smaller"):
        inputs = [image, None, None, np.int64([5, 13])]
        agree("Resize", 18, inputs, axes=[2, 3], keep_aspect_ratio_policy=policy)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(agree, rng, image, padding, align_corners):
    node = {"padding_mode": padding, "align_corners": align_corners, **CLOSE}
    grid = rng.uniform(-3, 3, (2, 5, 6, 2)).astype(np.float32)
    for mode in ("nearest", "bilinear", "bicubic"):
        agree("GridSample", 16, [image, grid], mode=mode, **node)
    volume = image.reshape(2, 2, 7, 2, 5)
    agree("GridSample", 20, [volume, grid.reshape(2, 2, 2, 5, 3)], **node)


def test_affine_grid_and_col2im(agree, rng):
    for align_corners, size in itertools.product([0, 1], [(2, 1, 3, 4), (2, 1, 2, 3, 4)]):
        theta = rng.standard_normal((2, len(size) - 2, len(size) - 1)).astype(np.float32)
        agree("AffineGrid", 20, [theta, np.int64(size)], align_corners=align_corners, **CLOSE)
    columns = rng.standard_normal((2, 12, 12)).astype(np.float32)
    inputs = [columns, np.int64([5, 6]), np.int64([2, 3])]
    agree("Col2Im", 18, inputs, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 2], **CLOSE)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align(agree, image, mode, sampling_ratio):
    boxes = np.float32([[0, 0, 19, 13], [-5, -4, 6, 7], [3.3, 2, 3.4, 2.1], [15, 9, 30, 30]])
    inputs = [image, boxes, np.int64([0, 1, 1, 0])]
    node = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.5, **CLOSE}
    agree("RoiAlign", 16, inputs, output_height=2, output_width=3, **node)
    agree("RoiAlign", 10, inputs, output_height=3, **node)


@pytest.mark.parametrize("center_point_box", [0, 1])
def test_non_max_suppression(agree, rng, center_point_box):
    boxes = rng.uniform(0, 4, (2, 40, 4)).astype(np.float32)
    scores = rng.integers(-2, 9, (2, 3, 40)).astype(np.float32)
    limits = [np.int64([7]), np.float32([0.3]), np.float32([6])]
    for given in range(4):
        inputs = [boxes, scores, *limits[:given]]
        agree("NonMaxSuppression", 11, inputs, center_point_box=center_point_box)
