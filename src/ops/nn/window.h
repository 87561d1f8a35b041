#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite::ops::numeric {

/// How a kernel slides over the spatial axes of an image, in a convolution or a pool.
class Window {
 public:
  struct Axis {
    int64_t image;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
    /// The number of places at which the kernel stops.
    int64_t stops;

    /// From the kernel's first tap to its last.
    int64_t reach() const;
    /// Where in the image a tap lies at a stop; outside it if it lies in the padding.
    int64_t position(int64_t stop, int64_t tap) const {
      return (stop * stride) + (tap * dilation) - pad_before;
    }
  };

  /// Consecutive stops at which one tap lies in the image, `step()` elements further each time.
  struct Run {
    int64_t tap;
    /// Counted from the first stop that was asked for.
    int64_t stop;
    int64_t pixel;
    int64_t count;
  };

  /// Reads strides, dilations, pads, auto_pad and ceil_mode.
  static Window over_image(const Node& node, std::span<const int64_t> image,
                           std::span<const int64_t> kernel);
  /// For a transposed operator, whose input has the stops and whose output is the image. Reads
  /// output_padding and output_shape too.
  static Window from_stops(const Node& node, std::span<const int64_t> stops,
                           std::span<const int64_t> kernel);

  const std::vector<Axis>& axes() const { return axes_; }
  // Totals over all axes. Pixels, taps and stops are numbered in row-major order.
  int64_t pixels() const { return pixels_; }
  int64_t taps() const { return taps_; }
  int64_t stops() const { return stops_; }
  int64_t step() const { return axes_.back().stride; }
  /// Whether each stop reads the pixel of the same number, and no other.
  bool is_pointwise() const;

  /// [batch, channels, stops...] and [batch, channels, pixels...]
  Ints stop_sizes(int64_t batch, int64_t channels) const;
  Ints image_sizes(int64_t batch, int64_t channels) const;

  /// The runs of the stops [begin, end). Those of any one stop come in the order of their taps.
  std::vector<Run> runs(int64_t begin, int64_t end) const;
  /// A number of stops whose runs and values take little memory.
  int64_t stops_per_batch() const;

 private:
  Window(const Node& node, std::vector<Axis> axes);

  Ints sizes_by(int64_t Axis::* member, Ints leading = {}) const;
  void add_row_runs(int64_t first, int64_t count, int64_t stop, std::vector<Run>& runs) const;

  std::vector<Axis> axes_;
  int64_t pixels_;
  int64_t taps_;
  int64_t stops_;
};

/// Copies every `step`th element.
template <typename T>
void copy_every(int64_t step, const T* __restrict from, T* __restrict to, int64_t count) {
  if (step == 1) {
    std::copy_n(from, count, to);
  } else if (step == 2) {  // Spelled out so that it vectorises.
    for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i];
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
  }
}

/// The sizes after batch and channels. Fails if there are none.
std::span<const int64_t> spatial_sizes(const Tensor& tensor, std::string_view role);
/// The spatial sizes of a convolution's weights, which `kernel_shape` may only confirm.
std::span<const int64_t> kernel_of(const Node& node, const Tensor& weights);

}  // namespace onnx_rewrite::ops::numeric
