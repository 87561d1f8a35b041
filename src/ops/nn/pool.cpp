// Pooling. A windowed pool folds runs of taps channel by channel; a global one is a reduction.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"
#include "ops/nn/window.h"
#include "ops/operands.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

Window window_of(const Node& node, const Tensor& x) {
  return Window::over_image(node, spatial_sizes(x, "X"), node.get<Ints>("kernel_shape"));
}

Ints pooled_sizes(const Window& window, const Tensor& x) {
  return window.stop_sizes(x.sizes()[0], x.sizes()[1]);
}

/// Gets the runs of some stops, and where those stops and their channel begin.
using RunVisitor = std::function<void(std::span<const Window::Run>, int64_t output, int64_t input)>;

void for_each_channel(const Window& window, const Tensor& x, const RunVisitor& visit) {
  const int64_t channels = x.sizes()[0] * x.sizes()[1];
  if (channels == 0) return;
  parallel_for(window.stops(), window.stops_per_batch(), [&](int64_t first, int64_t last) {
    const std::vector<Window::Run> runs = window.runs(first, last);
    const int64_t grain = grain_for((last - first) * window.taps());
    parallel_for(channels, grain, [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) {
        visit(runs, (channel * window.stops()) + first, channel * window.pixels());
      }
    });
  });
}

template <typename Total, typename T, typename Combine>
void fold_run(const T* __restrict x, Total* __restrict totals, int64_t count, int64_t step,
              Combine combine) {
  // The usual steps are spelled out so that their loops vectorise.
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], x[i]);
  } else if (step == 2) {
    for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], x[2 * i]);
  } else {
    for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], x[i * step]);
  }
}

template <typename Total, typename T, typename Combine>
Tensor fold_windows(const Window& window, const Tensor& x, Total start, Combine combine) {
  Tensor y = Tensor::uninitialized(data_type_of<Total>(), pooled_sizes(window, x));
  std::ranges::fill(y.mutable_data<Total>(), start);
  const T* pixels = elements<T>(x);
  auto* totals = mutable_elements<Total>(y);
  for_each_channel(window, x,
                   [&](std::span<const Window::Run> runs, int64_t output, int64_t input) {
                     for (const Window::Run& run : runs) {
                       fold_run(pixels + input + run.pixel, totals + output + run.stop, run.count,
                                window.step(), combine);
                     }
                   });
  return y;
}

/// As doubles.
Tensor window_sums(const Window& window, const Tensor& x) {
  return with_float_type(
      x.type(), [&]<typename T>(T) { return fold_windows<double, T>(window, x, 0, std::plus{}); });
}

int64_t column_major(const Window& window, int64_t pixel) {
  int64_t result = 0;
  for (size_t index = window.axes().size(); index > 0; --index) {
    const int64_t size = window.axes()[index - 1].image;
    result = (result * size) + (pixel % size);
    pixel /= size;
  }
  return result;
}

/// The first place of each window's maximum, counted through the whole tensor.
Tensor locate_maxima(const Window& window, const Tensor& x, bool by_columns) {
  Tensor indices = Tensor::uninitialized(DataType::Int64, pooled_sizes(window, x));
  const std::span<int64_t> best = indices.mutable_data<int64_t>();
  std::ranges::fill(best, -1);
  const auto* pixels = elements<double>(x);
  for_each_channel(window, x,
                   [&](std::span<const Window::Run> runs, int64_t output, int64_t input) {
                     for (const Window::Run& run : runs) {
                       for (int64_t i = 0; i < run.count; ++i) {
                         const int64_t at = input + run.pixel + (i * window.step());
                         int64_t& record = best[output + run.stop + i];
                         if (record < 0 || pixels[at] > pixels[record] || std::isnan(pixels[at]))
                           record = at;
                       }
                     }
                   });
  for (int64_t& index : best) {
    if (!by_columns || index < 0) continue;
    const int64_t pixel = index % window.pixels();
    index += column_major(window, pixel) - pixel;
  }
  return indices;
}

