// Operands of types that their operator does not take. Frameworks promote types where ONNX does
// not, and float16 converters miss some nodes. First each operand gets a type that the operator
// takes in its place, and then those that must agree get the type that PyTorch and NumPy compute
// in.

#include <algorithm>
#include <cmath>

#include "ir/fact.h"
#include "ops/convert.h"
#include "passes/repair/node_repairs.h"
#include "rewrite/node_builder.h"
#include "schema/schema.h"
#include "schema/traits.h"
#include "shape/infer.h"

namespace onnx_rewrite::passes {
namespace {

using OperandTypes = std::vector<DataType>;

/// What the file says of the value, as an output or in a value_info.
DataType recorded_type(const Value* value) {
  if (value == nullptr) return DataType::Undefined;
  for (const Use& use : value->uses()) {
    if (use.node->is_sink()) return use.node->graph().ports()[use.index].type.element;
  }
  return value->declared.element;
}

bool is_cast_result(const Value& value) {
  return value.producer() != nullptr && value.producer()->is("Cast");
}

bool exceeds_float16(const Value& value) {
  if (!value.is_constant()) return false;
  return std::ranges::any_of(ops::to_doubles(*value.data), [&](double number) {
    // A weight may lose its smallest elements, but an epsilon or a factor must not vanish.
    const bool vanishes = value.data->count() == 1 && number != 0 && std::abs(number) < 0x1p-24;
    return vanishes || (std::isfinite(number) && std::abs(number) > 65504);
  });
}

/// A Cast between floats that nothing else reads gets the other target, so that it rounds once.
void cast_operand(Node& reader, size_t index, DataType type, const Model& model) {
  Value& value = *reader.input(index);
  if (is_cast_result(value) && value.uses().size() == 1 && is_float(type) &&
      is_float(fact_of(&value).type)) {
    set_attribute(value.producer()->attributes, "to", static_cast<int64_t>(type));
    shape::infer_node(*value.producer(), model);
  } else {
    reader.set_input(index, rewrite::NodeBuilder(reader, &model).cast(&value, type));
  }
}

class TypeChoice {
 public:
  explicit TypeChoice(const Node& node) : node_(node) {
    for (const Value* input : node.inputs()) {
      const Fact& fact = fact_of(input);
      types_.push_back(fact.kind == TypeKind::Tensor ? fact.type : DataType::Undefined);
    }
    if (!schema::has_trait(node, schema::kComparison)) result_ = recorded_type(node.output());
  }

  /// Nothing unless some types make the node valid.
  std::optional<OperandTypes> choose() {
    if (schema::find_violation(node_, OperandTypes(types_.size()))) return std::nullopt;
    for (size_t index = 0; index < types_.size(); ++index) {
      if (!takes(index, types_[index])) types_[index] = substitute_for(index);
    }
    // A promotion may have to reach operands that had agreed before it.
    for (int round = 0; round < 2; ++round) {
      for (size_t second = 1; second < types_.size(); ++second) {
        for (size_t first = 0; first < second; ++first) reconcile(first, second);
      }
    }
    return schema::find_violation(node_, types_) ? std::nullopt : std::optional(types_);
  }

 private:
  bool takes(size_t index, DataType type) const {
    OperandTypes alone(types_.size());
    alone[index] = type;
    return !schema::find_violation(node_, alone);
  }

  /// The operand's own type if no other has its meaning.
  DataType substitute_for(size_t index) const {
    const DataType type = types_[index];
    if (node_.is("Where") && index == 0) return DataType::Bool;
    if (is_any(node_, {"And", "Not", "Or", "Xor"}) && is_integer(type)) {
      refuse_readings(node_, fmt::format("it does not take {}", name_of(type)),
                      {"on truth values, with every number but 0 as true", "bit by bit"});
    }
    if (schema::has_trait(node_, schema::kBroadcasting) && types_.size() == 2) {
      const DataType other = types_[1 - index];
      const bool is_wider = type == DataType::Bool || (is_integer(type) && is_float(other));
      if (is_wider && other != DataType::Undefined && takes(index, other)) return other;
    }
    if (type == DataType::Bool) return number_for_bool();
    if (type == DataType::Float16 || (type == DataType::Double && index > 0))
      return DataType::Float;
    if (!is_integer(type)) return type;
    if (is_any(node_, {"Cos", "Exp", "Log", "Reciprocal", "Sigmoid", "Sin", "Sqrt", "Tanh"})) {
      return is_float(result_) ? result_ : DataType::Float;
    }
    const bool is_parameter = index > 0 || node_.is("ConstantOfShape");
    return is_parameter && !schema::has_trait(node_, schema::kBroadcasting) ? DataType::Int64
                                                                            : type;
  }

  DataType number_for_bool() const {
    if (node_.is("Add") && std::ranges::count(types_, DataType::Bool) == 2) {
      refuse_readings(node_, "it does not take bool", {"as Or", "as a count of 0, 1 or 2"});
    }
    if (is_any(node_, {"CumSum", "ReduceProd", "ReduceSum"})) {
      return is_float(result_) || is_integer(result_) ? result_ : DataType::Int64;
    }
    const bool only_orders = is_any(node_, {"ArgMax", "ArgMin", "Greater", "Less"});
    return only_orders ? DataType::Int32 : DataType::Bool;
  }

