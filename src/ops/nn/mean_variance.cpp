#include <cmath>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/reduce.h"

namespace onnx_rewrite::ops::numeric {
namespace {

Data run_mean_variance_normalization(const Call& call) {
  const Node& node = call.node;
  const Tensor x = convert(float_input(call, 0), DataType::Double);
  const auto listed = node.get<Ints>("axes", {0, 2, 3});
  AxisMask axes(x.rank(), listed.empty());
  for (const size_t axis : resolve_axes(listed, x.rank())) axes[axis] = true;

  const Tensor centered = subtract(node, x, reduce_mean(node, x, axes));
  const Tensor variance = reduce_mean(node, multiply(node, centered, centered), axes);
  const double epsilon = node.get<float>("epsilon", 1e-9F);
  const Tensor y = zip<double>(node, centered, variance, [epsilon](double offset, double spread) {
    return offset / (std::sqrt(spread) + epsilon);
  });
  return result_as(y, call.tensor(0).type());
}

}  // namespace

std::vector<OpDef> mean_variance_kernels() {
  return {{"MeanVarianceNormalization", run_mean_variance_normalization}};
}

}  // namespace onnx_rewrite::ops::numeric
