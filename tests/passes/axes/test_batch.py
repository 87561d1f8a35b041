"""A freed model must give each sample what ONNX Runtime gives it in the original."""

import numpy as np
import onnx
import pytest
from batch_models import INTERACTING, STATIC, STATIC_AT_ONE, traced
from support.text_models import shape_of

OTHER_SIZES = {"h": 3, "w": 5}


@pytest.fixture
def assert_per_sample(ort_session):
    """The original gets each sample repeated to its traced batch. `axes` is 0 where not given."""

    def check(original, freed, traced_batch=1, axes=None):
        onnx.checker.check_model(freed, full_check=True)
        before, after = ort_session(original), ort_session(freed)
        random = np.random.default_rng(0)
        axes = {value.name: 0 for value in original.graph.input if shape_of(value)} | (axes or {})
        axes = {name: axis for name, axis in axes.items() if axis is not None}
        for batch in (1, 2, 5):
            feed = {}
            for value in original.graph.input:
                shape = [OTHER_SIZES.get(size, size) for size in shape_of(value)]
                if value.name in axes:
                    shape[axes[value.name]] = batch
                is_flag = value.type.tensor_type.elem_type == onnx.TensorProto.BOOL
                data = batch == 2 if is_flag else random.normal(size=shape).astype(np.float32)
                feed[value.name] = np.asarray(data)
            expected = []
            for sample in range(batch):
                own = {
                    name: feed[name].take([sample] * traced_batch, axis)
                    for name, axis in axes.items()
                }
                expected.append(before.run(None, feed | own)[0][:1])
            np.testing.assert_allclose(
                after.run(None, feed)[0], np.concatenate(expected), 1e-4, 1e-5, strict=True
            )

    return check


@pytest.mark.parametrize(
    ("name", "batch"),
    [(name, batch) for name in STATIC for batch in (1, 3)] + [(name, 1) for name in STATIC_AT_ONE],
)
def test_static_batch_is_freed(rewrite, assert_per_sample, name, batch):
    original = traced((STATIC | STATIC_AT_ONE)[name], batch)
    result = rewrite(original, "--dynamic-batch")
    assert (result.repairs, result.verdict) == (["free_batch"], "verified")
    assert shape_of(result.model.graph.input[0])[0] == "batch"
    assert_per_sample(original, result.model, batch)


def test_static_batch_stays_without_the_flag(rewrite):
    result = rewrite(traced(STATIC["flatten"]))
    assert result.repairs == []
    assert shape_of(result.model.graph.input[0]) == [1, 2, 3]


def test_targets_stay_constant(rewrite):
    graph = rewrite(traced(STATIC["windows"]), "--dynamic-batch").model.graph
    assert {node.op_type for node in graph.node} == {"Reshape", "Transpose", "Softmax"}


def test_size_that_merely_equals_the_batch_stays(rewrite, assert_per_sample):
    original = traced(
        """g (float[3,3,3] x, float[3,3] w_a) => (float[3,3,3] y) <int64[3] s = {3, 3, 3}> {
             a = MatMul(x, w_a)  b = Add(a, w_a)  y = Reshape(b, s) }"""
    )
    freed = rewrite(original, "--dynamic-batch").model
    assert shape_of(freed.graph.output[0]) == ["batch", 3, 3]
    assert_per_sample(original, freed, 3)


def test_other_inputs_get_the_batch_where_the_graph_has_it(rewrite, assert_per_sample):
    original = traced(
        """g (float[1,4,3] x, float[1,1,2] state, float[1,2,3] kernel, float[1,2,2] w_back)
             => (float[1,2] y) <int64[1] first = {0}> {
             steps = Transpose<perm = [1, 0, 2]>(x)
             all, last = RNN<hidden_size = 2>(steps, kernel, w_back, , , state)
             y = Squeeze(last, first) }"""
    )
    freed = rewrite(original, "--dynamic-batch").model
    shapes = [shape_of(value) for value in freed.graph.input]
    assert shapes == [["batch", 4, 3], [1, "batch", 2], [1, 2, 3]]
    assert_per_sample(original, freed, axes={"state": 1, "kernel": None})


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", INTERACTING)
def test_interacting_samples_are_refused(rewrite, name, batch):
    result = rewrite(traced(INTERACTING[name], batch), "--dynamic-batch", status=2)
    assert 'node "culprit"' in result.stderr
    assert result.model is None


def test_constant_that_differs_between_samples_is_refused(rewrite):
    text = "g (float[2,3] x, float[2,3] w_a) => (float[2,3] y) { [culprit] y = Add(x, w_a) }"
    assert 'node "culprit"' in rewrite(traced(text), "--dynamic-batch", status=2).stderr


def test_freed_model_that_fails_its_check_is_not_written(rewrite):
    """A scale of 1.5 leaves one sample as it is, but makes three of two."""
    original = traced(
        "g (float[1,3] x) => (float[1,3] y) <float[2] s = {1.5, 1}> { y = Resize(x, , s) }"
    )
    result = rewrite(original, "--dynamic-batch", status=1)
    assert (result.model, result.verdict, result.repairs) == (None, "failed", [])
    assert "the freed batch" in result.stderr


LOOKUPS = {
    "Gather": ("{-1}", "int64[2,2] where = {0, 3, 4, LAST}", "7", "2"),
    "GatherND": ("{2, 4}", "int64[2,2,2] where = {0, 0, 0, 3, 1, 0, LAST, 3}", "1", "0"),
}


