// A converter that lacks an operator may copy it into the default domain under the framework's own
// name, as tf2onnx does. These are the ones whose names mean the same in every framework that has
// them, and that a few standard nodes can say.

#include <algorithm>
#include <array>

#include "passes/opset/node_adapter.h"
#include "passes/repair/node_repairs.h"
#include "shape/infer.h"

namespace onnx_rewrite::passes {
namespace {

/// Builds the replacement of one node, in the type of its first operand.
class Spelling {
 public:
  explicit Spelling(NodeAdapter& adapter) : adapter_(adapter) {}

  Value* x() const { return adapter_.input(0); }
  Value* y() const { return adapter_.input(1); }
  Value* number(double value) const { return adapter_.scalar(value, adapter_.type()); }
  Value* op(const std::string& op_type, Values inputs) const {
    return adapter_.add(op_type, std::move(inputs));
  }
  Value* squared(Value* value) const { return op("Mul", {value, value}); }
  /// `result`, but 0 wherever `guard` is.
  Value* unless_zero(Value* guard, Value* result) const {
    return op("Where", {op("Equal", {guard, number(0)}), number(0), result});
  }

 private:
  NodeAdapter& adapter_;
};

struct ForeignOperator {
  std::string_view name;
  size_t operands;
  /// What it becomes. Without `spell`, that is one standard operator over the same operands.
  std::string_view meaning;
  Value* (*spell)(const Spelling&) = nullptr;
};

constexpr auto kForeignOperators = std::to_array<ForeignOperator>({
    {"AddV2", 2, "Add"},
    {"DivNoNan", 2, "x / y, or 0 where y is 0",
     [](const Spelling& s) { return s.unless_zero(s.y(), s.op("Div", {s.x(), s.y()})); }},
    {"Erfc", 1, "1 - Erf(x)",
     [](const Spelling& s) { return s.op("Sub", {s.number(1), s.op("Erf", {s.x()})}); }},
    {"Expm1", 1, "Exp(x) - 1",
     [](const Spelling& s) { return s.op("Sub", {s.op("Exp", {s.x()}), s.number(1)}); }},
    {"GreaterEqual", 2, "GreaterOrEqual"},
    {"IsFinite", 1, "Not(IsNaN(x - x))",
     [](const Spelling& s) { return s.op("Not", {s.op("IsNaN", {s.op("Sub", {s.x(), s.x()})})}); }},
    {"IsNan", 1, "IsNaN"},
    {"LessEqual", 2, "LessOrEqual"},
    {"Log1p", 1, "Log(1 + x)",
     [](const Spelling& s) { return s.op("Log", {s.op("Add", {s.number(1), s.x()})}); }},
    {"LogicalAnd", 2, "And"},
    {"LogicalNot", 1, "Not"},
    {"LogicalOr", 2, "Or"},
    {"Maximum", 2, "Max"},
    {"Minimum", 2, "Min"},
    {"MulNoNan", 2, "x * y, or 0 where y is 0",
     [](const Spelling& s) { return s.unless_zero(s.y(), s.op("Mul", {s.x(), s.y()})); }},
    {"NotEqual", 2, "Not(Equal(x, y))",
     [](const Spelling& s) { return s.op("Not", {s.op("Equal", {s.x(), s.y()})}); }},
    {"PreventGradient", 1, "Identity"},
    {"RealDiv", 2, "Div"},
    {"Relu6", 1, "Clip(x, 0, 6)",
     [](const Spelling& s) { return s.op("Clip", {s.x(), s.number(0), s.number(6)}); }},
    {"Rint", 1, "Round"},
    {"Rsqrt", 1, "Reciprocal(Sqrt(x))",
     [](const Spelling& s) { return s.op("Reciprocal", {s.op("Sqrt", {s.x()})}); }},
    {"SelectV2", 3, "Where"},
    {"Silu", 1, "x * Sigmoid(x)",
     [](const Spelling& s) { return s.op("Mul", {s.x(), s.op("Sigmoid", {s.x()})}); }},
    {"Snapshot", 1, "Identity"},
    {"Square", 1, "x * x", [](const Spelling& s) { return s.squared(s.x()); }},
    {"SquaredDifference", 2, "(x - y) * (x - y)",
     [](const Spelling& s) { return s.squared(s.op("Sub", {s.x(), s.y()})); }},
    {"StopGradient", 1, "Identity"},
    {"Xdivy", 2, "x / y, or 0 where x is 0",
     [](const Spelling& s) { return s.unless_zero(s.x(), s.op("Div", {s.x(), s.y()})); }},
    {"Xlogy", 2, "x * Log(y), or 0 where x is 0",
     [](const Spelling& s) {
       return s.unless_zero(s.x(), s.op("Mul", {s.x(), s.op("Log", {s.y()})}));
     }},
});

/// TensorFlow's notes on types and placement. Any other attribute may change the meaning.
bool is_only_a_note(const Attribute& attribute) {
  return attribute.name == "T" || attribute.name == "message" || attribute.name.starts_with('_') ||
         (attribute.name == "incompatible_shape_error" && identical(attribute.value, int64_t{1}));
}

}  // namespace

NodeRepair replace_foreign_operator(Node& node, const Model& model) {
  const auto* known = std::ranges::find(kForeignOperators, node.op_type, &ForeignOperator::name);
  if (known == kForeignOperators.end() || node.inputs().size() != known->operands ||
      std::ranges::count(node.inputs(), nullptr) > 0 || node.outputs().size() != 1 ||
      !std::ranges::all_of(node.attributes, is_only_a_note)) {
    return std::nullopt;
  }
  const DataType type = fact_of(node.input(0)).type;
  if (known->spell != nullptr && !is_float(type) && !is_integer(type) && type != DataType::Bool) {
    return std::nullopt;
  }
  std::vector<Replacement> replacements;
  NodeAdapter adapter(node, node.opset, model, replacements);
  Value* result = known->spell != nullptr ? known->spell(Spelling(adapter))
                                          : adapter.add(std::string(known->meaning), node.inputs());
  adapter.replace({result});
  // It has taken over the foreign node's fact, which says nothing.
  if (result->producer() != nullptr) shape::infer_node(*result->producer(), model);
  return fmt::format("ONNX has no {}, so it became {}", known->name, known->meaning);
}

}  // namespace onnx_rewrite::passes
