#include "ops/math/matmul.h"

#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/gemm.h"

namespace onnx_rewrite::ops::numeric {
namespace {

/// An operand as a stack of matrices.
struct Stack {
  std::span<const int64_t> batch;
  int64_t rows;
  int64_t columns;
  bool transposed;

  template <typename T>
  Matrix<T> matrix(const Tensor& tensor, int64_t index) const {
    return {elements<T>(tensor) + (index * rows * columns), transposed ? rows : columns,
            transposed};
  }
};

Stack stack_of(const Tensor& tensor, bool transposed, bool vector_is_row) {
  const std::span<const int64_t> sizes = tensor.sizes();
  if (sizes.size() == 1) {
    return {{}, vector_is_row ? 1 : sizes[0], vector_is_row ? sizes[0] : 1, false};
  }
  const size_t cut = sizes.size() - 2;
  return {sizes.first(cut), sizes[cut + (transposed ? 1 : 0)], sizes[cut + (transposed ? 0 : 1)],
          transposed};
}

Data run_matmul(const Call& call) {
  const Tensor& a = number_input(call, 0);
  const Tensor& b = typed_input(call, 1, a.type());
  return result_as(matmul(call.node, widen(a), widen(b)), a.type());
}

Tensor scaled(const Node& node, const Tensor& x, float factor) {
  if (factor == 1) return x;
  if (is_float(x.type())) return multiply(node, x, scalar_of(x.type(), factor));
  const Tensor real = convert(x, DataType::Double);
  return convert(multiply(node, real, Tensor::scalar<double>(factor)), x.type());
}

Data run_gemm(const Call& call) {
  const Node& node = call.node;
  const Tensor& a = number_input(call, 0);
  const Tensor& b = typed_input(call, 1, a.type());
  require_rank(a, 2, "A");
  require_rank(b, 2, "B");
  Tensor y = matmul(node, widen(a), widen(b), {flag(node, "transA"), flag(node, "transB")});
  y = scaled(node, y, node.get<float>("alpha", 1));
  if (call.has(2)) {
    const Tensor& c = typed_input(call, 2, a.type());
    expect_broadcasts_to(node, c, y.sizes());
    // As in BLAS, a factor of zero ignores even a NaN.
    const auto beta = node.get<float>("beta", 1);
    if (beta != 0) y = add(node, y, scaled(node, widen(c), beta));
  }
  return result_as(y, a.type());
}

}  // namespace

Tensor matmul(const Node& node, const Tensor& a, const Tensor& b, Transposes transposes) {
  require_min_rank(a, 1, "A");
  require_min_rank(b, 1, "B");
  const Stack left = stack_of(a, transposes.a, true);
  const Stack right = stack_of(b, transposes.b, false);
  if (left.columns != right.rows) {
    fail(node, "cannot multiply {} by {}: {} columns meet {} rows", describe(a), describe(b),
         left.columns, right.rows);
  }
  const Broadcast batch(node, {left.batch, right.batch});
  Ints sizes = batch.sizes();
  if (a.rank() > 1) sizes.push_back(left.rows);
  if (b.rank() > 1) sizes.push_back(right.columns);
  Tensor y = Tensor::uninitialized(a.type(), std::move(sizes));

  int64_t products = element_count(batch.sizes());
  ProductSizes each{.rows = left.rows, .columns = right.columns, .depth = left.columns};
  // Against one matrix of weights, a stack is one tall matrix.
  if (element_count(right.batch) == 1 && !left.transposed) each.rows *= std::exchange(products, 1);
  for_each_tile(products, each, [&](const Tile& tile) {
    const Broadcast::PerOperand at = batch.locate(tile.product);
    const int64_t start = (((tile.product * each.rows) + tile.row) * each.columns) + tile.column;
    with_compute_type(a.type(), [&]<typename Signed>(Signed) {
      using T = Wrapping<Signed>;
      gemm(tile.sizes, left.matrix<T>(a, at[0]).from(tile.row, 0),
           right.matrix<T>(b, at[1]).from(0, tile.column), mutable_elements<T>(y) + start,
           each.columns);
    });
  });
  return y;
}

std::vector<OpDef> matmul_kernels() {
  return {{"Gemm", run_gemm}, {"MatMul", run_matmul}};
}

}  // namespace onnx_rewrite::ops::numeric
