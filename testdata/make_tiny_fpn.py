"""Write tiny_fpn.onnx, the README's example: what an exporter makes of a small detector's neck."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

GRAPH = """
<ir_version: 7, opset_import: ["" : 13], producer_name: "onnx-rewrite testdata">
tiny_fpn (float[batch,3,height,width] image) => (float[batch,2,pixels] scores)
<int64[4] per_channel = {1, -1, 1, 1}, float epsilon = {0.00001}, int64[1] zero = {0},
 int64[1] two = {2}, int64[1] four = {4}, int64[1] rest = {-1}>
{
  features = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, stem)

  weight = Reshape(bn_weight, per_channel)
  bias = Reshape(bn_bias, per_channel)
  mean = Reshape(bn_mean, per_channel)
  variance = Reshape(bn_variance, per_channel)
  padded = Add(variance, epsilon)
  deviation = Sqrt(padded)
  scale = Div(weight, deviation)
  drift = Mul(mean, scale)
  shift = Sub(bias, drift)
  scaled = Mul(features, scale)
  normalised = Add(scaled, shift)
  active = Relu(normalised)

  sizes = Shape(active)
  leading = Slice(sizes, zero, two)
  spatial = Slice(sizes, two, four)
  doubled = Mul(spatial, two)
  wanted = Concat <axis = 0> (leading, doubled)
  larger = Resize <mode = "linear"> (active, "", "", wanted)

  logits = Conv(larger, head)
  logit_sizes = Shape(logits)
  kept = Slice(logit_sizes, zero, two)
  target = Concat <axis = 0> (kept, rest)
  scores = Reshape(logits, target)
}
"""
WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "bn_weight": (8,),
    "bn_bias": (8,),
    "bn_mean": (8,),
    "bn_variance": (8,),
    "head": (2, 8, 1, 1),
}


def main() -> None:
    model = onnx.parser.parse_model(GRAPH)
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        values = random.uniform(0.5 if name == "bn_variance" else -1, 1, shape)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("tiny_fpn.onnx"))


if __name__ == "__main__":
    main()
