#include <algorithm>
#include <utility>

#include "shape/rule.h"

namespace onnx_rewrite::shape {
namespace {

Dim broadcast_size(const Dim& a, const Dim& b, const Value* result, size_t axis) {
  if (a == 1) return b;
  if (b == 1 || a == b) return a;
  // A size that can't be 1 is the result, or else the run fails.
  if (a.is_constant()) return a;
  if (b.is_constant() || provably_le(2, b)) return b;
  if (provably_le(2, a)) return a;
  // Broadcasting 1 with 0 gives 0, which is not the larger.
  if (provably_le(1, a) && provably_le(1, b)) return max(a, b);
  return unknown_size(result, axis);
}

}  // namespace

uint64_t symbol_key(const Value* value, size_t index) {
  return (uint64_t{value != nullptr ? value->id() : 0} << 32U) | index;
}

Id value_of_symbol(const Atom& symbol) {
  return static_cast<Id>(symbol.key >> 32U);
}

Dim unknown_size(const Value* value, size_t axis) {
  return Dim(Atom{.kind = Atom::Kind::UnknownSize,
                  .key = symbol_key(value, axis),
                  .bounds = {0, kMaxAxisSize}});
}

Dims unknown_sizes(const Value* value, size_t rank) {
  Dims dims;
  for (size_t axis = 0; axis < rank; ++axis) dims.push_back(unknown_size(value, axis));
  return dims;
}

std::optional<Dims> elements_of(const Value* value) {
  const Fact& fact = fact_of(value);
  if (const Dims* known = fact.integers()) return *known;
  const auto sizes = fact.static_sizes();
  if (!sizes || (fact.type != DataType::Int64 && fact.type != DataType::Int32)) return std::nullopt;
  const int64_t count = element_count(*sizes);
  if (count > Fact::kMaxContents) return std::nullopt;
  Dims elements;
  for (size_t index = 0; std::cmp_less(index, count); ++index) {
    elements.emplace_back(Atom{
        .kind = Atom::Kind::UnknownElement, .key = symbol_key(value, index), .bounds = fact.range});
  }
  return elements;
}

std::optional<Dims> sizes_from(const Value* shape, const Value* result) {
  std::optional<Dims> sizes = elements_of(shape);
  for (size_t axis = 0; sizes && axis < sizes->size(); ++axis) {
    if (!provably_le(0, (*sizes)[axis])) (*sizes)[axis] = unknown_size(result, axis);
  }
  return sizes;
}

Dims broadcast(const Dims& a, const Dims& b, const Value* result) {
  Dims dims = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  const size_t skipped = dims.size() - shorter.size();
  for (size_t axis = skipped; axis < dims.size(); ++axis) {
    dims[axis] = broadcast_size(dims[axis], shorter[axis - skipped], result, axis);
  }
  return dims;
}

}  // namespace onnx_rewrite::shape
