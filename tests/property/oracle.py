"""ONNX's checks and ONNX Runtime, as the judges of a rewritten model."""

import numpy as np
import onnx
import onnxruntime


class RuntimeRefusal(Exception):
    """ONNX Runtime can't load or run a model."""


def load(model, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Reused buffers are sized by declared shapes, which nothing here vouches for.
    options.enable_mem_reuse = False
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its exceptions share no narrower base.
        raise RuntimeRefusal(str(error)) from error


def run_all(model, feeds):
    """With the optimiser off, so that the model runs as it is written."""
    session = load(model, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
    try:
        return [session.run(None, feed) for feed in feeds]
    except Exception as error:
        raise RuntimeRefusal(str(error)) from error


def infer_strictly(model):
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def load_optimised(model):
    """As users load it. The optimiser folds sizes, and so trusts what the file declares."""
    load(model, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL)


def complaint(check, model):
    try:
        check(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeRefusal) as e:
        return str(e)
    return None


def assert_accepted_alike(original, result):
    for check in (onnx.checker.check_model, infer_strictly, load_optimised):
        found = complaint(check, result)
        assert found is None or complaint(check, original), f"{check.__name__}: {found}"


def assert_same_results(original, result, feeds):
    assert [i.name for i in result.graph.input] == [i.name for i in original.graph.input]
    assert [o.name for o in result.graph.output] == [o.name for o in original.graph.output]
    for wanted, found in zip(run_all(original, feeds), run_all(result, feeds), strict=True):
        for output, a, b in zip(result.graph.output, wanted, found, strict=True):
            assert (b.dtype, b.shape) == (a.dtype, a.shape), output.name
            for axis, size in zip(output.type.tensor_type.shape.dim, a.shape, strict=False):
                assert not axis.HasField("dim_value") or axis.dim_value == size, output.name
            if np.array_equal(a, b):
                continue
            if a.dtype.kind == "f":
                tolerance = 1e-2 if a.dtype == np.float16 else 1e-4
                scale = max(1.0, float(np.abs(a[np.isfinite(a)]).max(initial=0)))
                np.testing.assert_allclose(b, a, 0, tolerance * scale, err_msg=output.name)
            else:
                np.testing.assert_array_equal(b, a, err_msg=output.name)
