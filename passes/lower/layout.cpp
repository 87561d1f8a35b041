// Lowerings of the operators that arrange elements.

#include <algorithm>

#include "passes/common/integers_between.h"
#include "passes/common/reshaping.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "schema/traits.h"
#include "shape/parameters.h"
#include "shape/rule.h"

namespace onnx_rewrite::passes::lowering {
namespace {

std::optional<size_t> axis_of(const Node& node) {
  const Fact& data = fact_of(node.input(0));
  if (!data.has_rank()) return std::nullopt;
  return shape::normalize_axis(node.get<int64_t>("axis", 0), data.rank());
}

bool has_plain_target(const Node& node, const Ints& target) {
  return node.is("Reshape") && node.attributes.empty() && node.input(1) != nullptr &&
         node.input(1)->is_constant() && identical(*node.input(1)->data, Tensor::list(target));
}

/// A constant that holds one number.
Value* filled(Builder& build, Value* number, const Ints& sizes) {
  if (element_count(sizes) > kMaxTableSize) {
    build.refuse("its constant would be too large");
    return number;
  }
  return build.add("Tile", {build.reshape(number, Dims(sizes.size(), 1)), build.ints(sizes)});
}

/// Whether a node that reads a tensor of these sizes gives the same if the tensor has lost the
/// axes among them that turn out to be 1.
bool ignores_unit_axes(const Use& use, const Dims& sizes) {
  const Node& reader = *use.node;
  if (reader.has_attribute_reference() || reader.opset < 7) return false;
  if (reader.is("Reshape")) {
    const Dims* target = fact_of(reader.input(1)).integers();
    const auto copies_no_size = [](const Dim& size) { return provably_different(size, 0); };
    return use.index == 0 && target != nullptr && std::ranges::all_of(*target, copies_no_size);
  }
  // Broadcasting puts a first axis back, if another operand has one there.
  const auto is_no_one = [](const Dim& size) { return provably_different(size, 1); };
  const auto is_as_long = [&](const Value* operand) {
    return fact_of(operand).has_rank() && fact_of(operand).dims->size() >= sizes.size();
  };
  return schema::has_trait(reader, schema::kBroadcasting) &&
         std::ranges::all_of(std::span(sizes).subspan(1), is_no_one) &&
         std::ranges::any_of(reader.inputs(), is_as_long);
}

}  // namespace

Outcome squeeze_listed_axes(Node& node, Rewriter& rewriter) {
  if (shape::has_parameter(node, "axes")) return {};
  const Fact& data = fact_of(node.input(0));
  if (!data.has_rank()) return declined("its rank is unknown");
  Ints axes;
  Dims rest;
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if ((*data.dims)[axis] == 1) {
      axes.push_back(axis);
    } else {
      rest.push_back((*data.dims)[axis]);
    }
  }
  Builder build(rewriter, node);
  Value* squeezed = node.input(0);
  if (!axes.empty()) squeezed = build.add("Squeeze", {squeezed}, {{"axes", axes}});
  if (std::ranges::all_of(rest, [](const Dim& size) { return provably_different(size, 1); })) {
    return build.replace(squeezed);
  }
  // The rank of its result depends on the input, so only its readers can be replaced, one by one.
  const std::vector<Use> uses = node.output()->uses();
  const auto is_replaceable = [&](const Use& use) {
    return &use.node->graph() == &node.graph() && ignores_unit_axes(use, rest);
  };
  if (uses.empty() || !std::ranges::all_of(uses, is_replaceable)) {
    return declined("a dynamic axis may be 1");
  }
  const Node& reader = *uses.front().node;
  Values inputs = reader.inputs();
  std::ranges::replace(inputs, node.output(), squeezed);
  build.substitute(reader.output(), build.add_like(reader, inputs).output());
  return build.commit();
}

Outcome layout_by_reshape(Node& node, Rewriter& rewriter) {
  const Fact& result = fact_of(node.output());
  if (!result.has_rank()) return declined("its rank is unknown");
  const auto target = constant_target(fact_of(node.input(0)), *result.dims);
  if (!target) return declined("too many sizes are dynamic");
  if (has_plain_target(node, *target)) return {};
  Builder build(rewriter, node);
  return build.replace(build.add("Reshape", {node.input(0), build.ints(*target)}));
}

Outcome transpose_by_swaps(Node& node, Rewriter& rewriter) {
  const Fact& data = fact_of(node.input(0));
  if (!data.has_rank()) return declined("its rank is unknown");
  Ints current = integers_between(0, data.rank());
  const Ints order = node.get<Ints>("perm", Ints(current.rbegin(), current.rend()));
  if (!std::ranges::is_permutation(order, current)) return {};

  Builder build(rewriter, node);
  Value* value = node.input(0);
  for (size_t axis = 0; axis < order.size(); ++axis) {
    const auto source =
        static_cast<size_t>(std::ranges::find(current, order[axis]) - current.begin());
    value = build.swap_axes(value, axis, source);
    std::swap(current[axis], current[source]);
  }
  if (build.new_nodes().size() == 1 && node.find<Ints>("perm") != nullptr) return {};
  return build.replace(value);
}

