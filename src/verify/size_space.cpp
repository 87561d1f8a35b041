#include "verify/size_space.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "ir/empty_axes.h"

namespace onnx_rewrite::verify {
namespace {

std::vector<Axis> axes_of(const Value& input) {
  const Type* type = &input.declared;
  while (type->inner) type = type->inner.get();
  // Two axes are the fewest that show a transposition.
  return type->shape.value_or(std::vector<Axis>(2));
}

std::string key_of(const Axis& axis, size_t input, size_t position, SizeSpace::Grouping grouping) {
  using enum SizeSpace::Grouping;
  if (grouping == AllEqual) return {};
  if (grouping != ByPosition && axis.has_meaningful_name()) return "=" + axis.name;
  return grouping == ByName ? fmt::format("{}.{}", input, position) : std::to_string(position);
}

std::map<std::string, int64_t> given_names(const Model& model, const GivenInputs& given) {
  std::map<std::string, int64_t> named;
  for (const Value* input : model.graph->inputs()) {
    const auto found = given.sizes.find(input->name);
    if (found == given.sizes.end()) continue;
    const std::vector<Axis> axes = axes_of(*input);
    for (size_t at = 0; at < std::min(axes.size(), found->second.size()); ++at) {
      if (axes[at].has_meaningful_name()) named.emplace(axes[at].name, found->second[at]);
    }
  }
  return named;
}

}  // namespace

SizeSpace::SizeSpace(const Model& model, const GivenInputs& given, Grouping grouping) {
  const std::map<std::string, int64_t> named = given_names(model, given);
  std::map<std::string, size_t> variable_of;
  for (const Value* input : model.graph->inputs()) {
    const size_t index = fixed_.size();
    if (const auto found = given.sizes.find(input->name); found != given.sizes.end()) {
      fixed_.push_back(found->second);
      continue;
    }
    const std::vector<Axis> axes = axes_of(*input);
    const bool is_static = std::ranges::all_of(axes, &Axis::is_static);
    Ints& sizes = fixed_.emplace_back();
    if (input->data && (is_static || !input->declared.shape)) {
      sizes = input->data->sizes();
      continue;
    }
    for (const Axis& axis : axes) {
      const size_t at = sizes.size();
      const auto settled = named.find(axis.name);
      sizes.push_back(settled != named.end() ? settled->second : axis.size.value_or(0));
      if (axis.is_static() || settled != named.end()) continue;

      const auto [entry, is_new] =
          variable_of.try_emplace(key_of(axis, index, at, grouping), variables.size());
      if (is_new) variables.emplace_back();
      Variable& variable = variables[entry->second];
      variable.is_batch |= at == 0 && axes.size() > 1 && grouping != Grouping::AllEqual;
      variable.may_be_empty |= may_be_empty(*input, at, axes.size());
      places.push_back({index, at, entry->second});
    }
  }
}

InputSizes SizeSpace::sizes_at(const Ints& point) const {
  InputSizes sizes = fixed_;
  for (const auto& [input, axis, variable] : places) {
    const auto& sum = variables[variable].sum;
    sizes[input][axis] = sum ? point[sum->first] + point[sum->second] : point[variable];
  }
  return sizes;
}

std::string describe(const Model& model, const InputSizes& sizes) {
  constexpr size_t kShown = 4;
  Strings parts;
  for (size_t index = 0; index < sizes.size() && parts.size() <= kShown; ++index) {
    const Value& input = *model.graph->inputs()[index];
    if (input.data && input.data->sizes() == sizes[index]) continue;
    parts.push_back(parts.size() == kShown
                        ? "..."
                        : fmt::format("{} [{}]", input.name, fmt::join(sizes[index], ",")));
  }
  return parts.empty() ? "no inputs" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace onnx_rewrite::verify
