#include "verify/inputs/size_space.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

namespace onnx_rewrite::verify {
namespace {

constexpr int64_t kLargestSolution = 1 << 24;

std::string grouping_key(const Axis& axis, size_t input, size_t position,
                         SizeSpace::Grouping grouping) {
  using enum SizeSpace::Grouping;
  if (grouping == AllEqual) return {};
  if (grouping != ByPosition && axis.has_meaningful_name()) return "=" + axis.name;
  const bool is_apart = grouping == ByFormula || grouping == ByName;
  return is_apart ? fmt::format("{}.{}", input, position) : std::to_string(position);
}

SizesByName given_names(const Model& model, const GivenInputs& given) {
  SizesByName named;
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

std::vector<Axis> axes_of(const Value& input) {
  const Type* type = &input.declared;
  while (type->inner) type = type->inner.get();
  // Two axes are the fewest that show a transposition.
  return type->shape.value_or(std::vector<Axis>(2));
}

SizeSpace::SizeSpace(const Model& model, const GivenInputs& given, Grouping grouping)
    : given_names_(given_names(model, given)) {
  const std::set<std::string> known =
      grouping == Grouping::ByFormula ? input_axis_names(*model.graph) : std::set<std::string>();
  std::map<std::string, size_t> variable_of;
  for (const Value* input : model.graph->inputs()) {
    const size_t index = fixed_.size();
    const std::vector<Axis> axes = axes_of(*input);
    const auto found = given.sizes.find(input->name);
    const bool is_given = found != given.sizes.end();
    const bool is_static = std::ranges::all_of(axes, &Axis::is_static);
    if (!is_given && input->data && (is_static || !input->declared.shape)) {
      fixed_.push_back(input->data->sizes());
      continue;
    }
    Ints& sizes = fixed_.emplace_back(is_given ? found->second : Ints(axes.size()));
    for (size_t at = 0; at < std::min(axes.size(), sizes.size()); ++at) {
      const Axis& axis = axes[at];
      const auto settled = given_names_.find(axis.name);
      const bool is_settled = is_given || settled != given_names_.end();
      if (!is_given) sizes[at] = is_settled ? settled->second : axis.size.value_or(0);
      if (auto formula = AxisFormula::read(axis.name, known)) {
        derived_.push_back({index, at, std::move(*formula), is_settled});
        continue;
      }
      if (axis.is_static() || is_settled) continue;

      const auto [entry, is_new] =
          variable_of.try_emplace(grouping_key(axis, index, at, grouping), variables.size());
      if (is_new) variables.emplace_back();
      variables[entry->second].is_batch |=
          at == 0 && axes.size() > 1 && grouping != Grouping::AllEqual;
      places.push_back({index, at, entry->second});
      variable_named_.emplace(axis.name, entry->second);
    }
  }
}

SizesByName SizeSpace::named_sizes(const Ints& point) const {
  SizesByName sizes = given_names_;
  for (const auto& [name, variable] : variable_named_) sizes.emplace(name, point[variable]);
  return sizes;
}

/// By bisection, so only a formula that grows with the variable is met.
void SizeSpace::solve(const Derived& axis, Ints& point) const {
  const auto is_free = [&](const std::string& name) { return variable_named_.contains(name); };
  const auto free = std::ranges::find_if(axis.formula.names(), is_free);
  if (free == axis.formula.names().end()) return;
  const int64_t wanted = fixed_[axis.input][axis.axis];
  int64_t& size = point[variable_named_.at(*free)];
  const auto falls_short = [&](int64_t candidate) {
    size = candidate;
    return axis.formula.evaluate(named_sizes(point)).value_or(-1) < wanted;
  };
  const auto candidates = std::views::iota(int64_t{0}, kLargestSolution);
  const auto found = std::ranges::partition_point(candidates, falls_short);
  size = found != candidates.end() ? *found : 1;
}

InputSizes SizeSpace::sizes_at(Ints point) const {
  for (const Derived& axis : derived_) {
    if (axis.is_given) solve(axis, point);
  }
  InputSizes sizes = fixed_;
  for (const auto& [input, axis, variable] : places) {
    const auto& sum = variables[variable].sum;
    sizes[input][axis] = sum ? point[sum->first] + point[sum->second] : point[variable];
  }
  for (const auto& [input, axis, formula, is_given] : derived_) {
    if (!is_given) sizes[input][axis] = formula.evaluate(named_sizes(point)).value_or(1);
  }
  return sizes;
}

void SizeSpace::tie(size_t kept, size_t dropped) {
  variables[kept].is_batch |= variables[dropped].is_batch;
  variables.erase(variables.begin() + static_cast<ptrdiff_t>(dropped));
  const auto renumber = [&](size_t& variable) {
    if (variable == dropped) variable = kept;
    if (variable > dropped) --variable;
  };
  for (Place& place : places) renumber(place.variable);
  for (auto& [name, variable] : variable_named_) renumber(variable);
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
