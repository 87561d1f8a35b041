#pragma once

#include <optional>
#include <string_view>

#include "ir/fact.h"
#include "schema/traits.h"

namespace onnx_rewrite::shape {

// A *parameter* is an attribute, or the input that took its place in a later opset. It goes by
// the attribute's name: "axes", "pads", "split".

using schema::MovedAttribute;

/// Those that are inputs at this opset, in the order of the inputs.
std::vector<MovedAttribute> moved_attributes(std::string_view op_type, int opset);
/// The input that holds the parameter, if it has moved and is given.
Value* parameter_input(const Node& node, std::string_view name);

bool has_parameter(const Node& node, std::string_view name);
/// Nothing if the parameter is absent or its contents are unknown.
std::optional<Dims> symbolic_parameter(const Node& node, std::string_view name);
/// Nothing if the parameter is absent or not constant.
std::optional<Ints> constant_parameter(const Node& node, std::string_view name);

/// Counts a negative axis from the end. Nothing if it is out of range.
std::optional<size_t> normalize_axis(int64_t axis, int64_t rank);
/// Nothing if one is out of range or repeated.
std::optional<Ints> normalize_axes(const Ints& axes, int64_t rank);

/// One axis of a Slice, with its bounds clamped to the axis and counted from the front.
struct SlicedAxis {
  size_t axis;
  int64_t step;
  /// Nothing where the sign of a bound is unknown.
  std::optional<Dim> start;
  std::optional<Dim> end;
};

/// Nothing unless the rank, the axes and the steps are known.
std::optional<std::vector<SlicedAxis>> sliced_axes(const Node& slice);
/// A Pad's amounts for every axis, all fronts and then all backs.
std::optional<Dims> pad_amounts(const Node& pad);
/// The axes that a reduction removes, sorted and counted from the front.
std::optional<Ints> reduced_axes(const Node& reduction);

}  // namespace onnx_rewrite::shape
