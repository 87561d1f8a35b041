#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite::runtime {

/// How much a form says of a node. Each level adds to the one before.
enum class Detail : uint8_t {
  Operator,
  /// And the type of its data, unless that is float.
  Attributes,
  /// Their types and ranks, and which are constant.
  Operands,
  Shapes,
};

/// What some nodes have in common, in the words of a target file. It holds only numbers and words
/// of the standard, so a model cannot add a statement to that file.
struct Form {
  /// Empty for an operator that the standard lacks.
  std::string op_type;
  std::set<std::string> attributes = {};
  std::set<std::string> conditions = {};
  /// How many operands the conditions may name.
  size_t operands = 0;

  /// Whether this says nothing that `other` does not.
  bool covers(const Form& other) const;
  auto operator<=>(const Form&) const = default;
};

/// The node's facts must be current.
Form form_of(const Node& node, Detail detail);
/// The most detailed form that covers both, which must be of one operator.
Form common_form(const Form& a, const Form& b);

/// The pattern and the conditions of a `refuse` statement.
std::string limit_of(const Form& form);
/// The same for the last of `nodes`, where it reads the others as it does now.
std::string limit_of(const Form& form, const std::vector<Node*>& nodes);

}  // namespace onnx_rewrite::runtime
