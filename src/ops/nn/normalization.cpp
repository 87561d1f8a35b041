// The normalisation operators. Most standardise rows, and then scale and shift them.

#include "ops/nn/normalization.h"

#include <algorithm>
#include <cmath>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"
#include "ops/math/vector_math.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

float epsilon_of(const Node& node) {
  return node.get<float>("epsilon", 1e-5F);
}

Tensor as_doubles(const Tensor& tensor) {
  return convert(tensor, DataType::Double);
}

template <typename T>
void standardize_row(const T* __restrict x, T* __restrict y, int64_t size, double mean, T factor) {
  // A mean in two parts keeps the differences accurate where they are far smaller than it.
  const auto coarse = static_cast<T>(mean);
  const auto fine = static_cast<T>(mean - coarse);
  for (int64_t i = 0; i < size; ++i) y[i] = (x[i] - coarse - fine) * factor;
}

template <typename T>
void scale_stretch(const T* __restrict x, const T* __restrict scale, const T* __restrict shift,
                   T* __restrict y, const Broadcast::Stretch& at) {
  const int64_t count = at.count;
  const int64_t scale_step = at.step[1];
  const int64_t shift_step = at.step[2];
  if (scale_step == 0 && shift_step == 0) {
    for (int64_t i = 0; i < count; ++i) y[i] = (x[i] * *scale) + *shift;
  } else if (scale_step == 1 && shift_step == 1) {
    for (int64_t i = 0; i < count; ++i) y[i] = (x[i] * scale[i]) + shift[i];
  } else {
    for (int64_t i = 0; i < count; ++i)
      y[i] = (x[i] * scale[i * scale_step]) + shift[i * shift_step];
  }
}

/// Input `index`, which must have these sizes, lined up with the channels of a tensor of `rank`.
Tensor channel_input(const Call& call, size_t index, const Ints& sizes, int64_t rank) {
  const Tensor& input = float_input(call, index);
  require_sizes(input, sizes, fmt::format("input {}", index));
  return aligned_at(input, 1, rank);
}

bool is_training(const Node& node) {
  if (node.opset >= 14) return flag(node, "training_mode");
  if (node.opset < 7 && flag(node, "is_test")) return false;
  // Before the attribute, asking for statistics is what tells.
  return std::ranges::any_of(
      node.outputs(), [](const Value* output) { return output != nullptr && output->index() > 0; });
}

Data run_batch_normalization(const Call& call) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  require_min_rank(x, 1, "X");
  const bool spatial = node.opset >= 9 || flag(node, "spatial", true);
  Ints sizes(x.sizes().begin() + 1, x.sizes().end());
  // Some old exporters write spatial=0 beside ordinary statistics.
  if (spatial || call.tensor(1).rank() == 1) sizes.resize(1, 1);
  const auto input = [&](size_t i) { return as_doubles(channel_input(call, i, sizes, x.rank())); };
  Tensor mean = input(3);
  Tensor variance = input(4);

  Data results(5);
  if (is_training(node)) {
    AxisMask axes = axes_from(std::min(x.rank(), 1 + std::ssize(sizes)), x.rank());
    axes[0] = true;
    const Tensor batch_mean = reduce_mean(node, x, axes);
    const Tensor deviation = subtract(node, as_doubles(x), batch_mean);
    const Tensor batch_variance = reduce_mean(node, multiply(node, deviation, deviation), axes);
    const double momentum = node.get<float>("momentum", 0.9F);
    const auto update = [&](size_t output, Tensor& running, const Tensor& current) {
      const DataType type = call.tensor(output + 2).type();
      const Tensor blend = scale_and_shift(node, current, Tensor::scalar(1 - momentum),
                                           multiply(node, running, Tensor::scalar(momentum)));
      results[output] = convert(blend, type).view_as(sizes);
      results[output + 2] = convert(current, type).view_as(sizes);
      running = current;
    };
    update(1, mean, batch_mean);
    update(2, variance, batch_variance);
  }
  const double epsilon = epsilon_of(node);
  const Tensor scale =
      divide(node, input(1),
             map_reals(variance, {[epsilon](double v) { return std::sqrt(v + epsilon); }}));
  const Tensor shift = subtract(node, input(2), multiply(node, mean, scale));
  results[0] = convert(scale_and_shift(node, widen(x), scale, shift), x.type());
  return results;
}

