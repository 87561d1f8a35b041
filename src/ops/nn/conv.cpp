#include "ops/nn/conv.h"

#include <algorithm>

#include "ops/families.h"
#include "ops/math/block_product.h"
#include "ops/math/gemm.h"
#include "ops/nn/depthwise.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {
// A convolution is the product of the filters with a matrix that has a row for each channel and
// tap, and a column for each stop. That matrix only ever exists a block at a time.
namespace {

/// The products for `sizes.columns` stops from `first_stop` on, which fit into a block.
template <typename T, typename Sum>
void multiply_unfolded(const Window& window, ProductSizes sizes, int64_t first_stop, const T* image,
                       Matrix<T> filters, Sum* y) {
  const std::vector<Window::Run> runs = window.runs(first_stop, first_stop + sizes.columns);
  const int64_t taps = window.taps();
  const int64_t step = window.step();
  // Blocks of whole channels have their padding in the same places, so its zeros are written once.
  const bool holds_channels = taps <= kBlockDepth;
  const int64_t depth = holds_channels ? kBlockDepth / taps * taps : kBlockDepth;
  for (int64_t first = 0; first < sizes.depth; first += depth) {
    const Block<T> block(std::min(depth, sizes.depth - first), sizes.columns);
    if (first == 0 || !holds_channels) std::fill(block.row(0), block.row(block.depth()), T{0});
    for (int64_t channel = first / taps; channel * taps < first + block.depth(); ++channel) {
      const T* pixels = image + (channel * window.pixels());
      for (const Window::Run& run : runs) {
        const int64_t row = (channel * taps) + run.tap - first;
        if (row < 0 || row >= block.depth()) continue;
        copy_every(step, pixels + run.pixel, block.row(row) + run.stop, run.count);
      }
    }
    multiply_block(sizes.rows, filters.from(0, first), block, y, window.stops(), first > 0);
  }
}

template <typename T, typename Sum>
void convolve_by_products(const ConvShape& shape, const T* x, const T* weights, const Sum* bias,
                          Sum* y) {
  const Window& window = shape.window;
  const int64_t depth = shape.channels * window.taps();
  const ProductSizes sizes{.rows = shape.filters, .columns = window.stops(), .depth = depth};
  for_each_tile(shape.batch * shape.groups, sizes, [&](const Tile& tile) {
    const int64_t first_filter = (tile.product % shape.groups * shape.filters) + tile.row;
    const Matrix<T> filters{weights + (first_filter * depth), depth};
    const T* image = x + (tile.product * shape.channels * window.pixels());
    Sum* rows = y + (((tile.product * shape.filters) + tile.row) * window.stops());
    const int64_t width =
        std::min(window.stops_per_batch(), tile_side(tile.sizes.columns, kBlockWidth));
    const int64_t end = tile.column + tile.sizes.columns;
    for (int64_t stop = tile.column; stop < end; stop += width) {
      const ProductSizes part{tile.sizes.rows, std::min(width, end - stop), depth};
      if (window.is_pointwise() || depth == 0) {
        gemm<T>(part, filters, {image + stop, window.pixels()}, rows + stop, window.stops());
      } else {
        multiply_unfolded(window, part, stop, image, filters, rows + stop);
      }
      for (int64_t row = 0; row < part.rows; ++row) {
        const Sum term = bias[first_filter + row];
        Sum* sums = rows + (row * window.stops()) + stop;
        for (Sum& value : std::span(sums, part.columns)) value += term;
      }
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

Tensor convolve_levels(const Node& node, const Tensor& x, const Tensor& weights,
                       const Tensor& bias) {
  const ConvShape shape(node, x, weights);
  Tensor y = Tensor::uninitialized(DataType::Int32,
                                   shape.window.stop_sizes(shape.batch, weights.sizes()[0]));
  if (y.count() == 0) return y;
  convolve_by_products(shape, elements<float>(x), elements<float>(weights),
                       elements<uint32_t>(bias), mutable_elements<uint32_t>(y));
  return y;
}

Tensor bias_input(const Call& call, size_t index, int64_t count) {
  const DataType type = call.tensor(0).type();
  if (!call.has(index)) return Tensor::zeros(compute_type(type), {count});
  const Tensor& bias = typed_input(call, index, type);
  require_sizes(bias, {count}, "B");
  return widen(bias);
}

std::vector<OpDef> conv_kernels() {
  return {{"Conv", run_conv}};
}

}  // namespace onnx_rewrite::ops::numeric
