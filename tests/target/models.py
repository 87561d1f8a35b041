"""Small models from text, and inputs for them."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper


def random_array(value, rng):
    tensor = value.type.tensor_type
    shape = [axis.dim_value or 2 for axis in tensor.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    data = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
    return np.asarray(data).astype(dtype)


def model_with_weights(text, opset=18):
    """An input whose name ends in an underscore becomes a random weight."""
    imports = f'"": {opset}' + ', "com.microsoft": 1' * ("com.microsoft" in text)
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]>{text}")
    rng = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name.endswith("_")]:
        model.graph.initializer.append(
            numpy_helper.from_array(random_array(value, rng), value.name)
        )
        model.graph.input.remove(value)
    return model


def random_feed(model):
    rng = np.random.default_rng(1)
    return {value.name: random_array(value, rng) for value in model.graph.input}
