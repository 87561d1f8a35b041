"""The profile of ONNX Runtime's WebGPU plugin: what it passes leaves no node to the CPU.

The tests that need the plugin are skipped without it, or without a Vulkan driver that it accepts.
Debian 12's is too old; conda-forge's will do:

    pip install --no-deps onnxruntime-ep-webgpu==0.4.*
    micromamba create -p ~/mesa -c conda-forge mesa-lavapipe
    export VK_ICD_FILENAMES=$(echo ~/mesa/share/vulkan/icd.d/lvp*)
"""

import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from runners import difference
from target.models import model_with_weights, random_feed
from target.single_nodes import side_by_side, variants

MASKED = """g (float[2,4,4] x, int64[2,4] ids) => (float[2,4,4] y)
    <int64 pad = {0}, int64[1] one = {1}, float low = {-inf}, float zero = {0}> {
    wide = Unsqueeze(ids, one) hidden = Equal(wide, pad) s = Where(hidden, low, x) p = Softmax(s)
    bad = IsNaN(p) y = Where(bad, zero, p) }"""
FALLING_BACK = {
    "logic": "a = Greater(x, k_) b = Less(x, k_) c = Xor(a, b) y = Where(c, x, k_)",
    "LogSoftmax": "y = LogSoftmax(x)",
    "a Slice of integers": "i = Cast<to=6>(x) c = Greater(x, k_) s = Slice(c, at, end)"
    " f = Cast<to=1>(s) j = Cast<to=1>(i) y = Add(f, j)",
    "Sum and Softsign": "s = Sum(x, k_, x) y = Softsign(s)",
}


@pytest.fixture(scope="module")
def open_session():
    """open_session(model) gives a session on the plugin, and the operators left to the CPU."""
    plugin = pytest.importorskip("onnxruntime_ep_webgpu")

    def run(model):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_provider_for_devices(devices[:1], {})
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        parts = session.get_provider_graph_assignment_info()
        on_cpu = [part for part in parts if part.ep_name == "CPUExecutionProvider"]
        return session, [node.op_type for part in on_cpu for node in part.get_nodes()]

    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
        devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name()]
        try:
            # While this one lives, the others share its device.
            _first = run(model_with_weights("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
        except Exception as error:  # Its errors share no narrower base class.
            pytest.skip(f"the plugin has no device: {error}")
        yield run


def graph_of(nodes):
    return model_with_weights(f"""g (float[2,4] x, float[4] k_) => (float[2,4] y)
        <int64[1] at = {{1}}, int64[1] end = {{2}}> {{ {nodes} }}""")


@pytest.mark.parametrize("opset", [11, 17, 21])
def test_every_node_that_check_passes_is_on_the_gpu(opset, open_session, problems):
    names = ("FLOAT", "FLOAT16", "DOUBLE", "INT8", "INT32", "INT64", "UINT8", "UINT32", "BOOL")
    models = variants([TensorProto.DataType.Value(name) for name in names], opset)
    refused = {found["node"] for found in problems(side_by_side(models), "--target", "webgpu")}
    passed = [name for name in models if name not in refused and name != "Cast_int64"]
    assert len(passed) > 150
    assert [name for name in passed if open_session(models[name])[1]] == []


@pytest.mark.parametrize("name", FALLING_BACK)
def test_nothing_falls_back_after_the_rewrite(name, open_session, fit, ort_session, tmp_path):
    model = graph_of(FALLING_BACK[name])
    assert open_session(model)[1] != []
    fit(model, "webgpu")
    session, on_cpu = open_session(onnx.load(tmp_path / "out.onnx"))
    assert on_cpu == []
    feed = random_feed(model)
    assert difference(ort_session(model).run(None, feed), session.run(None, feed), "webgpu") is None


def test_of_int64_only_a_cast_of_the_input_is_left(fit, tmp_path):
    assert fit(model_with_weights(MASKED), "webgpu")["verification"]["verdict"] == "verified"
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert [node.op_type for node in nodes if "ids" in node.input] == ["Cast"]


def test_a_large_constant_is_not_compared_as_a_float(fit):
    model = model_with_weights(MASKED.replace("pad = {0}", "pad = {16777217}"))
    assert "Equal" in {found["operator"] for found in fit(model, "webgpu", status=1)["problems"]}


def test_a_model_that_computes_sizes_asks_for_static_shapes(fit):
    model = model_with_weights("""g (float[N,4] x, float[1,4] k_) => (float[?,4] y) {
        s = Shape(x) e = Expand(k_, s) y = Concat<axis=0>(x, e) }""")
    [problem] = fit(model, "webgpu", status=1)["problems"]
    assert problem["fix"] == "--target webgpu --input-shape x:SIZE,4"
