#include <Eigen/LU>

#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {
namespace {

Data run_det(const Call& call) {
  const Tensor& input = float_input(call, 0);
  require_min_rank(input, 2, "X");
  const Ints& sizes = input.sizes();
  const int64_t side = sizes.back();
  if (sizes[sizes.size() - 2] != side) fail(call.node, "{} is not square", describe(input));
  const Tensor x = convert(input, DataType::Double);
  Tensor y = Tensor::uninitialized(DataType::Double, {sizes.begin(), sizes.end() - 2});
  const auto* matrix = elements<double>(x);
  for (double& determinant : y.mutable_data<double>()) {
    // Eigen reads the transpose, which has the same determinant.
    determinant = Eigen::Map<const Eigen::MatrixXd>(matrix, side, side).determinant();
    matrix += side * side;
  }
  return result_as(y, input.type());
}

}  // namespace

std::vector<OpDef> determinant_kernels() {
  return {{"Det", run_det}};
}

}  // namespace onnx_rewrite::ops::numeric
