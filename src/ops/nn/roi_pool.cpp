#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

/// One axis of a region, cut into bins. The arithmetic is in float, as in Caffe, whose operator
/// this is: the edges of the bins depend on it.
class Bins {
 public:
  Bins(float first, float last, float scale, int64_t count, int64_t image)
      : start_(std::round(first * scale)),
        width_(std::max(std::round(last * scale) - start_ + 1, 1.0F) / static_cast<float>(count)),
        image_(image) {}

  Range operator[](int64_t bin) const {
    return {inside(std::floor(static_cast<float>(bin) * width_)),
            inside(std::ceil(static_cast<float>(bin + 1) * width_))};
  }

 private:
  int64_t inside(float offset) const {
    const double position = static_cast<double>(start_) + offset;
    return position > 0 ? static_cast<int64_t>(std::min(position, static_cast<double>(image_))) : 0;
  }

  float start_;
  float width_;
  int64_t image_;
};

double bin_maximum(const double* image, int64_t width, Range rows, Range columns) {
  if (rows.begin >= rows.end || columns.begin >= columns.end) return 0;
  double best = -std::numeric_limits<double>::infinity();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const double* line = image + (row * width);
    best = std::max(best, *std::max_element(line + columns.begin, line + columns.end));
  }
  return best;
}

Data run_max_roi_pool(const Call& call) {
  const Node& node = call.node;
  const Tensor x = convert(float_input(call, 0), DataType::Double);
  const Tensor rois = convert(float_input(call, 1), DataType::Float);
  require_rank(x, 4, "X");
  require_rank(rois, 2, "rois");
  require_sizes(rois, {rois.sizes()[0], 5}, "rois");
  const auto& pooled = node.get<Ints>("pooled_shape");
  if (pooled.size() != 2 || std::ranges::min(pooled) < 1) {
    fail(node, "pooled_shape must be two positive numbers");
  }
  const auto scale = node.get<float>("spatial_scale", 1);
  const int64_t channels = x.sizes()[1];
  const int64_t height = x.sizes()[2];
  const int64_t width = x.sizes()[3];
  Tensor y =
      Tensor::uninitialized(DataType::Double, {rois.sizes()[0], channels, pooled[0], pooled[1]});
  auto* out = mutable_elements<double>(y);
  for (int64_t at = 0; at < rois.count(); at += 5) {
    const float* roi = elements<float>(rois) + at;
    const int64_t sample = size_from(roi[0]);
    if (sample >= x.sizes()[0]) fail(node, "{} has no sample {}", describe(call.tensor(0)), sample);
    const Bins columns(roi[1], roi[3], scale, pooled[1], width);
    const Bins rows(roi[2], roi[4], scale, pooled[0], height);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double* image =
          elements<double>(x) + (((sample * channels) + channel) * height * width);
      for (int64_t bin = 0; bin < pooled[0] * pooled[1]; ++bin) {
        *out++ = bin_maximum(image, width, rows[bin / pooled[1]], columns[bin % pooled[1]]);
      }
    }
  }
  return result_as(y, call.tensor(0).type());
}

}  // namespace

std::vector<OpDef> roi_pool_kernels() {
  return {{"MaxRoiPool", run_max_roi_pool}};
}

}  // namespace onnx_rewrite::ops::numeric
