// Rewrites have an analysis of their own for this. The verifier does not lean on it.

#include "verify/compare/size_floats.h"

#include <algorithm>
#include <ranges>

#include "ir/order.h"
#include "verify/op_sets.h"

namespace onnx_rewrite::verify {
namespace {

constexpr int64_t kMaxCoefficients = 64;

enum class Kind : uint8_t { Constant, FromSizes, Other };

bool is_formula(const Node& node) {
  return only_moves_elements(node) || is_any(node, {"Abs",
                                                    "Add",
                                                    "Cast",
                                                    "Ceil",
                                                    "Clip",
                                                    "Concat",
                                                    "Cos",
                                                    "CumSum",
                                                    "Div",
                                                    "Exp",
                                                    "Floor",
                                                    "Log",
                                                    "Max",
                                                    "Mean",
                                                    "Min",
                                                    "Mod",
                                                    "Mul",
                                                    "Neg",
                                                    "Pow",
                                                    "Range",
                                                    "Reciprocal",
                                                    "ReduceMax",
                                                    "ReduceMean",
                                                    "ReduceMin",
                                                    "ReduceProd",
                                                    "ReduceSum",
                                                    "Relu",
                                                    "Round",
                                                    "Sin",
                                                    "Sqrt",
                                                    "Sub",
                                                    "Sum",
                                                    "Where",
                                                    "Equal",
                                                    "Greater",
                                                    "Less",
                                                    "GreaterOrEqual",
                                                    "LessOrEqual",
                                                    "Not",
                                                    "ConstantOfShape"});
}

bool jumps_with(const Node& node, size_t operand) {
  if (is_any(node, {"Resize", "Upsample"})) return operand > 0;
  if (node.is("Cast") && !node.has_attribute_reference()) {
    return !is_float(static_cast<DataType>(node.get<int64_t>("to", 1)));
  }
  return is_any(node, {"Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
                       "Mod", "OneHot", "Range", "Round", "Sign"});
}

/// Each node comes after its producers, and before the nodes of its bodies.
void append_in_order(const Graph& graph, std::vector<const Node*>& nodes) {
  for (const Node* node : topological_order(graph)) {
    nodes.push_back(node);
    for (const Graph* body : node->subgraphs()) append_in_order(*body, nodes);
  }
}

}  // namespace

std::vector<bool> find_size_floats(const Model& model) {
  std::vector<Kind> kinds(*model.last_id + 1, Kind::Other);
  std::vector<const Node*> nodes;
  for (const Graph* root : model.roots()) {
    append_in_order(*root, nodes);
    for (const Value* constant : root->constants()) {
      const auto& data = constant->data;
      if (data && (!is_float(data->type()) || data->count() <= kMaxCoefficients)) {
        kinds[constant->id()] = Kind::Constant;
      }
    }
  }
  for (const Value* input : model.graph->inputs()) {
    if (is_integer(input->declared.element)) kinds[input->id()] = Kind::FromSizes;
  }
  for (const Node* node : nodes) {
    Kind kind = is_formula(*node) ? Kind::Constant : Kind::Other;
    for (const Value* input : node->inputs()) {
      if (input != nullptr) kind = std::max(kind, kinds[input->id()]);
    }
    if (is_any(*node, {"Shape", "Size"})) kind = Kind::FromSizes;
    for (const Value* output : node->outputs()) {
      if (output != nullptr) kinds[output->id()] = kind;
    }
  }

  std::vector<bool> found(kinds.size());
  const auto is_found = [&](const Value* value) { return value != nullptr && found[value->id()]; };
  for (const Node* node : std::views::reverse(nodes)) {
    const bool passes_on = is_formula(*node) && std::ranges::any_of(node->outputs(), is_found);
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      const Value* input = node->input(index);
      if (input != nullptr && kinds[input->id()] == Kind::FromSizes &&
          (passes_on || jumps_with(*node, index))) {
        found[input->id()] = true;
      }
    }
  }
  return found;
}

}  // namespace onnx_rewrite::verify
