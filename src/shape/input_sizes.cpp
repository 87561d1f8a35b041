// The symbols for the dynamic axes of the model's inputs, and their bounds.

#include <algorithm>
#include <map>
#include <unordered_set>

#include "shape/infer.h"
#include "shape/rule.h"

namespace onnx_rewrite::shape {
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
  for (const std::string_view op : {"Identity", "Cast", "Gather", "Slice", "Split", "Squeeze",
                                    "Unsqueeze", "DequantizeLinear"}) {
    if (node.is(op)) return axis;
  }
  const Attribute* perm = node.is("Transpose") ? find_attribute(node.attributes, "perm") : nullptr;
  const auto* order = perm != nullptr ? std::get_if<Ints>(&perm->value) : nullptr;
  if (order == nullptr) return std::nullopt;
  return std::ranges::find(*order, axis + std::ssize(*order)) - order->end();
}

/// An axis that is concatenated onto, as a key-value cache's is, may be empty.
bool is_concatenated_onto(const Value& value, int64_t axis, int64_t rank, int steps = 0) {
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

void infer_inputs(const Model& model, const Assumptions& assumptions) {
  const Values& inputs = model.graph->inputs();
  const auto shared_name = [&](const Axis& axis) {
    const bool shared =
        axis.has_meaningful_name() && !assumptions.unequal_names.contains(axis.name);
    return shared ? axis.name : std::string();
  };
  const auto for_each_dynamic_axis = [&](const auto& visit) {
    for (const Value* value : inputs) {
      if (value->declared.kind != TypeKind::Tensor || !value->declared.shape) continue;
      for (size_t index = 0; index < value->declared.shape->size(); ++index) {
        const Axis& axis = (*value->declared.shape)[index];
        if (!axis.is_static()) visit(value, index, shared_name(axis));
      }
    }
  };

  std::map<std::string, uint64_t> key_by_name;
  std::map<uint64_t, uint64_t> key_by_axis;
  std::unordered_set<uint64_t> may_be_empty;
  for_each_dynamic_axis([&](const Value* value, size_t axis, const std::string& name) {
    const uint64_t own = symbol_key(value, axis);
    const uint64_t key = name.empty() ? own : key_by_name.try_emplace(name, own).first->second;
    key_by_axis[own] = key;
    const int64_t rank = std::ssize(*value->declared.shape);
    if (is_concatenated_onto(*value, static_cast<int64_t>(axis) - rank, rank)) {
      may_be_empty.insert(key);
    }
  });

  std::map<const Value*, Fact> facts;
  for (const Value* value : inputs) facts[value] = fact_of_type(value->declared, *value);
  for_each_dynamic_axis([&](const Value* value, size_t axis, const std::string& name) {
    const uint64_t key = key_by_axis[symbol_key(value, axis)];
    (*facts[value].dims)[axis] =
        Dim(Atom{.kind = Atom::Kind::InputSize,
                 .key = key,
                 .name = name,
                 .bounds = {may_be_empty.contains(key) ? 0 : 1, kMaxAxisSize}});
  });
  for (Value* value : inputs) value->fact = std::make_shared<const Fact>(std::move(facts[value]));
}

}  // namespace onnx_rewrite::shape
