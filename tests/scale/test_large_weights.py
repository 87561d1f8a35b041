"""Weights that are read, folded, multiplied and compared a part at a time."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from decoder import HEAD_SIZE, Design, write_decoder
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


def save(path, text, **weights):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("nodes", "turned", "dtype"),
    [
        ("y = MatMul(x, w)", False, np.float32),
        ("y = MatMul(x, w)", False, np.float16),
        ("y = Gemm<transB=1>(x, w)", True, np.float32),
        ("t = Transpose(w) y = Gemm(x, t)", True, np.float32),
    ],
)
def test_products_with_weights_of_several_bands(tool, tmp_path, nodes, turned, dtype):
    # Small integers, so that every order of summation gives the same.
    x = RANDOM.integers(-2, 3, (3, 2111)).astype(dtype)
    w = RANDOM.integers(-2, 3, (2111, 2003)).astype(dtype)
    real = "float16" if dtype == np.float16 else "float"
    text = f"g ({real}[3,2111] x) => ({real}[3,2003] y) {{ {nodes} }}"
    model = save(tmp_path / "model.onnx", text, w=w.T.copy() if turned else w)
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "input_0.pb")
    tool("run", model, "--input-dir", tmp_path, "--output-dir", tmp_path)
    y = numpy_helper.to_array(onnx.load_tensor(tmp_path / "output_0.pb"))
    np.testing.assert_array_equal(y, x.astype(np.float32) @ w.astype(np.float32))


@pytest.mark.parametrize("shape", [(601, 601), (601,), (601, 1), (1, 601), ()])
def test_a_fold_that_is_written_in_pieces_broadcasts_as_a_whole(tool, tmp_path, shape):
    w = RANDOM.standard_normal((601, 601), np.float32)
    k = np.asarray(RANDOM.standard_normal(shape, np.float32))
    text = "g (float[601,601] x) => (float[601,601] y) { a = Sub(k, w) b = Neg(a) y = Max(x, b) }"
    tool(save(tmp_path / "model.onnx", text, w=w, k=k), tmp_path / "result.onnx", "--strict")
    (folded,) = onnx.load(tmp_path / "result.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(folded), -(k - w))


def test_a_difference_at_the_end_of_a_large_tensor_is_found(tool, tmp_path):
    (tmp_path / "wrong.rules").write_text("format 1\nrule wrong: Abs(const w) => w\n")
    w = np.ones((1500, 1000), np.float32)
    w[1499, 998] = -1
    text = "g (float[1000] x) => (float[1500,1000] y) { a = Abs(w) y = Max(x, a) }"
    model = save(tmp_path / "model.onnx", text, w=w)
    done = tool(model, tmp_path / "result.onnx", "--rules", tmp_path / "wrong.rules", "--json", "-")
    assert "-1 instead of 1 at [1499,998]" in str(json.loads(done.stdout)["verification"])


@pytest.mark.parametrize("file_per_weight", [False, True])
def test_a_decoder_with_a_cache_and_external_data(tool, tmp_path, ort_session, file_per_weight):
    model, result = tmp_path / "model.onnx", tmp_path / "result.onnx"
    write_decoder(model, Design(2, 2 * HEAD_SIZE, 500, file_per_weight=file_per_weight))
    tool(model, result, "--strict")
    assert (tmp_path / "result.onnx.data").exists()
    for past in (0, 4):
        feed = {
            f"past_{part}_{layer}": RANDOM.standard_normal((2, 2, past, HEAD_SIZE), np.float32)
            for part in ("key", "value")
            for layer in range(2)
        }
        feed["input_ids"] = RANDOM.integers(0, 500, (2, 3))
        feed["attention_mask"] = np.ones((2, past + 3), np.int64)
        expected, actual = (ort_session(path).run(None, feed) for path in (model, result))
        for want, got in zip(expected, actual, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4)