Data run_instance_normalization(const Call& call) {
  const Tensor& x = float_input(call, 0);
  require_min_rank(x, 2, "input");
  const Ints channels = {x.sizes()[1]};
  return result_as(scale_and_shift(call.node, standardize(x, 2, epsilon_of(call.node), true).values,
                                   channel_input(call, 1, channels, x.rank()),
                                   channel_input(call, 2, channels, x.rank())),
                   x.type());
}

Data run_group_normalization(const Call& call) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  require_min_rank(x, 2, "X");
  const AxisView lanes(x.sizes(), 1, 2);
  const auto groups = node.get<int64_t>("num_groups");
  if (groups < 1 || lanes.length % groups != 0) {
    fail(node, "num_groups={} does not divide the channels of {}", groups, describe(x));
  }
  const Ints grouped = {lanes.outer, groups, lanes.length / groups * lanes.inner};
  const Tensor values = standardize(x.view_as(grouped), 2, epsilon_of(node), true).values;
  // Before opset 21 there is a scale and a bias for each group, not for each channel.
  const Ints sizes = node.opset < 21 ? grouped : Ints{lanes.outer, lanes.length, lanes.inner};
  const Tensor y =
      scale_and_shift(node, values.view_as(sizes), channel_input(call, 1, {sizes[1]}, 3),
                      channel_input(call, 2, {sizes[1]}, 3));
  return result_as(y.view_as(x.sizes()), x.type());
}

Data run_layer_normalization(const Call& call) {
  const Standardized result = normalize_layer(call, true);
  const DataType stash = type_attribute(call.node, "stash_type", DataType::Float);
  return {convert(result.values, call.tensor(0).type()), convert(result.mean, stash),
          convert(result.inverse_deviation, stash)};
}

Data run_rms_normalization(const Call& call) {
  return result_as(normalize_layer(call, false).values, call.tensor(1).type());
}

Data run_lp_normalization(const Call& call) {
  const Node& node = call.node;
  const Tensor x = as_doubles(float_input(call, 0));
  const auto p = node.get<int64_t>("p", 2);
  if (p != 1 && p != 2) fail(node, "p is {}, but must be 1 or 2", p);
  AxisMask axes(x.rank());
  axes[resolve_axis(node.get<int64_t>("axis", -1), x.rank())] = true;
  const Tensor powers = map_reals(x, {[p](double v) { return p == 1 ? std::abs(v) : v * v; }});
  // A vector of zeros stays as it is.
  const auto norm = [p](double sum) {
    if (sum == 0) return 1.0;
    return p == 1 ? sum : std::sqrt(sum);
  };
  return result_as(divide(node, x, map_reals(reduce(powers, axes, Fold::Sum), {norm})),
                   call.tensor(0).type());
}

Data run_lrn(const Call& call) {
  const Node& node = call.node;
  const Tensor x = as_doubles(float_input(call, 0));
  require_min_rank(x, 2, "X");
  const auto size = node.get<int64_t>("size");
  if (size < 1) fail(node, "size is {}, but must be positive", size);
  const double alpha = node.get<float>("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = node.get<float>("beta", 0.75F);
  const double bias = node.get<float>("bias", 1);
  const AxisView lanes(x.sizes(), 1, 2);
  Tensor y = Tensor::uninitialized(DataType::Double, x.sizes());
  const auto* from = elements<double>(x);
  auto* to = mutable_elements<double>(y);
  parallel_for(x.count(), grain_for(32), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const int64_t channel = at / lanes.inner % lanes.length;
      const int64_t after = std::min(size / 2, lanes.length - 1 - channel);
      double squares = 0;
      for (int64_t k = -std::min((size - 1) / 2, channel); k <= after; ++k) {
        const double neighbour = from[at + (k * lanes.inner)];
        squares += neighbour * neighbour;
      }
      to[at] = from[at] / std::pow(bias + (alpha * squares), beta);
    }
  });
  return result_as(y, call.tensor(0).type());
}

}  // namespace