@pytest.mark.parametrize("op", LOOKUPS)
def test_batch_in_index_constants_traced_at_two(rewrite, assert_per_sample, op):
    sizes, indices, own_sample, other_sample = LOOKUPS[op]
    text = f"""g (float[2,4] x) => (float[2,2] y)
        <int64[{sizes.count(",") + 1}] s = {sizes}, {indices}> {{
        data = Reshape(x, s)  [culprit] y = {op}(data, where) }}"""
    original = traced(text.replace("LAST", own_sample))
    assert_per_sample(original, rewrite(original, "--dynamic-batch").model, 2)
    mixing = traced(text.replace("LAST", other_sample))
    assert 'node "culprit"' in rewrite(mixing, "--dynamic-batch", status=2).stderr


def declared_dynamic(model):
    for value in (*model.graph.input, *model.graph.output):
        if shape_of(value):
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    "name", ["flatten", "class_token", "windows", "sequence_first_heads", "lstm", "resize"]
)
def test_model_that_fails_is_repaired_by_default(rewrite, assert_per_sample, name, batch):
    original = declared_dynamic(traced(STATIC[name], batch))
    result = rewrite(original)
    assert (result.repairs, result.verdict) == (["free_batch"], "verified")
    assert_per_sample(original, result.model, batch)


SCRAMBLING = """g (float[batch,4,6] x) => (float[batch,4,6] y)
    <int64[4] baked = {$B, 2, 2, -1}, int64[3] last = {LAST}> {
    a = Reshape(x, baked)  b = MIDDLE(a)  y = Reshape(b, last) }"""


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("last", ["$B, 4, -1", "-1, 4, 6"])
def test_silent_misrun_is_repaired_by_default(rewrite, assert_per_sample, last, batch):
    text = SCRAMBLING.replace("LAST", last).replace("MIDDLE", "Transpose<perm = [0, 2, 1, 3]>")
    original = traced(text, batch)
    result = rewrite(original)
    assert result.repairs == ["free_batch"]
    assert_per_sample(original, result.model, batch)
    assert rewrite(original, "--skip", "free_batch").repairs == []


WORKING = {
    "scrambled_and_restored": SCRAMBLING.replace("LAST", "-1, 4, 6").replace("MIDDLE", "Relu"),
    "flatten_of_everything": """g (float[batch,3] x) => (float[1,n] y) <int64[2] s = {1, -1}> {
        y = Reshape(x, s) }""",
    "points": """g (float[points,3] x) => (float[1,3,points] y) <int64[3] s = {1, 3, -1}> {
        y = Reshape(x, s) }""",
    "sequence": """g (float[steps,4] x) => (float[steps,4] y)
        <int64[3] s = {1, -1, 4}, int64[2] back = {-1, 4}> {
        a = Reshape(x, s)  b = Softmax<axis = 1>(a)  y = Reshape(b, back) }""",
    "pairs": """g (float[n,4] x) => (float[m,8] y) <int64[2] s = {-1, 8}> { y = Reshape(x, s) }""",
    "positions": "g (float[steps,3] x, float[100,3] w_a) => (float[100,3] y) { y = Add(x, w_a) }",
    "mean": INTERACTING["mean"].replace("$B", "batch"),
}


@pytest.mark.parametrize("name", WORKING)
def test_model_that_works_is_left_alone(rewrite, name):
    result = rewrite(traced(WORKING[name]))
    assert (result.repairs, result.report["warnings"]) == ([], [])


@pytest.mark.parametrize("size", ["batch", "any"])
def test_sequence_first_attention_is_not_even_suspected(tool, tmp_path, size):
    text = f"""g (float[batch,5,6] x) => (float[batch,5,6] y)
        <int64[2] rows = {{-1, 6}}, int64[1] steps = {{5}}, int64[1] width = {{6}},
         int64[1] any = {{-1}}> {{
        batch = Shape<end = 1>(x)  a = Transpose<perm = [1, 0, 2]>(x)  b = Reshape(a, rows)
        back = Concat<axis = 0>(steps, {size}, width)
        c = Softmax(b)  d = Reshape(c, back)  y = Transpose<perm = [1, 0, 2]>(d) }}"""
    onnx.save(traced(text), tmp_path / "in.onnx")
    log = tool(tmp_path / "in.onnx", tmp_path / "out.onnx", "--verbose").stderr
    assert "simplifying" in log
    assert "samples" not in log


def test_flag_checks_a_batch_that_is_dynamic_already(rewrite):
    assert rewrite(traced(WORKING["scrambled_and_restored"]), "--dynamic-batch").repairs == []
    assert 'node "culprit"' in rewrite(traced(WORKING["mean"]), "--dynamic-batch", status=2).stderr


def test_refusal_by_default_is_a_warning(rewrite):
    original = traced(
        """g (float[batch,3] x) => (float[batch,3] y) <int64[2] s = {1, 3}> {
             [culprit] a = Softmax<axis = 0>(x)  same = Identity(a)
             [baked] y = Reshape(same, s) }"""
    )
    result = rewrite(original)
    (warning,) = result.report["warnings"]
    assert 'node "baked"' in warning
    assert 'node "culprit"' in warning
    assert result.repairs == []
    assert "Identity" not in {node.op_type for node in result.model.graph.node}
