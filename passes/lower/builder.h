#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "rewrite/edit.h"

namespace onnx_rewrite::passes::lowering {

/// No table of indices or weights that a lowering makes has more elements.
constexpr int64_t kMaxTableSize = int64_t{1} << 22;
/// No lowering unrolls a loop into more nodes.
constexpr int64_t kMaxUnrolledNodes = 20'000;

/// An edit, with short words for the nodes that lowerings are made of.
class Builder : public rewrite::Edit {
 public:
  using Edit::Edit;

  /// Always by Reshape, which every runtime has. Refuses the edit if that is not possible.
  Value* reshape(Value* value, const Dims& sizes);
  Value* transpose(Value* value, const Ints& order);
  Value* swap_axes(Value* value, size_t first, size_t second);
  Value* slice(Value* value, size_t axis, int64_t start, int64_t end);
  Value* gather(Value* value, size_t axis, const Ints& indices);
  /// `value * factor + term`, without the steps that do nothing.
  Value* affine(Value* value, double factor, double term);
  /// Casts floats that are whole already. A Floor comes first, for runtimes whose Cast does
  /// nothing.
  Value* whole_numbers(Value* value, DataType type);
  Value* table(const Ints& sizes, const std::vector<double>& elements, DataType type);
};

/// Nothing unless all sizes are constant and none is zero.
std::optional<Ints> solid_sizes(const Value* value);
Dims as_dims(std::span<const int64_t> sizes);

}  // namespace onnx_rewrite::passes::lowering
