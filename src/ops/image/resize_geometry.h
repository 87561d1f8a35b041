#pragma once

#include <cstdint>
#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops {

enum class CoordinateMode : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixelForNearest,
  TfCropAndResize,
};

/// How Resize maps one axis. The arithmetic is float32, as in runtimes, because its rounding
/// decides output sizes and which neighbour is the nearest.
struct ResizedAxis {
  bool is_unchanged() const;
  float source_coordinate(int64_t position) const;
  /// Whether a cropped position lies outside the input.
  bool extrapolates(int64_t position) const;

  CoordinateMode mode = CoordinateMode::Asymmetric;
  int64_t input_size = 0;
  int64_t output_size = 0;
  /// The output size before it is rounded.
  float extent = 0;
  float scale = 1;
  float roi_start = 0;
  float roi_end = 1;
};

/// One for each axis of the input, for any version of Resize or Upsample.
std::vector<ResizedAxis> resize_geometry(const Call& call);

}  // namespace onnx_rewrite::ops
