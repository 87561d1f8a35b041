// The Reduce operators, each built from a fold (sum, product, minimum or maximum) over axes.

#include "ops/math/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/unary.h"
#include "ops/math/vector_math.h"
#include "ops/operands.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

template <typename T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

/// The least and greatest values, which Max and Min of nothing are.
template <typename T>
std::pair<T, T> range_of(DataType type) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_floating_point_v<T>) {
    return {-Limits::infinity(), Limits::infinity()};
  } else {
    if (type == DataType::Bool) return {0, 1};
    const int unused_bits = 64 - bits_of(type);
    if (is_signed_integer(type))
      return {Limits::min() >> unused_bits, Limits::max() >> unused_bits};
    return {0, static_cast<T>(std::numeric_limits<uint64_t>::max() >> unused_bits)};
  }
}

template <typename T, typename Combine>
void fold_lane(const T* __restrict x, Total<T>* __restrict totals, int64_t width,
               const AxisView& lanes, Total<T> start, Combine combine) {
  std::fill_n(totals, width, start);
  for (int64_t k = 0; k < lanes.length; ++k, x += lanes.inner) {
    for (int64_t i = 0; i < width; ++i) totals[i] = combine(totals[i], static_cast<Total<T>>(x[i]));
  }
}

/// Folds `width` neighbouring lanes.
template <typename T>
void reduce_lanes(const T* x, Total<T>* totals, int64_t width, const AxisView& lanes, Fold fold,
                  DataType type) {
  using Wide = Total<T>;
  using Bits = Wrapping<Wide>;
  if constexpr (std::is_same_v<T, float>) {
    if (lanes.inner == 1 && (fold == Fold::Max || fold == Fold::Min)) {
      *totals =
          fold == Fold::Max ? vector_largest(x, lanes.length) : vector_smallest(x, lanes.length);
      return;
    }
  }
  switch (fold) {
    case Fold::Sum:
      if constexpr (std::is_floating_point_v<T>) {
        if (lanes.inner == 1) {
          *totals = vector_sum(x, lanes.length);
          return;
        }
      }
      return fold_lane(x, totals, width, lanes, 0, [](Bits a, Bits b) { return a + b; });
    case Fold::Product:
      return fold_lane(x, totals, width, lanes, 1, [](Bits a, Bits b) { return a * b; });
    case Fold::Max:
      return fold_lane(x, totals, width, lanes, range_of<Wide>(type).first,
                       [](Wide a, Wide b) { return larger(a, b); });
    case Fold::Min:
      return fold_lane(x, totals, width, lanes, range_of<Wide>(type).second,
                       [](Wide a, Wide b) { return smaller(a, b); });
  }
}

/// Reduces the axes [first, last) of a widened tensor, whose elements were of `type`.
Tensor reduce_span(const Tensor& x, size_t first, size_t last, Fold fold, DataType type) {
  const AxisView lanes(x.sizes(), first, last);
  Ints sizes = x.sizes();
  for (size_t axis = first; axis < last; ++axis) sizes[axis] = 1;
  Tensor y = Tensor::uninitialized(is_float(x.type()) ? DataType::Double : x.type(), sizes);
  const int64_t grain = std::max<int64_t>(grain_for(lanes.length), lanes.inner == 1 ? 1 : 256);
  parallel_for(y.count(), grain, [&](int64_t begin, int64_t end) {
    with_compute_type(x.type(), [&]<typename T>(T) {
      for (int64_t at = begin; at < end;) {
        const int64_t column = at % lanes.inner;
        const int64_t width = std::min(end - at, lanes.inner - column);
        reduce_lanes(elements<T>(x) + ((at - column) * lanes.length) + column,
                     mutable_elements<Total<T>>(y) + at, width, lanes, fold, type);
        at += width;
      }
    });
  });
  return y;
}

int64_t reduced_count(const Tensor& x, const AxisMask& axes) {
  int64_t count = 1;
  for (size_t axis = 0; axis < axes.size(); ++axis) count *= axes[axis] ? x.sizes()[axis] : 1;
  return count;
}

/// Floating-point numbers as doubles, so that their squares don't overflow.
Tensor widest(const Tensor& x) {
  return is_float(x.type()) ? convert(x, DataType::Double) : widen(x);
}

Tensor map_doubles(const Tensor& x, double (*function)(double)) {
  return map_reals(convert(x, DataType::Double), {function});
}

using Reduction = Tensor (*)(const Node&, const Tensor&, const AxisMask&);

template <Fold fold>
Tensor plain_fold(const Node& /*node*/, const Tensor& x, const AxisMask& axes) {
  return reduce(x, axes, fold);
}

Tensor mean(const Node& node, const Tensor& x, const AxisMask& axes) {
  if (is_float(x.type())) return reduce_mean(node, x, axes);
  Tensor sums = reduce(x, axes, Fold::Sum);
  const int64_t count = reduced_count(x, axes);
  if (count == 0 && sums.count() > 0) fail(node, "the mean of no integers is undefined");
  with_integer_type(x.type(), [&]<typename T>(T) {
    for (T& sum : sums.mutable_data<T>()) sum /= static_cast<T>(count);
  });
  return sums;
}

