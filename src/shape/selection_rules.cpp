// Operators that pick or reduce elements.

#include <algorithm>

#include "schema/traits.h"
#include "shape/parameters.h"
#include "shape/rule.h"

namespace onnx_rewrite::shape {
namespace {

Facts slice(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank()) return {{data.type}};
  Dims dims = *data.dims;
  const auto cuts = sliced_axes(node);
  if (!cuts) {
    const auto listed = constant_parameter(node, "axes");
    const auto axes = listed ? normalize_axes(*listed, data.rank()) : std::nullopt;
    if (!axes) return {{data.type, unknown_sizes(node.output(), dims.size())}};
    for (const int64_t axis : *axes) dims[axis] = unknown_size(node.output(), axis);
    return {{data.type, dims}};
  }
  for (const SlicedAxis& cut : *cuts) {
    if (cut.start && cut.end) {
      const Dim sign = cut.step > 0 ? 1 : -1;
      dims[cut.axis] = ceil_div(max((*cut.end - *cut.start) * sign, 0), sign * cut.step);
    } else {
      dims[cut.axis] = unknown_size(node.output(), cut.axis);
    }
  }
  return {{data.type, dims}};
}

Facts split(const Node& node) {
  const Fact& data = input(node, 0);
  Facts parts(node.outputs().size(), {data.type});
  if (!data.has_rank() || parts.empty()) return parts;
  const auto axis = normalize_axis(node.get<int64_t>("axis", 0), data.rank());
  if (!axis) return parts;

  const Dim& total = (*data.dims)[*axis];
  const int64_t count = std::ssize(parts);
  std::optional<Dims> sizes = symbolic_parameter(node, "split");
  if (!has_parameter(node, "split") && node.inputs().size() == 1) {
    const Dim chunk = node.opset >= 18 ? ceil_div(total, count) : floor_div(total, count);
    sizes = Dims(parts.size(), provably_le(1, total) ? known_positive(chunk) : chunk);
    if (node.opset >= 18) sizes->back() = total - chunk * (count - 1);
  }
  for (size_t index = 0; index < parts.size(); ++index) {
    parts[index].dims = data.dims;
    const bool known = sizes && sizes->size() == parts.size();
    (*parts[index].dims)[*axis] = known ? (*sizes)[index] : unknown_size(node.output(index), *axis);
  }
  return parts;
}

Facts gather(const Node& node) {
  const Fact& data = input(node, 0);
  const Fact& indices = input(node, 1);
  if (!data.has_rank() || !indices.has_rank()) return {{data.type}};
  const auto axis = normalize_axis(node.get<int64_t>("axis", 0), data.rank());
  if (!axis) return {{data.type}};
  Dims dims = *data.dims;
  const auto at = dims.erase(dims.begin() + static_cast<ptrdiff_t>(*axis));
  dims.insert(at, indices.dims->begin(), indices.dims->end());
  return {{data.type, dims}};
}

Facts gather_elements(const Node& node) {
  return {{input(node, 0).type, input(node, 1).dims}};
}

Facts non_zero(const Node& node) {
  Fact result = {DataType::Int64, unknown_sizes(node.output(), 2)};
  // Runtimes disagree on the rows for a scalar.
  const Fact& data = input(node, 0);
  if (data.has_rank() && data.rank() > 0) result.dims->front() = data.rank();
  return {result};
}

Facts top_k(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank()) return {};
  const auto axis = normalize_axis(node.get<int64_t>("axis", -1), data.rank());
  if (!axis) return {};
  const auto k = symbolic_parameter(node, "k");
  const bool known = k && k->size() == 1 && provably_le(0, k->front());
  Dims dims = *data.dims;
  dims[*axis] =
      known ? k->front() : unknown_size(node.output(node.output() == nullptr ? 1 : 0), *axis);
  return {{data.type, dims}, {DataType::Int64, dims}};
}

Dims without_axes(const Node& node, const Dims& dims, const Ints& axes) {
  const bool keeps = node.get<int64_t>("keepdims", 1) != 0;
  Dims rest;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      rest.push_back(dims[axis]);
    } else if (keeps) {
      rest.emplace_back(1);
    }
  }
  return rest;
}

Facts reduce(const Node& node) {
  const Fact& data = input(node, 0);
  if (const auto axes = reduced_axes(node))
    return {{data.type, without_axes(node, *data.dims, *axes)}};
  // With no axes at all, the result is a scalar whatever the rank.
  const bool to_scalar = !has_parameter(node, "axes") && node.get<int64_t>("keepdims", 1) == 0 &&
                         node.get<int64_t>("noop_with_empty_axes", 0) == 0;
  return {to_scalar ? Fact{data.type, Dims{}} : Fact{data.type}};
}

Facts arg_extremum(const Node& node) {
  const Fact& data = input(node, 0);
  const auto axes =
      data.has_rank() ? normalize_axes({node.get<int64_t>("axis", 0)}, data.rank()) : std::nullopt;
  if (!axes) return {{DataType::Int64}};
  return {{DataType::Int64, without_axes(node, *data.dims, *axes)}};
}

}  // namespace

void add_selection_rules(RuleTable& table) {
  for (const std::string_view op : schema::operators_with(schema::kReduction)) {
    table[op] = reduce;
  }
  table.insert({{"Slice", slice},
                {"Split", split},
                {"Gather", gather},
                {"GatherElements", gather_elements},
                {"NonZero", non_zero},
                {"TopK", top_k},
                {"ArgMax", arg_extremum},
                {"ArgMin", arg_extremum}});
}

}  // namespace onnx_rewrite::shape
