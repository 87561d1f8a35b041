#include <algorithm>
#include <unordered_set>

#include "eval/evaluator.h"
#include "ops/convert.h"
#include "ops/kernel.h"
#include "schema/schema.h"
#include "schema/traits.h"

namespace onnx_rewrite::eval {
namespace {

bool is_constant_zero(const Value* value) {
  if (value == nullptr || !value->is_constant() || !value->data) return false;
  const Tensor& data = *value->data;
  const bool is_number = is_float(data.type()) || data.type() == DataType::Bool;
  return is_number && data.count() == 1 && ops::to_doubles(data).front() == 0;
}

bool may_be_training(const Node& dropout) {
  if (dropout.opset < 7) {
    const Attribute* is_test = find_attribute(dropout.attributes, "is_test");
    const auto* flag = is_test != nullptr ? std::get_if<int64_t>(&is_test->value) : nullptr;
    return flag == nullptr || *flag == 0;
  }
  return dropout.input(2) != nullptr && !is_constant_zero(dropout.input(2)) &&
         !is_constant_zero(dropout.input(1));
}

bool is_pure_operator(const Node& node) {
  if (node.is("Dropout")) return !may_be_training(node);
  if (schema::has_trait(node, schema::kRandom)) return false;
  if (ops::find_kernel(node) != nullptr) return true;
  // The training operators compute with the graph around them.
  return !node.domain.ends_with("training") &&
         schema::find_operator(node.op_type, node.opset, node.domain) != nullptr;
}

}  // namespace

bool is_pure(const Node& node, const Model& model) {
  std::vector<const Node*> pending = {&node};
  std::unordered_set<const Graph*> entered;
  const auto enter = [&](const Graph& graph) {
    if (!entered.insert(&graph).second) return;
    for (const Node* inner : graph.nodes()) pending.push_back(inner);
  };
  while (!pending.empty()) {
    const Node& next = *pending.back();
    pending.pop_back();
    if (const Function* function = model.functions.called_by(next)) {
      enter(*function->body);
    } else if (!is_pure_operator(next)) {
      return false;
    }
    for (const Graph* subgraph : next.subgraphs()) enter(*subgraph);
  }
  return true;
}

}  // namespace onnx_rewrite::eval
