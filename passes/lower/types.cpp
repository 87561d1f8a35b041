// Lowerings that run a node on another type than its own, between Casts.

#include <algorithm>
#include <cmath>

#include "ir/dim_sign.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// Whether it gives the same integers in any type that holds its operands, since it neither
/// overflows nor rounds.
bool is_exact_on_integers(const Node& node) {
  // The maximum of nothing is the type's lowest value.
  const Fact& data = fact_of(node.input(0));
  if (schema::has_trait(node, schema::kReduction) && !(data.dims && all_positive(*data.dims))) {
    return false;
  }
  if (is_any(node, {"ScatterElements", "ScatterND"})) {
    return node.get<std::string>("reduction", "none") == "none";
  }
  return is_any(node, {"NonZero", "Unique"}) ||
         schema::has_trait(node, schema::kCopying | schema::kSelecting | schema::kComparison);
}

/// Whether the low bits of its result are the same in any wider integer type.
bool wraps_around(const Node& node) {
  return is_any(node, {"Abs", "Add", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor",
                       "CumSum", "Div", "MatMul", "Mod", "Mul", "Neg", "ReduceSum", "Sub"});
}

/// Whether this input holds data. The others hold a condition, indices or sizes.
bool is_data_operand(const Node& node, size_t index) {
  if (node.is("Where")) return index > 0;
  if (is_any(node, {"Pad", "ScatterElements", "ScatterND"})) return index == 0 || index == 2;
  return index == 0 || schema::has_trait(node, schema::kBroadcasting) ||
         is_any(node, {"Clip", "Concat", "MatMul"});
}

bool holds_every_element(DataType type, const Fact& fact) {
  if (fact.kind != TypeKind::Tensor) return false;
  if (fact.type == DataType::Bool) return true;
  if (!is_integer(fact.type) || bits_of(fact.type) < 8) return false;
  int digits = bits_of(type) - 1;
  if (is_float(type)) digits = type == DataType::Float ? 24 : 53;
  if (bits_of(fact.type) - (is_signed_integer(fact.type) ? 1 : 0) <= digits) return true;
  const int64_t limit = (int64_t{1} << std::min(digits, 62)) - 1;
  return fact.range.low >= -limit && fact.range.high <= limit;
}

bool can_compute_in(DataType type, const Node& node, DataType own) {
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* input = node.input(index);
    if (input != nullptr && is_data_operand(node, index) &&
        !holds_every_element(type, fact_of(input))) {
      return false;
    }
  }
  if (is_exact_on_integers(node)) return true;
  return wraps_around(node) && is_integer(type) && is_integer(own) &&
         (bits_of(type) > bits_of(own) || holds_every_element(type, fact_of(node.output())));
}

DataType data_type_of_node(const Node& node) {
  return fact_of(node.input(node.is("Where") ? 1 : 0)).type;
}

Outcome compute_in(DataType type, Node& node, Rewriter& rewriter) {
  const DataType own = data_type_of_node(node);
  Builder build(rewriter, node);
  Values inputs = node.inputs();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (fact_of(inputs[index]).type != own) continue;
    if (is_float(own)) {
      // A folded Cast from a 16-bit float would be rounded back when it is used.
      inputs[index] =
          build.add_node("Cast", {inputs[index]}, {{"to", static_cast<int64_t>(type)}}, 1).output();
    } else if (is_data_operand(node, index)) {
      inputs[index] = build.cast(inputs[index], type);
    }
  }
  Values results = build.add_like(node, inputs).outputs();
  for (size_t index = 0; index < results.size(); ++index) {
    if (fact_of(node.output(index)).type == own) results[index] = build.cast(results[index], own);
  }
  return build.replace(results);
}

}  // namespace

Outcome compute_in_wider_type(Node& node, Rewriter& rewriter) {
  if (!node.domain.empty() || !node.subgraphs().empty() || node.op_type.starts_with("Cast") ||
      schema::has_trait(node, schema::kRandom) || node.op_type.ends_with("Linear") ||
      node.is("BitCast") || find_attribute(node.attributes, "dtype") != nullptr) {
    return {};
  }
  const DataType own = data_type_of_node(node);
  if (own == DataType::Float16 || own == DataType::Bfloat16) {
    return compute_in(DataType::Float, node, rewriter);
  }
  if (!is_integer(own) || !is_exact_on_integers(node)) return {};
  if (bits_of(own) == 8 || bits_of(own) == 16) return compute_in(DataType::Float, node, rewriter);
  return own == DataType::Uint32 ? compute_in(DataType::Int64, node, rewriter) : Outcome();
}

Outcome compute_in_accepted_type(Node& node, Rewriter& rewriter) {
  const DataType own = data_type_of_node(node);
  if (!node.domain.empty() || (!is_integer(own) && own != DataType::Bool)) return {};
  Outcome outcome;
  for (const DataType type :
       {DataType::Float, DataType::Int32, DataType::Int64, DataType::Double}) {
    if (!outcome && type != own && can_compute_in(type, node, own)) {
      outcome = compute_in(type, node, rewriter);
    }
  }
  return outcome;
}

}  // namespace onnx_rewrite::passes::lowering
