#include "ops/microsoft/fused.h"

#include <algorithm>
#include <numeric>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/matmul.h"
#include "ops/math/unary.h"
#include "ops/nn/normalization.h"
#include "ops/quant/integer_products.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops::numeric {
namespace {

template <bool through_tanh>
Data run_biased_gelu(const Call& call) {
  const Tensor& x = float_input(call, 0);
  return result_as(map_reals(plus_input(call, widen(x), 1), gelu_function(through_tanh)), x.type());
}

Data run_quick_gelu(const Call& call) {
  return {map_reals(float_input(call, 0), swish_function(call.node.get<float>("alpha", 1.702F)))};
}

Data run_simplified_normalization(const Call& call) {
  const Standardized result = normalize_layer(call, false);
  return {
      convert(result.values, call.tensor(1).type()),
      convert(result.inverse_deviation, type_attribute(call.node, "stash_type", DataType::Float))};
}

/// Over the last axis, with the scale as input `scale_index`.
Standardized normalize_rows(const Call& call, const Tensor& x, size_t scale_index,
                            const Tensor& shift, bool centers) {
  const auto epsilon = call.node.get<float>("epsilon", 1e-12F);
  Standardized result = standardize(x, resolve_axis(-1, x.rank()), epsilon, centers);
  result.values = scale_and_shift(call.node, result.values, float_input(call, scale_index), shift);
  return result;
}

template <bool centers>
Data run_skip_normalization(const Call& call) {
  const DataType type = float_input(call, 0).type();
  typed_input(call, 1, type);
  const Tensor sum = plus_input(call, plus_input(call, widen(call.tensor(0)), 1), centers ? 4 : 3);
  const Tensor shift = centers ? shift_input(call, 3) : Tensor::scalar(0.0F);
  const Standardized result = normalize_rows(call, sum, 2, shift, centers);
  return {convert(result.values, type), convert(result.mean, DataType::Float),
          convert(result.inverse_deviation, DataType::Float), convert(sum, type)};
}

Tensor look_up(const Call& call, size_t table_index, const Tensor& ids) {
  const Tensor& table = typed_input(call, table_index, float_input(call, 2).type());
  require_rank(table, 2, "an embedding");
  const Ints rows = integers_of(ids, "an id");
  for (const int64_t row : rows) {
    if (row < 0 || row >= table.sizes()[0])
      fail(call.node, "{} has no row {}", describe(table), row);
  }
  Ints sizes = ids.sizes();
  sizes.push_back(table.sizes()[1]);
  return widen(take_positions(table, 0, rows)).view_as(std::move(sizes));
}

Tensor count_unmasked(const Call& call, const Ints& sizes) {
  Tensor counts = Tensor::zeros(DataType::Int32, {sizes[0]});
  if (!call.has(7)) return counts;
  require_sizes(integer_input(call, 7), sizes, "mask");
  const Ints mask = to_ints(call.tensor(7));
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i] == 1) ++mutable_elements<int32_t>(counts)[i / sizes[1]];
  }
  return counts;
}

Data run_embed_normalization(const Call& call) {
  const Tensor& ids = call.tensor(0);
  require_rank(ids, 2, "input_ids");
  Tensor sum = look_up(call, 2, ids);
  const auto add_rows = [&](size_t table_index, const Tensor& row_ids) {
    const Tensor rows = look_up(call, table_index, row_ids);
    expect_broadcasts_to(call.node, rows, sum.sizes());
    sum = add(call.node, sum, rows);
  };
  Ints positions(scratch_length(ids.sizes()[1]));
  std::iota(positions.begin(), positions.end(), 0);
  add_rows(3, call.has(8) ? call.tensor(8) : Tensor::list(positions));
  if (call.has(1)) add_rows(4, call.tensor(1));
  const DataType type = call.tensor(2).type();
  return {convert(normalize_rows(call, sum, 5, shift_input(call, 6), true).values, type),
          count_unmasked(call, ids.sizes()), convert(sum, type)};
}

/// transBatch turns [rows, batch..., columns] into [batch..., rows, columns].
Tensor fused_operand(const Call& call, size_t index, std::string_view attribute) {
  Tensor operand = widen(typed_input(call, index, float_input(call, 0).type()));
  if (!flag(call.node, attribute)) return operand;
  require_min_rank(operand, 3, "an operand whose batch is transposed");
  std::vector<size_t> order(operand.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  return permute_axes(operand, order);
}

Data run_fused_matmul(const Call& call) {
  const Node& node = call.node;
  const Tensor product =
      matmul(node, fused_operand(call, 0, "transBatchA"), fused_operand(call, 1, "transBatchB"),
             {flag(node, "transA"), flag(node, "transB")});
  const Tensor alpha = scalar_of(product.type(), node.get<float>("alpha", 1));
  return result_as(multiply(node, product, alpha), call.tensor(0).type());
}

Data run_matmul_integer_to_float(const Call& call) {
  const Tensor product =
      dequantized_product(call, centered_input(call, 0, 4, -2), float_input(call, 2),
                          centered_input(call, 1, 5, -1), 3);
  return result_as(plus_input(call, product, 6), call.tensor(2).type());
}

Data run_dynamic_quantize_matmul(const Call& call) {
  const Quantized a = quantize_dynamically(call.node, typed_input(call, 0, DataType::Float));
  const Tensor centered = subtract(call.node, convert(a.values, DataType::Float),
                                   convert(a.zero_point, DataType::Float));
  const Tensor product =
      dequantized_product(call, centered, a.scale, centered_input(call, 1, 3, -1), 2);
  return {plus_input(call, product, 4)};
}

}  // namespace

Tensor plus_input(const Call& call, const Tensor& x, size_t index) {
  if (!call.has(index)) return x;
  const Tensor& term = float_input(call, index);
  expect_broadcasts_to(call.node, term, x.sizes());
  return add(call.node, x, convert(term, x.type()));
}

Tensor dequantized_product(const Call& call, const Tensor& a, const Tensor& a_scale,
                           const Tensor& b, size_t scale_index) {
  const Node& node = call.node;
  const Tensor sums = convert(centered_product(node, a, b), DataType::Float);
  const auto factor = [&](const Tensor& scale) {
    return along_axis(node, convert(scale, DataType::Float), sums, -1);
  };
  return multiply(node, sums,
                  multiply(node, factor(a_scale), factor(float_input(call, scale_index))));
}

std::vector<OpDef> fused_kernels() {
  return {
      {"BiasGelu", run_biased_gelu<false>, kMicrosoftDomain},
      {"DynamicQuantizeMatMul", run_dynamic_quantize_matmul, kMicrosoftDomain},
      {"EmbedLayerNormalization", run_embed_normalization, kMicrosoftDomain},
      {"FastGelu", run_biased_gelu<true>, kMicrosoftDomain},
      {"FusedMatMul", run_fused_matmul, kMicrosoftDomain},
      {"Gelu", run_biased_gelu<false>, kMicrosoftDomain},
      {"MatMulIntegerToFloat", run_matmul_integer_to_float, kMicrosoftDomain},
      {"QuickGelu", run_quick_gelu, kMicrosoftDomain},
      // ONNX Runtime registers this one in the default domain, though the standard lacks it.
      {"SimplifiedLayerNormalization", run_simplified_normalization},
      {"SkipLayerNormalization", run_skip_normalization<true>, kMicrosoftDomain},
      {"SkipSimplifiedLayerNormalization", run_skip_normalization<false>, kMicrosoftDomain},
  };
}

}  // namespace onnx_rewrite::ops::numeric
