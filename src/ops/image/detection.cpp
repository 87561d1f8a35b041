// The operators of object detectors that work on boxes.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops {
namespace {

struct RoiOptions {
  explicit RoiOptions(const Node& node)
      : height(node.get<int64_t>("output_height", 1)),
        width(node.get<int64_t>("output_width", 1)),
        sampling_ratio(node.get<int64_t>("sampling_ratio", 0)),
        scale(node.get<float>("spatial_scale", 1)),
        takes_max(option_index(node, "mode", "avg", {"avg", "max"}) == 1),
        half_pixel(option_index(node, "coordinate_transformation_mode",
                                node.opset < 16 ? "output_half_pixel" : "half_pixel",
                                {"half_pixel", "output_half_pixel"}) == 0) {}

  int64_t height;
  int64_t width;
  int64_t sampling_ratio;
  float scale;
  bool takes_max;
  bool half_pixel;
};

/// The two pixels around a sample on one axis. Outside the image both weights are zero.
template <typename T>
struct Neighbours {
  int64_t low = 0;
  int64_t high = 0;
  T low_weight = 0;
  T high_weight = 0;
};

/// The samples of all bins along one axis of a region, the same number for each.
template <typename T>
std::vector<Neighbours<T>> sample_axis(T from, T to, int64_t bins, int64_t size,
                                       const RoiOptions& options) {
  const T shift = options.half_pixel ? T{0.5} : T{0};
  const T start = (from * options.scale) - shift;
  const T length = (to * options.scale) - shift - start;
  const T bin = (options.half_pixel ? length : std::max<T>(length, 1)) / static_cast<T>(bins);
  const int64_t per_bin = options.sampling_ratio > 0 ? options.sampling_ratio
                                                     : size_from(std::max<T>(std::ceil(bin), 0));
  constexpr int64_t kMaxSamples = 1 << 14;
  if (multiply_sizes(per_bin, bins) > kMaxSamples) {
    throw Unsupported(fmt::format("a region needs over {} samples on one axis", kMaxSamples));
  }
  std::vector<Neighbours<T>> samples(per_bin * bins);
  for (int64_t at = 0; at < per_bin * bins; ++at) {
    const int64_t in_bin = at / per_bin;
    T x = start + (static_cast<T>(in_bin) * bin) +
          ((static_cast<T>(at % per_bin) + T{0.5}) * bin / static_cast<T>(per_bin));
    if (std::isnan(x) || x < -1 || x > static_cast<T>(size)) continue;
    x = std::clamp<T>(x, 0, static_cast<T>(size - 1));
    const int64_t low = std::min(static_cast<int64_t>(x), size - 1);
    const T fraction = x - static_cast<T>(low);
    samples[at] = {low, std::min(low + 1, size - 1), 1 - fraction, fraction};
  }
  return samples;
}

template <typename T>
T pool_bin(const T* plane, int64_t width, std::span<const Neighbours<T>> rows,
           std::span<const Neighbours<T>> columns, bool takes_max) {
  if (rows.empty() || columns.empty()) return 0;
  T pooled = takes_max ? std::numeric_limits<T>::lowest() : 0;
  for (const Neighbours<T>& y : rows) {
    const T* upper = plane + (y.low * width);
    const T* lower = plane + (y.high * width);
    for (const Neighbours<T>& x : columns) {
      const T a = y.low_weight * x.low_weight * upper[x.low];
      const T b = y.low_weight * x.high_weight * upper[x.high];
      const T c = y.high_weight * x.low_weight * lower[x.low];
      const T d = y.high_weight * x.high_weight * lower[x.high];
      // The standard takes the maximum over the weighted corners, not over the samples.
      pooled = takes_max ? std::max({pooled, a, b, c, d}) : pooled + (a + b + c + d);
    }
  }
  return takes_max ? pooled : pooled / static_cast<T>(rows.size() * columns.size());
}

template <typename T>
Tensor align_regions(const Call& call, const Ints& batches, const RoiOptions& options) {
  const Tensor image = convert(call.tensor(0), data_type_of<T>());
  const Tensor regions = convert(call.tensor(1), data_type_of<T>());
  const int64_t channels = image.sizes()[1];
  const int64_t height = image.sizes()[2];
  const int64_t width = image.sizes()[3];
  Tensor result =
      Tensor::zeros(image.type(), {std::ssize(batches), channels, options.height, options.width});
  if (result.count() == 0 || image.count() == 0) return result;

  const auto align = [&](int64_t region) {
    const T* box = &regions.data<T>()[region * 4];
    const auto rows = sample_axis(box[1], box[3], options.height, height, options);
    const auto columns = sample_axis(box[0], box[2], options.width, width, options);
    const size_t tall = rows.size() / options.height;
    const size_t wide = columns.size() / options.width;
    T* out = &result.mutable_data<T>()[region * channels * options.height * options.width];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T* plane = &image.data<T>()[((batches[region] * channels) + channel) * height * width];
      for (int64_t y = 0; y < options.height; ++y) {
        for (int64_t x = 0; x < options.width; ++x) {
          *out++ = pool_bin(plane, width, std::span(rows).subspan(y * tall, tall),
                            std::span(columns).subspan(x * wide, wide), options.takes_max);
        }
      }
    }
  };
  parallel_for(std::ssize(batches), 1, [&](int64_t begin, int64_t end) {
    for (int64_t region = begin; region < end; ++region) align(region);
  });
  return result;
}

