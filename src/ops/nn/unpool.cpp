#include "ops/families.h"
#include "ops/nn/window.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {
namespace {

Data run_max_unpool(const Call& call) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  require_sizes(integer_input(call, 1), x.sizes(), "I");
  const Window window =
      Window::from_stops(node, spatial_sizes(x, "X"), node.get<Ints>("kernel_shape"));
  const Ints natural = window.image_sizes(x.sizes()[0], x.sizes()[1]);
  const Ints sizes = call.has(2) ? integer_list(call.tensor(2), "output_shape") : natural;
  if (sizes.size() != natural.size()) fail(node, "output_shape does not suit {}", describe(x));

  Tensor y = Tensor::zeros(DataType::Double, sizes);
  const std::vector<double> values = to_doubles(x);
  const Ints indices = to_ints(call.tensor(1));
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices[i];
    if (index < 0 || index >= y.count()) fail(node, "index {} is outside {}", index, describe(y));
    mutable_elements<double>(y)[index] = values[i];
  }
  return result_as(y, x.type());
}

}  // namespace

std::vector<OpDef> unpool_kernels() {
  return {{"MaxUnpool", run_max_unpool}};
}

}  // namespace onnx_rewrite::ops::numeric
