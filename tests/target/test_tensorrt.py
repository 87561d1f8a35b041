"""The profile of TensorRT, held to the parser and the builder of TensorRT-RTX. No engine is run.

The tests that need those are skipped without NVIDIA's packages, which have a licence of their own:

    pip install --no-deps tensorrt-rtx-cu13-libs==1.7.* tensorrt-rtx-cu13-bindings==1.7.*
"""

import onnx
import pytest
from onnx import TensorProto
from target.models import model_with_weights
from target.single_nodes import side_by_side, variants

# TensorRT has these, and TensorRT-RTX lacks their layers or plugins.
NOT_IN_RTX = ("DeformConv", "NonMaxSuppression", "NonZero", "RoiAlign")
IMAGE = "float[2,3,4,4] x"
REFUSED = {
    "Attention": ("float[1,2,8,4] q, float[1,2,8,3] v", "", "y = Attention(q, q, v)"),
    "Attention with a cache": (
        "float[1,2,1,8] q, float[1,2,P,8] past",
        "",
        "a, k, v = Attention<softcap=30.0>(q, q, q, , past, past) y = Concat<axis=2>(a, k, v)",
    ),
    "an int32 bias": (
        "float[N,2] x",
        "int32[2] b = {-7, 9}, float s = {0.1}",
        "d = DequantizeLinear(b, s) y = Add(x, d)",
    ),
    "a zero point": (
        "float[N,2] x",
        "uint8 z = {9}, float s = {0.1}",
        "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
    ),
    "bytes that are transposed": ("uint8[N,4,4,3] x", "", "t = Transpose(x) y = Cast<to=1>(t)"),
    "a linear Resize of the batch": (
        IMAGE,
        "float[4] s = {2, 1, 1, 1}",
        'y = Resize<mode="linear">(x, , s)',
    ),
    "a cubic Resize of the channels": (
        IMAGE,
        "float[4] s = {1, 2, 1, 1}",
        'y = Resize<mode="cubic">(x, , s)',
    ),
    "the statistics of a LayerNormalization": (
        IMAGE + ", float[4] s_",
        "",
        "n, mean = LayerNormalization(x, s_) y = Add(n, mean)",
    ),
    "training": (
        IMAGE + ", float[3] s_",
        "",
        "y, m, v = BatchNormalization<training_mode=1>(x, s_, s_, s_, s_)",
    ),
    "capital letters": ("float[N,4] x", "", 'y = Einsum<equation="IJ,KJ->IK">(x, x)'),
    "a vector times a stack": ("float[4] v, " + IMAGE, "", "y = MatMul(v, x)"),
    "Relu of int32": ("int32[N] x", "", "r = Relu(x) y = Cast<to=1>(r)"),
}


@pytest.fixture(scope="module")
def builds():
    """builds(model) tells whether the parser takes it and the builder makes an engine."""
    pytest.importorskip("tensorrt_rtx_libs")
    trt = pytest.importorskip("tensorrt_rtx_bindings")
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    builder = trt.Builder(logger)

    def run(model):
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, logger)
        if not parser.parse(model.SerializeToString()):
            return False
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        config.builder_optimization_level = 0
        for value in map(network.get_input, range(network.num_inputs)):
            if value.is_shape_tensor:
                profile.set_shape_input(value.name, [1], [1], [1])
                continue
            shapes = ([n if size < 0 else size for size in value.shape] for n in (2, 4, 8))
            profile.set_shape(value.name, *shapes)
        config.add_optimization_profile(profile)
        return builder.build_serialized_network(network, config) is not None

    return run


def graph_of(inputs, constants, nodes, opset=23):
    text = f"g ({inputs}) => (float[] y) <{constants}> {{ {nodes} }}".replace("<>", "")
    return model_with_weights(text, opset)


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_lowered(name, fit, problems):
    model = graph_of(*REFUSED[name])
    assert {found["fix"] for found in problems(model, "--target", "tensorrt")} == {
        "--target tensorrt"
    }
    assert fit(model, "tensorrt")["verification"]["verdict"] == "verified"


@pytest.mark.parametrize("name", REFUSED)
def test_it_builds_only_after_the_rewrite(name, builds, fit, tmp_path):
    model = graph_of(*REFUSED[name])
    fit(model, "tensorrt")
    assert not builds(model)
    assert builds(onnx.load(tmp_path / "out.onnx"))


def test_every_node_that_check_passes_builds(builds, problems):
    names = ("FLOAT", "FLOAT16", "BFLOAT16", "INT8", "INT32", "INT64", "BOOL")
    models = variants([TensorProto.DataType.Value(name) for name in names], 24)
    refused = {found["node"] for found in problems(side_by_side(models), "--target", "tensorrt")}
    passed = [name for name in models if name not in refused and not name.startswith(NOT_IN_RTX)]
    assert len(passed) > 400
    assert [name for name in passed if not builds(models[name])] == []


def test_a_cubic_resize_of_an_image_stays(fit):
    model = graph_of(
        "float[N,3,H,W] x", "float[4] s = {1, 1, 2, 2}", 'y = Resize<mode="cubic">(x, , s)'
    )
    assert fit(model, "tensorrt")["after"]["operators"] == {"Resize": 1}


def test_no_attention_is_fused(fit):
    model = graph_of(
        "float[1,2,8,4] q, float[1,2,4,8] k, float[1,2,8,3] v",
        "float scale = {0.5}",
        "a = MatMul(q, k) b = Mul(a, scale) p = Softmax(b) y = MatMul(p, v)",
    )
    assert "Attention" in fit(model, "onnxruntime")["after"]["operators"]
    assert "Attention" not in fit(model, "tensorrt")["after"]["operators"]


@pytest.mark.parametrize("domain", ["", "TRT", "mmdeploy"])
def test_a_plugin_may_be_in_any_domain(domain, fit, problems):
    model = graph_of("float[4] x", "", "y = EfficientNMS_TRT(x)")
    model.graph.node[0].domain = domain
    model.opset_import.extend([onnx.helper.make_opsetid(domain, 1)] if domain else [])
    assert problems(model, "--target", "tensorrt") == []
    warnings = fit(model, "tensorrt")["warnings"]
    assert "TensorRT 10.15 needs a plugin for EfficientNMS_TRT" in warnings
    assert any("parser and builder of TensorRT-RTX" in line for line in warnings)
