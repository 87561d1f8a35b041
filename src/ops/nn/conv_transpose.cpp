#include <algorithm>

#include "ops/families.h"
#include "ops/math/gemm.h"
#include "ops/nn/conv.h"
#include "ops/operands.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

/// Adds to `count` neighbouring output channels of one group of one sample. `weights` has a row
/// for each of their taps, and a column for each input channel.
template <typename T>
void spread(const Window& window, int64_t channels, int64_t count, const T* x, Matrix<T> weights,
            T* y) {
  const int64_t rows = count * window.taps();
  const auto batch = std::min<int64_t>({window.stops_per_batch(), window.stops(), 512});
  std::vector<T> products(rows * batch);
  for (int64_t first = 0; first < window.stops(); first += batch) {
    const int64_t stops = std::min(batch, window.stops() - first);
    gemm<T>({rows, stops, channels}, weights, {x + first, window.stops()}, products.data(), stops);
    const std::vector<Window::Run> runs = window.runs(first, first + stops);
    for (int64_t filter = 0; filter < count; ++filter) {
      for (const Window::Run& run : runs) {
        const T* from = products.data() + (((filter * window.taps()) + run.tap) * stops) + run.stop;
        T* to = y + (filter * window.pixels()) + run.pixel;
        for (int64_t i = 0; i < run.count; ++i) to[i * window.step()] += from[i];
      }
    }
  }
}

Data run_conv_transpose(const Call& call) {
  const Node& node = call.node;
  const DataType type = float_input(call, 0).type();
  const Tensor x = widen(call.tensor(0));
  const Tensor weights = widen(typed_input(call, 1, type));
  const Window window = Window::from_stops(node, spatial_sizes(x, "X"), kernel_of(node, weights));
  const auto groups = node.get<int64_t>("group", 1);
  if (groups < 1 || x.sizes()[1] != weights.sizes()[0] || x.sizes()[1] % groups != 0) {
    fail(node, "X is {} and W is {}, which don't fit with group={}", describe(x), describe(weights),
         groups);
  }
  const int64_t batch = x.sizes()[0];
  const int64_t channels = x.sizes()[1] / groups;
  const int64_t filters = weights.sizes()[1];
  const Tensor bias = bias_input(call, 2, multiply_sizes(groups, filters));
  Tensor y = Tensor::uninitialized(x.type(), window.image_sizes(batch, groups * filters));
  if (y.count() == 0) return result_as(y, type);

  // Windows overlap within a channel, so tasks divide the channels.
  const int64_t block = ceil_div(128, window.taps());
  const int64_t blocks = ceil_div(filters, block);
  parallel_for(
      batch * groups * blocks, grain_for(block * window.pixels()), [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t image = task / blocks;
          const int64_t group = image % groups;
          const int64_t first = task % blocks * block;
          const int64_t count = std::min(block, filters - first);
          with_float_type(type, [&]<typename T>(T) {
            T* out = mutable_elements<T>(y) + (((image * filters) + first) * window.pixels());
            for (int64_t i = 0; i < count; ++i) {
              std::fill_n(out + (i * window.pixels()), window.pixels(),
                          elements<T>(bias)[(group * filters) + first + i]);
            }
            const Matrix<T> all{elements<T>(weights), filters * window.taps(), true};
            spread(window, channels, count, elements<T>(x) + (image * channels * window.stops()),
                   all.from(first * window.taps(), group * channels), out);
          });
        }
      });
  return result_as(y, type);
}

}  // namespace

std::vector<OpDef> conv_transpose_kernels() {
  return {{"ConvTranspose", run_conv_transpose}};
}

}  // namespace onnx_rewrite::ops::numeric