Outcome split_by_slices(Node& node, Rewriter& rewriter) {
  const auto axis = axis_of(node);
  if (!axis) return declined("its rank is unknown");
  Builder build(rewriter, node);
  Values parts;
  int64_t start = 0;
  for (const Value* part : node.outputs()) {
    const Fact& fact = fact_of(part);
    const auto size = fact.has_rank() ? (*fact.dims)[*axis].constant() : std::nullopt;
    if (!size) return declined("the size of a part is not constant");
    parts.push_back(build.slice(node.input(0), *axis, start, start + *size));
    start += *size;
  }
  return build.replace(parts);
}

Outcome concat_on_first_axis(Node& node, Rewriter& rewriter) {
  const auto axis = axis_of(node);
  if (!axis) return declined("its rank is unknown");
  Builder build(rewriter, node);
  Values parts = node.inputs();
  if (fact_of(parts[0]).rank() == 1) {
    for (Value*& part : parts) part = build.add("Reshape", {part, build.ints({-1, 1})});
    return build.replace(build.add("Reshape", {build.concat(parts, 0), build.ints({-1})}));
  }
  if (*axis == 0) return {};
  for (Value*& part : parts) part = build.swap_axes(part, 0, *axis);
  return build.replace(build.swap_axes(build.concat(parts, 0), 0, *axis));
}

Outcome pad_by_concat(Node& node, Rewriter& rewriter) {
  if (node.get<std::string>("mode", "constant") != "constant") return {};
  const auto amounts = shape::pad_amounts(node);
  const auto pads = amounts ? as_constants(*amounts) : std::nullopt;
  auto sizes = solid_sizes(node.input(0));
  if (!pads || !sizes || !solid_sizes(node.output())) return declined("its sizes are not constant");
  Value* given = shape::parameter_input(node, "value");
  if (given != nullptr && (!given->is_constant() || given->data->count() != 1)) {
    return declined("its value is not constant");
  }

  Builder build(rewriter, node);
  Value* value = node.input(0);
  Value* number =
      given != nullptr ? given : build.scalar(node.get<float>("value", 0), fact_of(value).type);
  for (size_t axis = 0; axis < sizes->size(); ++axis) {
    const int64_t front = (*pads)[axis];
    const int64_t back = (*pads)[axis + sizes->size()];
    const int64_t size = (*sizes)[axis];
    if (front < 0 || back < 0) {
      value = build.slice(value, axis, std::max<int64_t>(-front, 0), std::min(size, size + back));
    }
    const auto margin = [&](int64_t amount) {
      (*sizes)[axis] = amount;
      return filled(build, number, *sizes);
    };
    Values parts = {value};
    if (front > 0) parts.insert(parts.begin(), margin(front));
    if (back > 0) parts.push_back(margin(back));
    value = build.concat(parts, axis);
    (*sizes)[axis] = front + size + back;
  }
  return build.replace(value);
}

Outcome expand_by_product(Node& node, Rewriter& rewriter) {
  const Fact& data = fact_of(node.input(0));
  const Fact& result = fact_of(node.output());
  if (!data.has_rank() || !result.has_rank()) return declined("its rank is unknown");
  Dims own = *data.dims;
  own.insert(own.begin(), result.dims->size() - own.size(), 1);
  Dims stretch = *result.dims;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] == stretch[axis]) stretch[axis] = 1;
  }
  const auto sizes = as_constants(stretch);
  if (!sizes) return declined("it stretches to a dynamic size");
  Builder build(rewriter, node);
  Value* ones = filled(build, build.scalar(1, data.type), *sizes);
  return build.replace(build.add("Mul", {node.input(0), ones}));
}

Outcome broadcast_at_one_rank(Node& node, Rewriter& rewriter) {
  const Fact& result = fact_of(node.output());
  if (!result.has_rank()) return declined("its rank is unknown");
  if (node.opset < 7) return declined("it broadcasts in the old way");
  const size_t rank = std::max<size_t>(result.dims->size(), 2);
  Builder build(rewriter, node);
  Values operands = node.inputs();
  for (Value*& operand : operands) {
    if (!fact_of(operand).has_rank()) return declined("its rank is unknown");
    Dims sizes = *fact_of(operand).dims;
    sizes.insert(sizes.begin(), rank - std::min(rank, sizes.size()), 1);
    operand = build.reshape(operand, sizes);
  }
  if (operands == node.inputs()) return {};
  return build.replace(build.reshape(build.add_like(node, operands).output(), *result.dims));
}

}  // namespace onnx_rewrite::passes::lowering
