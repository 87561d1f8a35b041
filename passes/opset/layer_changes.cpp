// How the layers of networks changed between opsets.

#include <algorithm>

#include "passes/common/integers_between.h"
#include "passes/common/unused.h"
#include "passes/opset/opset_changes.h"
#include "schema/schema.h"
#include "shape/declared_types.h"

namespace onnx_rewrite::passes {
namespace {

Value* transposed(NodeAdapter& adapter, Value* value, const Ints& order) {
  if (value == nullptr) return nullptr;
  return adapter.add("Transpose", {value}, {{"perm", order}});
}

/// Whether it is the same to work along this axis, and along all from this one on.
bool ends_with_axis(const NodeAdapter& adapter, int64_t axis) {
  if (axis == -1) return true;
  const std::optional<Dims>& dims = adapter.fact(0).dims;
  return dims && axis != std::ssize(*dims) &&
         std::all_of(dims->begin() + adapter.from_front(axis) + 1, dims->end(),
                     [](const Dim& size) { return size == 1; });
}

void softmax_along_one_axis(NodeAdapter& adapter) {
  const auto axis = adapter.node().get<int64_t>("axis", 1);
  adapter.set("axis", axis);
  if (ends_with_axis(adapter, axis)) return;
  Value* rows = adapter.add("Flatten", {adapter.input(0)}, {{"axis", axis}});
  Value* result = adapter.add_like(13, {rows}, {{"axis", int64_t{-1}}}).front();
  const std::optional<Dims>& dims = adapter.fact(0).dims;
  const bool has_elements =
      dims && std::ranges::all_of(*dims, [](const Dim& size) { return provably_le(1, size); });
  Attributes how;
  if (!has_elements && adapter.target() >= 14) how.push_back({"allowzero", int64_t{1}});
  adapter.replace(
      {adapter.add("Reshape", {result, adapter.add("Shape", {adapter.input(0)})}, how)});
}

void softmax_along_last_axes(NodeAdapter& adapter) {
  const auto axis = adapter.node().get<int64_t>("axis", -1);
  adapter.set("axis", axis);
  if (ends_with_axis(adapter, axis)) return;
  Ints swap = integers_between(0, adapter.rank());
  std::swap(swap[adapter.from_front(axis)], swap.back());
  const Values results = adapter.add_like(12, {transposed(adapter, adapter.input(0), swap)},
                                          {{"axis", adapter.rank() - 1}});
  adapter.replace({transposed(adapter, results.front(), swap)});
}

void drop_unit_dilations(NodeAdapter& adapter) {
  const auto dilations = adapter.node().get<Ints>("dilations", {});
  if (std::ranges::count(dilations, 1) == std::ssize(dilations)) adapter.erase("dilations");
}

/// By the standard's inference; nothing unless they are static.
std::optional<Ints> pooled_sizes(const Node& pool) {
  const std::vector<Type> types = schema::infer_types(pool, shape::input_types(pool));
  if (types.empty() || !types.front().shape) return std::nullopt;
  Ints sizes;
  for (size_t index = 2; index < types.front().shape->size(); ++index) {
    const Axis& axis = (*types.front().shape)[index];
    if (!axis.is_static()) return std::nullopt;
    sizes.push_back(*axis.size);
  }
  return sizes;
}

void drop_idle_ceil_mode(NodeAdapter& adapter) {
  drop_unit_dilations(adapter);
  if (adapter.node().get<int64_t>("ceil_mode", 0) == 0) return;
  Node flooring = adapter.node();
  erase_attribute(flooring.attributes, "ceil_mode");
  const std::optional<Ints> sizes = pooled_sizes(flooring);
  if (sizes && sizes == pooled_sizes(adapter.node())) adapter.erase("ceil_mode");
}

/// Before opset 22, the standard counts a last window that starts in the padding.
void expect_same_windows(NodeAdapter& adapter) {
  Node older = adapter.node();
  older.opset = 21;
  if (pooled_sizes(older) == pooled_sizes(adapter.node())) return;
  drop_idle_ceil_mode(adapter);
  if (adapter.node().get<int64_t>("ceil_mode", 0) != 0) {
    refuse("before opset 22 it would have a window that starts in the padding");
  }
}

/// What a ConvTranspose with auto_pad or output_shape crops from each axis, if that is static.
std::optional<Ints> cropped_totals(const NodeAdapter& adapter) {
  const Node& node = adapter.node();
  const std::optional<Ints> weights = adapter.fact(1).static_sizes();
  if (!weights || weights->size() < 3) return std::nullopt;
  const size_t rank = weights->size() - 2;
  const auto strides = node.get<Ints>("strides", Ints(rank, 1));
  const auto dilations = node.get<Ints>("dilations", Ints(rank, 1));
  const auto extra = node.get<Ints>("output_padding", Ints(rank, 0));
  const auto* wanted = node.find<Ints>("output_shape");
  if (strides.size() != rank || dilations.size() != rank || extra.size() != rank)
    return std::nullopt;
  const std::optional<Dims>& image = adapter.fact(0).dims;
  if (wanted != nullptr && (wanted->size() != rank || !image || image->size() != rank + 2)) {
    return std::nullopt;
  }
  Dims totals;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim reach = Dim((*weights)[axis + 2] - 1) * dilations[axis] + 1 + extra[axis];
    totals.push_back(wanted != nullptr
                         ? ((*image)[axis + 2] - 1) * strides[axis] + reach - (*wanted)[axis]
                         : reach - strides[axis]);
  }
  return as_constants(totals);
}

/// The text of opset 1 crops an odd total on the other side than opset 11 and runtimes do. Explicit
/// pads mean the same to all of them.
void state_uneven_pads(NodeAdapter& adapter) {
  const auto mode = adapter.node().get<std::string>("auto_pad", "NOTSET");
  if (!mode.starts_with("SAME") && adapter.node().find<Ints>("output_shape") == nullptr) return;
  const std::optional<Ints> totals = cropped_totals(adapter);
  const auto is_odd = [](int64_t total) { return total % 2 != 0; };
  if (!totals || std::ranges::min(*totals) < 0 || std::ranges::none_of(*totals, is_odd)) return;
  Ints pads(2 * totals->size());
  for (size_t axis = 0; axis < totals->size(); ++axis) {
    const int64_t total = (*totals)[axis];
    pads[axis] = mode == "SAME_UPPER" ? total / 2 : total - (total / 2);
    pads[axis + totals->size()] = total - pads[axis];
  }
  adapter.erase("auto_pad");
  adapter.erase("output_shape");
  adapter.set("pads", pads);
}

void drop_second_output(NodeAdapter& adapter, std::string_view role) {
  Value* second = adapter.node().output(1);
  if (is_read(second)) refuse("its {} differs at opset {}, and is read", role, adapter.target());
  if (second != nullptr) Graph::omit_result(*second);
}

void drop_indices(NodeAdapter& adapter) {
  drop_second_output(adapter, "second output");
  adapter.erase("storage_order");
}

void drop_mask(NodeAdapter& adapter) {
  drop_second_output(adapter, "mask");
}

void ratio_to_input(NodeAdapter& adapter) {
  if (const auto* ratio = adapter.node().find<float>("ratio")) {
    adapter.node().set_input(1, adapter.constant(Tensor::scalar(*ratio)));
  }
  adapter.erase("ratio");
}

void ratio_to_attribute(NodeAdapter& adapter) {
  if (adapter.input(2) != nullptr && adapter.constant_ints(2, "training_mode") != Ints{0}) {
    refuse("before opset 12 it cannot be told to train");
  }
  drop_mask(adapter);
  // Outside training the ratio has no effect, so one that varies may go.
  if (adapter.fact(1).value && adapter.fact(1).value->count() == 1) {
    adapter.set("ratio", static_cast<float>(adapter.constant_reals(1, "ratio").front()));
  }
  adapter.erase("seed");
  adapter.keep_inputs(1);
}

void expect_spatial(NodeAdapter& adapter) {
  if (adapter.node().get<int64_t>("spatial", 1) == 0 && adapter.rank(1) != 1) {
    refuse("since opset 9 it has no statistics for each position");
  }
  adapter.erase("spatial");
}

void expect_inference(NodeAdapter& adapter) {
  const Values& outputs = adapter.node().outputs();
  if (adapter.node().get<int64_t>("training_mode", 0) != 0 ||
      std::ssize(outputs) - std::ranges::count(outputs, nullptr) > 1) {
    refuse("it is in training mode, whose outputs changed at opset 14");
  }
}

void add_zero_bias(NodeAdapter& adapter) {
  if (adapter.input(2) != nullptr) return;
  adapter.node().set_input(2, adapter.constant(Tensor::zeros(adapter.type(), {1})));
}

void sequence_first(NodeAdapter& adapter) {
  if (adapter.node().get<int64_t>("layout", 0) == 0) return;
  adapter.erase("layout");
  const Ints swap = {1, 0, 2};
  Values inputs = adapter.node().inputs();
  // The sequence, and the initial states.
  for (const size_t index : {0, 5, 6}) {
    if (index < inputs.size()) inputs[index] = transposed(adapter, inputs[index], swap);
  }
  Values results = adapter.add_like(13, inputs, adapter.node().attributes);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = transposed(adapter, results[index], index == 0 ? Ints{2, 0, 1, 3} : swap);
  }
  adapter.replace(results);
}

