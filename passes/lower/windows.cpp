// Lowerings of convolutions and pools.

#include <algorithm>
#include <utility>

#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"

namespace onnx_rewrite::passes::lowering {
namespace {

struct StaticWindow {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;

  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// Takes only explicit pads into account.
std::optional<StaticWindow> window_of(const Node& node) {
  const auto weight = solid_sizes(node.input(1));
  const bool has_weight = weight && weight->size() > 2;
  const Ints kernel = node.get<Ints>(
      "kernel_shape", has_weight ? Ints(weight->begin() + 2, weight->end()) : Ints());
  const size_t axes = kernel.size();
  const StaticWindow window = {kernel, node.get<Ints>("strides", Ints(axes, 1)),
                               node.get<Ints>("dilations", Ints(axes, 1)),
                               node.get<Ints>("pads", Ints(2 * axes, 0))};
  const auto fits = [&](const Value* value) {
    return fact_of(value).has_rank() && fact_of(value).dims->size() == axes + 2;
  };
  const bool is_valid = axes > 0 && window.strides.size() == axes &&
                        window.dilations.size() == axes && window.pads.size() == 2 * axes;
  return is_valid && fits(node.input(0)) && fits(node.output()) ? std::optional(window)
                                                                : std::nullopt;
}

/// Puts `stride - 1` zeros between the elements along an axis, and as many after the last.
Value* spread(Builder& build, Value* value, Ints& sizes, size_t axis, int64_t stride) {
  if (stride == 1) return value;
  const int64_t outer = element_count(std::span(sizes).first(axis + 1));
  const int64_t inner = element_count(std::span(sizes).subspan(axis + 1));
  value = build.reshape(value, {outer, 1, inner});
  value = build.add("Pad", {value}, {{"pads", Ints{0, 0, 0, 0, stride - 1, 0}}});
  sizes[axis] *= stride;
  return build.reshape(value, as_dims(sizes));
}

/// From [in, out / groups, kernel...] to [out, in / groups, kernel...], mirrored.
Value* weight_for_conv(Builder& build, Value* weight, Ints sizes, int64_t groups) {
  const int64_t taps = element_count(std::span(sizes).subspan(2));
  Ints mirrored = integers_between(0, taps);
  std::ranges::reverse(mirrored);
  weight = build.reshape(weight, {groups, sizes[0] / groups, sizes[1], taps});
  weight = build.swap_axes(build.gather(weight, 3, mirrored), 1, 2);
  sizes[0] = groups * std::exchange(sizes[1], sizes[0] / groups);
  return build.reshape(weight, as_dims(sizes));
}

}  // namespace

Outcome spell_out_window(Node& node, Rewriter& rewriter) {
  const auto auto_pad = node.get<std::string>("auto_pad", "NOTSET");
  if (auto_pad == "NOTSET" && node.find<Ints>("kernel_shape") != nullptr) return {};
  auto window = window_of(node);
  if (!window) return declined("its window is unknown");
  const size_t axes = window->kernel.size();
  for (size_t axis = 0; axis < axes && auto_pad.starts_with("SAME"); ++axis) {
    const Dim& from = (*fact_of(node.input(0)).dims)[axis + 2];
    const Dim& to = (*fact_of(node.output()).dims)[axis + 2];
    const auto total = ((to - 1) * window->strides[axis] + window->extent(axis) - from).constant();
    if (!total) return declined("its padding depends on the size of the input");
    const int64_t amount = std::max<int64_t>(*total, 0);
    window->pads[axis] = auto_pad == "SAME_UPPER" ? amount / 2 : amount - amount / 2;
    window->pads[axis + axes] = amount - window->pads[axis];
  }
  Builder build(rewriter, node);
  const Attributes changes = {
      {"auto_pad", OpaqueAttribute()}, {"kernel_shape", window->kernel}, {"pads", window->pads}};
  return build.replace(build.add_like(node, node.inputs(), changes).outputs());
}

Outcome conv_transpose_by_conv(Node& node, Rewriter& rewriter) {
  const auto window = window_of(node);
  auto sizes = solid_sizes(node.input(0));
  const auto weight_sizes = solid_sizes(node.input(1));
  const auto result = solid_sizes(node.output());
  const auto groups = node.get<int64_t>("group", 1);
  if (!window || !sizes || !weight_sizes || !result || groups < 1 ||
      weight_sizes->size() != sizes->size()) {
    return declined("its sizes are not constant");
  }
  if (node.get<std::string>("auto_pad", "NOTSET").starts_with("SAME") ||
      node.find<Ints>("output_shape") != nullptr) {
    return declined("its padding is not spelled out");
  }

  Builder build(rewriter, node);
  Value* value = node.input(0);
  const size_t axes = window->kernel.size();
  Ints pads(2 * axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    value = spread(build, value, *sizes, axis + 2, window->strides[axis]);
    int64_t& size = (*sizes)[axis + 2];
    const int64_t front = window->extent(axis) - 1 - window->pads[axis];
    const int64_t back = (*result)[axis + 2] + window->extent(axis) - 1 - size - front;
    pads[axis] = std::max<int64_t>(front, 0);
    pads[axis + axes] = std::max<int64_t>(back, 0);
    const int64_t start = pads[axis] - front;
    const int64_t end = size + back - pads[axis + axes];
    if (start >= end) return declined("it crops all of its input");
    if (end - start < size) value = build.slice(value, axis + 2, start, end);
    size = end - start;
  }
  Value* weight = weight_for_conv(build, node.input(1), *weight_sizes, groups);
  return build.replace(build.add("Conv", {value, weight, node.input(2)},
                                 {{"dilations", window->dilations},
                                  {"group", groups},
                                  {"kernel_shape", window->kernel},
                                  {"pads", pads}}));
}

}  // namespace onnx_rewrite::passes::lowering
