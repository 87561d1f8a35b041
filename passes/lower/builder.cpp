#include "passes/lower/builder.h"

#include <algorithm>

#include "ops/convert.h"
#include "passes/common/integers_between.h"
#include "passes/common/reshaping.h"

namespace onnx_rewrite::passes::lowering {

Value* Builder::reshape(Value* value, const Dims& sizes) {
  if (fact_of(value).dims == sizes) return value;
  const auto target = constant_target(fact_of(value), sizes);
  if (target) return add("Reshape", {value, ints(*target)});
  refuse("too many sizes are dynamic");
  return value;
}

Value* Builder::transpose(Value* value, const Ints& order) {
  if (std::ranges::is_sorted(order)) return value;
  return add("Transpose", {value}, {{"perm", order}});
}

Value* Builder::swap_axes(Value* value, size_t first, size_t second) {
  const Fact& fact = fact_of(value);
  if (!fact.has_rank() || std::max(first, second) >= fact.dims->size()) {
    refuse("a rank is unknown");
    return value;
  }
  Ints order = integers_between(0, fact.rank());
  std::swap(order[first], order[second]);
  return transpose(value, order);
}

Value* Builder::slice(Value* value, size_t axis, int64_t start, int64_t end) {
  return add(
      "Slice", {value},
      {{"starts", Ints{start}}, {"ends", Ints{end}}, {"axes", Ints{static_cast<int64_t>(axis)}}});
}

Value* Builder::gather(Value* value, size_t axis, const Ints& indices) {
  return add("Gather", {value, ints(indices)}, {{"axis", static_cast<int64_t>(axis)}});
}

Value* Builder::affine(Value* value, double factor, double term) {
  const DataType type = fact_of(value).type;
  if (factor != 1) value = add("Mul", {value, scalar(factor, type)});
  return term != 0 ? add("Add", {value, scalar(term, type)}) : value;
}

Value* Builder::whole_numbers(Value* value, DataType type) {
  return cast(add("Floor", {value}), type);
}

Value* Builder::table(const Ints& sizes, const std::vector<double>& elements, DataType type) {
  if (!is_float(type) && !is_integer(type) && type != DataType::Bool) {
    refuse("the type of an operand is unknown");
    type = DataType::Float;
  }
  return constant(ops::convert(Tensor::of(sizes, elements), type));
}

std::optional<Ints> solid_sizes(const Value* value) {
  auto sizes = fact_of(value).static_sizes();
  if (!sizes || fact_of(value).kind != TypeKind::Tensor) return std::nullopt;
  double count = 1;
  for (const int64_t size : *sizes) count *= static_cast<double>(size);
  // The bound keeps products of sizes from overflowing.
  return count >= 1 && count < 0x1p40 ? sizes : std::nullopt;
}

Dims as_dims(std::span<const int64_t> sizes) {
  return {sizes.begin(), sizes.end()};
}

}  // namespace onnx_rewrite::passes::lowering
