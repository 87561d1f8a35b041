#include "ops/image/resize_geometry.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops {
namespace {

using Axes = std::vector<ResizedAxis*>;

bool is_given(const Call& call, size_t index) {
  return call.has(index) && call.tensor(index).count() > 0;
}

Floats float_list(const Tensor& tensor, std::string_view role) {
  require_float(tensor, role);
  const Tensor floats = convert(tensor, DataType::Float);
  return {floats.data<float>().begin(), floats.data<float>().end()};
}

void require_length(size_t length, size_t expected, std::string_view role) {
  if (length != expected) fail("{} has {} elements, but needs {}", role, length, expected);
}

Floats legacy_scales(const Call& call) {
  const Node& node = call.node;
  if (node.opset >= 9) return float_list(call.tensor(1), "scales");
  if (const auto* scales = node.find<Floats>("scales")) return *scales;
  return {1, 1, node.get<float>("height_scale"), node.get<float>("width_scale")};
}

void apply_roi(const Axes& axes, const Floats& roi) {
  require_length(roi.size(), 2 * axes.size(), "roi");
  for (size_t at = 0; at < axes.size(); ++at) {
    axes[at]->roi_start = roi[at];
    axes[at]->roi_end = roi[at + axes.size()];
  }
}

void apply_scales(const Axes& axes, const Floats& scales) {
  require_length(scales.size(), axes.size(), "scales");
  for (size_t at = 0; at < axes.size(); ++at) {
    ResizedAxis& axis = *axes[at];
    if (scales[at] <= 0) fail("scale {} is not positive", scales[at]);
    if (scales[at] == 1) continue;
    axis.scale = scales[at];
    axis.extent = static_cast<float>(axis.input_size) * axis.scale;
    axis.output_size = size_from(axis.extent);
  }
}

void apply_sizes(const Node& node, const Axes& axes, const Ints& sizes) {
  require_length(sizes.size(), axes.size(), "sizes");
  Floats scales;
  for (size_t at = 0; at < axes.size(); ++at) {
    ResizedAxis& axis = *axes[at];
    if (sizes[at] < 0 || (axis.input_size == 0 && sizes[at] > 0)) {
      fail("an axis of size {} cannot be resized to {}", axis.input_size, sizes[at]);
    }
    axis.output_size = sizes[at];
    axis.extent = static_cast<float>(sizes[at]);
    if (axis.input_size > 0) axis.scale = axis.extent / static_cast<float>(axis.input_size);
    scales.push_back(axis.scale);
  }

  enum class Policy : uint8_t { Stretch, NotLarger, NotSmaller };
  const auto policy = option<Policy>(node, "keep_aspect_ratio_policy", "stretch",
                                     {"stretch", "not_larger", "not_smaller"});
  if (policy == Policy::Stretch) return;
  const float scale =
      policy == Policy::NotLarger ? std::ranges::min(scales) : std::ranges::max(scales);
  for (ResizedAxis* axis : axes) {
    axis->scale = scale;
    axis->extent = static_cast<float>(axis->input_size) * scale;
    axis->output_size = size_from(std::round(axis->extent));
  }
}

}  // namespace

bool ResizedAxis::is_unchanged() const {
  return scale == 1 && input_size == output_size && roi_start == 0 && roi_end == 1;
}

float ResizedAxis::source_coordinate(int64_t position) const {
  const auto x = static_cast<float>(position);
  const auto last = static_cast<float>(input_size - 1);
  const float centered = ((x + 0.5F) / scale) - 0.5F;
  switch (mode) {
    case CoordinateMode::HalfPixel:
      return centered;
    case CoordinateMode::HalfPixelSymmetric: {
      const float center = static_cast<float>(input_size) / 2;
      const float offset = center * (1 - (static_cast<float>(output_size) / extent));
      return offset + ((x + 0.5F) / scale) - 0.5F;
    }
    case CoordinateMode::PytorchHalfPixel:
      return output_size > 1 ? centered : 0;
    case CoordinateMode::AlignCorners:
      return output_size > 1 ? x * last / static_cast<float>(output_size - 1) : 0;
    case CoordinateMode::Asymmetric:
      return x / scale;
    case CoordinateMode::TfHalfPixelForNearest:
      return (x + 0.5F) / scale;
    case CoordinateMode::TfCropAndResize:
      break;
  }
  if (output_size == 1) return 0.5F * (roi_start + roi_end) * last;
  return (roi_start * last) +
         (x * (roi_end - roi_start) * last / static_cast<float>(output_size - 1));
}

bool ResizedAxis::extrapolates(int64_t position) const {
  if (mode != CoordinateMode::TfCropAndResize) return false;
  const float x = source_coordinate(position);
  return std::isnan(x) || x < 0 || x > static_cast<float>(input_size - 1);
}

std::vector<ResizedAxis> resize_geometry(const Call& call) {
  const Node& node = call.node;
  const Tensor& input = call.tensor(0);
  const bool legacy = node.is("Upsample") || node.opset < 11;
  const auto mode = option<CoordinateMode>(
      node, "coordinate_transformation_mode", legacy ? "asymmetric" : "half_pixel",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  std::vector<ResizedAxis> geometry;
  for (const int64_t size : input.sizes()) {
    geometry.push_back({mode, size, size, static_cast<float>(size)});
  }
  Ints every_axis(geometry.size());
  std::iota(every_axis.begin(), every_axis.end(), 0);
  Axes axes;
  for (const size_t axis : resolve_axes(node.get<Ints>("axes", every_axis), input.rank())) {
    axes.push_back(&geometry[axis]);
  }

  if (legacy) {
    apply_scales(axes, legacy_scales(call));
    return geometry;
  }
  if (mode == CoordinateMode::TfCropAndResize && is_given(call, 1)) {
    apply_roi(axes, float_list(call.tensor(1), "roi"));
  }
  if (is_given(call, 2) == is_given(call, 3)) fail("it needs either scales or sizes");
  if (is_given(call, 2)) {
    apply_scales(axes, float_list(call.tensor(2), "scales"));
  } else {
    apply_sizes(node, axes, integer_list(call.tensor(3), "sizes"));
  }
  return geometry;
}

}  // namespace onnx_rewrite::ops
