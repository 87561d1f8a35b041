// Operators that rearrange, repeat or create elements.

#include <algorithm>

#include "ir/dim_sign.h"
#include "ir/error.h"
#include "shape/parameters.h"
#include "shape/rule.h"

namespace onnx_rewrite::shape {
namespace {

/// The size that one element of a Reshape's target stands for, unless it may be the -1.
std::optional<Dim> target_size(const Node& node, const Dim& wanted, size_t axis) {
  if (provably_le(1, wanted)) return wanted;
  if (!provably_le(0, wanted)) return std::nullopt;
  if (node.get<int64_t>("allowzero", 0) != 0) return wanted;
  // A computed size that happens to be 0 copies the input's, just as a literal 0 does.
  const Fact& data = input(node, 0);
  if (!data.has_rank()) return std::nullopt;
  if (axis >= data.dims->size()) return known_positive(wanted);
  const Dim& copied = (*data.dims)[axis];
  if (wanted == 0 || wanted == copied) return copied;
  return std::nullopt;
}

/// Whether the target, read literally, holds the input's elements and they are more than none.
bool is_literal_target(const Dims& target, const Fact& data) {
  return data.has_rank() && all_positive(*data.dims) &&
         std::ranges::all_of(target, [](const Dim& dim) { return provably_le(0, dim); }) &&
         product(target) == product(*data.dims);
}

Facts reshape(const Node& node) {
  const Fact& data = input(node, 0);
  const auto target =
      node.opset < 5 ? symbolic_parameter(node, "shape") : elements_of(node.input(1));
  if (!target) return {{data.type}};
  Dims dims;
  if (is_literal_target(*target, data)) {
    for (const Dim& size : *target) dims.push_back(known_positive(size));
    return {{data.type, dims}};
  }

  std::vector<size_t> open_axes;
  Dims known;
  for (size_t axis = 0; axis < target->size(); ++axis) {
    const auto size = target_size(node, (*target)[axis], axis);
    dims.push_back(size.value_or(unknown_size(node.output(), axis)));
    if (size) {
      known.push_back(*size);
    } else {
      open_axes.push_back(axis);
    }
  }
  if (!data.has_rank()) return {{data.type, dims}};

  const Dim rest = product(known);
  // A -1 fails beside an empty axis, so there a run that succeeds has a divisor.
  if (open_axes.size() == 1 && rest != 0 &&
      ((*target)[open_axes[0]] == -1 || all_positive(known))) {
    dims[open_axes[0]] = floor_div(product(*data.dims), rest);
  }
  if (all_positive(*data.dims)) std::ranges::transform(dims, dims.begin(), known_positive);
  return {{data.type, dims}};
}

Facts flatten(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank()) return {{data.type, unknown_sizes(node.output(), 2)}};
  // The cut lies between dimensions, so the rank itself is a valid axis.
  const auto axis = node.get<int64_t>("axis", 1);
  if (axis < -data.rank() || axis > data.rank()) return {{data.type}};
  const auto cut = static_cast<size_t>(axis < 0 ? axis + data.rank() : axis);
  const std::span<const Dim> dims = *data.dims;
  return {{data.type, Dims{product(dims.first(cut)), product(dims.subspan(cut))}}};
}

Facts squeeze(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank()) return {{data.type}};
  Dims dims;
  if (!has_parameter(node, "axes")) {
    for (const Dim& dim : *data.dims) {
      if (dim == 1) continue;
      if (!provably_different(dim, 1)) return {{data.type}};
      dims.push_back(dim);
    }
    return {{data.type, dims}};
  }
  const auto listed = constant_parameter(node, "axes");
  // Runtimes disagree on whether an empty list means all axes or none.
  const auto axes =
      listed && !listed->empty() ? normalize_axes(*listed, data.rank()) : std::nullopt;
  if (!axes) return {{data.type}};
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (std::ranges::count(*axes, axis) == 0) dims.push_back((*data.dims)[axis]);
  }
  return {{data.type, dims}};
}

Facts unsqueeze(const Node& node) {
  const Fact& data = input(node, 0);
  const auto listed = constant_parameter(node, "axes");
  if (!data.has_rank() || !listed) return {{data.type}};
  auto axes = normalize_axes(*listed, data.rank() + std::ssize(*listed));
  if (!axes) return {{data.type}};
  std::ranges::sort(*axes);
  Dims dims = *data.dims;
  for (const int64_t axis : *axes) dims.insert(dims.begin() + axis, 1);
  return {{data.type, dims}};
}

Facts transpose(const Node& node) {
  const Fact& data = input(node, 0);
  const Ints* perm = node.find<Ints>("perm");
  if (!data.has_rank()) {
    if (perm == nullptr) return {{data.type}};
    return {{data.type, unknown_sizes(node.output(), perm->size())}};
  }
  if (perm == nullptr) return {{data.type, Dims(data.dims->rbegin(), data.dims->rend())}};
  if (std::ssize(*perm) != data.rank() || normalize_axes(*perm, data.rank()) != *perm) {
    return {{data.type}};
  }
  Dims dims;
  for (const int64_t axis : *perm) dims.push_back((*data.dims)[axis]);
  return {{data.type, dims}};
}

Facts expand(const Node& node) {
  const Fact& data = input(node, 0);
  auto target = elements_of(node.input(1));
  if (!data.has_rank() || !target) return {{data.type}};
  Dims dims = broadcast(*data.dims, *target, node.output());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!provably_le(0, dims[axis])) dims[axis] = unknown_size(node.output(), axis);
  }
  return {{data.type, dims}};
}