void name_modes_for_any_rank(NodeAdapter& adapter) {
  const auto mode = adapter.node().get<std::string>("mode", "");
  if (mode.starts_with("bi")) adapter.set("mode", mode.substr(2));
}

void name_modes_for_images(NodeAdapter& adapter) {
  if (adapter.rank() != 4) refuse("before opset 20 it samples only images, of rank 4");
  const auto mode = adapter.node().get<std::string>("mode", "nearest");
  if (mode != "nearest") adapter.set("mode", "bi" + mode);
}

constexpr const char* kCoordinateMode = "coordinate_transformation_mode";

void state_old_coordinates(NodeAdapter& adapter) {
  // Some exporters wrote the attribute before it had an opset, and runtimes heed it.
  adapter.set(kCoordinateMode,
              adapter.node().get<std::string>(kCoordinateMode, "output_half_pixel"));
}

void expect_old_coordinates(NodeAdapter& adapter) {
  if (adapter.node().get<std::string>(kCoordinateMode, "") != "output_half_pixel") {
    refuse("before opset 16 it cannot shift its boxes by half a pixel");
  }
  adapter.erase(kCoordinateMode);
}

/// From opset 18 on, libonnx's inference fails without them.
void state_default_axes(NodeAdapter& adapter) {
  adapter.set("axes", adapter.node().get<Ints>("axes", {0, 2, 3}));
}

