// Operators that find elements by their values.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops {
namespace {

constexpr int64_t kSignBit = std::numeric_limits<int64_t>::min();

int64_t float_key(double value) {
  if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
  const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

Ints string_keys(const Strings& strings) {
  std::map<std::string_view, int64_t> ranks;
  for (const std::string& text : strings) ranks.emplace(text, 0);
  int64_t next = 0;
  for (auto& entry : ranks) entry.second = next++;
  Ints keys;
  for (const std::string& text : strings) keys.push_back(ranks[text]);
  return keys;
}

/// Integers that compare as the elements do. NaN is the largest, and the two zeros are equal.
Ints order_keys(const Tensor& tensor) {
  Ints keys(scratch_length(tensor.count()));
  if (tensor.type() == DataType::String) return string_keys(tensor.strings());
  if (is_float(tensor.type())) {
    std::ranges::transform(to_doubles(tensor), keys.begin(), float_key);
  } else if (tensor.type() == DataType::Uint64) {
    std::ranges::transform(tensor.data<int64_t>(), keys.begin(),
                           [](int64_t bits) { return bits ^ kSignBit; });
  } else {
    keys = to_ints(tensor);
  }
  return keys;
}

Data run_top_k(const Call& call) {
  const Node& node = call.node;
  const Tensor& input = call.tensor(0);
  const int64_t k = node.opset < 10 ? node.get<int64_t>("k") : single_integer(call.tensor(1), "K");
  const size_t axis = resolve_axis(node.get<int64_t>("axis", -1), input.rank());
  const AxisView view(input.sizes(), axis);
  if (k < 0 || k > view.length) fail("cannot take {} from axis {} of {}", k, axis, describe(input));
  Ints sizes = input.sizes();
  sizes[axis] = k;
  CellWriter values(input.type(), sizes);
  Tensor indices = Tensor::uninitialized(DataType::Int64, sizes);
  if (indices.count() == 0) return {values.finish(), indices};

  const bool largest = node.get<int64_t>("largest", 1) != 0;
  const Ints keys = order_keys(input);
  const Cells cells(input);
  const std::span<int64_t> positions = indices.mutable_data<int64_t>();
  // Ordering by key and then by position puts the first of equal elements first.
  std::vector<std::pair<int64_t, int64_t>> line(view.length);
  for (int64_t lane = 0; lane < view.outer * view.inner; ++lane) {
    const int64_t from = (lane / view.inner * view.length * view.inner) + (lane % view.inner);
    const int64_t to = (lane / view.inner * k * view.inner) + (lane % view.inner);
    for (int64_t at = 0; at < view.length; ++at) {
      const int64_t key = keys[from + (at * view.inner)];
      line[at] = {largest ? ~key : key, at};
    }
    std::partial_sort(line.begin(), line.begin() + k, line.end());
    for (int64_t place = 0; place < k; ++place) {
      positions[to + (place * view.inner)] = line[place].second;
      values.copy(to + (place * view.inner), cells, from + (line[place].second * view.inner));
    }
  }
  return {values.finish(), indices};
}

Tensor nonzero_mask(const Tensor& input) {
  if (input.type() != DataType::String) return convert(input, DataType::Bool);
  Tensor mask = Tensor::uninitialized(DataType::Bool, input.sizes());
  std::ranges::transform(input.strings(), mask.mutable_data<bool>().begin(),
                         [](const std::string& text) { return !text.empty(); });
  return mask;
}

Data run_non_zero(const Call& call) {
  const Tensor mask = nonzero_mask(call.tensor(0));
  const int64_t found = mask.count() - std::ranges::count(mask.data<uint8_t>(), 0);
  Tensor result = Tensor::uninitialized(DataType::Int64, {mask.rank(), found});
  const std::span<int64_t> coordinates = result.mutable_data<int64_t>();
  Ints position(mask.sizes().size(), 0);
  int64_t column = 0;
  for (const uint8_t set : mask.data<uint8_t>()) {
    if (set != 0) {
      for (int64_t axis = 0; axis < mask.rank(); ++axis) {
        coordinates[(axis * found) + column] = position[axis];
      }
      ++column;
    }
    next_position(position, mask.sizes());
  }
  return {result};
}

/// For each distinct slice along the axis, in ascending order, the positions where it occurs.
std::vector<Ints> group_equal_slices(const Tensor& input, size_t axis) {
  const AxisView view(input.sizes(), axis);
  const Ints keys =
      order_keys(permute_axes(input.view_as({view.outer, view.length, view.inner}), {1, 0, 2}));
  const int64_t width = view.outer * view.inner;
  const auto less = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  Ints order(scratch_length(view.length));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, less);
  std::vector<Ints> groups;
  for (const int64_t position : order) {
    if (groups.empty() || less(groups.back().front(), position)) groups.emplace_back();
    groups.back().push_back(position);
  }
  return groups;
}

Data run_unique(const Call& call) {
  const auto* axis_given = call.node.find<int64_t>("axis");
  const Tensor& input = call.tensor(0);
  const Tensor data = axis_given != nullptr ? input : input.view_as({input.count()});
  const size_t axis = resolve_axis(axis_given != nullptr ? *axis_given : 0, data.rank());
  std::vector<Ints> groups = group_equal_slices(data, axis);
  if (call.node.get<int64_t>("sorted", 1) == 0) std::ranges::sort(groups);

  Ints firsts;
  Ints counts;
  Ints inverse(data.sizes()[axis]);
  for (const Ints& group : groups) {
    for (const int64_t position : group) inverse[position] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  return {take_positions(data, axis, firsts), Tensor::list(firsts), Tensor::list(inverse),
          Tensor::list(counts)};
}

}  // namespace

std::vector<OpDef> search_kernels() {
  return {{"TopK", run_top_k}, {"NonZero", run_non_zero}, {"Unique", run_unique}};
}

}  // namespace onnx_rewrite::ops