Facts tile(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank() || node.opset < 6) return {{data.type}};
  const Dims* repeats = input(node, 1).integers();
  Dims dims = unknown_sizes(node.output(), data.dims->size());
  for (size_t axis = 0; repeats != nullptr && axis < std::min(dims.size(), repeats->size());
       ++axis) {
    if (provably_le(0, (*repeats)[axis])) dims[axis] = (*data.dims)[axis] * (*repeats)[axis];
  }
  return {{data.type, dims}};
}

Facts concat(const Node& node) {
  const Fact& first = input(node, 0);
  const auto has_rank = [](const Value* value) { return fact_of(value).has_rank(); };
  if (node.inputs().empty() || !std::ranges::all_of(node.inputs(), has_rank)) return {};
  const auto along = normalize_axis(node.get<int64_t>("axis", 1), first.rank());
  if (!along) return {{first.type}};

  Dims dims = *first.dims;
  dims[*along] = 0;
  for (const Value* value : node.inputs()) {
    const Dims& part = *fact_of(value).dims;
    if (part.size() != dims.size()) return {{first.type}};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      // The other sizes agree or the run fails, so the best known of them serves.
      const bool is_better = !dims[axis].is_constant() &&
                             (part[axis].is_constant() || (!depends_only_on_inputs(dims[axis]) &&
                                                           depends_only_on_inputs(part[axis])));
      if (axis == *along) {
        dims[axis] = dims[axis] + part[axis];
      } else if (is_better) {
        dims[axis] = part[axis];
      }
    }
  }
  return {{first.type, dims}};
}

Facts pad(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank()) return {{data.type}};
  const auto amounts = pad_amounts(node);
  const auto is_absurd = [](const Dim& amount) { return provably_le(amount, -kMaxAxisSize - 1); };
  if (amounts && std::ranges::any_of(*amounts, is_absurd))
    fail(node, "it cuts off more than there is");
  const size_t rank = data.dims->size();
  Dims dims = unknown_sizes(node.output(), rank);
  for (size_t axis = 0; amounts && axis < rank; ++axis) {
    dims[axis] = (*data.dims)[axis] + (*amounts)[axis] + (*amounts)[rank + axis];
  }
  return {{data.type, dims}};
}

Facts depth_to_space(const Node& node) {
  const Fact& data = input(node, 0);
  const Dim block = node.get<int64_t>("blocksize");
  if (!data.has_rank() || data.rank() != 4) return {};
  const Dims& in = *data.dims;
  if (node.is("DepthToSpace")) {
    return {
        {data.type, Dims{in[0], floor_div(in[1], block * block), in[2] * block, in[3] * block}}};
  }
  const auto shrink = [&](const Dim& size) {
    return provably_le(1, size) ? known_positive(floor_div(size, block)) : floor_div(size, block);
  };
  return {{data.type, Dims{in[0], in[1] * block * block, shrink(in[2]), shrink(in[3])}}};
}

Facts shape_of(const Node& node) {
  const Fact& data = input(node, 0);
  if (!data.has_rank()) {
    return {
        {.type = DataType::Int64, .dims = unknown_sizes(node.output(), 1), .range = {.low = 0}}};
  }
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + data.rank() : axis, 0, data.rank());
  };
  const int64_t start = clamp(node.get<int64_t>("start", 0));
  const int64_t end = std::max(start, clamp(node.get<int64_t>("end", data.rank())));
  return {{.type = DataType::Int64,
           .dims = Dims{end - start},
           .contents = Dims(data.dims->begin() + start, data.dims->begin() + end)}};
}

Facts size_of(const Node& node) {
  Fact size = {.type = DataType::Int64, .dims = Dims{}, .range = {.low = 0}};
  if (input(node, 0).has_rank()) size.contents = Dims{product(*input(node, 0).dims)};
  return {size};
}

Facts constant_of_shape(const Node& node) {
  const auto* fill = node.find<Tensor>("value");
  return {
      {fill != nullptr ? fill->type() : DataType::Float, sizes_from(node.input(0), node.output())}};
}

Facts range(const Node& node) {
  Fact result = {input(node, 0).type, unknown_sizes(node.output(), 1)};
  Dims operands;
  for (size_t index = 0; index < 3; ++index) {
    const Dims* contents = input(node, index).integers();
    if (contents == nullptr || contents->size() != 1) return {result};
    operands.push_back(contents->front());
  }
  const Dim span = operands[1] - operands[0];
  if (provably_le(1, operands[2])) result.dims = Dims{max(ceil_div(span, operands[2]), 0)};
  if (provably_le(operands[2], -1)) result.dims = Dims{max(ceil_div(-span, -operands[2]), 0)};
  return {result};
}

}  // namespace

void add_layout_rules(RuleTable& table) {
  table.insert({{"Reshape", reshape},
                {"Flatten", flatten},
                {"Squeeze", squeeze},
                {"Unsqueeze", unsqueeze},
                {"Transpose", transpose},
                {"Expand", expand},
                {"Tile", tile},
                {"Concat", concat},
                {"Pad", pad},
                {"DepthToSpace", depth_to_space},
                {"SpaceToDepth", depth_to_space},
                {"Shape", shape_of},
                {"Size", size_of},
                {"ConstantOfShape", constant_of_shape},
                {"Range", range}});
}

}  // namespace onnx_rewrite::shape