/// A scale and a bias for each group became one for each channel.
void repeat_for_channels(NodeAdapter& adapter) {
  const auto groups = adapter.node().get<int64_t>("num_groups");
  Value* channels =
      adapter.add("Shape", {adapter.input(0)}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
  Value* grid = adapter.add(
      "Concat", {adapter.ints({1}), adapter.add("Div", {channels, adapter.ints({groups})})},
      {{"axis", int64_t{0}}});
  for (const size_t index : {1, 2}) {
    Value* column = adapter.add("Unsqueeze", {adapter.input(index), adapter.ints({1})});
    adapter.node().set_input(
        index, adapter.add("Reshape", {adapter.add("Expand", {column, grid}), adapter.ints({-1})}));
  }
}

struct Standardized {
  Value* values;
  Value* mean;
  Value* deviation;
};

/// The standard's bodies take the variance as E[x^2] - E[x]^2, which cancels badly.
Standardized standardize(NodeAdapter& adapter, Value* input, const Ints& axes) {
  const auto stash = static_cast<DataType>(adapter.node().get<int64_t>("stash_type", 1));
  const DataType type = adapter.type() == DataType::Double ? DataType::Double : stash;
  Value* wide = adapter.cast(input, type);
  Value* mean = adapter.add("ReduceMean", {wide, adapter.ints(axes)});
  Value* centered = adapter.add("Sub", {wide, mean});
  Value* squares = adapter.add("Pow", {centered, adapter.scalar(2, type)});
  Value* variance = adapter.add("ReduceMean", {squares, adapter.ints(axes)});
  Value* epsilon = adapter.scalar(adapter.node().get<float>("epsilon", 1e-5F), type);
  Value* deviation = adapter.add("Sqrt", {adapter.add("Add", {variance, epsilon})});
  return {adapter.cast(adapter.add("Div", {centered, deviation}), adapter.type()),
          adapter.cast(mean, stash), adapter.cast(deviation, stash)};
}

/// This is the exporters' spelling, which runtimes fuse again. The lowering
/// layer_norm_by_arithmetic is for runtimes that must not, or that lack Pow.
void normalize_layer_by_arithmetic(NodeAdapter& adapter) {
  const auto axis = adapter.node().get<int64_t>("axis", -1);
  const Ints axes =
      integers_between(axis < 0 ? axis : adapter.from_front(axis) - adapter.rank(), 0);
  const Standardized parts = standardize(adapter, adapter.input(0), axes);
  Value* result = adapter.add("Mul", {parts.values, adapter.input(1)});
  if (adapter.input(2) != nullptr) result = adapter.add("Add", {result, adapter.input(2)});
  adapter.replace({result, parts.mean, adapter.add("Reciprocal", {parts.deviation})});
}

/// Opset 18's form of it is deprecated.
void normalize_groups_by_arithmetic(NodeAdapter& adapter) {
  const auto groups = adapter.node().get<int64_t>("num_groups");
  Value* grouped = adapter.add("Reshape", {adapter.input(0), adapter.ints({0, groups, -1})});
  Value* result = adapter.add("Reshape", {standardize(adapter, grouped, {2}).values,
                                          adapter.add("Shape", {adapter.input(0)})});
  Ints per_channel(std::max<int64_t>(adapter.rank() - 1, 1), 1);
  per_channel.front() = -1;
  result = adapter.add(
      "Mul", {result, adapter.add("Reshape", {adapter.input(1), adapter.ints(per_channel)})});
  adapter.replace({adapter.add(
      "Add", {result, adapter.add("Reshape", {adapter.input(2), adapter.ints(per_channel)})})});
}

void normalize_old_groups_by_arithmetic(NodeAdapter& adapter) {
  repeat_for_channels(adapter);
  normalize_groups_by_arithmetic(adapter);
}

}  // namespace

