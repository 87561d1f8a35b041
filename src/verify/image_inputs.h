#pragma once

#include <map>
#include <optional>
#include <vector>

#include "verify/options.h"
#include "verify/report.h"

namespace onnx_rewrite::verify {

/// How the caller's image becomes the input that the original takes, step by step.
struct ImageInput {
  /// The caller's element type.
  DataType type = DataType::Undefined;
  /// In the original's input. Absent if no step needs it.
  std::optional<size_t> channel_axis = std::nullopt;
  /// The caller has the channels at the other end of the last three axes.
  bool moves_channels = false;
  /// The first and the third.
  bool swaps_channels = false;
  /// Each has no number, one, or one for each channel: `(x - mean) / scale`.
  std::vector<double> mean = {};
  std::vector<double> scale = {};
};

/// By the input's position.
using ImageInputs = std::map<size_t, ImageInput>;

/// Checks that `changed` gives on the caller's images what `original` gives on preprocessed ones.
Report verify_images(const Model& original, const Model& changed, const ImageInputs& images,
                     Options options);

}  // namespace onnx_rewrite::verify
