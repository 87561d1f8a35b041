#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/data_type.h"

namespace onnx_rewrite {

enum class TypeKind : uint8_t { Unknown, Tensor, Sequence, Optional, Other };

/// One axis as a file declares it: a size (which exporters may set to -1), a name, or neither.
struct Axis {
  std::optional<int64_t> size = std::nullopt;
  std::string name = {};

  bool is_static() const { return size && *size >= 0; }
  /// Whether other axes of this name have this size. Placeholders such as "?" promise nothing.
  bool has_meaningful_name() const;
  bool operator==(const Axis&) const = default;
};

/// A type as a file declares it, which may be stale. What is proven is a Fact.
struct Type {
  TypeKind kind = TypeKind::Unknown;
  DataType element = DataType::Undefined;
  std::optional<std::vector<Axis>> shape = std::nullopt;
  /// What a sequence or an optional holds.
  std::shared_ptr<const Type> inner = nullptr;
  /// The serialized TypeProto, if it says more than the fields above: a map, a denotation.
  std::string extras = {};
};

/// "float[batch,3,?,?]", "seq(int64[2])"
std::string describe(const Type& type);

}  // namespace onnx_rewrite