  void reconcile(size_t first, size_t second) {
    const DataType a = types_[first];
    const DataType b = types_[second];
    if (a == b || a == DataType::Undefined || b == DataType::Undefined) return;
    OperandTypes pair(types_.size());
    pair[first] = a;
    pair[second] = b;
    if (!takes(first, a) || !takes(second, b) || !schema::find_violation(node_, pair)) return;
    if (const auto common = common_type(first, second)) types_[first] = types_[second] = *common;
  }

  std::optional<DataType> common_type(size_t first, size_t second) const {
    const DataType a = types_[first];
    const DataType b = types_[second];
    if (a == DataType::String || b == DataType::String) return std::nullopt;
    // What is written into a tensor takes that tensor's type.
    if (first == 0 && is_any(node_, {"Pad", "Scatter", "ScatterElements", "ScatterND"})) return a;
    if (a == DataType::Bool || b == DataType::Bool) return a == DataType::Bool ? b : a;
    if (is_float(a) && is_float(b)) return common_float_type(first, second);
    if (is_float(a) != is_float(b)) {
      const auto [real, whole] = is_float(a) ? std::pair(a, b) : std::pair(b, a);
      if (result_ != whole) return real;
      refuse_readings(node_, fmt::format("it mixes {} and {}", name_of(a), name_of(b)),
                      {fmt::format("in {}, as frameworks promote", name_of(real)),
                       fmt::format("in {}, as its result is declared", name_of(whole))});
    }
    if (node_.is("Div") && !is_integer(result_)) {
      refuse_readings(node_, fmt::format("it mixes {} and {}", name_of(a), name_of(b)),
                      {"as a division of integers", "as a true division, in float"});
    }
    const auto [narrow, wide] = bits_of(a) < bits_of(b) ? std::pair(a, b) : std::pair(b, a);
    const bool holds_both =
        bits_of(narrow) < bits_of(wide) && (is_signed_integer(wide) || !is_signed_integer(narrow));
    return holds_both ? std::optional(wide) : std::nullopt;
  }

  /// The choices differ only in rounding, so this follows what the file records, and else leaves
  /// the computed operand as it is.
  DataType common_float_type(size_t first, size_t second) const {
    if (bits_of(types_[first]) > bits_of(types_[second])) std::swap(first, second);
    const DataType narrow = types_[first];
    const DataType wide = types_[second];
    const Value& narrower = *node_.input(first);
    const Value& wider = *node_.input(second);
    if (bits_of(narrow) == bits_of(wide)) return DataType::Float;
    if (result_ == wide || (narrow == DataType::Float16 && exceeds_float16(wider))) return wide;
    if (result_ == narrow || recorded_type(&wider) == narrow) return narrow;
    const bool was_missed =
        wider.is_constant() ||
        (is_cast_result(wider) && !is_integer(fact_of(wider.producer()->input(0)).type));
    return was_missed && !narrower.is_constant() ? narrow : wide;
  }

  const Node& node_;
  OperandTypes types_;
  /// As the file records it, if the operands decide it.
  DataType result_ = DataType::Undefined;
};

}  // namespace

NodeRepair cast_operands(Node& node, const Model& model) {
  const auto is_bool = [](const Value* input) { return fact_of(input).type == DataType::Bool; };
  if (node.is("Mul") && node.inputs().size() == 2 && std::ranges::all_of(node.inputs(), is_bool)) {
    node.op_type = "And";
    return "it does not take bool, and became And";
  }
  const std::optional<OperandTypes> types = TypeChoice(node).choose();
  Strings casts;
  for (size_t index = 0; types && index < types->size(); ++index) {
    const DataType from = fact_of(node.input(index)).type;
    const DataType to = (*types)[index];
    if (to == DataType::Undefined || to == from) continue;
    casts.push_back(fmt::format("input {} from {} to {}", index, name_of(from), name_of(to)));
    cast_operand(node, index, to, model);
  }
  if (casts.empty()) return std::nullopt;
  return fmt::format("its operands' types did not fit, so a Cast takes {}",
                     fmt::join(casts, ", and "));
}

bool has_other_precision(const Graph& graph, size_t output) {
  const DataType declared = graph.ports()[output].type.element;
  const DataType real = fact_of(graph.outputs()[output]).type;
  return (declared == DataType::Float16 && real == DataType::Float) ||
         (declared == DataType::Float && real == DataType::Float16);
}

NodeRepair cast_output(Graph& graph, size_t output, const Model& model) {
  if (!has_other_precision(graph, output)) return std::nullopt;
  const Port& port = graph.ports()[output];
  const DataType real = fact_of(graph.outputs()[output]).type;
  cast_operand(graph.sink(), output, port.type.element, model);
  return fmt::format(R"(output "{}" was {}, and is now {} as it is declared)", port.name,
                     name_of(real), name_of(port.type.element));
}

}  // namespace onnx_rewrite::passes
