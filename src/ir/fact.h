#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/graph.h"

namespace onnx_rewrite {

/// What holds for a value in every run that succeeds.
struct Fact {
  /// Tensors up to this many elements may have `contents`.
  static constexpr int64_t kMaxContents = 64;

  /// For a sequence or an optional, that of its tensors.
  DataType type = DataType::Undefined;
  std::optional<Dims> dims = std::nullopt;
  TypeKind kind = TypeKind::Tensor;

  /// The elements in row-major order, each to be divided by `denominator`. Booleans are 0 or 1.
  std::optional<Dims> contents = std::nullopt;
  int64_t denominator = 1;
  /// The floats are those quotients rounded, so only their floor or ceiling is certain.
  bool rounded = false;
  /// The tensor itself, if it is a constant, or small and follows from constants and static sizes.
  std::optional<Tensor> value = std::nullopt;
  /// Bounds on every element of an integer or Boolean tensor of any size.
  Interval range = {};

  bool has_rank() const { return dims.has_value(); }
  int64_t rank() const { return static_cast<int64_t>(dims->size()); }
  /// Nothing unless all are constant.
  std::optional<Ints> static_sizes() const;
  /// Null unless the contents are known, and are whole numbers.
  const Dims* integers() const { return contents && denominator == 1 ? &*contents : nullptr; }
};

using Facts = std::vector<Fact>;

/// Says nothing if the value is null or has not been inferred.
const Fact& fact_of(const Value* value);
/// Whether both ranks are known and all sizes are provably equal.
bool same_shape(const Fact& a, const Fact& b);
/// "float[batch,3,2*height]"
std::string describe(const Fact& fact);

}  // namespace onnx_rewrite
