// Operators whose result has the shape of an input, or of all inputs broadcast together.

#include "schema/traits.h"
#include "shape/rule.h"

namespace onnx_rewrite::shape {
namespace {

std::optional<Dims> broadcast_inputs(const Node& node) {
  // Before opset 7 only the second operand stretches.
  if (node.opset < 7) return input(node, 0).dims;
  Dims dims;
  for (const Value* value : node.inputs()) {
    if (!fact_of(value).has_rank()) return std::nullopt;
    dims = broadcast(dims, *fact_of(value).dims, node.output());
  }
  return dims;
}

Facts like_input(const Node& node) {
  // Further outputs, such as a mask or statistics, are left to libonnx.
  if (node.outputs().size() > 1) return {};
  const Fact& data = input(node, 0);
  return {{data.type, data.dims, data.kind}};
}

Facts predicate(const Node& node) {
  return {{DataType::Bool, input(node, 0).dims}};
}

Facts arithmetic(const Node& node) {
  const DataType first = input(node, 0).type;
  const bool may_borrow = first == DataType::Undefined && !node.is("Pow");
  return {{may_borrow ? input(node, 1).type : first, broadcast_inputs(node)}};
}

Facts comparison(const Node& node) {
  return {{DataType::Bool, broadcast_inputs(node)}};
}

Facts where(const Node& node) {
  return {{input(node, 1).type, broadcast_inputs(node)}};
}

Facts cast(const Node& node) {
  return {{static_cast<DataType>(node.get<int64_t>("to")), input(node, 0).dims}};
}

Facts cast_like(const Node& node) {
  return {{input(node, 1).type, input(node, 0).dims}};
}

}  // namespace

void add_elementwise_rules(RuleTable& table) {
  using enum schema::Trait;
  for (const std::string_view op : schema::operators_with(schema::kElementwise)) {
    const bool gives_bool = schema::has_trait(op, kComparison | kLogical);
    const ShapeRule of_one = gives_bool ? predicate : like_input;
    const ShapeRule of_several = gives_bool ? comparison : arithmetic;
    table[op] = schema::has_trait(op, kUnary) ? of_one : of_several;
  }
  for (const std::string_view op : schema::operators_with(kKeepsShape)) table[op] = like_input;
  table["Where"] = where;
  table["Cast"] = cast;
  table["CastLike"] = cast_like;
}

}  // namespace onnx_rewrite::shape
