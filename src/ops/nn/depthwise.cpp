#include "ops/nn/depthwise.h"

#include <algorithm>

#include "ops/math/vector_math.h"
#include "ops/operands.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
// A padded channel is dealt out into one plane for each phase of the strides. Each tap is then a
// fixed distance from the stop, in every row alike, so one long loop serves the whole channel.
namespace {

struct Planes {
  explicit Planes(const Window& window)
      : down(window.axes().size() == 2 ? window.axes().front() : Window::Axis{1, 1, 1, 1, 0, 0, 1}),
        across(window.axes().back()),
        height(down.stops + ((down.reach() - 1) / down.stride)),
        width(across.stops + ((across.reach() - 1) / across.stride)) {}

  /// Where a position of the padded channel lies.
  int64_t offset(int64_t row, int64_t column) const {
    const int64_t plane = (row % down.stride * across.stride) + (column % across.stride);
    return (((plane * height) + (row / down.stride)) * width) + (column / across.stride);
  }

  Window::Axis down;
  Window::Axis across;
  int64_t height;
  int64_t width;
};

/// Elements of the channel, a stride apart, that lie together in the planes.
struct Move {
  int64_t from;
  int64_t to;
  int64_t count;
};

std::vector<Move> plan_moves(const Planes& planes) {
  const Window::Axis& down = planes.down;
  const Window::Axis& across = planes.across;
  const int64_t rows = std::min(down.image, (planes.height * down.stride) - down.pad_before);
  const int64_t columns =
      std::min(across.image, (planes.width * across.stride) - across.pad_before);
  std::vector<Move> moves;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < std::min(columns, across.stride); ++column) {
      moves.push_back({.from = (row * across.image) + column,
                       .to = planes.offset(row + down.pad_before, column + across.pad_before),
                       .count = ceil_div(columns - column, across.stride)});
    }
  }
  return moves;
}

Ints tap_offsets(const Planes& planes) {
  Ints offsets;
  for (int64_t row = 0; row < planes.down.kernel; ++row) {
    for (int64_t column = 0; column < planes.across.kernel; ++column) {
      offsets.push_back(planes.offset(row * planes.down.dilation, column * planes.across.dilation));
    }
  }
  return offsets;
}

}  // namespace

bool suits_depthwise(const ConvShape& shape) {
  const auto is_modest = [](const Window::Axis& axis) {
    return axis.stride <= 4 && axis.reach() <= (2 * axis.image) + 16;
  };
  return shape.channels == 1 && shape.filters <= 4 && shape.window.axes().size() <= 2 &&
         std::ranges::all_of(shape.window.axes(), is_modest);
}

void convolve_depthwise(const ConvShape& shape, const float* x, const float* weights,
                        const float* bias, float* y) {
  const Window& window = shape.window;
  const Planes planes(window);
  const std::vector<Move> moves = plan_moves(planes);
  const Ints offsets = tap_offsets(planes);
  const int64_t padded_size =
      planes.down.stride * planes.across.stride * planes.height * planes.width;
  const int64_t row = planes.across.stops;
  const int64_t span = ((planes.down.stops - 1) * planes.width) + row;
  const int64_t filters = shape.groups * shape.filters;
  const int64_t grain = grain_for(window.stops() * window.taps() / 8);

  parallel_for(shape.batch * filters, grain, [&](int64_t begin, int64_t end) {
    std::vector<float> padded(padded_size + kFilterBlock);
    std::vector<float> sums(span + kFilterBlock);
    for (int64_t index = begin; index < end; ++index) {
      const float* channel = x + (index / shape.filters * window.pixels());
      for (const Move& move : moves) {
        copy_every(window.step(), channel + move.from, padded.data() + move.to, move.count);
      }
      const int64_t filter = index % filters;
      vector_filter(padded.data(), offsets.data(), weights + (filter * window.taps()),
                    window.taps(), bias[filter], sums.data(), span);
      for (int64_t i = 0; i < planes.down.stops; ++i) {
        std::copy_n(sums.data() + (i * planes.width), row,
                    y + (index * window.stops()) + (i * row));
      }
    }
  });
}

}  // namespace onnx_rewrite::ops::numeric
