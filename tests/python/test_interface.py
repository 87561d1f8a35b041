"""The keywords that edit a model's interface, and `merge`."""

import numpy as np
import pytest
from support.text_models import model_of

import onnx_rewrite

SCALED = model_of("g (float[2] x, float[2] k) => (float[2] y) { y = Mul(x, k) }")
X = np.float32([1, 2])


@pytest.mark.parametrize("value", [3, "3", [3.0, 3.0], (3, 3), np.float32([3, 3])])
def test_an_input_takes_any_kind_of_value(value):
    model = onnx_rewrite.rewrite(SCALED, input_values={"k": value}).model
    assert onnx_rewrite.run(model, {"x": X})["y"].tolist() == [3, 6]


def test_names_metadata_and_preprocessing():
    model = onnx_rewrite.rewrite(
        SCALED,
        input_types={"x": "uint8"},
        input_means={"x": [1]},
        input_scales={"x": [0.5]},
        rename={"x": "pixels"},
        metadata={"task": "scale"},
    ).model
    assert onnx_rewrite.run(model, {"pixels": np.uint8([2, 4]), "k": X})["y"].tolist() == [2, 12]
    assert model.metadata_props[0].value == "scale"


def test_merge_takes_the_keywords_of_rewrite():
    result = onnx_rewrite.merge(SCALED, SCALED, connect=["y=x"], input_values={"k": 3})
    assert onnx_rewrite.run(result.model, {"x": X})["y"].tolist() == [9, 18]
    with pytest.raises(TypeError, match="conect"):
        onnx_rewrite.merge(SCALED, SCALED, conect=["y=x"])
