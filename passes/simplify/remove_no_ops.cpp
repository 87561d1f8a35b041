#include <algorithm>
#include <unordered_map>

#include "passes/simplify/passes.h"
#include "rewrite/edit.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

const Fact& data_of(const Node& node) {
  return fact_of(node.input(0));
}

bool always(const Node& /*node*/) {
  return true;
}

bool keeps_shape(const Node& node) {
  return same_shape(data_of(node), fact_of(node.output()));
}

bool keeps_type(const Node& node) {
  return data_of(node).type != DataType::Undefined &&
         data_of(node).type == fact_of(node.output()).type;
}

bool has_one_input(const Node& node) {
  return node.inputs().size() == 1;
}

bool has_one_output(const Node& node) {
  return node.outputs().size() == 1;
}

bool is_inference_dropout(const Node& node) {
  const bool is_test = node.opset >= 7 || node.get<int64_t>("is_test", 0) != 0;
  return has_one_output(node) && is_test &&
         (node.input(2) == nullptr || fact_of(node.input(2)).range == Interval{0, 0});
}

/// Moving axes of size 1 among themselves moves no element and changes no size.
bool is_idle_transpose(const Node& node) {
  const Ints* perm = node.find<Ints>("perm");
  if (perm != nullptr && !perm->empty() && std::ranges::is_sorted(*perm)) return true;
  if (!keeps_shape(node)) return false;
  const Dims& dims = *data_of(node).dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const auto source =
        perm != nullptr ? static_cast<size_t>((*perm)[axis]) : dims.size() - 1 - axis;
    if (source != axis && dims[axis] != 1) return false;
  }
  return true;
}

bool is_whole_slice(const Node& node) {
  const auto cuts = keeps_shape(node) ? shape::sliced_axes(node) : std::nullopt;
  return cuts && std::ranges::all_of(*cuts, [&](const shape::SlicedAxis& cut) {
           return cut.step > 0 || (*data_of(node).dims)[cut.axis] == 1;
         });
}

bool is_empty_pad(const Node& node) {
  const auto pads = shape::symbolic_parameter(node, "pads");
  return pads && std::ranges::all_of(*pads, [](const Dim& amount) { return amount == 0; });
}

bool is_whole_gather(const Node& node) {
  const Fact& indices = fact_of(node.input(1));
  if (!keeps_shape(node) || !indices.has_rank() || indices.rank() != 1) return false;
  const Node* counter = node.input(1)->producer();
  if (counter != nullptr && counter->is("Range")) {
    return fact_of(counter->input(0)).contents == Dims{0} &&
           fact_of(counter->input(2)).contents == Dims{1};
  }
  if (!indices.contents) return false;
  for (size_t index = 0; index < indices.contents->size(); ++index) {
    if ((*indices.contents)[index] != static_cast<int64_t>(index)) return false;
  }
  return true;
}

bool is_unit_pool(const Node& node) {
  const auto all_are = [&](std::string_view name, int64_t wanted) {
    const Ints values = node.get<Ints>(name, {});
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  return has_one_output(node) && all_are("kernel_shape", 1) && all_are("strides", 1) &&
         all_are("pads", 0);
}

/// Scales other than 1 may still round to the same sizes, and then they do move the samples.
bool is_unit_resize(const Node& node) {
  if (!keeps_shape(node) ||
      node.get<std::string>("coordinate_transformation_mode", "").starts_with("tf_")) {
    return false;
  }
  const Fact& scales = fact_of(node.input(node.opset < 11 ? 1 : 2));
  if (node.input(3) != nullptr && (node.input(2) == nullptr || scales.dims == Dims{0})) return true;
  return scales.integers() != nullptr && !scales.contents->empty() &&
         std::ranges::all_of(*scales.contents, [](const Dim& scale) { return scale == 1; });
}

bool is_never_negative(const Node& node) {
  return is_integer(data_of(node).type) && data_of(node).range.low >= 0;
}

}  // namespace

Outcome remove_no_ops(Node& node, Rewriter& rewriter) {
  static const std::unordered_map<std::string_view, bool (*)(const Node&)> kTests = {
      {"Identity", always},
      {"Dropout", is_inference_dropout},
      {"Cast", keeps_type},
      {"CastLike", keeps_type},
      {"Reshape", keeps_shape},
      {"Flatten", keeps_shape},
      {"Squeeze", keeps_shape},
      {"Unsqueeze", keeps_shape},
      {"Expand", keeps_shape},
      {"Tile", keeps_shape},
      {"Transpose", is_idle_transpose},
      {"Slice", is_whole_slice},
      {"Pad", is_empty_pad},
      {"Gather", is_whole_gather},
      {"Split", has_one_output},
      {"Concat", has_one_input},
      {"Sum", has_one_input},
      {"Mean", has_one_input},
      {"Min", has_one_input},
      {"Max", has_one_input},
      {"MaxPool", is_unit_pool},
      {"AveragePool", is_unit_pool},
      {"GlobalAveragePool", keeps_shape},
      {"GlobalMaxPool", keeps_shape},
      {"ReduceSum", keeps_shape},
      {"ReduceMean", keeps_shape},
      {"ReduceMin", keeps_shape},
      {"ReduceMax", keeps_shape},
      {"ReduceProd", keeps_shape},
      {"Resize", is_unit_resize},
      {"Upsample", is_unit_resize},
      {"Abs", is_never_negative},
      {"Relu", is_never_negative},
  };
  const auto test = kTests.find(node.op_type);
  if (!node.domain.empty() || test == kTests.end() || node.input(0) == nullptr) return {};
  if (!test->second(node)) return declined("it may change its input");
  return rewrite::Edit(rewriter, node).replace(node.input(0));
}

}  // namespace onnx_rewrite::passes
