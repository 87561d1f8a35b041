// Upsample became Resize, which then changed four times.

#include <algorithm>
#include <cmath>

#include "passes/integers_between.h"
#include "passes/surgery/opset_changes.h"

namespace onnx_rewrite::passes {
namespace {

constexpr const char* kCoordinates = "coordinate_transformation_mode";
constexpr const char* kRounding = "nearest_mode";
// The inputs since opset 11.
constexpr size_t kRoi = 1;
constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;

std::string mode_of(const Site& site) {
  return site.node().get<std::string>("mode", "nearest");
}

std::string coordinates_of(const Site& site) {
  return site.node().get<std::string>(kCoordinates, "half_pixel");
}

bool is_given(const Site& site, size_t input) {
  return site.input(input) != nullptr && site.fact(input).static_sizes() != Ints{0};
}

Value* nothing(const Site& site) {
  return site.constant(Tensor::zeros(DataType::Float, {0}));
}

void scales_to_input(Site& site) {
  site.node().set_input(1, site.constant(Tensor::list(site.node().get<Floats>("scales"))));
  site.erase("scales");
}

void scales_to_attribute(Site& site) {
  const std::vector<double> scales = site.constant_reals(1, "scales");
  site.set("scales", Floats(scales.begin(), scales.end()));
  site.keep_inputs(1);
}

void upsample_to_resize(Site& site) {
  site.node().op_type = "Resize";
  if (mode_of(site) == "bilinear") site.set("mode", std::string("linear"));
  // The next step can't tell any more that no scale is below 1.
  if (site.target() >= 11 && mode_of(site) == "nearest") site.set(kRounding, std::string("floor"));
}

void resize_to_upsample(Site& site) {
  if (std::ranges::any_of(site.constant_reals(1, "scales"), [](double by) { return by < 1; })) {
    refuse("before opset 10 it cannot shrink");
  }
  site.node().op_type = "Upsample";
}

/// Opset 10 states no rounding. Runtimes round down where they enlarge, and up where they shrink.
void state_sampling(Site& site) {
  Value* scales = site.input(1);
  site.set(kCoordinates, std::string("asymmetric"));
  if (mode_of(site) == "nearest" && site.node().find<std::string>(kRounding) == nullptr) {
    const std::vector<double> known =
        site.fact(1).value ? site.constant_reals(1, "scales") : std::vector<double>{0.5, 2};
    const bool shrinks = std::ranges::any_of(known, [](double by) { return by < 1; });
    const bool enlarges = std::ranges::any_of(known, [](double by) { return by > 1; });
    if (shrinks && enlarges) {
      Value* one = site.scalar(1, DataType::Float);
      site.set(kRounding, std::string("ceil"));
      const Values inputs = {site.input(0), nullptr, site.add("Min", {scales, one})};
      site.node().set_input(0, site.add("Resize", inputs, site.node().attributes));
      scales = site.add("Max", {scales, one});
    }
    site.set(kRounding, std::string(shrinks && !enlarges ? "ceil" : "floor"));
  }
  site.node().set_input(kRoi, nothing(site));
  site.node().set_input(kScales, scales);
}

/// Scales that give the same sizes, whatever the dynamic ones are.
std::vector<double> scales_for_sizes(const Site& site) {
  const std::optional<Dims>& before = site.fact(0).dims;
  const Dims* after = site.fact(kSizes).integers();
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
  if (std::ssize(scales) != site.rank()) {
    refuse("before opset 11 it takes no sizes, and no constant scales give these");
  }
  return scales;
}

bool samples_as_opset_10(const Site& site, double scale) {
  const std::string coordinates = coordinates_of(site);
  const auto rounding = site.node().get<std::string>(kRounding, "round_prefer_floor");
  if (scale == 1) return coordinates != "tf_crop_and_resize";
  if (mode_of(site) == "linear") return coordinates == "asymmetric";
  if (mode_of(site) != "nearest") return false;
  if (coordinates == "asymmetric") return rounding == (scale < 1 ? "ceil" : "floor");
  // At a whole scale, these only repeat each element too.
  if (scale != std::floor(scale)) return false;
  if (coordinates == "tf_half_pixel_for_nn") return rounding == "floor";
  return coordinates.ends_with("half_pixel") && rounding.starts_with("round");
}

void expect_old_sampling(Site& site) {
  Value* scales = site.input(kScales);
  // Unknown scales may enlarge or shrink, by fractions.
  std::vector<double> known = {0.5, 1.5};
  if (is_given(site, kSizes)) {
    known = scales_for_sizes(site);
    scales = site.constant(Tensor::list(Floats(known.begin(), known.end())));
  } else if (site.fact(kScales).value) {
    known = site.constant_reals(kScales, "scales");
  }
  if (mode_of(site) == "cubic" ||
      !std::ranges::all_of(known, [&](double by) { return samples_as_opset_10(site, by); })) {
    refuse("before opset 11 it cannot sample as {} with {} does", mode_of(site),
           coordinates_of(site));
  }
  for (const char* name :
       {kCoordinates, kRounding, "cubic_coeff_a", "exclude_outside", "extrapolation_value"}) {
    site.erase(name);
  }
  site.node().set_input(1, scales);
  site.keep_inputs(2);
}

void omit_empty_inputs(Site& site) {
  if (!is_given(site, kRoi)) site.node().set_input(kRoi, nullptr);
  if (!is_given(site, kScales)) site.node().set_input(kScales, nullptr);
  if (coordinates_of(site) != "tf_half_pixel_for_nn") return;
  // It lies half a pixel beyond half_pixel.
  if (mode_of(site) != "nearest" || site.node().get<std::string>(kRounding, "") != "floor") {
    refuse("since opset 13 it has no tf_half_pixel_for_nn");
  }
  site.set(kCoordinates, std::string("half_pixel"));
  site.set(kRounding, std::string("round_prefer_ceil"));
}

void fill_omitted_inputs(Site& site) {
  for (const size_t input : {kRoi, kScales}) {
    if (site.input(input) == nullptr) site.node().set_input(input, nothing(site));
  }
}

/// `rest` has a value for each axis, and `given` one for each of `axes`, which wins.
Value* for_every_axis(Site& site, Value* rest, Value* given, const Ints& axes, int64_t length) {
  Ints picks = integers_between(0, length);
  for (int64_t index = 0; index < std::ssize(axes); ++index) picks[axes[index]] = length + index;
  return site.add("Gather",
                  {site.add("Concat", {rest, given}, {{"axis", int64_t{0}}}), site.ints(picks)});
}

void resize_every_axis(Site& site) {
  if (mode_of(site) == "nearest") site.erase("antialias");
  if (!is_given(site, kSizes)) site.erase("keep_aspect_ratio_policy");
  Ints axes = site.node().get<Ints>("axes", {});
  site.erase("axes");
  if (axes.empty()) return;
  for (int64_t& axis : axes) axis = site.from_front(axis);
  const int64_t rank = site.rank();
  const auto widen = [&](size_t input, Value* rest, int64_t length) {
    site.node().set_input(input, for_every_axis(site, rest, site.input(input), axes, length));
  };
  if (is_given(site, kScales)) widen(kScales, site.constant(Tensor::list(Floats(rank, 1))), rank);
  if (is_given(site, kSizes)) widen(kSizes, site.add("Shape", {site.input(0)}), rank);
  if (!is_given(site, kRoi) || coordinates_of(site) != "tf_crop_and_resize") {
    site.node().set_input(kRoi, nullptr);
    return;
  }
  Floats whole(rank, 0);
  whole.resize(2 * rank, 1);
  for (const int64_t axis : Ints(axes)) axes.push_back(rank + axis);
  widen(kRoi, site.cast(site.constant(Tensor::list(whole)), site.type(kRoi)), 2 * rank);
}

void without_symmetry(Site& site) {
  if (coordinates_of(site) != "half_pixel_symmetric") return;
  // It differs only where the scaled size is not whole.
  const bool fits = is_given(site, kSizes) ? site.node().get<std::string>(
                                                 "keep_aspect_ratio_policy", "stretch") == "stretch"
                                           : site.fact(kScales).integers() != nullptr;
  if (!fits) refuse("before opset 19 it has no half_pixel_symmetric");
  site.set(kCoordinates, std::string("half_pixel"));
}

}  // namespace

void add_resize_changes(Changes& changes) {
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
