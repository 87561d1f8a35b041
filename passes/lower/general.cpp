// Lowerings that suit many operators.

#include <algorithm>
#include <array>

#include "ir/clone.h"
#include "passes/common/expansion.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "schema/schema.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// These give the same integers in a wider type, since they neither overflow nor round.
constexpr schema::Traits kExactOnIntegers =
    schema::kCopying | schema::kSelecting | schema::kComparison;

std::optional<DataType> wider_type(DataType type, const std::string& op_type) {
  if (type == DataType::Float16 || type == DataType::Bfloat16) return DataType::Float;
  if (!schema::has_trait(op_type, kExactOnIntegers)) return std::nullopt;
  if (is_integer(type) && (bits_of(type) == 8 || bits_of(type) == 16)) return DataType::Float;
  if (type == DataType::Uint32) return DataType::Int64;
  return std::nullopt;
}

}  // namespace

Outcome expand_standard_function(Node& node, Rewriter& rewriter) {
  if (!node.domain.empty() || !node.subgraphs().empty()) return {};
  const std::optional<Function> function = expansion_of(node);
  if (!function || node.inputs().size() > function->body->inputs().size()) return {};

  // Its nodes will be read at the model's opset.
  const auto keeps_meaning = [&](const Node* inner) {
    const schema::Operator* there = schema::find_operator(inner->op_type, inner->opset);
    const schema::Operator* here = schema::find_operator(inner->op_type, node.opset);
    const bool only_gained_types = there != nullptr && here != nullptr &&
                                   there->input_names == here->input_names && there->since >= 13;
    return only_gained_types ||
           (here != nullptr && there != nullptr && here->since == there->since);
  };
  if (!std::ranges::all_of(function->body->nodes(), keeps_meaning)) {
    return declined("the standard defines it for another opset");
  }
  Builder build(rewriter, node);
  // Its mask may not widen the scores, which inference cannot tell of the Add that applies it.
  if (node.is("Attention")) build.allow_other_shapes();
  Values arguments = node.inputs();
  arguments.resize(function->body->inputs().size());
  const Values results =
      build.inline_body(*function->body, arguments, attributes_of_call(node, *function));
  for (Node* added : build.new_nodes()) added->origin = node.origin;
  return build.replace(results);
}

Outcome compute_in_wider_type(Node& node, Rewriter& rewriter) {
  if (!node.domain.empty() || !node.subgraphs().empty() || node.op_type.starts_with("Cast") ||
      schema::has_trait(node, schema::kRandom) || node.op_type.ends_with("Linear") ||
      node.is("BitCast") || find_attribute(node.attributes, "dtype") != nullptr) {
    return {};
  }
  const DataType narrow = fact_of(node.input(node.is("Where") ? 1 : 0)).type;
  const auto wide = wider_type(narrow, node.op_type);
  if (!wide) return {};

  Builder build(rewriter, node);
  Values inputs = node.inputs();
  for (Value*& input : inputs) {
    if (fact_of(input).type != narrow) continue;
    // A folded Cast from a 16-bit float would be rounded back when it is used.
    input = build.add_node("Cast", {input}, {{"to", static_cast<int64_t>(*wide)}}, 1).output();
  }
  const Node& copy = build.add_like(node, inputs);
  Values results = copy.outputs();
  for (size_t index = 0; index < results.size(); ++index) {
    if (fact_of(node.output(index)).type == narrow) {
      results[index] = build.cast(results[index], narrow);
    }
  }
  return build.replace(results);
}

Outcome halve_operand_list(Node& node, Rewriter& rewriter) {
  const Values& operands = node.inputs();
  if (operands.size() <= 2) return {};
  Builder build(rewriter, node);
  const auto combine = [&](const Values& part) {
    return part.size() == 1 ? part.front() : build.add(node.op_type, part, node.attributes);
  };
  const auto middle = operands.begin() + std::ssize(operands) / 2;
  Value* first = combine({operands.begin(), middle});
  Value* second = combine({middle, operands.end()});
  return build.replace(combine({first, second}));
}

}  // namespace onnx_rewrite::passes::lowering
