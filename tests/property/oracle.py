"""ONNX Runtime, with its optimisations off, as the judge of a rewritten model."""

import numpy as np
import onnx
import onnxruntime


class RuntimeRefusal(Exception):
    """ONNX Runtime can't load or run a model."""


def run_all(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Reused buffers are sized by declared shapes, which nothing here vouches for.
    options.enable_mem_reuse = False
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        return [session.run(None, feed) for feed in feeds]
    except Exception as error:  # Its exceptions share no narrower base.
        raise RuntimeRefusal(str(error)) from error


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def assert_same_results(original, result, feeds):
    assert [i.name for i in result.graph.input] == [i.name for i in original.graph.input]
    assert [o.name for o in result.graph.output] == [o.name for o in original.graph.output]
    if is_valid(original):
        onnx.checker.check_model(result, full_check=True)
    for wanted, found in zip(run_all(original, feeds), run_all(result, feeds), strict=True):
        for output, a, b in zip(result.graph.output, wanted, found, strict=True):
            assert (b.dtype, b.shape) == (a.dtype, a.shape), output.name
            for axis, size in zip(output.type.tensor_type.shape.dim, a.shape, strict=False):
                assert not axis.HasField("dim_value") or axis.dim_value == size, output.name
            if a.dtype.kind == "f":
                tolerance = 1e-2 if a.dtype == np.float16 else 1e-4
                scale = max(1.0, float(np.abs(a[np.isfinite(a)]).max(initial=0)))
                np.testing.assert_allclose(b, a, 0, tolerance * scale, err_msg=output.name)
            else:
                np.testing.assert_array_equal(b, a, err_msg=output.name)
