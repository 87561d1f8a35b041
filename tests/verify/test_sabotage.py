"""Wrong rules are caught and blamed on the right node, and the written model is correct."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.text_models import model_of, write_rules
from wrong_rules import CONSTANTS, WRONG_RULES

SHARED = Path(__file__).resolve().parents[3] / "shared"
IMAGE_SHAPES = [(1, 4, 9, 14), (3, 4, 6, 6)]


class Network:
    """Collects the text of nodes, and seeded weights for them."""

    def __init__(self):
        self.lines, self.weights = [], []
        self.random = np.random.default_rng(0)

    def weight(self, *shape, low=-1.0, high=1.0):
        data = self.random.uniform(low, high, shape).astype(np.float32)
        self.weights.append(onnx.numpy_helper.from_array(data, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, op, *inputs, name=None):
        name = name or f"v{len(self.lines)}"
        self.lines.append(f"{name} = {op}({', '.join(inputs)})")
        return name

    def convolution(self, x, before, after, name=None):
        kernel = self.weight(after, before, 3, 3, low=-0.2, high=0.2)
        x = self.add("Conv<pads = [1, 1, 1, 1]>", x, kernel)
        scale, variance = (self.weight(after, low=0.5, high=1.5) for _ in range(2))
        shift, mean = (self.weight(after, low=-0.2, high=0.2) for _ in range(2))
        return self.add("BatchNormalization", x, scale, shift, mean, variance, name=name)

    def linear(self, x, before, after, name=None):
        x = self.add("MatMul", x, self.weight(before, after, low=-0.3, high=0.3))
        return self.add("Add", x, self.weight(after), name=name)

    def model(self, signature, constants, more=""):
        model = model_of(f"g {signature} <{constants}> {{ {' '.join(self.lines)} {more} }}")
        model.graph.initializer.extend(self.weights)
        return model


def with_site(nodes, backbone):
    """The nodes on their own, or between a residual network and a head that saturates."""
    net = Network()
    if backbone:
        x = net.add("Relu", net.convolution("image", 4, 16))
        for _ in range(3):
            inner = net.convolution(net.add("Relu", net.convolution(x, 16, 16)), 16, 16)
            x = net.add("Relu", net.add("Add", x, inner))
        net.convolution(x, 16, 4, name="f")
    else:
        net.add("Identity", "image", name="f")
    head = "wide = Cast<to = 11>(y)  out = Tanh(wide)"
    model = net.model("(float[N,4,H,W] image) => (double out)", CONSTANTS, f"{nodes} {head}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def transformer():
    """Two encoder layers as PyTorch exports them, with a padding mask."""
    net = Network()
    x = net.add("Gather", net.weight(50, 32), "ids")
    masked = net.add("Sub", "one", net.add("Cast<to = 1>", net.add("Unsqueeze", "mask", "middle")))
    bias = net.add("Mul", masked, "lowest")
    for layer in range(2):
        centred = net.add("Sub", x, net.add("ReduceMean", x, "last"))
        variance = net.add("ReduceMean", net.add("Pow", centred, "two"), "last")
        deviation = net.add("Sqrt", net.add("Add", variance, "eps"))
        normal = net.add("Div", centred, deviation, name=f"norm{layer}")
        q, k, v = (
            net.add(
                f"Transpose<perm = {perm}>", net.add("Reshape", net.linear(normal, 32, 32), "heads")
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = net.add("Add", net.add("Div", net.add("MatMul", q, k), "root"), bias)
        mixed = net.add("MatMul", net.add("Softmax", scores, name=f"softmax{layer}"), v)
        merged = net.add("Transpose<perm = [0, 2, 1, 3]>", mixed)
        merged = net.add("Reshape", merged, "flat", name=f"merged{layer}")
        x = net.add("Add", x, net.linear(merged, 32, 32), name=f"layer{layer}")
    return net.model(
        "(int64[B,T] ids, int64[B,T] mask) => (float[B,T,32] layer1)",
        """float one = {1}, float two = {2}, float eps = {1e-5}, float root = {2.828},
           float lowest = {-3.4e38}, int64[1] last = {-1}, int64[2] middle = {1, 2},
           int64[4] heads = {0, 0, 4, 8}, int64[3] flat = {0, 0, 32}""",
    )


@pytest.fixture
def sabotage(tool, ort_session, tmp_path):
    """sabotage(model, rule, feeds) returns the nodes that were blamed, once all else is checked."""

    def run(model, rule, feeds):
        source, out = tmp_path / "in.onnx", tmp_path / "out.onnx"
        if isinstance(model, Path):
            source = model
        else:
            onnx.save(model, source)
        rules = write_rules(tmp_path / "wrong.rules", wrong=rule)
        report = json.loads(tool(source, out, "--rules", rules, "--json", "-").stdout)
        verification = report["verification"]
        assert verification["verdict"] == "verified"
        assert {rejection["rewrite"] for rejection in verification["rejected"]} == {"wrong"}
        original, rewritten = ort_session(source), ort_session(out)
        for feed in feeds:
            for want, got in zip(original.run(None, feed), rewritten.run(None, feed), strict=True):
                np.testing.assert_allclose(got, want, 1e-3, 1e-4 * np.abs(want).max(), strict=True)
        return [rejection["node"] for rejection in verification["rejected"]]

    return run


def images(name, shapes):
    random = np.random.default_rng(1)
    return [{name: random.normal(size=shape).astype(np.float32)} for shape in shapes]


def tokens(ids, mask):
    random = np.random.default_rng(1)
    shapes = [(1, 9), (3, 4)]
    return [{ids: random.integers(50, size=s), mask: random.integers(2, size=s)} for s in shapes]


# Inside a network no value is exactly a tie, so there this rule changes nothing.
ONLY_ON_TIES = {"round_half_up"}


@pytest.mark.parametrize(
    ("name", "backbone"),
    [(name, False) for name in WRONG_RULES]
    + [(name, True) for name in WRONG_RULES if name not in ONLY_ON_TIES],
)
def test_wrong_rule(sabotage, name, backbone):
    nodes, rule = WRONG_RULES[name]
    blamed = sabotage(with_site(nodes, backbone), rule, images("image", IMAGE_SHAPES))
    if backbone and "BatchNormalization" in rule:
        assert all(node.endswith("(BatchNormalization)") for node in blamed)
    else:
        assert [node.split('"')[1] for node in blamed] == ["y"]


DROPPED_EPSILON = "Div(x, Sqrt(Add(v, const e))) => Mul(x, Reciprocal(Sqrt(v)))"
DROPPED_MASK = "Softmax<...>(Add(s: Div|MatMul(_, _), m)) => Softmax(Add(s, Relu(m)))"


@pytest.mark.parametrize(
    ("rule", "site"),
    [
        (DROPPED_EPSILON, "norm"),
        (DROPPED_MASK, "softmax"),
        ("Softmax(x) => Softmax<axis=2>(x)", "softmax"),
        ("Reshape(Transpose<perm=[0, 2, 1, 3]>(x), s) => Reshape(x, [0, -1, 32])", "merged"),
    ],
)
def test_wrong_rule_in_a_transformer(sabotage, rule, site):
    blamed = sabotage(transformer(), rule, tokens("ids", "mask"))
    assert [node.split('"')[1] for node in blamed] == [f"{site}0", f"{site}1"]


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the exported models in ../shared")
@pytest.mark.parametrize(
    ("name", "rule", "op"),
    [
        ("t5_encoder", "Add(v: ReduceMean<...>(x), const e) => v", "Add"),
        ("bert_dynamo", "Softmax<axis=-1>(x) => Softmax<axis=2>(x)", "Softmax"),
        ("mobilenet_v3", "HardSigmoid<...>(x) => Sigmoid(x)", "HardSigmoid"),
        (
            "shufflenet_v2",
            "MaxPool<...>(x) => AveragePool<kernel_shape=[3, 3],"
            " pads=[1, 1, 1, 1], strides=[2, 2]>(x)",
            "MaxPool",
        ),
    ],
)
def test_wrong_rule_in_an_exported_model(sabotage, name, rule, op):
    build = [sys.executable, SHARED / "judge/cases.py", SHARED / f"models/{name}.skeleton"]
    model = Path(subprocess.run(build, check=True, capture_output=True, text=True).stdout.strip())
    is_text = name in ("t5_encoder", "bert_dynamo")
    feeds = (
        tokens("input_ids", "attention_mask") if is_text else images("image", [(2, 3, 224, 224)])
    )
    assert all(node.endswith(f"({op})") for node in sabotage(model, rule, feeds))
