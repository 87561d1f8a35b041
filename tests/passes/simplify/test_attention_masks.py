"""ONNX Runtime's Attention treats the lowest float specially, which a fusion must not expose."""

import numpy as np
import onnx
import onnx.parser

ATTENTION = """
<ir_version: 11, opset_import: ["" : 23]>
attend (float[1,2,3,4] q, float[1,2,4,3] k, float[1,2,3,4] v, float[1,1,3,3] mask)
    => (float[1,2,3,4] y)
{
  scores = MatMul(q, k)
  masked = Add(scores, mask)
  weights = Softmax(masked)
  y = MatMul(weights, v)
}
"""


def test_only_a_row_that_was_nan_becomes_zeros(rewrite, ort_session):
    original = onnx.parser.parse_model(ATTENTION)
    fused = rewrite(original, "--target", "onnxruntime").model
    assert "Attention" in [node.op_type for node in fused.graph.node]

    random = np.random.default_rng(0)
    session = ort_session(original)
    feed = {v.name: random.normal(size=v.shape).astype(np.float32) for v in session.get_inputs()}
    feed["mask"][0, 0, 1, :] = feed["mask"][0, 0, 2, :2] = -np.inf
    (expected,) = session.run(None, feed)
    assert np.isnan(expected).any(axis=(0, 1, 3)).tolist() == [False, True, False]
    (result,) = ort_session(fused).run(None, feed)
    np.testing.assert_allclose(result, np.nan_to_num(expected), rtol=1e-5, atol=1e-6)


def test_a_fully_masked_row_keeps_its_result(tool, ort_session, tmp_path):
    original = onnx.parser.parse_model(ATTENTION)
    onnx.save(original, tmp_path / "in.onnx")
    tool(tmp_path / "in.onnx", tmp_path / "out.onnx", "--target", "onnxruntime")
    assert "Attention" in [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node]

    random = np.random.default_rng(0)
    session = ort_session(original)
    feed = {v.name: random.normal(size=v.shape).astype(np.float32) for v in session.get_inputs()}
    feed["mask"][0, 0, 1, :] = np.finfo(np.float32).min
    (result,) = ort_session(tmp_path / "out.onnx").run(None, feed)
    np.testing.assert_allclose(result, session.run(None, feed)[0], rtol=1e-5, atol=1e-6)
