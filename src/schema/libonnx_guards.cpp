#include "schema/libonnx_guards.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace onnx_rewrite::schema {
namespace {

/// The product of two such numbers fits 64 bits.
constexpr int64_t kLargestFactor = std::numeric_limits<int32_t>::max();
/// Far beyond any rank.
constexpr int64_t kLargestAxis = 1 << 15;

bool is_safe(std::string_view attribute, int64_t value, size_t outputs) {
  const auto is_named = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, attribute) != names.end();
  };
  if (attribute == "axis") return value >= -kLargestAxis && value <= kLargestAxis;
  if (attribute == "batch_dims") return value >= 0;
  if (is_named({"left_window_size", "right_window_size"})) return value >= -1;
  if (attribute == "num_outputs") return std::cmp_less_equal(value, outputs);
  if (is_named({"blocksize", "kv_num_heads", "q_num_heads"})) {
    return value >= 1 && value <= kLargestFactor;
  }
  const bool is_of_a_window =
      is_named({"dilations", "kernel_shape", "output_padding", "output_shape", "pads", "strides"});
  return !is_of_a_window || (value >= -kLargestFactor && value <= kLargestFactor);
}

std::span<const int64_t> integers_of(const Attribute& attribute) {
  if (const auto* one = std::get_if<int64_t>(&attribute.value)) return {one, 1};
  if (const auto* many = std::get_if<Ints>(&attribute.value)) return *many;
  return {};
}

bool is_scalar_zero(const Tensor& tensor) {
  if (tensor.rank() != 0 || !is_integer(tensor.type())) return false;
  const Tensor loaded = tensor.load();
  return std::ranges::all_of(loaded.bytes(), [](std::byte part) { return part == std::byte{0}; });
}

}  // namespace

std::optional<std::string> find_unsafe_attribute(std::string_view name,
                                                 std::span<const int64_t> values, size_t outputs) {
  for (const int64_t value : values) {
    if (is_safe(name, value, outputs)) continue;
    return fmt::format("attribute \"{}\" may not be {}", name, value);
  }
  return std::nullopt;
}

bool may_have_unsafe_operand(std::string_view op_type) {
  return op_type == "OneHot" || op_type == "SplitToSequence";
}

std::optional<std::string> find_unsafe_operand(std::string_view op_type, const Tensor& second) {
  if (op_type == "OneHot" && second.count() == 0) return "input depth may not be empty";
  if (op_type == "SplitToSequence" && is_scalar_zero(second)) return "input split may not be 0";
  return std::nullopt;
}

std::optional<std::string> why_unsafe_for_libonnx(const Node& node) {
  if (!node.domain.empty()) return std::nullopt;
  for (const Attribute& attribute : node.attributes) {
    auto found =
        find_unsafe_attribute(attribute.name, integers_of(attribute), node.outputs().size());
    if (found) return found;
  }
  const Value* second = node.input(1);
  if (second == nullptr || !second->is_constant()) return std::nullopt;
  return find_unsafe_operand(node.op_type, *second->data);
}

}  // namespace onnx_rewrite::schema
