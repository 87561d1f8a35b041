#include "ops/nn/conv.h"

#include <algorithm>

#include "ops/math/gemm.h"
#include "ops/math/operands.h"
#include "ops/nn/depthwise.h"

namespace onnx_rewrite::ops::numeric {
// A convolution is the product of the filters with a matrix that has a row for each channel and
// tap, and a column for each stop. That matrix only ever exists a block at a time.
namespace {

// In elements. Small enough to stay in the cache until the product has read it.
constexpr int64_t kBlockSize = int64_t{1} << 16;

/// The products for `sizes.columns` stops from `first_stop` on.
template <typename T>
void multiply_unfolded(const ConvShape& shape, ProductSizes sizes, int64_t first_stop,
                       const T* image, Matrix<T> filters, T* y) {
  const Window& window = shape.window;
  const int64_t stops = sizes.columns;
  const std::vector<Window::Run> runs = window.runs(first_stop, first_stop + stops);
  const int64_t channel_size = window.taps() * stops;
  const int64_t blocks = ceil_div(shape.channels, ceil_div(kBlockSize, channel_size));
  const int64_t block_channels = ceil_div(shape.channels, blocks);
  // Every block has its padding in the same places, so the zeros are written once.
  std::vector<T> block(block_channels * channel_size);
  for (int64_t first = 0; first < shape.channels; first += block_channels) {
    const int64_t channels = std::min(block_channels, shape.channels - first);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T* from = image + ((first + channel) * window.pixels());
      T* to = block.data() + (channel * channel_size);
      for (const Window::Run& run : runs) {
        copy_every(window.step(), from + run.pixel, to + (run.tap * stops) + run.stop, run.count);
      }
    }
    gemm<T>({sizes.rows, stops, channels * window.taps()}, filters.from(0, first * window.taps()),
            {block.data(), stops}, y, window.stops(), first > 0);
  }
}

template <typename T>
void convolve_by_products(const ConvShape& shape, const T* x, const T* weights, const T* bias,
                          T* y) {
  const Window& window = shape.window;
  const int64_t depth = shape.channels * window.taps();
  const ProductSizes sizes{.rows = shape.filters, .columns = window.stops(), .depth = depth};
  for_each_tile(shape.batch * shape.groups, sizes, [&](const Tile& tile) {
    const int64_t first_filter = (tile.product % shape.groups * shape.filters) + tile.row;
    const Matrix<T> filters{weights + (first_filter * depth), depth};
    const T* image = x + (tile.product * shape.channels * window.pixels());
    T* out = y + (((tile.product * shape.filters) + tile.row) * window.stops()) + tile.column;
    if (window.is_pointwise() || depth == 0) {
      gemm<T>(tile.sizes, filters, {image + tile.column, window.pixels()}, out, window.stops());
    } else {
      const int64_t batch = window.stops_per_batch();
      for (int64_t at = 0; at < tile.sizes.columns; at += batch) {
        const ProductSizes part{tile.sizes.rows, std::min(batch, tile.sizes.columns - at), depth};
        multiply_unfolded(shape, part, tile.column + at, image, filters, out + at);
      }
    }
    for (int64_t row = 0; row < tile.sizes.rows; ++row) {
      const T term = bias[first_filter + row];
      for (T& value : std::span(out + (row * window.stops()), tile.sizes.columns)) value += term;
    }
  });
}

Data run_conv(const Call& call) {
  const Tensor& x = float_input(call, 0);
  const Tensor& weights = typed_input(call, 1, x.type());
  require_min_rank(weights, 3, "W");
  const Tensor bias = bias_input(call, 2, weights.sizes()[0]);
  return result_as(convolve(call.node, widen(x), widen(weights), bias), x.type());
}

}  // namespace

ConvShape::ConvShape(const Node& node, const Tensor& x, const Tensor& weights)
    : window(Window::over_image(node, spatial_sizes(x, "X"), kernel_of(node, weights))),
      batch(x.sizes()[0]),
      groups(node.get<int64_t>("group", 1)),
      channels(weights.sizes()[1]) {
  if (groups < 1 || weights.sizes()[0] % groups != 0 ||
      x.sizes()[1] != multiply_sizes(channels, groups)) {
    fail(node, "X is {} and W is {}, which don't fit with group={}", describe(x), describe(weights),
         groups);
  }
  filters = weights.sizes()[0] / groups;
}

Tensor convolve(const Node& node, const Tensor& x, const Tensor& weights, const Tensor& bias) {
  const ConvShape shape(node, x, weights);
  Tensor y =
      Tensor::uninitialized(x.type(), shape.window.stop_sizes(shape.batch, weights.sizes()[0]));
  if (y.count() == 0) return y;
  if (x.type() == DataType::Float && suits_depthwise(shape)) {
    convolve_depthwise(shape, elements<float>(x), elements<float>(weights), elements<float>(bias),
                       mutable_elements<float>(y));
    return y;
  }
  with_float_type(x.type(), [&]<typename T>(T) {
    convolve_by_products(shape, elements<T>(x), elements<T>(weights), elements<T>(bias),
                         mutable_elements<T>(y));
  });
  return y;
}

Tensor bias_input(const Call& call, size_t index, int64_t count) {
  const DataType type = call.tensor(0).type();
  if (!call.has(index)) return Tensor::zeros(compute_type(type), {count});
  const Tensor& bias = typed_input(call, index, type);
  expect_sizes(call.node, "B", bias, {count});
  return widen(bias);
}

std::vector<OpDef> conv_kernels() {
  return {{"Conv", run_conv}};
}

}  // namespace onnx_rewrite::ops::numeric
