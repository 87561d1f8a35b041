// The windows a0 - a1 cos(t) + a2 cos(2t), for t in one turn. The standard computes them in
// float32, whatever their type.

#include <cmath>
#include <numbers>

#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops {
namespace {

Data cosine_window(const Call& call, float a0, float a1, float a2) {
  const int64_t size = single_integer(call.tensor(0), "size");
  Tensor window = Tensor::uninitialized(DataType::Float, {size});
  const int64_t period = flag(call.node, "periodic", true) ? size : size - 1;
  const float step = 2 * std::numbers::pi_v<float> / static_cast<float>(period);
  for (int64_t at = 0; at < size; ++at) {
    const float angle = static_cast<float>(at) * step;
    window.mutable_data<float>()[at] = a0 - (a1 * std::cos(angle)) + (a2 * std::cos(2 * angle));
  }
  return {convert(window, type_attribute(call.node, "output_datatype", DataType::Float))};
}

Data run_blackman_window(const Call& call) {
  return cosine_window(call, 0.42F, 0.5F, 0.08F);
}

Data run_hamming_window(const Call& call) {
  const Node& node = call.node;
  if (node.opset < 29) return cosine_window(call, 25.0F / 46, 21.0F / 46, 0);
  return cosine_window(call, node.get<float>("alpha", 0.54F), node.get<float>("beta", 0.46F), 0);
}

Data run_hann_window(const Call& call) {
  return cosine_window(call, 0.5F, 0.5F, 0);
}

}  // namespace

std::vector<OpDef> cosine_window_kernels() {
  return {{"BlackmanWindow", run_blackman_window},
          {"HammingWindow", run_hamming_window},
          {"HannWindow", run_hann_window}};
}

}  // namespace onnx_rewrite::ops