Tensor sum_square(const Node& node, const Tensor& x, const AxisMask& axes) {
  const Tensor wide = widest(x);
  return reduce(multiply(node, wide, wide), axes, Fold::Sum);
}

Tensor norm_l1(const Node& /*node*/, const Tensor& x, const AxisMask& axes) {
  if (is_float(x.type())) return reduce(map_doubles(x, std::fabs), axes, Fold::Sum);
  if (!is_signed_integer(x.type())) return reduce(x, axes, Fold::Sum);
  std::vector<uint64_t> magnitudes;
  for (const int64_t value : to_ints(x)) {
    const auto bits = static_cast<uint64_t>(value);
    magnitudes.push_back(value < 0 ? 0 - bits : bits);
  }
  return reduce(Tensor::of(x.sizes(), magnitudes), axes, Fold::Sum);
}

Tensor norm_l2(const Node& node, const Tensor& x, const AxisMask& axes) {
  return map_doubles(sum_square(node, convert(x, DataType::Double), axes), std::sqrt);
}

Tensor log_sum(const Node& /*node*/, const Tensor& x, const AxisMask& axes) {
  return map_doubles(reduce(x, axes, Fold::Sum), std::log);
}

Tensor log_sum_exp(const Node& node, const Tensor& x, const AxisMask& axes) {
  const Tensor wide = convert(x, DataType::Double);
  // Taking the maximum out keeps exp from overflowing. An infinite one would leave NaN.
  const Tensor shift = map_doubles(reduce(wide, axes, Fold::Max),
                                   [](double top) { return std::isfinite(top) ? top : 0; });
  return add(node, log_sum(node, map_doubles(subtract(node, wide, shift), std::exp), axes), shift);
}

AxisMask axes_of(const Call& call) {
  const Node& node = call.node;
  const int64_t rank = call.tensor(0).rank();
  const Ints listed = call.has(1) ? to_ints(integer_input(call, 1)) : node.get<Ints>("axes", {});
  AxisMask axes(rank, listed.empty() && !flag(node, "noop_with_empty_axes"));
  for (const int64_t axis : listed) axes[resolve_axis(axis, rank)] = true;
  return axes;
}

Data run_any_reduction(const Call& call, Reduction reduction) {
  const Node& node = call.node;
  const bool orders_bools =
      call.tensor(0).type() == DataType::Bool && (node.is("ReduceMax") || node.is("ReduceMin"));
  const Tensor& x = orders_bools ? call.tensor(0) : number_input(call, 0);
  const AxisMask axes = axes_of(call);
  const Tensor y = convert(reduction(node, x, axes), x.type());
  if (flag(node, "keepdims", true)) return {y};
  Ints sizes;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis]) sizes.push_back(x.sizes()[axis]);
  }
  return {y.view_as(std::move(sizes))};
}

template <Reduction reduction>
Data run_reduction(const Call& call) {
  return run_any_reduction(call, reduction);
}

}  // namespace

AxisMask axes_from(int64_t first, int64_t rank) {
  AxisMask axes(first, false);
  axes.resize(rank, true);
  return axes;
}

Tensor reduce(const Tensor& x, const AxisMask& axes, Fold fold) {
  // Each run of neighbouring axes takes one pass, the innermost first.
  Tensor y = widen(x);
  bool reduced = false;
  for (size_t last = axes.size(); last > 0;) {
    size_t first = last;
    while (first > 0 && axes[first - 1]) --first;
    if (first < last) y = reduce_span(y, first, last, fold, x.type());
    reduced = reduced || first < last;
    last = first < last ? first : last - 1;
  }
  // With no axis to reduce, the result must still be a tensor of its own, and of the wider type.
  return reduced ? y : reduce_span(y, 0, 0, fold, x.type());
}

Tensor reduce_mean(const Node& node, const Tensor& x, const AxisMask& axes) {
  const auto count = static_cast<double>(reduced_count(x, axes));
  return divide(node, reduce(x, axes, Fold::Sum), Tensor::scalar(count));
}

std::vector<OpDef> reduce_kernels() {
  return {
      {"ReduceL1", run_reduction<norm_l1>},
      {"ReduceL2", run_reduction<norm_l2>},
      {"ReduceLogSum", run_reduction<log_sum>},
      {"ReduceLogSumExp", run_reduction<log_sum_exp>},
      {"ReduceMax", run_reduction<plain_fold<Fold::Max>>},
      {"ReduceMean", run_reduction<mean>},
      {"ReduceMin", run_reduction<plain_fold<Fold::Min>>},
      {"ReduceProd", run_reduction<plain_fold<Fold::Product>>},
      {"ReduceSum", run_reduction<plain_fold<Fold::Sum>>},
      {"ReduceSumSquare", run_reduction<sum_square>},
  };
}

}  // namespace onnx_rewrite::ops::numeric
