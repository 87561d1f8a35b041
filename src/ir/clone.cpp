#include "ir/clone.h"

#include <unordered_map>

#include "ir/order.h"

namespace onnx_rewrite {
namespace {

class Copier {
 public:
  Copier(bool keep_ids, const Attributes* call_attributes)
      : keep_ids_(keep_ids), call_attributes_(call_attributes) {}

  void bind(const Value* source, Value* copy) { copies_[source] = copy; }

  void copy_graph(const Graph& source, Graph& copy) {
    copy.name = source.name;
    copy.extras = source.extras;
    for (const Value* input : source.inputs()) {
      adopt(*input, copy.add_input(input->name, input->declared, id_for(input->id())));
    }
    for (Value* constant : source.constants()) resolve(constant, copy);
    copy_nodes(topological_order(source), copy);
    for (size_t index = 0; index < source.outputs().size(); ++index) {
      copy.add_output(*resolve(source.outputs()[index], copy), source.ports()[index]);
    }
  }

  std::vector<Node*> copy_nodes(const std::vector<Node*>& sources, Graph& destination) {
    std::vector<Node*> nodes;
    nodes.reserve(sources.size());
    for (const Node* node : sources) nodes.push_back(&copy_node(*node, destination));
    return nodes;
  }

  /// What stands for `value` in `scope`: its copy, or itself if it is visible from there.
  Value* resolve(Value* value, Graph& scope) {
    if (value == nullptr) return nullptr;
    if (const auto found = copies_.find(value); found != copies_.end()) return found->second;
    if (value->graph().encloses(scope)) return value;
    const Id id = id_for(value->id());
    return &adopt(*value, value->is_constant() ? scope.add_constant(value->name, *value->data, id)
                                               : scope.add_opaque(value->name, id));
  }

 private:
  Id id_for(Id source) const { return keep_ids_ ? source : 0; }

  Value& adopt(const Value& source, Value& copy) {
    copy.declared = source.declared;
    copy.data = source.data;
    copy.extras = source.extras;
    copy.data_extras = source.data_extras;
    copy.is_outermost = keep_ids_ && source.is_outermost;
    // Facts about a body hold in its own scope, for the arguments that it had there.
    if (keep_ids_) copy.fact = source.fact;
    bind(&source, &copy);
    return copy;
  }

  Node& copy_node(const Node& source, Graph& destination) {
    Values inputs;
    for (Value* input : source.inputs()) inputs.push_back(resolve(input, destination));
    Node& copy = destination.add_node(source.op_type, inputs, source.domain, id_for(source.id()));
    copy.overload = source.overload;
    copy.opset = source.opset;
    copy.name = source.name;
    copy.origin = source.origin;
    copy.extras = source.extras;
    for (const Attribute& attribute : source.attributes) copy_attribute(attribute, copy);
    for (const Value* output : source.outputs()) {
      if (output == nullptr) {
        Graph::add_omitted_result(copy);
      } else {
        adopt(*output, destination.add_result(copy, output->name, id_for(output->id())));
      }
    }
    return copy;
  }

  void copy_attribute(Attribute attribute, Node& owner) {
    const auto* reference = std::get_if<AttributeReference>(&attribute.value);
    if (reference != nullptr && call_attributes_ != nullptr) {
      const Attribute* supplied = find_attribute(*call_attributes_, reference->name);
      if (supplied == nullptr) return;
      attribute.value = supplied->value;
      attribute.extras = supplied->extras;
    }
    if (auto* one = std::get_if<Subgraph>(&attribute.value)) *one = copy_subgraph(**one, owner);
    if (auto* many = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
      for (Subgraph& graph : *many) graph = copy_subgraph(*graph, owner);
    }
    owner.attributes.push_back(std::move(attribute));
  }

  Subgraph copy_subgraph(const Graph& source, Node& owner) {
    auto copy = std::make_shared<Graph>(owner);
    copy_graph(source, *copy);
    return copy;
  }

  bool keep_ids_;
  const Attributes* call_attributes_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace

Model clone(const Model& model) {
  Model copy(model.graph->opsets());
  *copy.last_id = *model.last_id;
  copy.ir_version = model.ir_version;
  copy.producer_name = model.producer_name;
  copy.producer_version = model.producer_version;
  copy.metadata = model.metadata;
  copy.extras = model.extras;
  Copier copier(true, nullptr);
  copier.copy_graph(*model.graph, *copy.graph);
  for (const Function& function : model.functions) {
    auto body = std::make_unique<Graph>(copy.last_id, function.body->opsets());
    copier.copy_graph(*function.body, *body);
    copy.functions.add({function.domain, function.name, function.overload, function.attribute_names,
                        function.attribute_defaults, std::move(body), function.extras});
  }
  return copy;
}

InlinedBody inline_body(const Graph& body, Graph& destination, const Values& arguments,
                        const std::optional<Attributes>& attributes) {
  Copier copier(false, attributes ? &*attributes : nullptr);
  for (size_t index = 0; index < body.inputs().size(); ++index) {
    copier.bind(body.inputs()[index], index < arguments.size() ? arguments[index] : nullptr);
  }
  InlinedBody inlined = {copier.copy_nodes(topological_order(body), destination), {}};
  for (Value* output : body.outputs()) {
    inlined.outputs.push_back(copier.resolve(output, destination));
  }
  return inlined;
}

std::vector<Node*> copy_nodes(const std::vector<Node*>& nodes, Graph& destination,
                              const std::vector<std::pair<const Value*, Value*>>& bindings) {
  Copier copier(false, nullptr);
  for (const auto& [source, copy] : bindings) copier.bind(source, copy);
  return copier.copy_nodes(nodes, destination);
}

Attributes attributes_of_call(const Node& call, const Function& function) {
  Attributes attributes = call.attributes;
  for (const Attribute& fallback : function.attribute_defaults) {
    if (find_attribute(attributes, fallback.name) == nullptr) attributes.push_back(fallback);
  }
  return attributes;
}

}  // namespace onnx_rewrite
