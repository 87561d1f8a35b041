#include <cmath>

#include "ops/convert.h"
#include "passes/simplify/passes.h"
#include "rewrite/edit.h"
#include "rewrite/folding.h"
#include "shape/precompute.h"

namespace onnx_rewrite::passes {
namespace {

/// No result of unknown size is attempted from more than this.
constexpr int64_t kMaxBlindInputBytes = int64_t{1} << 20;

int64_t input_bytes(const Node& node) {
  int64_t bytes = 0;
  for (const Value* value : node.inputs()) {
    if (value != nullptr) bytes += rewrite::stored_bytes(*value->data);
  }
  return bytes;
}

std::optional<double> range_bytes(const Node& node) {
  std::vector<double> numbers;
  for (const Value* value : node.inputs()) {
    if (value == nullptr || value->data->count() != 1) return std::nullopt;
    numbers.push_back(ops::to_doubles(*value->data)[0]);
  }
  return std::abs((numbers[1] - numbers[0]) / numbers[2]) * bits_of(node.input(0)->data->type()) /
         8;
}

/// The bytes of the results, where that can be told without running the node.
std::optional<double> result_bytes(const Node& node) {
  if (node.is("Range") && node.inputs().size() == 3) return range_bytes(node);
  double bytes = 0;
  for (const Value* output : node.outputs()) {
    if (output == nullptr) continue;
    const auto own = rewrite::bytes_if_folded(*output);
    if (!own) return std::nullopt;
    bytes += *own;
  }
  return bytes;
}

/// Results of these are at most a small multiple of their inputs, or are bounded by a trip count.
bool is_safe_to_try(const Node& node) {
  const bool is_bounded = node.is("NonZero") || node.is("Unique") || node.is("Compress") ||
                          node.is("Slice") || node.is("Reshape") || node.is("Squeeze") ||
                          node.is("Loop") || node.is("Scan");
  return is_bounded && input_bytes(node) <= kMaxBlindInputBytes;
}

bool widens_compact_weights(const Node& node) {
  if (!node.is("Cast") || node.input(0) == nullptr) return false;
  const Tensor& weights = *node.input(0)->data;
  return weights.byte_size() > Tensor::kResidentBytes && weights.type() != DataType::Bool &&
         bits_of(weights.type()) <= 16 &&
         bits_of(weights.type()) < bits_of(fact_of(node.output()).type);
}

}  // namespace

Outcome fold_constants(Node& node, Rewriter& rewriter) {
  if (!rewrite::reads_only_constants(node)) return {};
  const std::string_view objection = shape::why_not_precomputed(node, rewriter.model());
  if (!objection.empty()) return declined(objection);
  if (widens_compact_weights(node) && !rewriter.waives_budget) {
    return declined("it would widen compact weights");
  }

  const auto bytes = result_bytes(node);
  if (!bytes && !is_safe_to_try(node)) return declined("the size of its result is unknown");
  const auto affordable =
      static_cast<double>(input_bytes(node)) + static_cast<double>(rewriter.allowed_growth());
  if (bytes && !(*bytes <= affordable)) return declined("the result would exceed the size budget");

  // A waiver lets the file grow. It is no reason to expect a huge result from small operands.
  const int64_t granted = rewriter.waives_budget ? 0 : rewriter.allowed_growth();
  auto tensors = rewrite::fold(node, rewriter.model(), granted);
  if (!tensors) return declined("it cannot be evaluated");
  rewrite::Edit edit(rewriter, node);
  for (size_t index = 0; index < tensors->size(); ++index) {
    if (node.output(index) == nullptr) continue;
    edit.substitute(node.output(index), edit.constant(std::move((*tensors)[index])));
  }
  return edit.commit();
}

}  // namespace onnx_rewrite::passes
