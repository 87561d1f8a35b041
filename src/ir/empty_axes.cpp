#include "ir/empty_axes.h"

#include <algorithm>

namespace onnx_rewrite {
namespace {

constexpr int kMaxStepsToConcat = 4;

bool picks_one_layer(const Node& node) {
  const Value* index = node.is("Gather") ? node.input(1) : nullptr;
  return node.is("Squeeze") || (index != nullptr && index->data && index->data->rank() == 0);
}

/// Between a cache and its Concat, exporters convert it, turn it, or pick one layer out of it.
/// Gives where the axis goes, counted from the end, which such picking leaves alone.
std::optional<int64_t> axis_after(const Use& use, int64_t axis) {
  const Node& node = *use.node;
  if (use.index != 0 || (node.is("Gather") && !picks_one_layer(node))) return std::nullopt;
  if (is_any(node, {"Identity", "Cast", "Gather", "Slice", "Split", "Squeeze", "Unsqueeze",
                    "DequantizeLinear"})) {
    return axis;
  }
  const Attribute* perm = node.is("Transpose") ? find_attribute(node.attributes, "perm") : nullptr;
  const auto* order = perm != nullptr ? std::get_if<Ints>(&perm->value) : nullptr;
  if (order == nullptr) return std::nullopt;
  return std::ranges::find(*order, axis + std::ssize(*order)) - order->end();
}

bool is_concatenated_onto(const Value& value, int64_t axis, int64_t rank, int steps) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node& node = *use.node;
    if (node.op_type.ends_with("Attention") && use.index >= 3) return axis == -2;
    const Attribute* along = node.is("Concat") ? find_attribute(node.attributes, "axis") : nullptr;
    if (const auto* index = along != nullptr ? std::get_if<int64_t>(&along->value) : nullptr) {
      return *index == axis || *index == axis + rank;
    }
    const auto next = steps < kMaxStepsToConcat ? axis_after(use, axis) : std::nullopt;
    const int64_t change = node.is("Unsqueeze") ? 1 : -int64_t{picks_one_layer(node)};
    return next && std::ranges::any_of(node.outputs(), [&](const Value* output) {
             return output != nullptr &&
                    is_concatenated_onto(*output, *next, rank + change, steps + 1);
           });
  });
}

}  // namespace

bool may_be_empty(const Value& input, size_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  return is_concatenated_onto(input, static_cast<int64_t>(axis) - count, count, 0);
}

}  // namespace onnx_rewrite
