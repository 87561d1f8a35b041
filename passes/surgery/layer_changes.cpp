// How the layers of networks changed between opsets.

#include <algorithm>

#include "passes/integers_between.h"
#include "passes/surgery/opset_changes.h"
#include "passes/unused.h"
#include "schema/schema.h"
#include "shape/declared_types.h"

namespace onnx_rewrite::passes {
namespace {

Value* transposed(Site& site, Value* value, const Ints& order) {
  if (value == nullptr) return nullptr;
  return site.add("Transpose", {value}, {{"perm", order}});
}

/// Whether it is the same to work along this axis, and along all from this one on.
bool ends_with_axis(const Site& site, int64_t axis) {
  if (axis == -1) return true;
  const std::optional<Dims>& dims = site.fact(0).dims;
  return dims && axis != std::ssize(*dims) &&
         std::all_of(dims->begin() + site.from_front(axis) + 1, dims->end(),
                     [](const Dim& size) { return size == 1; });
}

void softmax_along_one_axis(Site& site) {
  const auto axis = site.node().get<int64_t>("axis", 1);
  site.set("axis", axis);
  if (ends_with_axis(site, axis)) return;
  Value* rows = site.add("Flatten", {site.input(0)}, {{"axis", axis}});
  Value* result = site.add_like(13, {rows}, {{"axis", int64_t{-1}}}).front();
  const std::optional<Dims>& dims = site.fact(0).dims;
  const bool has_elements =
      dims && std::ranges::all_of(*dims, [](const Dim& size) { return provably_le(1, size); });
  Attributes how;
  if (!has_elements && site.target() >= 14) how.push_back({"allowzero", int64_t{1}});
  site.replace({site.add("Reshape", {result, site.add("Shape", {site.input(0)})}, how)});
}

void softmax_along_last_axes(Site& site) {
  const auto axis = site.node().get<int64_t>("axis", -1);
  site.set("axis", axis);
  if (ends_with_axis(site, axis)) return;
  Ints swap = integers_between(0, site.rank());
  std::swap(swap[site.from_front(axis)], swap.back());
  const Values results =
      site.add_like(12, {transposed(site, site.input(0), swap)}, {{"axis", site.rank() - 1}});
  site.replace({transposed(site, results.front(), swap)});
}

void drop_unit_dilations(Site& site) {
  const auto dilations = site.node().get<Ints>("dilations", {});
  if (std::ranges::count(dilations, 1) == std::ssize(dilations)) site.erase("dilations");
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

void drop_idle_ceil_mode(Site& site) {
  drop_unit_dilations(site);
  if (site.node().get<int64_t>("ceil_mode", 0) == 0) return;
  Node flooring = site.node();
  erase_attribute(flooring.attributes, "ceil_mode");
  const std::optional<Ints> sizes = pooled_sizes(flooring);
  if (sizes && sizes == pooled_sizes(site.node())) site.erase("ceil_mode");
}

/// Before opset 22, the standard counts a last window that starts in the padding.
void expect_same_windows(Site& site) {
  Node older = site.node();
  older.opset = 21;
  if (pooled_sizes(older) == pooled_sizes(site.node())) return;
  drop_idle_ceil_mode(site);
  if (site.node().get<int64_t>("ceil_mode", 0) != 0) {
    refuse("before opset 22 it would have a window that starts in the padding");
  }
}

/// What a ConvTranspose with auto_pad or output_shape crops from each axis, if that is static.
std::optional<Ints> cropped_totals(const Site& site) {
  const Node& node = site.node();
  const std::optional<Ints> weights = site.fact(1).static_sizes();
  if (!weights || weights->size() < 3) return std::nullopt;
  const size_t rank = weights->size() - 2;
  const auto strides = node.get<Ints>("strides", Ints(rank, 1));
  const auto dilations = node.get<Ints>("dilations", Ints(rank, 1));
  const auto extra = node.get<Ints>("output_padding", Ints(rank, 0));
  const auto* wanted = node.find<Ints>("output_shape");
  if (strides.size() != rank || dilations.size() != rank || extra.size() != rank)
    return std::nullopt;
  const std::optional<Dims>& image = site.fact(0).dims;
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
void state_uneven_pads(Site& site) {
  const auto mode = site.node().get<std::string>("auto_pad", "NOTSET");
  if (!mode.starts_with("SAME") && site.node().find<Ints>("output_shape") == nullptr) return;
  const std::optional<Ints> totals = cropped_totals(site);
  const auto is_odd = [](int64_t total) { return total % 2 != 0; };
  if (!totals || std::ranges::min(*totals) < 0 || std::ranges::none_of(*totals, is_odd)) return;
  Ints pads(2 * totals->size());
  for (size_t axis = 0; axis < totals->size(); ++axis) {
    const int64_t total = (*totals)[axis];
    pads[axis] = mode == "SAME_UPPER" ? total / 2 : total - (total / 2);
    pads[axis + totals->size()] = total - pads[axis];
  }
  site.erase("auto_pad");
  site.erase("output_shape");
  site.set("pads", pads);
}

void drop_second_output(Site& site, std::string_view role) {
  Value* second = site.node().output(1);
  if (is_read(second)) refuse("its {} differs at opset {}, and is read", role, site.target());
  if (second != nullptr) Graph::omit_result(*second);
}

void drop_indices(Site& site) {
  drop_second_output(site, "second output");
  site.erase("storage_order");
}

void drop_mask(Site& site) {
  drop_second_output(site, "mask");
}

void ratio_to_input(Site& site) {
  if (const auto* ratio = site.node().find<float>("ratio")) {
    site.node().set_input(1, site.constant(Tensor::scalar(*ratio)));
  }
  site.erase("ratio");
}

void ratio_to_attribute(Site& site) {
  if (site.input(2) != nullptr && site.constant_ints(2, "training_mode") != Ints{0}) {
    refuse("before opset 12 it cannot be told to train");
  }
  drop_mask(site);
  // Outside training the ratio has no effect, so one that varies may go.
  if (site.fact(1).value && site.fact(1).value->count() == 1) {
    site.set("ratio", static_cast<float>(site.constant_reals(1, "ratio").front()));
  }
  site.erase("seed");
  site.keep_inputs(1);
}

void expect_spatial(Site& site) {
  if (site.node().get<int64_t>("spatial", 1) == 0 && site.rank(1) != 1) {
    refuse("since opset 9 it has no statistics for each position");
  }
  site.erase("spatial");
}

void expect_inference(Site& site) {
  const Values& outputs = site.node().outputs();
  if (site.node().get<int64_t>("training_mode", 0) != 0 ||
      std::ssize(outputs) - std::ranges::count(outputs, nullptr) > 1) {
    refuse("it is in training mode, whose outputs changed at opset 14");
  }
}

void add_zero_bias(Site& site) {
  if (site.input(2) != nullptr) return;
  site.node().set_input(2, site.constant(Tensor::zeros(site.type(), {1})));
}

void sequence_first(Site& site) {
  if (site.node().get<int64_t>("layout", 0) == 0) return;
  site.erase("layout");
  const Ints swap = {1, 0, 2};
  Values inputs = site.node().inputs();
  // The sequence, and the initial states.
  for (const size_t index : {0, 5, 6}) {
    if (index < inputs.size()) inputs[index] = transposed(site, inputs[index], swap);
  }
  Values results = site.add_like(13, inputs, site.node().attributes);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = transposed(site, results[index], index == 0 ? Ints{2, 0, 1, 3} : swap);
  }
  site.replace(results);
}

void name_modes_for_any_rank(Site& site) {
  const auto mode = site.node().get<std::string>("mode", "");
  if (mode.starts_with("bi")) site.set("mode", mode.substr(2));
}

void name_modes_for_images(Site& site) {
  if (site.rank() != 4) refuse("before opset 20 it samples only images, of rank 4");
  const auto mode = site.node().get<std::string>("mode", "nearest");
  if (mode != "nearest") site.set("mode", "bi" + mode);
}

constexpr const char* kCoordinateMode = "coordinate_transformation_mode";

void state_old_coordinates(Site& site) {
  // Some exporters wrote the attribute before it had an opset, and runtimes heed it.
  site.set(kCoordinateMode, site.node().get<std::string>(kCoordinateMode, "output_half_pixel"));
}

void expect_old_coordinates(Site& site) {
  if (site.node().get<std::string>(kCoordinateMode, "") != "output_half_pixel") {
    refuse("before opset 16 it cannot shift its boxes by half a pixel");
  }
  site.erase(kCoordinateMode);
}

/// From opset 18 on, libonnx's inference fails without them.
void state_default_axes(Site& site) {
  site.set("axes", site.node().get<Ints>("axes", {0, 2, 3}));
}

/// A scale and a bias for each group became one for each channel.
void repeat_for_channels(Site& site) {
  const auto groups = site.node().get<int64_t>("num_groups");
  Value* channels =
      site.add("Shape", {site.input(0)}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
  Value* grid =
      site.add("Concat", {site.ints({1}), site.add("Div", {channels, site.ints({groups})})},
               {{"axis", int64_t{0}}});
  for (const size_t index : {1, 2}) {
    Value* column = site.add("Unsqueeze", {site.input(index), site.ints({1})});
    site.node().set_input(
        index, site.add("Reshape", {site.add("Expand", {column, grid}), site.ints({-1})}));
  }
}

struct Standardized {
  Value* values;
  Value* mean;
  Value* deviation;
};

/// The standard's bodies take the variance as E[x^2] - E[x]^2, which cancels badly.
Standardized standardize(Site& site, Value* input, const Ints& axes) {
  const auto stash = static_cast<DataType>(site.node().get<int64_t>("stash_type", 1));
  const DataType type = site.type() == DataType::Double ? DataType::Double : stash;
  Value* wide = site.cast(input, type);
  Value* mean = site.add("ReduceMean", {wide, site.ints(axes)});
  Value* centered = site.add("Sub", {wide, mean});
  Value* squares = site.add("Pow", {centered, site.scalar(2, type)});
  Value* variance = site.add("ReduceMean", {squares, site.ints(axes)});
  Value* epsilon = site.scalar(site.node().get<float>("epsilon", 1e-5F), type);
  Value* deviation = site.add("Sqrt", {site.add("Add", {variance, epsilon})});
  return {site.cast(site.add("Div", {centered, deviation}), site.type()), site.cast(mean, stash),
          site.cast(deviation, stash)};
}

void normalize_layer_by_arithmetic(Site& site) {
  const auto axis = site.node().get<int64_t>("axis", -1);
  const Ints axes = integers_between(axis < 0 ? axis : site.from_front(axis) - site.rank(), 0);
  const Standardized parts = standardize(site, site.input(0), axes);
  Value* result = site.add("Mul", {parts.values, site.input(1)});
  if (site.input(2) != nullptr) result = site.add("Add", {result, site.input(2)});
  site.replace({result, parts.mean, site.add("Reciprocal", {parts.deviation})});
}

/// Opset 18's form of it is deprecated.
void normalize_groups_by_arithmetic(Site& site) {
  const auto groups = site.node().get<int64_t>("num_groups");
  Value* grouped = site.add("Reshape", {site.input(0), site.ints({0, groups, -1})});
  Value* result = site.add(
      "Reshape", {standardize(site, grouped, {2}).values, site.add("Shape", {site.input(0)})});
  Ints per_channel(std::max<int64_t>(site.rank() - 1, 1), 1);
  per_channel.front() = -1;
  result = site.add("Mul", {result, site.add("Reshape", {site.input(1), site.ints(per_channel)})});
  site.replace(
      {site.add("Add", {result, site.add("Reshape", {site.input(2), site.ints(per_channel)})})});
}

void normalize_old_groups_by_arithmetic(Site& site) {
  repeat_for_channels(site);
  normalize_groups_by_arithmetic(site);
}

}  // namespace

void add_layer_changes(Changes& changes) {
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
