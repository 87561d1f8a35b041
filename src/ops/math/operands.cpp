#include "ops/math/operands.h"

#include <fmt/ranges.h>

namespace onnx_rewrite::ops::numeric {
namespace {

const Tensor& checked_input(const Call& call, size_t index, bool accepted, std::string_view kind) {
  const Tensor& input = call.tensor(index);
  if (!accepted) fail(call.node, "input {} is {}, but must hold {}", index, describe(input), kind);
  return input;
}

}  // namespace

DataType compute_type(DataType type) {
  if (type == DataType::Double || type == DataType::Uint64) return type;
  return is_float(type) ? DataType::Float : DataType::Int64;
}

Tensor widen(const Tensor& tensor) {
  return convert(tensor, compute_type(tensor.type()));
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

void expect_sizes(const Node& node, std::string_view name, const Tensor& tensor,
                  const Ints& sizes) {
  if (tensor.sizes() != sizes) {
    fail(node, "{} is {}, but must have shape [{}]", name, describe(tensor), fmt::join(sizes, ","));
  }
}

bool flag(const Node& node, std::string_view attribute, bool fallback) {
  return node.get<int64_t>(attribute, fallback ? 1 : 0) != 0;
}

Lanes lanes_of(std::span<const int64_t> sizes, size_t first, size_t last) {
  return {.outer = element_count(sizes.first(first)),
          .size = element_count(sizes.subspan(first, last - first)),
          .inner = element_count(sizes.subspan(last))};
}

Tensor scalar_of(DataType type, double value) {
  return convert(Tensor::scalar(value), type);
}

Data result_as(const Tensor& tensor, DataType type) {
  return {convert(tensor, type)};
}

}  // namespace onnx_rewrite::ops::numeric
