#include "ops/nn/window.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {
namespace {

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

// Pools have no weights to bound their kernels.
constexpr int64_t kMaxTaps = int64_t{1} << 24;

AutoPad auto_pad_of(const Node& node) {
  if (node.get<std::string>("auto_pad", "").empty()) return AutoPad::NotSet;
  return option<AutoPad>(node, "auto_pad", "NOTSET",
                         {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

bool is_same(AutoPad mode) {
  return mode == AutoPad::SameUpper || mode == AutoPad::SameLower;
}

/// The least value that is allowed is also the default.
Ints list_attribute(const Node& node, std::string_view name, size_t length, int64_t least) {
  auto list = node.get<Ints>(name, {});
  if (list.empty()) list.resize(length, least);
  if (list.size() != length || std::ranges::min(list) < least) {
    fail(node, "{} is [{}], but must be {} numbers of at least {}", name, fmt::join(list, ","),
         length, least);
  }
  return list;
}

/// Fills in all but `image` and `stops`.
std::vector<Window::Axis> read_axes(const Node& node, size_t rank,
                                    std::span<const int64_t> kernel) {
  if (kernel.size() != rank || std::ranges::min(kernel) < 1) {
    fail(node, "kernel [{}] does not suit {} spatial axes", fmt::join(kernel, ","), rank);
  }
  const Ints strides = list_attribute(node, "strides", rank, 1);
  const Ints dilations = list_attribute(node, "dilations", rank, 1);
  const Ints pads = auto_pad_of(node) == AutoPad::NotSet ? list_attribute(node, "pads", 2 * rank, 0)
                                                         : Ints(2 * rank, 0);
  std::vector<Window::Axis> axes(rank);
  for (size_t i = 0; i < rank; ++i) {
    axes[i] = {.kernel = kernel[i],
               .stride = strides[i],
               .dilation = dilations[i],
               .pad_before = pads[i],
               .pad_after = pads[rank + i]};
  }
  return axes;
}

void split_padding(Window::Axis& axis, int64_t total, bool odd_one_after) {
  total = std::max<int64_t>(total, 0);
  axis.pad_before = odd_one_after ? total / 2 : total - (total / 2);
  axis.pad_after = total - axis.pad_before;
}

/// From the first tap of the first stop to the last tap of the last.
int64_t extent(const Window::Axis& axis) {
  return add_sizes(multiply_sizes(axis.stops - 1, axis.stride), axis.reach());
}

int64_t count_stops(const Window::Axis& axis, bool rounds_up) {
  const int64_t slack =
      add_sizes(axis.image, add_sizes(axis.pad_before, axis.pad_after)) - axis.reach();
  if (!rounds_up) return 1 - ceil_div(-slack, axis.stride);
  // The extra stop must begin before the padding that follows the image.
  const int64_t last = ceil_div(slack, axis.stride);
  return multiply_sizes(last, axis.stride) >= axis.image + axis.pad_before ? last : last + 1;
}

}  // namespace

int64_t Window::Axis::reach() const {
  return add_sizes(multiply_sizes(kernel - 1, dilation), 1);
}

Window::Window(const Node& node, std::vector<Axis> axes)
    : axes_(std::move(axes)),
      pixels_(element_count(sizes_by(&Axis::image))),
      taps_(element_count(sizes_by(&Axis::kernel))),
      stops_(element_count(sizes_by(&Axis::stops))) {
  if (taps_ > kMaxTaps) unsupported(node, "a kernel of {} elements is too large", taps_);
  // This throws unless every position can be computed without overflow.
  for (const Axis& axis : axes_) add_sizes(add_sizes(extent(axis), axis.pad_before), axis.image);
}

Window Window::over_image(const Node& node, std::span<const int64_t> image,
                          std::span<const int64_t> kernel) {
  const AutoPad mode = auto_pad_of(node);
  std::vector<Axis> axes = read_axes(node, image.size(), kernel);
  for (size_t i = 0; i < axes.size(); ++i) {
    Axis& axis = axes[i];
    axis.image = image[i];
    if (is_same(mode)) {
      axis.stops = ceil_div(axis.image, axis.stride);
      split_padding(axis, extent(axis) - axis.image, mode == AutoPad::SameUpper);
      continue;
    }
    axis.stops = count_stops(axis, flag(node, "ceil_mode"));
    if (axis.stops < (axis.image == 0 ? 0 : 1)) {
      fail(node, "a kernel that spans {} does not fit into axis {} of size {}", axis.reach(), i + 2,
           axis.image);
    }
  }
  return {node, std::move(axes)};
}

Window Window::from_stops(const Node& node, std::span<const int64_t> stops,
                          std::span<const int64_t> kernel) {
  const AutoPad mode = auto_pad_of(node);
  const size_t rank = stops.size();
  std::vector<Axis> axes = read_axes(node, rank, kernel);
  const Ints extra = list_attribute(node, "output_padding", rank, 0);
  // Some exporters list the batch and the channels too.
  const auto wanted = node.get<Ints>("output_shape", {});
  if (!wanted.empty() && wanted.size() != rank && wanted.size() != rank + 2) {
    fail(node, "output_shape [{}] does not suit {} spatial axes", fmt::join(wanted, ","), rank);
  }
  for (size_t i = 0; i < rank; ++i) {
    Axis& axis = axes[i];
    axis.stops = stops[i];
    const int64_t full = add_sizes(extent(axis), extra[i]);
    const bool derives_pads = !wanted.empty() || is_same(mode);
    if (!wanted.empty()) {
      axis.image = wanted[wanted.size() - rank + i];
    } else if (is_same(mode)) {
      axis.image = multiply_sizes(axis.stops, axis.stride);
    } else {
      axis.image = add_sizes(full, -add_sizes(axis.pad_before, axis.pad_after));
    }
    if (axis.image < 0) fail(node, "axis {} would have size {}", i + 2, axis.image);
    if (derives_pads) split_padding(axis, add_sizes(full, -axis.image), mode == AutoPad::SameUpper);
  }
  return {node, std::move(axes)};
}

bool Window::is_pointwise() const {
  return std::ranges::all_of(axes_, [](const Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.image == axis.stops;
  });
}

Ints Window::sizes_by(int64_t Axis::* member, Ints leading) const {
  for (const Axis& axis : axes_) leading.push_back(axis.*member);
  return leading;
}

Ints Window::stop_sizes(int64_t batch, int64_t channels) const {
  return sizes_by(&Axis::stops, {batch, channels});
}

Ints Window::image_sizes(int64_t batch, int64_t channels) const {
  return sizes_by(&Axis::image, {batch, channels});
}

// For the `count` stops from `first` on, which differ only on the last axis.
void Window::add_row_runs(int64_t first, int64_t count, int64_t stop,
                          std::vector<Run>& runs) const {
  const Axis& last = axes_.back();
  const int64_t column = first % last.stops;
  for (int64_t outer_tap = 0; outer_tap < taps_ / last.kernel; ++outer_tap) {
    int64_t row_start = 0;
    int64_t stride = last.image;
    int64_t tap_digits = outer_tap;
    int64_t stop_digits = first / last.stops;
    bool inside = true;
    for (auto axis = axes_.rbegin() + 1; inside && axis != axes_.rend(); ++axis) {
      const int64_t position = axis->position(stop_digits % axis->stops, tap_digits % axis->kernel);
      inside = position >= 0 && position < axis->image;
      if (inside) row_start += position * stride;
      stride *= axis->image;
      stop_digits /= axis->stops;
      tap_digits /= axis->kernel;
    }
    for (int64_t tap = 0; inside && tap < last.kernel; ++tap) {
      const int64_t origin = last.position(0, tap);
      const int64_t begin = std::max(column, ceil_div(-origin, last.stride));
      const int64_t end = std::min(column + count, ceil_div(last.image - origin, last.stride));
      if (begin >= end) continue;
      runs.push_back({.tap = (outer_tap * last.kernel) + tap,
                      .stop = stop + begin - column,
                      .pixel = row_start + last.position(begin, tap),
                      .count = end - begin});
    }
  }
}

std::vector<Window::Run> Window::runs(int64_t begin, int64_t end) const {
  std::vector<Run> runs;
  const int64_t row = axes_.back().stops;
  for (int64_t at = begin; at < end;) {
    const int64_t count = std::min(end - at, row - (at % row));
    add_row_runs(at, count, at - begin, runs);
    at += count;
  }
  return runs;
}

int64_t Window::stops_per_batch() const {
  return std::clamp<int64_t>((int64_t{1} << 16) / taps_, 1, 2048);
}

std::span<const int64_t> spatial_sizes(const Tensor& tensor, std::string_view role) {
  require_min_rank(tensor, 3, role);
  return std::span(tensor.sizes()).subspan(2);
}

std::span<const int64_t> kernel_of(const Node& node, const Tensor& weights) {
  const std::span<const int64_t> kernel = spatial_sizes(weights, "W");
  const auto stated = node.get<Ints>("kernel_shape", {});
  if (!stated.empty() && !std::ranges::equal(stated, kernel)) {
    fail(node, "kernel_shape is [{}], but W is {}", fmt::join(stated, ","), describe(weights));
  }
  return kernel;
}

}  // namespace onnx_rewrite::ops::numeric
