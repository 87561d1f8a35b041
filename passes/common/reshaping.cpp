#include "passes/common/reshaping.h"

#include <algorithm>

#include "ir/dim_sign.h"

namespace onnx_rewrite::passes {
namespace {

/// The axes of `longer` that are 1 and whose removal leaves `shorter`.
std::optional<Ints> extra_unit_axes(const Dims& longer, const Dims& shorter) {
  Ints axes;
  size_t matched = 0;
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

}  // namespace

bool is_reshaping(const Node* node) {
  return node != nullptr && !node->has_attribute_reference() && node->input(0) != nullptr &&
         (node->is("Reshape") || node->is("Flatten") || node->is("Squeeze") ||
          node->is("Unsqueeze"));
}

bool is_layout(const Node* node) {
  if (node == nullptr || !node->is("Transpose")) return is_reshaping(node);
  return !node->has_attribute_reference() && fact_of(node->input(0)).has_rank() &&
         fact_of(node->output()).has_rank();
}

std::vector<Dims> reshape_targets(const Fact& from, const Dims& to) {
  Dims copying = to;
  for (size_t axis = 0; from.has_rank() && axis < std::min(to.size(), from.dims->size()); ++axis) {
    if ((*from.dims)[axis] == to[axis] && !to[axis].is_constant()) copying[axis] = 0;
  }
  // A size that may be 0 would copy the input's instead, unless it is the input's or is the -1.
  const auto is_safe = [&](size_t axis) {
    const bool is_same =
        from.has_rank() && axis < from.dims->size() && (*from.dims)[axis] == to[axis];
    return is_same || provably_positive(to[axis]);
  };
  bool all_safe = true;
  for (size_t axis = 0; axis < to.size(); ++axis) all_safe = all_safe && is_safe(axis);

  std::vector<Dims> targets;
  for (const Dims& base : {copying, to}) {
    if (all_safe) targets.push_back(base);
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (base[axis].is_constant() && is_safe(axis)) continue;
      // The -1 is found by division, so none of the others may be 0.
      Dims others = to;
      others[axis] = 1;
      if (all_positive(others)) targets.emplace_back(base)[axis] = -1;
    }
  }
  std::ranges::stable_sort(targets, {}, [](const Dims& target) {
    return std::ranges::count(target, false, &Dim::is_constant);
  });
  return targets;
}

std::optional<Ints> constant_target(const Fact& from, const Dims& to) {
  const std::vector<Dims> targets = reshape_targets(from, to);
  return targets.empty() ? std::nullopt : as_constants(targets.front());
}

Value* reshape_to(rewrite::Edit& edit, Value* value, const Dims& sizes) {
  const Fact& from = fact_of(value);
  if (from.dims == sizes) return value;
  if (from.has_rank()) {
    if (const auto axes = extra_unit_axes(sizes, *from.dims)) {
      return edit.add("Unsqueeze", {value}, {{"axes", *axes}});
    }
    if (const auto axes = extra_unit_axes(*from.dims, sizes)) {
      return edit.add("Squeeze", {value}, {{"axes", *axes}});
    }
  }
  if (const auto target = constant_target(from, sizes)) {
    return edit.add("Reshape", {value, edit.ints(*target)});
  }
  for (size_t cut = 0; from.has_rank() && sizes.size() == 2 && cut <= from.dims->size(); ++cut) {
    const std::span<const Dim> dims = *from.dims;
    if (product(dims.first(cut)) == sizes[0] && product(dims.subspan(cut)) == sizes[1]) {
      return edit.add("Flatten", {value}, {{"axis", static_cast<int64_t>(cut)}});
    }
  }
  return nullptr;
}

}  // namespace onnx_rewrite::passes
