// Upsample became Resize, which then changed four times.

#include <algorithm>
#include <cmath>

#include "passes/common/integers_between.h"
#include "passes/opset/opset_changes.h"

namespace onnx_rewrite::passes {
namespace {

constexpr const char* kCoordinates = "coordinate_transformation_mode";
constexpr const char* kRounding = "nearest_mode";
// The inputs since opset 11.
constexpr size_t kRoi = 1;
constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;

std::string mode_of(const NodeAdapter& adapter) {
  return adapter.node().get<std::string>("mode", "nearest");
}

std::string coordinates_of(const NodeAdapter& adapter) {
  return adapter.node().get<std::string>(kCoordinates, "half_pixel");
}

bool is_given(const NodeAdapter& adapter, size_t input) {
  return adapter.input(input) != nullptr && adapter.fact(input).static_sizes() != Ints{0};
}

Value* nothing(NodeAdapter& adapter) {
  return adapter.constant(Tensor::zeros(DataType::Float, {0}));
}

void scales_to_input(NodeAdapter& adapter) {
  adapter.node().set_input(1, adapter.constant(Tensor::list(adapter.node().get<Floats>("scales"))));
  adapter.erase("scales");
}

void scales_to_attribute(NodeAdapter& adapter) {
  const std::vector<double> scales = adapter.constant_reals(1, "scales");
  adapter.set("scales", Floats(scales.begin(), scales.end()));
  adapter.keep_inputs(1);
}

void upsample_to_resize(NodeAdapter& adapter) {
  adapter.node().op_type = "Resize";
  if (mode_of(adapter) == "bilinear") adapter.set("mode", std::string("linear"));
  // The next step can't tell any more that no scale is below 1.
  if (adapter.target() >= 11 && mode_of(adapter) == "nearest")
    adapter.set(kRounding, std::string("floor"));
}

void resize_to_upsample(NodeAdapter& adapter) {
  if (std::ranges::any_of(adapter.constant_reals(1, "scales"), [](double by) { return by < 1; })) {
    refuse("before opset 10 it cannot shrink");
  }
  adapter.node().op_type = "Upsample";
}

/// Opset 10 states no rounding. Runtimes round down where they enlarge, and up where they shrink.
void state_sampling(NodeAdapter& adapter) {
  Value* scales = adapter.input(1);
  adapter.set(kCoordinates, std::string("asymmetric"));
  if (mode_of(adapter) == "nearest" && adapter.node().find<std::string>(kRounding) == nullptr) {
    const std::vector<double> known =
        adapter.fact(1).value ? adapter.constant_reals(1, "scales") : std::vector<double>{0.5, 2};
    const bool shrinks = std::ranges::any_of(known, [](double by) { return by < 1; });
    const bool enlarges = std::ranges::any_of(known, [](double by) { return by > 1; });
    if (shrinks && enlarges) {
      Value* one = adapter.scalar(1, DataType::Float);
      adapter.set(kRounding, std::string("ceil"));
      const Values inputs = {adapter.input(0), nullptr, adapter.add("Min", {scales, one})};
      adapter.node().set_input(0, adapter.add("Resize", inputs, adapter.node().attributes));
      scales = adapter.add("Max", {scales, one});
    }
    adapter.set(kRounding, std::string(shrinks && !enlarges ? "ceil" : "floor"));
  }
  adapter.node().set_input(kRoi, nothing(adapter));
  adapter.node().set_input(kScales, scales);
}

/// Scales that give the same sizes, whatever the dynamic ones are.
std::vector<double> scales_for_sizes(const NodeAdapter& adapter) {
  const std::optional<Dims>& before = adapter.fact(0).dims;
  const Dims* after = adapter.fact(kSizes).integers();
  std::vector<double> scales;
  for (size_t axis = 0; before && after != nullptr && axis < before->size(); ++axis) {
    const Dim& from = (*before)[axis];
    if (axis >= after->size() || from == 0) break;
    const std::optional<Dim> factor = exact_quotient((*after)[axis], from);
    if (factor && factor->is_constant()) {
      scales.push_back(static_cast<double>(factor->offset()));
    } else if (from.is_constant() && (*after)[axis].is_constant()) {
      const auto size = static_cast<float>((*after)[axis].offset());
      const float scale = size / static_cast<float>(from.offset());
      if (std::floor(scale * static_cast<float>(from.offset())) == size) scales.push_back(scale);
    }
  }
  if (std::ssize(scales) != adapter.rank()) {
    refuse("before opset 11 it takes no sizes, and no constant scales give these");
  }
  return scales;
}

bool samples_as_opset_10(const NodeAdapter& adapter, double scale) {
  const std::string coordinates = coordinates_of(adapter);
  const auto rounding = adapter.node().get<std::string>(kRounding, "round_prefer_floor");
  if (scale == 1) return coordinates != "tf_crop_and_resize";
  if (mode_of(adapter) == "linear") return coordinates == "asymmetric";
  if (mode_of(adapter) != "nearest") return false;
  if (coordinates == "asymmetric") return rounding == (scale < 1 ? "ceil" : "floor");
  // At a whole scale, these only repeat each element too.
  if (scale != std::floor(scale)) return false;
  if (coordinates == "tf_half_pixel_for_nn") return rounding == "floor";
  return coordinates.ends_with("half_pixel") && rounding.starts_with("round");
}

void expect_old_sampling(NodeAdapter& adapter) {
  Value* scales = adapter.input(kScales);
  // Unknown scales may enlarge or shrink, by fractions.
  std::vector<double> known = {0.5, 1.5};
  if (is_given(adapter, kSizes)) {
    known = scales_for_sizes(adapter);
    scales = adapter.constant(Tensor::list(Floats(known.begin(), known.end())));
  } else if (adapter.fact(kScales).value) {
    known = adapter.constant_reals(kScales, "scales");
  }
  if (mode_of(adapter) == "cubic" ||
      !std::ranges::all_of(known, [&](double by) { return samples_as_opset_10(adapter, by); })) {
    refuse("before opset 11 it cannot sample as {} with {} does", mode_of(adapter),
           coordinates_of(adapter));
  }
  for (const char* name :
       {kCoordinates, kRounding, "cubic_coeff_a", "exclude_outside", "extrapolation_value"}) {
    adapter.erase(name);
  }
  adapter.node().set_input(1, scales);
  adapter.keep_inputs(2);
}

void omit_empty_inputs(NodeAdapter& adapter) {
  if (!is_given(adapter, kRoi)) adapter.node().set_input(kRoi, nullptr);
  if (!is_given(adapter, kScales)) adapter.node().set_input(kScales, nullptr);
  if (coordinates_of(adapter) != "tf_half_pixel_for_nn") return;
  // It lies half a pixel beyond half_pixel.
  if (mode_of(adapter) != "nearest" || adapter.node().get<std::string>(kRounding, "") != "floor") {
    refuse("since opset 13 it has no tf_half_pixel_for_nn");
  }
  adapter.set(kCoordinates, std::string("half_pixel"));
  adapter.set(kRounding, std::string("round_prefer_ceil"));
}

void fill_omitted_inputs(NodeAdapter& adapter) {
  for (const size_t input : {kRoi, kScales}) {
    if (adapter.input(input) == nullptr) adapter.node().set_input(input, nothing(adapter));
  }
}

/// `rest` has a value for each axis, and `given` one for each of `axes`, which wins.
Value* for_every_axis(NodeAdapter& adapter, Value* rest, Value* given, const Ints& axes,
                      int64_t length) {
  Ints picks = integers_between(0, length);
  for (int64_t index = 0; index < std::ssize(axes); ++index) picks[axes[index]] = length + index;
  return adapter.add("Gather", {adapter.add("Concat", {rest, given}, {{"axis", int64_t{0}}}),
                                adapter.ints(picks)});
}

void resize_every_axis(NodeAdapter& adapter) {
  if (mode_of(adapter) == "nearest") adapter.erase("antialias");
  if (!is_given(adapter, kSizes)) adapter.erase("keep_aspect_ratio_policy");
  Ints axes = adapter.node().get<Ints>("axes", {});
  adapter.erase("axes");
  if (axes.empty()) return;
  for (int64_t& axis : axes) axis = adapter.from_front(axis);
  const int64_t rank = adapter.rank();
  const auto widen = [&](size_t input, Value* rest, int64_t length) {
    adapter.node().set_input(input,
                             for_every_axis(adapter, rest, adapter.input(input), axes, length));
  };
  if (is_given(adapter, kScales))
    widen(kScales, adapter.constant(Tensor::list(Floats(rank, 1))), rank);
  if (is_given(adapter, kSizes)) widen(kSizes, adapter.add("Shape", {adapter.input(0)}), rank);
  if (!is_given(adapter, kRoi) || coordinates_of(adapter) != "tf_crop_and_resize") {
    adapter.node().set_input(kRoi, nullptr);
    return;
  }
  Floats whole(rank, 0);
  whole.resize(2 * rank, 1);
  for (const int64_t axis : Ints(axes)) axes.push_back(rank + axis);
  widen(kRoi, adapter.cast(adapter.constant(Tensor::list(whole)), adapter.type(kRoi)), 2 * rank);
}

void without_symmetry(NodeAdapter& adapter) {
  if (coordinates_of(adapter) != "half_pixel_symmetric") return;
  // It differs only where the scaled size is not whole.
  const bool fits =
      is_given(adapter, kSizes)
          ? adapter.node().get<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch"
          : adapter.fact(kScales).integers() != nullptr;
  if (!fits) refuse("before opset 19 it has no half_pixel_symmetric");
  adapter.set(kCoordinates, std::string("half_pixel"));
}

}  // namespace

void add_resize_changes(OpsetChanges& changes) {
  changes.insert(changes.end(), {
                                    {"Upsample", 9, scales_to_input, scales_to_attribute},
                                    {"Upsample", 10, upsample_to_resize, nullptr},
                                    {"Resize", 10, nullptr, resize_to_upsample},
                                    {"Resize", 11, state_sampling, expect_old_sampling},
                                    {"Resize", 13, omit_empty_inputs, fill_omitted_inputs},
                                    {"Resize", 18, nullptr, resize_every_axis},
                                    {"Resize", 19, nullptr, without_symmetry},
                                });
}

}  // namespace onnx_rewrite::passes
