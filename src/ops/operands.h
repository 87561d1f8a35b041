#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "ir/error.h"
#include "ops/compute_type.h"
#include "ops/kernel.h"

// Reading and checking what a kernel is given. The evaluator adds the node to these errors.
namespace onnx_rewrite::ops {

/// An axis in [-rank, rank), counted from the front.
size_t resolve_axis(int64_t axis, int64_t rank);
/// Likewise for each, and none may repeat.
std::vector<size_t> resolve_axes(const Ints& axes, int64_t rank);
/// An index in [-size, size), counted from the front.
int64_t resolve_index(int64_t index, int64_t size);

void require_rank(const Tensor& tensor, int64_t rank, std::string_view role);
void require_min_rank(const Tensor& tensor, int64_t rank, std::string_view role);
void require_sizes(const Tensor& tensor, const Ints& sizes, std::string_view role);
void require_same_type(const Tensor& a, const Tensor& b);
void require_float(const Tensor& tensor, std::string_view role);
void require_single(const Tensor& tensor, std::string_view role);

// These return an input, and fail unless it is as their names say.
const Tensor& float_input(const Call& call, size_t index);
const Tensor& integer_input(const Call& call, size_t index);
const Tensor& number_input(const Call& call, size_t index);
const Tensor& typed_input(const Call& call, size_t index, DataType type);
/// An input that has exactly one element, as a scalar.
Tensor scalar_input(const Call& call, size_t index);

/// The elements of an integer tensor of any rank.
Ints integers_of(const Tensor& tensor, std::string_view role);
/// The elements of an integer tensor of rank 0 or 1.
Ints integer_list(const Tensor& tensor, std::string_view role);
int64_t single_integer(const Tensor& tensor, std::string_view role);
double single_number(const Tensor& tensor, std::string_view role);
bool single_bool(const Tensor& tensor, std::string_view role);

/// A list that is the attribute `name` before opset `since`, and input `index` from then on.
std::optional<Ints> moved_list(const Call& call, std::string_view name, size_t index, int since);
Ints required_moved_list(const Call& call, std::string_view name, size_t index, int since);

bool flag(const Node& node, std::string_view attribute, bool fallback = false);
/// The position of a string attribute's value among `options`.
size_t option_index(const Node& node, std::string_view name, std::string_view fallback,
                    std::initializer_list<std::string_view> options);
/// The same as an enumerator; `Enum` lists its values in the order of `options`.
template <typename Enum>
Enum option(const Node& node, std::string_view name, std::string_view fallback,
            std::initializer_list<std::string_view> options) {
  return static_cast<Enum>(option_index(node, name, fallback, options));
}
DataType type_attribute(const Node& node, std::string_view name, DataType fallback);

/// These throw Error on overflow.
int64_t add_sizes(int64_t a, int64_t b);
int64_t multiply_sizes(int64_t a, int64_t b);
/// Throws Error unless the value is finite and not negative. Drops the fraction.
int64_t size_from(double value);
/// The length for a scratch list. Throws Unsupported where that would exhaust memory.
size_t scratch_length(int64_t length);

constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) + (dividend % divisor > 0 ? 1 : 0);
}

/// A tensor seen as [outer, length, inner]. A lane is the `length` elements at one outer and one
/// inner position.
struct AxisView {
  /// The axes [first, last) make up `length`.
  AxisView(std::span<const int64_t> sizes, size_t first, size_t last);
  AxisView(std::span<const int64_t> sizes, size_t axis) : AxisView(sizes, axis, axis + 1) {}

  int64_t count() const { return outer * inner; }
  /// Where a lane's first element lies. The others follow at steps of `inner`.
  int64_t start(int64_t lane) const { return (lane / inner * length * inner) + (lane % inner); }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// In elements, for row-major order.
Ints row_major_strides(std::span<const int64_t> sizes);
/// Steps `position` to the next one in row-major order, and from the last to the first.
void next_position(Ints& position, std::span<const int64_t> sizes);

}  // namespace onnx_rewrite::ops
