// The windows a0 - a1 cos(t) + a2 cos(2t), for t in one turn.

#include <cmath>
#include <numbers>

#include "ops/math/operands.h"
#include "ops/tensor_kernels.h"

namespace onnx_rewrite::ops {
namespace {

Data cosine_window(const Call& call, double a0, double a1, double a2) {
  const int64_t size = single_integer(call.tensor(0), "size");
  Tensor window = Tensor::uninitialized(DataType::Double, {size});
  const auto period =
      static_cast<double>(numeric::flag(call.node, "periodic", true) ? size : size - 1);
  for (int64_t at = 0; at < size; ++at) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(at) / period;
    window.mutable_data<double>()[at] = a0 - (a1 * std::cos(angle)) + (a2 * std::cos(2 * angle));
  }
  const DataType type = type_attribute(call.node, "output_datatype", DataType::Float);
  // Rounding first keeps a peak that falls just short of 1 from being cut to the integer 0.
  return {convert(is_float(type) ? window : convert(window, DataType::Float), type)};
}

Data run_blackman_window(const Call& call) {
  return cosine_window(call, 0.42, 0.5, 0.08);
}

Data run_hamming_window(const Call& call) {
  const Node& node = call.node;
  if (node.opset < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, node.get<float>("alpha", 0.54F), node.get<float>("beta", 0.46F), 0);
}

Data run_hann_window(const Call& call) {
  return cosine_window(call, 0.5, 0.5, 0);
}

}  // namespace

std::vector<OpDef> cosine_window_kernels() {
  return {{"BlackmanWindow", run_blackman_window},
          {"HammingWindow", run_hamming_window},
          {"HannWindow", run_hann_window}};
}

}  // namespace onnx_rewrite::ops