Data run_roi_align(const Call& call) {
  const Tensor& image = call.tensor(0);
  require_rank(image, 4, "the image");
  require_float(image, "the image");
  require_same_type(image, call.tensor(1));
  const Ints batches = integer_list(call.tensor(2), "batch_indices");
  if (call.tensor(1).sizes() != Ints{std::ssize(batches), 4}) {
    fail("rois must have shape [{},4], but are {}", batches.size(), describe(call.tensor(1)));
  }
  for (const int64_t batch : batches) {
    if (batch < 0 || batch >= image.sizes()[0]) {
      fail("batch index {} is out of range for {}", batch, describe(image));
    }
  }
  const RoiOptions options(call.node);
  if (image.type() == DataType::Double) return {align_regions<double>(call, batches, options)};
  return {convert(align_regions<float>(call, batches, options), image.type())};
}

struct Interval {
  float low;
  float high;
};

struct Box {
  Interval first;
  Interval second;

  float area() const { return (first.high - first.low) * (second.high - second.low); }
};

Box read_box(const float* numbers, bool centered) {
  const auto interval = [&](float a, float b) {
    return centered ? Interval{a - (b / 2), a + (b / 2)} : Interval{std::min(a, b), std::max(a, b)};
  };
  return {interval(numbers[0], numbers[2]), interval(numbers[1], numbers[3])};
}

bool overlaps(const Box& a, const Box& b, float threshold) {
  const auto shared = [](Interval one, Interval other) {
    return std::max(std::min(one.high, other.high) - std::max(one.low, other.low), 0.0F);
  };
  const float common = shared(a.first, b.first) * shared(a.second, b.second);
  return common > 0 && common / (a.area() + b.area() - common) > threshold;
}

/// The boxes above the threshold, from the highest score down.
Ints rank_candidates(std::span<const float> scores, std::optional<double> threshold) {
  Ints candidates;
  for (int64_t at = 0; at < std::ssize(scores); ++at) {
    if (!threshold || scores[at] > *threshold) candidates.push_back(at);
  }
  std::ranges::stable_sort(candidates, std::greater<>(), [&](int64_t at) {
    return std::isnan(scores[at]) ? -std::numeric_limits<float>::infinity() : scores[at];
  });
  return candidates;
}

Data run_non_max_suppression(const Call& call) {
  const Tensor& boxes = call.tensor(0);
  const Tensor& scores = call.tensor(1);
  require_rank(scores, 3, "scores");
  require_same_type(boxes, scores);
  const int64_t classes = scores.sizes()[1];
  const int64_t count = scores.sizes()[2];
  if (boxes.type() != DataType::Float || boxes.sizes() != Ints{scores.sizes()[0], count, 4}) {
    fail("boxes {} do not fit scores {}", describe(boxes), describe(scores));
  }
  const int64_t limit =
      call.has(2) ? single_integer(call.tensor(2), "max_output_boxes_per_class") : 0;
  const auto max_overlap =
      static_cast<float>(call.has(3) ? single_number(call.tensor(3), "iou_threshold") : 0);
  std::optional<double> min_score;
  if (call.has(4)) min_score = single_number(call.tensor(4), "score_threshold");
  const bool centered = call.node.get<int64_t>("center_point_box", 0) != 0;

  Ints selected;
  for (int64_t row = 0; row * count < scores.count(); ++row) {
    const int64_t batch = row / classes;
    std::vector<Box> kept;
    for (const int64_t at :
         rank_candidates(scores.data<float>().subspan(row * count, count), min_score)) {
      if (std::ssize(kept) >= limit) break;
      const Box box = read_box(&boxes.data<float>()[((batch * count) + at) * 4], centered);
      const auto suppresses = [&](const Box& better) { return overlaps(better, box, max_overlap); };
      if (std::ranges::any_of(kept, suppresses)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {batch, row % classes, at});
    }
  }
  return {Tensor::of({std::ssize(selected) / 3, 3}, selected)};
}

}  // namespace

std::vector<OpDef> detection_kernels() {
  return {{"RoiAlign", run_roi_align}, {"NonMaxSuppression", run_non_max_suppression}};
}

}  // namespace onnx_rewrite::ops