void add_layer_changes(OpsetChanges& changes) {
  changes.insert(
      changes.end(),
      {
          {"AveragePool", 10, nullptr, drop_idle_ceil_mode},
          {"AveragePool", 19, nullptr, drop_unit_dilations},
          {"AveragePool", 22, nullptr, expect_same_windows},
          {"BatchNormalization", 9, expect_spatial, nullptr},
          {"BatchNormalization", 14, expect_inference, expect_inference},
          {"ConvTranspose", 11, nullptr, state_uneven_pads},
          {"Dropout", 10, drop_mask, drop_mask},
          {"Dropout", 12, ratio_to_input, ratio_to_attribute},
          {"GRU", 14, nullptr, sequence_first},
          {"Gemm", 11, nullptr, add_zero_bias},
          {"GridSample", 20, name_modes_for_any_rank, name_modes_for_images},
          {"GroupNormalization", 18, nullptr, normalize_old_groups_by_arithmetic},
          {"GroupNormalization", 21, repeat_for_channels, normalize_groups_by_arithmetic},
          {"LSTM", 14, nullptr, sequence_first},
          {"LayerNormalization", 17, nullptr, normalize_layer_by_arithmetic},
          {"LpPool", 18, nullptr, drop_idle_ceil_mode},
          {"LpPool", 22, nullptr, expect_same_windows},
          {"MaxPool", 8, nullptr, drop_indices},
          {"MaxPool", 10, nullptr, drop_idle_ceil_mode},
          {"MaxPool", 22, nullptr, expect_same_windows},
          {"MeanVarianceNormalization", 18, state_default_axes, nullptr},
          {"RNN", 14, nullptr, sequence_first},
          {"RoiAlign", 16, state_old_coordinates, expect_old_coordinates},
      });
  for (const std::string_view op : {"Hardmax", "LogSoftmax", "Softmax"}) {
    changes.push_back({op, 11, nullptr, count_axes_from_front});
    changes.push_back({op, 13, softmax_along_one_axis, softmax_along_last_axes});
  }
}

}  // namespace onnx_rewrite::passes
