#include <algorithm>
#include <cmath>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/gemm.h"
#include "ops/nn/conv.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

/// A pixel, and its share in an interpolated sample.
struct Corner {
  int64_t pixel;
  double weight;
};

/// Operands as doubles.
struct Deformation {
  const ConvShape& shape;
  int64_t offset_groups;
  const double* x;
  const double* offsets;
  /// Null if there is none.
  const double* mask;
};

/// `slot` numbers the taps of all offset groups of all samples. The outside counts as zero.
void find_corners(const Deformation& in, int64_t slot, int64_t stop, std::vector<Corner>& corners) {
  const Window& window = in.shape.window;
  const auto rank = std::ssize(window.axes());
  corners.assign(1, {0, in.mask != nullptr ? in.mask[(slot * window.stops()) + stop] : 1});
  int64_t stop_digits = stop;
  int64_t tap_digits = slot % window.taps();
  int64_t stride = 1;
  for (int64_t i = rank - 1; i >= 0; --i) {
    const Window::Axis& axis = window.axes()[i];
    const double position =
        static_cast<double>(axis.position(stop_digits % axis.stops, tap_digits % axis.kernel)) +
        in.offsets[(((slot * rank) + i) * window.stops()) + stop];
    const bool near_image = position > -1 && position < static_cast<double>(axis.image);
    if (!near_image || axis.image == 0) {
      corners.clear();
      return;
    }
    const auto below = static_cast<int64_t>(std::floor(position));
    const double fraction = position - std::floor(position);
    const size_t count = corners.size();
    for (size_t k = 0; k < count; ++k) {
      const Corner base = corners[k];
      const Corner low{base.pixel + (below * stride), base.weight * (1 - fraction)};
      const Corner high{low.pixel + stride, base.weight * fraction};
      corners[k] = below >= 0 ? low : high;
      if (below >= 0 && below + 1 < axis.image) corners.push_back(high);
    }
    stop_digits /= axis.stops;
    tap_digits /= axis.kernel;
    stride *= axis.image;
  }
}

/// A row for each of the stops, with a column for each channel and tap.
std::vector<double> sample_rows(const Deformation& in, int64_t sample, int64_t first,
                                int64_t stops) {
  const Window& window = in.shape.window;
  const int64_t channels = in.shape.groups * in.shape.channels;
  const int64_t shared = channels / in.offset_groups;
  const int64_t slots = in.offset_groups * window.taps();
  std::vector<double> rows(stops * channels * window.taps());
  std::vector<Corner> corners;
  for (int64_t row = 0; row < stops; ++row) {
    for (int64_t slot = 0; slot < slots; ++slot) {
      find_corners(in, (sample * slots) + slot, first + row, corners);
      const int64_t group = slot / window.taps();
      for (int64_t channel = group * shared; channel < (group + 1) * shared; ++channel) {
        const double* image = in.x + (((sample * channels) + channel) * window.pixels());
        double& value =
            rows[(((row * channels) + channel) * window.taps()) + (slot % window.taps())];
        for (const Corner& corner : corners) value += corner.weight * image[corner.pixel];
      }
    }
  }
  return rows;
}

void convolve_deformed(const Deformation& in, const double* weights, double* y) {
  constexpr int64_t kStopsPerTask = 64;
  const ConvShape& shape = in.shape;
  const int64_t stops = shape.window.stops();
  const int64_t depth = shape.channels * shape.window.taps();
  for (int64_t sample = 0; sample < shape.batch; ++sample) {
    parallel_for(stops, kStopsPerTask, [&](int64_t begin, int64_t end) {
      const std::vector<double> rows = sample_rows(in, sample, begin, end - begin);
      for (int64_t group = 0; group < shape.groups; ++group) {
        gemm<double>(
            {shape.filters, end - begin, depth}, {weights + (group * shape.filters * depth), depth},
            {rows.data() + (group * depth), shape.groups * depth, true},
            y + (((sample * shape.groups) + group) * shape.filters * stops) + begin, stops);
      }
    });
  }
}

Data run_deform_conv(const Call& call) {
  const Node& node = call.node;
  const DataType type = float_input(call, 0).type();
  const auto input = [&](size_t i) {
    return convert(typed_input(call, i, type), DataType::Double);
  };
  const Tensor x = input(0);
  const Tensor weights = input(1);
  const Tensor offsets = input(2);
  const Tensor mask = call.has(4) ? input(4) : Tensor{};
  const ConvShape shape(node, x, weights);
  const auto offset_groups = node.get<int64_t>("offset_group", 1);
  if (offset_groups < 1 || x.sizes()[1] % offset_groups != 0) {
    fail(node, "offset_group={} does not divide the channels of {}", offset_groups, describe(x));
  }
  const int64_t slots = multiply_sizes(offset_groups, shape.window.taps());
  require_sizes(offsets, shape.window.stop_sizes(shape.batch, multiply_sizes(slots, x.rank() - 2)),
                "offset");
  if (call.has(4)) require_sizes(mask, shape.window.stop_sizes(shape.batch, slots), "mask");
  const Tensor bias = convert(bias_input(call, 3, weights.sizes()[0]), DataType::Double);

  Tensor y = Tensor::uninitialized(DataType::Double,
                                   shape.window.stop_sizes(shape.batch, weights.sizes()[0]));
  if (y.count() == 0) return result_as(y, type);
  convolve_deformed({shape, offset_groups, elements<double>(x), elements<double>(offsets),
                     call.has(4) ? elements<double>(mask) : nullptr},
                    elements<double>(weights), mutable_elements<double>(y));
  return result_as(add(node, y, aligned_at(bias, 1, y.rank())), type);
}

}  // namespace

std::vector<OpDef> deform_conv_kernels() {
  return {{"DeformConv", run_deform_conv}};
}

}  // namespace onnx_rewrite::ops::numeric
