#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"
#include "ir/type.h"

namespace onnx_rewrite {

class Graph;

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using Subgraph = std::shared_ptr<Graph>;

/// Inside a function: stands for the caller's attribute of this name.
struct AttributeReference {
  std::string name;
  /// AttributeProto.AttributeType
  int32_t type = 0;
};

/// A kind that no rewrite looks into (a sparse tensor, a list of types); it lives in `extras`.
struct OpaqueAttribute {};

using AttributeValue =
    std::variant<OpaqueAttribute, int64_t, float, std::string, Ints, Floats, Strings, Tensor,
                 std::vector<Tensor>, Type, Subgraph, std::vector<Subgraph>, AttributeReference>;

struct Attribute {
  std::string name;
  AttributeValue value;
  /// The serialized rest of the AttributeProto.
  std::string extras = {};
};

using Attributes = std::vector<Attribute>;

/// Bitwise equality. Subgraphs and opaque values are never identical.
bool identical(const AttributeValue& a, const AttributeValue& b);
/// The same names with identical values, in any order.
bool identical(const Attributes& a, const Attributes& b);

const Attribute* find_attribute(const Attributes& attributes, std::string_view name);
/// Replaces the attribute of this name, or appends it.
void set_attribute(Attributes& attributes, std::string_view name, AttributeValue value);
void erase_attribute(Attributes& attributes, std::string_view name);

}  // namespace onnx_rewrite
