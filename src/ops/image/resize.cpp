// Resize and Upsample, one axis after the other.

#include <algorithm>
#include <cmath>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/image/cubic.h"
#include "ops/image/resize_geometry.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/movement.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops {
namespace {

using Geometry = std::vector<ResizedAxis>;

enum class Rounding : uint8_t { HalfDown, HalfUp, Floor, Ceil };

Ints output_sizes(const Geometry& geometry) {
  Ints sizes;
  for (const ResizedAxis& axis : geometry) sizes.push_back(axis.output_size);
  return sizes;
}

Tensor extrapolation_value(const Node& node, DataType type) {
  const auto value = node.get<float>("extrapolation_value", 0);
  return value == 0 ? zero_of(type) : convert(Tensor::scalar(value), type);
}

int64_t nearest_position(const ResizedAxis& axis, int64_t position, Rounding rounding) {
  const double x = axis.source_coordinate(position);
  // A coordinate that is exactly halfway may have been rounded to one side.
  constexpr double kSlack = 1e-6;
  double nearest = std::floor(x);
  if (rounding == Rounding::HalfDown) nearest = std::ceil(x - 0.5 - kSlack);
  if (rounding == Rounding::HalfUp) nearest = std::floor(x + 0.5 + kSlack);
  if (rounding == Rounding::Ceil) nearest = std::ceil(x);
  return std::clamp<int64_t>(static_cast<int64_t>(nearest), 0, axis.input_size - 1);
}

Tensor resize_nearest(const Node& node, const Tensor& input, const Geometry& geometry) {
  const auto stated =
      option<Rounding>(node, "nearest_mode", "round_prefer_floor",
                       {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const bool legacy = node.is("Upsample") || node.opset < 11;
  const auto source_of = [&](size_t at, int64_t position) -> int64_t {
    const ResizedAxis& axis = geometry[at];
    if (axis.is_unchanged()) return position;
    if (axis.extrapolates(position)) return -1;
    // The old versions state no rounding; this is the one that ONNX Runtime gives them.
    const Rounding implied = axis.scale < 1 ? Rounding::Ceil : Rounding::Floor;
    return nearest_position(axis, position, legacy ? implied : stated);
  };
  return remap_axes(input, output_sizes(geometry), source_of,
                    extrapolation_value(node, input.type()));
}

struct Filter {
  bool cubic = false;
  double cubic_a = 0;
  bool antialias = false;
  bool exclude_outside = false;
};

struct Tap {
  int64_t position;
  double weight;
};

/// The taps of output position `p` are those from `starts[p]` up to `starts[p + 1]`.
struct Taps {
  std::vector<Tap> all;
  std::vector<size_t> starts = {0};

  std::span<const Tap> of(int64_t position) const {
    return std::span(all).subspan(starts[position], starts[position + 1] - starts[position]);
  }
};

void add_taps(const ResizedAxis& axis, const Filter& filter, double x, std::vector<Tap>& taps) {
  const double density = filter.antialias ? std::min<double>(axis.scale, 1) : 1;
  const double reach = (filter.cubic ? 2 : 1) / density;
  const size_t first = taps.size();
  double total = 0;
  const auto last = static_cast<int64_t>(std::floor(x + reach));
  for (auto at = static_cast<int64_t>(std::ceil(x - reach)); at <= last; ++at) {
    const int64_t inside = std::clamp<int64_t>(at, 0, axis.input_size - 1);
    const double distance = std::abs(static_cast<double>(at) - x) * density;
    const double weight =
        filter.cubic ? cubic_weight(distance, filter.cubic_a) : std::max(1 - distance, 0.0);
    if (weight == 0 || (filter.exclude_outside && inside != at)) continue;
    taps.push_back({inside, weight});
    total += weight;
  }
  for (Tap& tap : std::span(taps).subspan(first)) tap.weight /= total;
}

Taps taps_for(const ResizedAxis& axis, const Filter& filter) {
  Taps taps;
  taps.starts.reserve(scratch_length(axis.output_size) + 1);
  for (int64_t position = 0; position < axis.output_size; ++position) {
    if (!axis.extrapolates(position)) {
      add_taps(axis, filter, axis.source_coordinate(position), taps.all);
    }
    taps.starts.push_back(scratch_length(std::ssize(taps.all)));
  }
  return taps;
}

template <typename T>
void blend_rows(const T* source, std::span<const Tap> taps, int64_t length, T* row) {
  std::fill_n(row, length, T{0});
  for (const Tap& tap : taps) {
    const T* from = source + (tap.position * length);
    const auto weight = static_cast<T>(tap.weight);
    for (int64_t at = 0; at < length; ++at) row[at] += weight * from[at];
  }
}

template <typename T>
Tensor filter_axis(const Tensor& input, size_t axis, int64_t size, const Taps& taps) {
  const AxisView view(input.sizes(), axis);
  Ints sizes = input.sizes();
  sizes[axis] = size;
  Tensor result = Tensor::uninitialized(input.type(), std::move(sizes));
  const T* in = input.data<T>().data();
  T* out = result.mutable_data<T>().data();
  parallel_for(view.outer, grain_for(4 * size * view.inner), [&](int64_t begin, int64_t end) {
    for (int64_t outer = begin; outer < end; ++outer) {
      const T* source = in + (outer * view.length * view.inner);
      for (int64_t position = 0; position < size; ++position) {
        T* row = out + (((outer * size) + position) * view.inner);
        if (view.inner > 1) {
          blend_rows(source, taps.of(position), view.inner, row);
          continue;
        }
        T sum = 0;
        for (const Tap& tap : taps.of(position)) {
          sum += static_cast<T>(tap.weight) * source[tap.position];
        }
        *row = sum;
      }
    }
  });
  return result;
}

/// Rounds to the nearest, and keeps the overshoot of a cubic filter from wrapping around.
Tensor round_to_integers(const Tensor& values, DataType type) {
  const bool has_sign = is_signed_integer(type);
  const double bound = std::ldexp(1.0, bits_of(type) - (has_sign ? 1 : 0));
  std::vector<double> rounded = to_doubles(values);
  for (double& value : rounded) {
    value = std::clamp(std::nearbyint(value), has_sign ? -bound : 0, bound - 1);
  }
  return convert(Tensor::of(values.sizes(), rounded), type);
}

Tensor resize_filtered(const Node& node, const Tensor& input, const Geometry& geometry,
                       bool cubic) {
  const DataType type = input.type();
  if (!is_float(type) && !is_integer(type)) {
    unsupported(node, "it cannot interpolate {}", name_of(type));
  }
  const Filter filter = {cubic, node.get<float>("cubic_coeff_a", -0.75F),
                         node.get<int64_t>("antialias", 0) != 0,
                         node.get<int64_t>("exclude_outside", 0) != 0};
  const bool in_float = is_float(type) && type != DataType::Double;
  Tensor result = convert(input, in_float ? DataType::Float : DataType::Double);
  // The last axis is the slowest to filter, so it goes first, before upsampling adds rows.
  for (size_t at = geometry.size(); at-- > 0;) {
    const ResizedAxis& axis = geometry[at];
    if (axis.is_unchanged()) continue;
    const Taps taps = taps_for(axis, filter);
    result = in_float ? filter_axis<float>(result, at, axis.output_size, taps)
                      : filter_axis<double>(result, at, axis.output_size, taps);
  }
  result = is_float(type) ? convert(result, type) : round_to_integers(result, type);
  const auto unless_outside = [&](size_t at, int64_t position) {
    return geometry[at].extrapolates(position) ? -1 : position;
  };
  if (geometry.empty() || geometry[0].mode != CoordinateMode::TfCropAndResize) return result;
  return remap_axes(result, result.sizes(), unless_outside, extrapolation_value(node, type));
}

Data run_resize(const Call& call) {
  enum class Mode : uint8_t { Nearest, Linear, Bilinear, Cubic };
  const auto mode =
      option<Mode>(call.node, "mode", "nearest", {"nearest", "linear", "bilinear", "cubic"});
  const Tensor& input = call.tensor(0);
  const Geometry geometry = resize_geometry(call);
  const Ints sizes = output_sizes(geometry);
  if (element_count(sizes) == 0) return {CellWriter(input.type(), sizes).finish()};
  if (mode == Mode::Nearest) return {resize_nearest(call.node, input, geometry)};
  return {resize_filtered(call.node, input, geometry, mode == Mode::Cubic)};
}

}  // namespace

std::vector<OpDef> resize_kernels() {
  return {{"Resize", run_resize}, {"Upsample", run_resize}};
}

}  // namespace onnx_rewrite::ops
