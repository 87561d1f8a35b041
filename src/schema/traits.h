#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"

// What passes, rules and shape inference need to know of the standard's operators, beyond their
// schemas. The verifier keeps lists of its own, so that a wrong row cannot hide a wrong rewrite.
namespace onnx_rewrite::schema {

/// A set of traits.
using Traits = uint32_t;

enum Trait : Traits {
  /// Each element of the result follows from the first operand's at the same place. Any other
  /// operand is a parameter.
  kUnary = 1U << 0,
  /// Each element follows from those of all operands at the same place, after broadcasting.
  kBroadcasting = 1U << 1,
  /// The first result has the first operand's type and shape, although it is not Unary.
  kKeepsShape = 1U << 2,
  /// It compares two operands.
  kComparison = 1U << 3,
  /// It gives bool, although it is no Comparison.
  kLogical = 1U << 4,
  /// Two operands may change places.
  kCommutative = 1U << 5,
  /// It has "axes" and "keepdims".
  kReduction = 1U << 6,
  /// The result has the first operand's elements, in the same order.
  kReshaping = 1U << 7,
  /// Each element is a copy of one of the first operand's, but not in the same order.
  kRearranging = 1U << 8,
  /// Each element is a copy from one of several operands, or zero.
  kJoining = 1U << 9,
  /// It goes by the order of its operands' elements, so it neither rounds nor overflows.
  kSelecting = 1U << 10,
  /// IEEE 754 fixes every bit of the result.
  kCorrectlyRounded = 1U << 11,
  /// It makes whole numbers of floats.
  kWholeNumbers = 1U << 12,
  /// A result may jump as an operand moves, although it is no whole number.
  kDiscontinuous = 1U << 13,
  /// The operands after the first are floats that stand for positions or sizes.
  kResampling = 1U << 14,
  /// It may fail on some values although its operands have the right shapes.
  kMayFail = 1U << 15,
  /// It works on each sample along the first operand's first axis, and other operands are weights.
  kPerSample = 1U << 16,
  /// Only the type and shape of its operand matter.
  kReadsOnlyShape = 1U << 17,
  /// It draws random numbers. Dropout may too, which depends on its operands.
  kRandom = 1U << 18,
  /// It convolves floats.
  kConvolution = 1U << 19,
  /// It multiplies matrices of floats.
  kProduct = 1U << 20,
  /// It is a recurrent layer.
  kRecurrent = 1U << 21,
  /// It rounds floats by a scale.
  kQuantizing = 1U << 22,
  /// It runs subgraphs.
  kControlFlow = 1U << 23,
};

constexpr Traits kElementwise = kUnary | kBroadcasting;
/// It computes nothing.
constexpr Traits kCopying = kReshaping | kRearranging | kJoining;

/// An attribute that became an input.
struct MovedAttribute {
  std::string_view name;
  /// The first opset in which it is an input.
  int since;
  size_t input;
  /// Undefined stands for a scalar of the first input's type.
  DataType type = DataType::Int64;
};

struct OperatorTraits {
  std::string_view op_type;
  Traits traits = 0;
  /// In the order of the inputs.
  std::vector<MovedAttribute> moved = {};
};

/// Null for an operator without a row.
const OperatorTraits* find_traits(std::string_view op_type);
/// Whether it has at least one of them. Operators of other domains have none.
bool has_trait(std::string_view op_type, Traits traits);
inline bool has_trait(const Node& node, Traits traits) {
  return node.domain.empty() && has_trait(node.op_type, traits);
}
std::vector<std::string_view> operators_with(Traits traits);

/// The traits that rule files know by this name, such as "Elementwise". Otherwise none.
Traits traits_named(std::string_view name);

}  // namespace onnx_rewrite::schema