Data run_max_pool(const Call& call) {
  const Node& node = call.node;
  const Tensor& input = number_input(call, 0);
  const DataType type = input.type();
  const Window window = window_of(node, input);
  const bool holds_bytes = type == DataType::Int8 || type == DataType::Uint8;
  const Tensor x = holds_bytes ? convert(input, DataType::Float) : widen(float_input(call, 0));
  double lowest = -std::numeric_limits<double>::infinity();
  if (holds_bytes) lowest = type == DataType::Int8 ? INT8_MIN : 0;
  const Tensor y = with_float_type(x.type(), [&]<typename T>(T) {
    return fold_windows<T, T>(window, x, static_cast<T>(lowest),
                              [](T a, T b) { return larger(a, b); });
  });
  Data results = {convert(y, type), Nothing{}};
  if (node.output(1) != nullptr) {
    results[1] = locate_maxima(window, convert(x, DataType::Double), flag(node, "storage_order"));
  }
  return results;
}

/// How many taps count at each stop. Those that ceil_mode pushes past the padding never do.
Tensor window_counts(const Node& node, const Window& window, bool counts_padding) {
  Tensor counts = Tensor::scalar(1.0);
  for (const Window::Axis& axis : window.axes()) {
    const int64_t low = counts_padding ? -axis.pad_before : 0;
    const int64_t high = axis.image + (counts_padding ? axis.pad_after : 0);
    std::vector<double> along(axis.stops);
    for (int64_t stop = 0; stop < axis.stops; ++stop) {
      const auto taps_before = [&](int64_t limit) {
        return std::clamp<int64_t>(ceil_div(limit - axis.position(stop, 0), axis.dilation), 0,
                                   axis.kernel);
      };
      along[stop] = static_cast<double>(std::max<int64_t>(taps_before(high) - taps_before(low), 1));
    }
    Ints sizes = counts.sizes();
    sizes.push_back(1);
    counts = multiply(node, counts.view_as(std::move(sizes)), Tensor::list(along));
  }
  return counts;
}

Data run_average_pool(const Call& call) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  const Window window = window_of(node, x);
  const Tensor sums = window_sums(window, widen(x));
  if (sums.count() == 0) return result_as(sums, x.type());
  const Tensor counts = window_counts(node, window, flag(node, "count_include_pad"));
  return result_as(divide(node, sums, counts), x.type());
}

/// The p-norm, given a way to sum.
Data lp_norm(const Call& call, const std::function<Tensor(const Tensor&)>& sum) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  const double p =
      node.opset < 2 ? node.get<float>("p", 2) : static_cast<double>(node.get<int64_t>("p", 2));
  if (p <= 0) fail(node, "p is {}, but must be positive", p);
  const Tensor powers = map_reals(convert(x, DataType::Double),
                                  {[p](double value) { return std::pow(std::abs(value), p); }});
  return result_as(map_reals(sum(powers), {[p](double total) { return std::pow(total, 1 / p); }}),
                   x.type());
}

Data run_lp_pool(const Call& call) {
  return lp_norm(call, [&](const Tensor& x) { return window_sums(window_of(call.node, x), x); });
}

AxisMask spatial_axes(const Tensor& x) {
  require_min_rank(x, 2, "X");
  return axes_from(2, x.rank());
}

Data run_global_lp_pool(const Call& call) {
  return lp_norm(call, [](const Tensor& x) { return reduce(x, spatial_axes(x), Fold::Sum); });
}

Data run_global_average_pool(const Call& call) {
  const Tensor& x = float_input(call, 0);
  return result_as(reduce_mean(call.node, x, spatial_axes(x)), x.type());
}

Data run_global_max_pool(const Call& call) {
  const Tensor& x = float_input(call, 0);
  return result_as(reduce(x, spatial_axes(x), Fold::Max), x.type());
}

}  // namespace

std::vector<OpDef> pool_kernels() {
  return {
      {"AveragePool", run_average_pool},
      {"GlobalAveragePool", run_global_average_pool},
      {"GlobalLpPool", run_global_lp_pool},
      {"GlobalMaxPool", run_global_max_pool},
      {"LpPool", run_lp_pool},
      {"MaxPool", run_max_pool},
  };
}

}  // namespace onnx_rewrite::ops::numeric
