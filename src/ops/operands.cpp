#include "ops/operands.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/tensor_cap.h"
#include "ops/convert.h"

namespace onnx_rewrite::ops {
namespace {

const Tensor& checked_input(const Call& call, size_t index, bool accepted, std::string_view kind) {
  const Tensor& input = call.tensor(index);
  if (!accepted) fail(call.node, "input {} is {}, but must hold {}", index, describe(input), kind);
  return input;
}

}  // namespace

size_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

std::vector<size_t> resolve_axes(const Ints& axes, int64_t rank) {
  std::vector<size_t> resolved;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    const size_t at = resolved.emplace_back(resolve_axis(axis, rank));
    if (seen[at]) fail("axes [{}] name axis {} twice", fmt::join(axes, ","), at);
    seen[at] = true;
  }
  return resolved;
}

int64_t resolve_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("index {} is out of range for size {}", index, size);
  return index < 0 ? index + size : index;
}

void require_rank(const Tensor& tensor, int64_t rank, std::string_view role) {
  if (tensor.rank() != rank) fail("{} must have rank {}, but is {}", role, rank, describe(tensor));
}

void require_min_rank(const Tensor& tensor, int64_t rank, std::string_view role) {
  if (tensor.rank() < rank) {
    fail("{} must have rank {} or more, but is {}", role, rank, describe(tensor));
  }
}

void require_sizes(const Tensor& tensor, const Ints& sizes, std::string_view role) {
  if (tensor.sizes() != sizes) {
    fail("{} is {}, but must have shape [{}]", role, describe(tensor), fmt::join(sizes, ","));
  }
}

void require_same_type(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type()) fail("{} and {} differ in type", describe(a), describe(b));
}

void require_float(const Tensor& tensor, std::string_view role) {
  if (!is_float(tensor.type())) fail("{} must hold floats, but is {}", role, describe(tensor));
}

void require_single(const Tensor& tensor, std::string_view role) {
  if (tensor.count() != 1) fail("{} must have one element, but is {}", role, describe(tensor));
}

const Tensor& float_input(const Call& call, size_t index) {
  return checked_input(call, index, is_float(call.tensor(index).type()), "floating-point numbers");
}

const Tensor& integer_input(const Call& call, size_t index) {
  return checked_input(call, index, is_integer(call.tensor(index).type()), "integers");
}

const Tensor& number_input(const Call& call, size_t index) {
  const DataType type = call.tensor(index).type();
  return checked_input(call, index, is_float(type) || is_integer(type), "numbers");
}

const Tensor& typed_input(const Call& call, size_t index, DataType type) {
  return checked_input(call, index, call.tensor(index).type() == type, name_of(type));
}

Tensor scalar_input(const Call& call, size_t index) {
  return checked_input(call, index, call.tensor(index).count() == 1, "one element").view_as({});
}

Ints integers_of(const Tensor& tensor, std::string_view role) {
  if (!is_integer(tensor.type())) fail("{} must hold integers, but is {}", role, describe(tensor));
  return to_ints(tensor);
}

Ints integer_list(const Tensor& tensor, std::string_view role) {
  if (tensor.rank() > 1) require_rank(tensor, 1, role);
  return integers_of(tensor, role);
}

int64_t single_integer(const Tensor& tensor, std::string_view role) {
  require_single(tensor, role);
  return integers_of(tensor, role).front();
}

double single_number(const Tensor& tensor, std::string_view role) {
  require_single(tensor, role);
  if (!is_integer(tensor.type())) require_float(tensor, role);
  return to_doubles(tensor).front();
}

bool single_bool(const Tensor& tensor, std::string_view role) {
  require_single(tensor, role);
  if (tensor.type() != DataType::Bool) fail("{} must be bool, but is {}", role, describe(tensor));
  return tensor.data<uint8_t>().front() != 0;
}

std::optional<Ints> moved_list(const Call& call, std::string_view name, size_t index, int since) {
  if (call.node.opset >= since) {
    if (call.has(index)) return integer_list(call.tensor(index), name);
  } else if (const Ints* list = call.node.find<Ints>(name)) {
    return *list;
  }
  return std::nullopt;
}

Ints required_moved_list(const Call& call, std::string_view name, size_t index, int since) {
  std::optional<Ints> list = moved_list(call, name, index, since);
  if (!list) fail("\"{}\" is missing", name);
  return std::move(*list);
}

bool flag(const Node& node, std::string_view attribute, bool fallback) {
  return node.get<int64_t>(attribute, fallback ? 1 : 0) != 0;
}

size_t option_index(const Node& node, std::string_view name, std::string_view fallback,
                    std::initializer_list<std::string_view> options) {
  const auto* given = node.find<std::string>(name);
  const std::string_view value = given != nullptr ? *given : fallback;
  const auto* found = std::ranges::find(options, value);
  if (found == options.end()) fail("{} {:?} is none of {}", name, value, fmt::join(options, ", "));
  return static_cast<size_t>(found - options.begin());
}

DataType type_attribute(const Node& node, std::string_view name, DataType fallback) {
  const auto number = node.get<int64_t>(name, static_cast<int64_t>(fallback));
  const auto type = static_cast<DataType>(number);
  if (!std::in_range<int32_t>(number) || (bits_of(type) == 0 && type != DataType::String)) {
    fail("{} {} is not an element type", name, number);
  }
  return type;
}

int64_t add_sizes(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("size {} + {} overflows", a, b);
  return sum;
}

int64_t multiply_sizes(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("size {} * {} overflows", a, b);
  return product;
}

int64_t size_from(double value) {
  if (value >= 0 && value < 0x1p62) return static_cast<int64_t>(value);
  fail("{} is not a possible size", value);
}

size_t scratch_length(int64_t length) {
  constexpr int64_t kMaxLength = int64_t{1} << 27;
  if (length > kMaxLength) {
    throw LimitExceeded(fmt::format("{} elements are over the limit of {}", length, kMaxLength));
  }
  return static_cast<size_t>(length);
}

AxisView::AxisView(std::span<const int64_t> sizes, size_t first, size_t last)
    : outer(element_count(sizes.first(first))),
      length(element_count(sizes.subspan(first, last - first))),
      inner(element_count(sizes.subspan(last))) {}

Ints row_major_strides(std::span<const int64_t> sizes) {
  Ints strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

void next_position(Ints& position, std::span<const int64_t> sizes) {
  for (size_t axis = position.size(); axis-- > 0;) {
    if (++position[axis] < sizes[axis]) return;
    position[axis] = 0;
  }
}

}  // namespace onnx_rewrite::ops
