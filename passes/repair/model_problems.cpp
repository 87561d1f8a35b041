// Problems that a model has on any runtime.

#include "passes/repair/model_problems.h"

#include <algorithm>
#include <set>

#include "io/structural_errors.h"
#include "ir/error.h"
#include "ir/fact.h"
#include "schema/schema.h"

namespace onnx_rewrite::passes {
namespace {

std::optional<std::string> find_violation(const Node& node, const Model& model,
                                          const target::Target* target) {
  if (model.functions.called_by(node) != nullptr || node.is(io::kPlaceholder)) return std::nullopt;
  if (node.opset == 0) return fmt::format("the domain \"{}\" is not imported", node.domain);
  if (!node.domain.empty() || node.opset > schema::newest_opset()) return std::nullopt;
  if (schema::find_operator(node.op_type, node.opset) == nullptr) {
    if (target != nullptr && target::has_nonstandard(*target, node)) return std::nullopt;
    return fmt::format("opset {} has no such operator", node.opset);
  }
  if (!node.subgraphs().empty() || node.has_attribute_reference()) return std::nullopt;
  std::vector<DataType> types;
  for (const Value* input : node.inputs()) {
    const Fact& fact = fact_of(input);
    types.push_back(fact.kind == TypeKind::Tensor ? fact.type : DataType::Undefined);
  }
  return schema::find_violation(node, types);
}

bool has_other_type(const Type& declared, const Fact& fact) {
  return declared.element != DataType::Undefined && fact.type != DataType::Undefined &&
         declared.element != fact.type;
}

bool is_stale(const Type& declared, const Fact& fact) {
  if (declared.kind != TypeKind::Tensor || fact.kind != TypeKind::Tensor) return false;
  if (has_other_type(declared, fact)) return true;
  if (!declared.shape || !fact.has_rank()) return false;
  return !std::ranges::equal(*declared.shape, *fact.dims, [](const Axis& axis, const Dim& dim) {
    return !axis.is_static() || dim == *axis.size || !depends_only_on_inputs(dim);
  });
}

}  // namespace

std::vector<Node*> nodes_in_use(const Model& model) {
  std::vector<Node*> nodes;
  std::vector<Graph*> roots = {model.graph.get()};
  for (size_t next = 0; next < roots.size(); ++next) {
    for_each_graph(*roots[next], [&](const Graph& graph) {
      for (Node* node : graph.nodes()) {
        nodes.push_back(node);
        const Function* called = model.functions.called_by(*node);
        if (called != nullptr && std::ranges::count(roots, called->body.get()) == 0) {
          roots.push_back(called->body.get());
        }
      }
    });
  }
  std::ranges::stable_sort(nodes, {}, &Node::origin);
  return nodes;
}

Diagnostics find_invalid_nodes(const Model& model, const target::Target* target) {
  Diagnostics problems;
  for (const Node* node : nodes_in_use(model)) {
    if (auto violation = find_violation(*node, model, target)) {
      problems.push_back({Diagnostic::Kind::Structure, std::move(*violation), label_of(*node)});
    }
  }
  return problems;
}

Diagnostics find_stale_shapes(const Model& model) {
  Diagnostics problems;
  const auto add_if_stale = [&](const std::string& name, const Type& declared, const Value& value) {
    const Fact& fact = fact_of(&value);
    if (!is_stale(declared, fact)) return false;
    Diagnostic problem = {Diagnostic::Kind::Shape,
                          fmt::format(R"("{}" is declared as {}, but is {})", name,
                                      describe(declared), describe(fact))};
    if (value.producer() != nullptr) problem.node = label_of(*value.producer());
    // A rewrite keeps the types of the outputs, which callers rely on.
    if (!value.is_graph_output() || !has_other_type(declared, fact)) problem.fix = Fix();
    problems.push_back(std::move(problem));
    return true;
  };
  for_each_graph(*model.graph, [&](const Graph& graph) {
    std::set<const Value*> reported;
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const Port& port = graph.ports()[index];
      const Value* output = graph.outputs()[index];
      if (add_if_stale(port.name, port.type, *output)) reported.insert(output);
    }
    for (const Node* node : graph.nodes()) {
      for (const Value* result : node->outputs()) {
        if (result == nullptr || reported.contains(result)) continue;
        add_if_stale(result->name, result->declared, *result);
      }
    }
  });
  return problems;
}

}  // namespace onnx_rewrite::passes
