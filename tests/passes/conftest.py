import numpy as np
import onnx
import pytest


@pytest.fixture
def outputs_of(ort_session):
    """outputs_of(model, **feed) runs it in ONNX Runtime. Inputs that are not given are drawn."""

    def run(model, **feed):
        session, random = ort_session(model), np.random.default_rng(0)
        declared = {value.name: value.type.tensor_type for value in model.graph.input}
        for name in (value.name for value in session.get_inputs()):
            shape = [axis.dim_value or 5 for axis in declared[name].shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared[name].elem_type)
            feed.setdefault(name, np.asarray(random.normal(0, 2, shape)).astype(dtype))
        return session.run(None, feed)

    return run