Standardized standardize(const Tensor& x, size_t axis, float epsilon, bool centers) {
  const Tensor wide = widen(x);
  const AxisView lanes(x.sizes(), axis, x.sizes().size());
  Ints sizes = x.sizes();
  std::fill(sizes.begin() + static_cast<int64_t>(axis), sizes.end(), 1);
  Standardized result{.values = Tensor::uninitialized(wide.type(), x.sizes()),
                      .mean = Tensor::uninitialized(wide.type(), sizes),
                      .inverse_deviation = Tensor::uninitialized(wide.type(), sizes)};
  const auto count = static_cast<double>(lanes.length);
  parallel_for(lanes.outer, grain_for(2 * lanes.length), [&](int64_t begin, int64_t end) {
    with_float_type(wide.type(), [&]<typename T>(T) {
      for (int64_t row = begin; row < end; ++row) {
        const T* from = elements<T>(wide) + (row * lanes.length);
        const double mean = centers ? vector_sum(from, lanes.length) / count : 0;
        const double variance = vector_spread(from, mean, lanes.length) / count;
        const auto factor = static_cast<T>(1 / std::sqrt(variance + epsilon));
        standardize_row(from, mutable_elements<T>(result.values) + (row * lanes.length),
                        lanes.length, mean, factor);
        mutable_elements<T>(result.mean)[row] = static_cast<T>(mean);
        mutable_elements<T>(result.inverse_deviation)[row] = factor;
      }
    });
  });
  return result;
}

Tensor scale_and_shift(const Node& node, const Tensor& x, const Tensor& scale,
                       const Tensor& shift) {
  expect_broadcasts_to(node, scale, x.sizes());
  expect_broadcasts_to(node, shift, x.sizes());
  const Tensor factors = convert(scale, x.type());
  const Tensor terms = convert(shift, x.type());
  Tensor y = Tensor::uninitialized(x.type(), x.sizes());
  const Broadcast broadcast(node, {x.sizes(), scale.sizes(), shift.sizes()});
  with_float_type(x.type(), [&]<typename T>(T) {
    const T* from = elements<T>(x);
    const T* factor = elements<T>(factors);
    const T* term = elements<T>(terms);
    T* to = mutable_elements<T>(y);
    broadcast.for_each([&](const Broadcast::Stretch& at) {
      scale_stretch(from + at.output, factor + at.start[1], term + at.start[2], to + at.output, at);
    });
  });
  return y;
}

Tensor shift_input(const Call& call, size_t index) {
  return call.has(index) ? float_input(call, index) : Tensor::scalar(0.0F);
}

Standardized normalize_layer(const Call& call, bool centers) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  const size_t axis = resolve_axis(node.get<int64_t>("axis", -1), x.rank());
  Standardized result = standardize(x, axis, epsilon_of(node), centers);
  result.values = scale_and_shift(node, result.values, float_input(call, 1), shift_input(call, 2));
  return result;
}

std::vector<OpDef> normalization_kernels() {
  return {
      {"BatchNormalization", run_batch_normalization},
      {"GroupNormalization", run_group_normalization},
      {"InstanceNormalization", run_instance_normalization},
      {"LRN", run_lrn},
      {"LayerNormalization", run_layer_normalization},
      {"LpNormalization", run_lp_normalization},
      {"RMSNormalization", run_rms_normalization},
  };
}

}  // namespace onnx_rewrite::ops::numeric
