// Lowerings into Gather, the one way to move elements that every runtime has. The indices come
// from running the operator on a probe, so each mode and attribute means what the evaluator says.

#include <algorithm>
#include <numeric>

#include "eval/evaluator.h"
#include "ir/error.h"
#include "ops/convert.h"
#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// Up to this many indices, one Gather over merged axes is preferred to two Transposes.
constexpr int64_t kMaxMergedIndices = int64_t{1} << 16;
/// Floats hold every index up to here.
constexpr int64_t kMaxFloatIndex = int64_t{1} << 24;

/// Runs a node like `model`; nothing if that fails.
std::optional<Tensor> run_like(const Node& model, const Attributes& attributes,
                               const Data& inputs) {
  Graph scratch(std::make_shared<Id>(0), model.graph().opsets());
  Values arguments;
  for (const Datum& input : inputs) {
    arguments.push_back(std::holds_alternative<Tensor>(input) ? &scratch.add_input("x", {})
                                                              : nullptr);
  }
  Node& node = scratch.add_node(model.op_type, arguments);
  node.attributes = attributes;
  scratch.add_result(node);
  try {
    return std::get<Tensor>(eval::run_operator(node, inputs).front()).load();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// One term of a weighted sum: for each position of the result, a position of the source.
struct Tap {
  Ints indices;
  /// Empty if all are 1.
  std::vector<double> weights = {};
};

using Taps = std::vector<Tap>;

Tap mapping(int64_t count, const std::function<int64_t(int64_t)>& source_of) {
  Tap tap = {integers_between(0, count)};
  for (int64_t& index : tap.indices) index = source_of(index);
  return tap;
}

int64_t floor_mod(int64_t dividend, int64_t divisor) {
  return (dividend % divisor + divisor) % divisor;
}

std::optional<Taps> slice_taps(const Node& node, size_t axis, int64_t to) {
  const auto sliced = shape::sliced_axes(node);
  if (!sliced) return std::nullopt;
  const auto own = std::ranges::find(*sliced, axis, &shape::SlicedAxis::axis);
  if (own == sliced->end()) return Taps{{integers_between(0, to)}};
  if (!own->start || !own->start->is_constant()) return std::nullopt;
  return Taps{mapping(to, [&](int64_t at) { return own->start->offset() + at * own->step; })};
}

std::optional<Taps> pad_taps(const Node& node, size_t axis, int64_t from, int64_t to) {
  const auto amounts = shape::pad_amounts(node);
  const auto pads = amounts ? as_constants(*amounts) : std::nullopt;
  const auto mode = node.get<std::string>("mode", "constant");
  if (!pads || mode == "constant" || std::ranges::min(*pads) < 0) return std::nullopt;
  return Taps{mapping(to, [&](int64_t at) {
    const int64_t source = at - (*pads)[axis];
    if (mode == "wrap") return floor_mod(source, from);
    if (mode == "edge" || from == 1) return std::clamp<int64_t>(source, 0, from - 1);
    const int64_t phase = floor_mod(source, 2 * from - 2);
    return std::min(phase, 2 * from - 2 - phase);
  })};
}

/// The scale of each axis: none if sizes are given instead, and nothing if they are not known.
std::optional<std::vector<double>> resize_scales(const Node& node) {
  if (const auto* scales = node.find<Floats>("scales")) return {{scales->begin(), scales->end()}};
  const Value* given = node.input(node.is("Resize") && node.opset >= 11 ? 2 : 1);
  if (given != nullptr && !given->is_constant()) return std::nullopt;
  auto listed = given != nullptr ? ops::to_doubles(*given->data) : std::vector<double>();
  const auto* axes = node.find<Ints>("axes");
  if (listed.empty() || axes == nullptr) return listed;
  const int64_t rank = fact_of(node.input(0)).rank();
  const auto normal = shape::normalize_axes(*axes, rank);
  if (!normal || normal->size() != listed.size()) return std::nullopt;
  std::vector<double> scales(static_cast<size_t>(rank), 1);
  for (size_t at = 0; at < listed.size(); ++at) scales[(*normal)[at]] = listed[at];
  return scales;
}

/// Each row of `matrix` says how much of each source a position of the result takes.
Taps taps_of(const Tensor& matrix) {
  const auto rows = static_cast<size_t>(matrix.sizes()[0]);
  const auto columns = static_cast<size_t>(matrix.sizes()[1]);
  Taps taps;
  for (size_t row = 0; row < rows; ++row) {
    size_t used = 0;
    for (size_t column = 0; column < columns; ++column) {
      const float weight = matrix.data<float>()[row * columns + column];
      if (weight == 0) continue;
      if (used == taps.size()) taps.push_back({Ints(rows, -1), std::vector<double>(rows)});
      taps[used].indices[row] = static_cast<int64_t>(column);
      taps[used++].weights[row] = weight;
    }
  }
  for (Tap& tap : taps) {
    // An unused tap reads what the first does, so that no other element's NaN gets in.
    for (size_t row = 0; row < rows; ++row) {
      if (tap.indices[row] < 0) tap.indices[row] = std::max<int64_t>(taps[0].indices[row], 0);
    }
    if (std::ranges::count(tap.weights, 1.0) == std::ssize(tap.weights)) tap.weights.clear();
  }
  return taps;
}

std::optional<Taps> resize_taps(const Node& node, size_t axis, int64_t from, int64_t to) {
  const auto scales = resize_scales(node);
  if (!scales || (!scales->empty() && axis >= scales->size()) ||
      from * std::max(from, to) > 4 * kMaxTableSize) {
    return std::nullopt;
  }
  // If the size is rounded, older releases of the standard put the last corner elsewhere.
  const bool is_rounded =
      !scales->empty() && (*scales)[axis] * static_cast<double>(from) != static_cast<double>(to);
  if (is_rounded &&
      node.get<std::string>("coordinate_transformation_mode", "") == "align_corners") {
    return std::nullopt;
  }
  Tensor identity = Tensor::zeros(DataType::Float, {from, from});
  for (int64_t at = 0; at < from; ++at) identity.mutable_data<float>()[at * from + at] = 1;

  Attributes attributes = node.attributes;
  erase_attribute(attributes, "axes");
  Data inputs = {identity};
  if (node.is("Resize") && node.opset >= 11) inputs.emplace_back(Tensor::list(Floats()));
  const Floats own = scales->empty() ? Floats() : Floats{static_cast<float>((*scales)[axis]), 1};
  if (node.opset < 9) {
    set_attribute(attributes, "scales", own);
  } else {
    inputs.emplace_back(Tensor::list(own));
  }
  if (scales->empty()) inputs.emplace_back(Tensor::list(Ints{to, from}));
  const auto matrix = run_like(node, attributes, inputs);
  if (!matrix || matrix->sizes() != Ints{to, from}) return std::nullopt;
  return taps_of(*matrix);
}

/// Whether each axis of the result depends on the same axis of the input alone.
bool is_separable(const Node& node) {
  const auto transformation = node.get<std::string>("coordinate_transformation_mode", "");
  return node.get<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch" &&
         !transformation.starts_with("tf_");
}

bool leaves_axis_alone(const Node& node, size_t axis) {
  if ((*fact_of(node.input(0)).dims)[axis] != (*fact_of(node.output()).dims)[axis]) return false;
  if (node.is("Slice")) {
    const auto sliced = shape::sliced_axes(node);
    return sliced && std::ranges::none_of(*sliced, [&](const shape::SlicedAxis& own) {
             return own.axis == axis && own.step < 0;
           });
  }
  if (node.is("Pad")) {
    const auto amounts = shape::pad_amounts(node);
    return amounts && (*amounts)[axis] == 0;
  }
  if (node.is("Tile")) return true;
  const auto scales = resize_scales(node);
  return scales && (scales->empty() || (axis < scales->size() && (*scales)[axis] == 1));
}

std::optional<Taps> taps_along(const Node& node, size_t axis) {
  const auto from = (*fact_of(node.input(0)).dims)[axis].constant();
  const auto to = (*fact_of(node.output()).dims)[axis].constant();
  if (!from || !to || std::min(*from, *to) < 1 || std::max(*from, *to) > kMaxTableSize) {
    return std::nullopt;
  }
  if (node.is("Slice")) return slice_taps(node, axis, *to);
  if (node.is("Pad")) return pad_taps(node, axis, *from, *to);
  if (node.is("Tile")) return Taps{mapping(*to, [&](int64_t at) { return at % *from; })};
  return resize_taps(node, axis, *from, *to);
}

/// A tensor of these sizes that holds each element's own position.
Value* positions(Builder& build, const Ints& sizes, int64_t first) {
  std::vector<double> elements(static_cast<size_t>(element_count(sizes)));
  std::iota(elements.begin(), elements.end(), static_cast<double>(first));
  return build.table(sizes, elements, DataType::Float);
}

}  // namespace

Outcome resample_by_gathers(Node& node, Rewriter& rewriter) {
  const Fact& data = fact_of(node.input(0));
  const Fact& result = fact_of(node.output());
  if (!data.has_rank() || !result.has_rank() || data.rank() != result.rank()) {
    return declined("its rank is unknown");
  }
  if (!is_separable(node)) return declined("its axes depend on each other");
  Builder build(rewriter, node);
  Value* value = node.input(0);
  // The last axes first, while the tensor that an enlargement transposes is small.
  for (size_t axis = data.dims->size(); axis-- > 0;) {
    if (leaves_axis_alone(node, axis)) continue;
    const auto taps = taps_along(node, axis);
    if (!taps || taps->empty()) return declined("the positions that it reads are not constant");
    Value* sum = nullptr;
    for (const Tap& tap : *taps) {
      Value* term = build.gather(value, axis, tap.indices);
      if (!tap.weights.empty()) {
        if (!is_float(data.type)) return declined("it would blend integers");
        Ints sizes(data.dims->size(), 1);
        sizes[axis] = std::ssize(tap.weights);
        term = build.add("Mul", {term, build.table(sizes, tap.weights, data.type)});
      }
      sum = sum != nullptr ? build.add("Add", {sum, term}) : term;
    }
    value = sum;
  }
  return build.replace(value);
}

Outcome gather_on_first_axis(Node& node, Rewriter& rewriter) {
  Value* data = node.input(0);
  Value* indices = node.input(1);
  const auto sizes = solid_sizes(data);
  const auto index_sizes = solid_sizes(indices);
  if (!sizes || !index_sizes || !solid_sizes(node.output()))
    return declined("its sizes are not constant");
  const auto axis = shape::normalize_axis(node.get<int64_t>("axis", 0), std::ssize(*sizes));
  if (!axis || node.get<int64_t>("axis", 0) == 0) return {};
  const int64_t outer = element_count(std::span(*sizes).first(*axis));
  const int64_t size = (*sizes)[*axis];
  const int64_t inner = element_count(std::span(*sizes).subspan(*axis + 1));
  const int64_t count = element_count(*index_sizes);

  Builder build(rewriter, node);
  Value* picked = nullptr;
  // Some runtimes hold indices in floats.
  if (indices->is_constant() && count <= kMaxMergedIndices / outer &&
      outer * size <= kMaxFloatIndex) {
    const Ints own = ops::to_ints(*indices->data);
    if (std::ranges::min(own) < -size || std::ranges::max(own) >= size) return {};
    const Tap rows = mapping(outer * count, [&](int64_t at) {
      return at / count * size + floor_mod(own[at % count], size);
    });
    picked = build.gather(build.reshape(data, {outer * size, inner}), 0, rows.indices);
  } else {
    Value* front = build.swap_axes(build.reshape(data, {outer, size, inner}), 0, 1);
    picked = build.swap_axes(build.add("Gather", {front, build.reshape(indices, {count})}), 0, 1);
  }
  return build.replace(build.reshape(picked, *fact_of(node.output()).dims));
}

Outcome move_by_flat_gather(Node& node, Rewriter& rewriter) {
  const auto sizes = solid_sizes(node.input(0));
  const auto result = solid_sizes(node.output());
  if (!sizes || !result) return declined("its sizes are not constant");
  const int64_t count = element_count(*sizes);
  if (std::max(count, element_count(*result)) > kMaxTableSize) {
    return declined("its table would be too large");
  }
  Data inputs = {Tensor::of(*sizes, integers_between(0, count))};
  for (const Value* parameter : std::span(node.inputs()).subspan(1)) {
    if (parameter == nullptr || !parameter->is_constant()) {
      return declined("the positions that it reads are not constant");
    }
    inputs.emplace_back(parameter->data->load());
  }
  const auto moved = run_like(node, node.attributes, inputs);
  if (!moved) return declined("it cannot be evaluated");
  Builder build(rewriter, node);
  Value* picked = build.gather(build.reshape(node.input(0), {count, 1}), 0, ops::to_ints(*moved));
  return build.replace(build.reshape(picked, as_dims(*result)));
}

// Arithmetic would not do: the side that is not chosen is often infinite.
Outcome select_by_gather(Node& node, Rewriter& rewriter) {
  const auto chosen = solid_sizes(node.input(1));
  const auto other = solid_sizes(node.input(2));
  const auto result = solid_sizes(node.output());
  if (!chosen || !other || !result) return declined("its sizes are not constant");
  const int64_t chosen_count = element_count(*chosen);
  const int64_t other_count = element_count(*other);
  static_assert(2 * kMaxTableSize <= kMaxFloatIndex);
  if (std::max(chosen_count, other_count) > kMaxTableSize ||
      (node.input(0)->is_constant() && element_count(*result) > kMaxTableSize)) {
    return declined("its table would be too large");
  }

  Builder build(rewriter, node);
  Value* pool = build.concat({build.reshape(node.input(2), {other_count, 1}),
                              build.reshape(node.input(1), {chosen_count, 1})},
                             0);
  Value* base = positions(build, *other, 0);
  Value* shift = build.add("Sub", {positions(build, *chosen, other_count), base});
  Value* index = build.add("Mul", {build.cast(node.input(0), DataType::Float), shift});
  index = build.whole_numbers(build.add("Add", {index, base}), DataType::Int32);
  Value* picked = build.add("Gather", {pool, build.reshape(index, {element_count(*result)})});
  return build.replace(build.reshape(picked, as_dims(*result)));
}

}  // namespace onnx_rewrite::passes::lowering
