// Operators whose result has the shape of an input, or of all inputs broadcast together.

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
  for (const std::string_view op : {"Abs",
                                    "Acos",
                                    "Acosh",
                                    "Asin",
                                    "Asinh",
                                    "Atan",
                                    "Atanh",
                                    "BatchNormalization",
                                    "BitwiseNot",
                                    "Ceil",
                                    "Celu",
                                    "Clip",
                                    "Cos",
                                    "Cosh",
                                    "CumSum",
                                    "Dropout",
                                    "Elu",
                                    "Erf",
                                    "Exp",
                                    "Floor",
                                    "Gelu",
                                    "GroupNormalization",
                                    "HardSigmoid",
                                    "HardSwish",
                                    "Hardmax",
                                    "Identity",
                                    "InstanceNormalization",
                                    "LRN",
                                    "LayerNormalization",
                                    "LeakyRelu",
                                    "Log",
                                    "LogSoftmax",
                                    "LpNormalization",
                                    "Mish",
                                    "Neg",
                                    "Not",
                                    "PRelu",
                                    "Reciprocal",
                                    "Relu",
                                    "RotaryEmbedding",
                                    "Round",
                                    "Scatter",
                                    "ScatterElements",
                                    "ScatterND",
                                    "Selu",
                                    "Sigmoid",
                                    "Sign",
                                    "Sin",
                                    "Sinh",
                                    "Softmax",
                                    "Softplus",
                                    "Softsign",
                                    "Sqrt",
                                    "Swish",
                                    "Tan",
                                    "Tanh",
                                    "Trilu"}) {
    table[op] = like_input;
  }
  for (const std::string_view op :
       {"Add", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Max", "Mean", "Min",
        "Mod", "Mul", "Pow", "Sub", "Sum"}) {
    table[op] = arithmetic;
  }
  for (const std::string_view op :
       {"And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Or", "Xor"}) {
    table[op] = comparison;
  }
  table.insert({{"IsInf", predicate},
                {"IsNaN", predicate},
                {"Where", where},
                {"Cast", cast},
                {"CastLike", cast_like}});
}

}  // namespace onnx_rewrite::shape
