#include "verify/inputs/switches.h"

#include <algorithm>
#include <limits>
#include <set>
#include <unordered_set>

#include "ops/convert.h"
#include "verify/op_sets.h"

namespace onnx_rewrite::verify {
namespace {

constexpr size_t kMaxSettings = 4;

bool has_one_element(const Value& input) {
  const auto is_one = [](const Axis& axis) { return axis.size == 1; };
  const Type& type = input.declared;
  return type.kind == TypeKind::Tensor && type.shape && std::ranges::all_of(*type.shape, is_one);
}

/// The numbers to try for the input; none unless it is a switch.
Ints positions_of(const Value& input) {
  const bool is_flag = input.declared.element == DataType::Bool;
  if (input.data || !has_one_element(input) || !(is_flag || is_integer(input.declared.element))) {
    return {};
  }
  std::set<int64_t> compared;
  bool decides = false;
  std::vector<const Value*> pending = {&input};
  std::unordered_set<const Node*> followed;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const auto& [node, index] : value->uses()) {
      decides = decides || node->is("If");
      const bool compares =
          is_any(*node, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"});
      const Value* other = compares ? node->input(1 - index) : nullptr;
      if (other != nullptr && other->is_constant() && other->data->count() == 1 &&
          is_integer(other->data->type())) {
        compared.insert(ops::to_ints(*other->data).front());
      }
      const bool passes_on = compares || (index == 0 && only_reshapes(*node)) ||
                             is_any(*node, {"And", "Cast", "Not", "Or"});
      if (passes_on && node->output() != nullptr && followed.insert(node).second) {
        pending.push_back(node->output());
      }
    }
  }
  if (!decides || (!is_flag && compared.empty())) return {};
  if (is_flag) return {1, 0};
  Ints positions(compared.rbegin(), compared.rend());
  // One on either side, of the kind that a rate or a length would be.
  const int64_t least = positions.back();
  const int64_t most = positions.front();
  if (least > 0) positions.push_back(least / 2);
  if (most >= 0 && most < std::numeric_limits<int32_t>::max() / 2) {
    positions.push_back(std::max<int64_t>(2 * most, 1));
  }
  return positions;
}

}  // namespace

std::vector<GivenInputs> switch_settings(const Model& model, const Ranges& ranges) {
  std::vector<GivenInputs> settings(1);
  for (const Value* input : model.graph->inputs()) {
    Ints positions = positions_of(*input);
    if (const auto range = ranges.find(input->name); range != ranges.end()) {
      std::erase_if(positions, [&](int64_t position) {
        return !range->second.contains(static_cast<double>(position));
      });
    }
    if (positions.empty()) continue;
    if (settings.size() * positions.size() > kMaxSettings) return {GivenInputs()};
    const Ints sizes(input->declared.shape->size(), 1);
    std::vector<GivenInputs> combined;
    for (const GivenInputs& setting : settings) {
      for (const int64_t position : positions) {
        GivenInputs& next = combined.emplace_back(setting);
        next.sizes[input->name] = sizes;
        next.data[input->name] =
            ops::convert(Tensor::of(sizes, Ints{position}), input->declared.element);
      }
    }
    settings = std::move(combined);
  }
  return settings;
}

}  // namespace onnx_rewrite::verify
