#include "ir/graph.h"

#include <algorithm>
#include <unordered_set>

#include "ir/error.h"

namespace onnx_rewrite {

std::string operator_of(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

std::string describe(const Node& node) {
  const std::string op = operator_of(node);
  if (!node.name.empty()) return fmt::format("node \"{}\" ({})", node.name, op);
  for (const Value* output : node.outputs()) {
    if (output != nullptr && !output->name.empty()) {
      return fmt::format("node producing \"{}\" ({})", output->name, op);
    }
  }
  return fmt::format("unnamed node ({})", op);
}

NodeLabel label_of(const Node& node) {
  const auto result = std::ranges::find_if(node.outputs(), std::identity());
  const bool goes_by_result = node.name.empty() && result != node.outputs().end();
  return {goes_by_result ? (*result)->name : node.name, node.op_type, node.id()};
}

bool Value::is_graph_output() const {
  return std::ranges::any_of(uses_, [](const Use& use) { return use.node->is_sink(); });
}

bool Node::is_sink() const {
  return this == &graph_->sink();
}

void Node::set_input(size_t index, Value* value) {
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_slots_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_slots_[index]] = moved;
    moved.node->use_slots_[moved.index] = use_slots_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = value;
  if (value != nullptr) {
    use_slots_[index] = value->uses_.size();
    value->uses_.push_back({this, index});
  }
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes) {
    if (const auto* one = std::get_if<Subgraph>(&attribute.value)) graphs.push_back(one->get());
    if (const auto* many = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
      for (const Subgraph& graph : *many) graphs.push_back(graph.get());
    }
  }
  return graphs;
}

bool Node::has_attribute_reference() const {
  return std::ranges::any_of(attributes, [](const Attribute& attribute) {
    return std::holds_alternative<AttributeReference>(attribute.value);
  });
}

void Node::reject_attribute(std::string_view attribute, std::string_view why) const {
  fail(*this, "attribute \"{}\" {}", attribute, why);
}

Graph::Graph(std::shared_ptr<Id> last_id, Opsets opsets)
    : root_(this), last_id_(std::move(last_id)), opsets_(std::move(opsets)) {
  add_sink();
}

Graph::Graph(Node& owner) : owner_(&owner), root_(&owner.graph().root()) {
  add_sink();
}

Graph::~Graph() = default;

void Graph::add_sink() {
  sink_ = std::make_unique<Node>();
  sink_->graph_ = this;
}

bool Graph::encloses(const Graph& inner) const {
  const Graph* graph = &inner;
  while (graph != this && graph->owner_ != nullptr) graph = &graph->owner_->graph();
  return graph == this;
}

int Graph::opset(std::string_view domain) const {
  const auto found = opsets().find(domain);
  return found == opsets().end() ? 0 : found->second;
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> alive;
  for (const auto& node : nodes_) {
    if (!node->erased_) alive.push_back(node.get());
  }
  return alive;
}

Values Graph::constants() const {
  Values alive;
  for (const auto& value : values_) {
    if ((value->is_constant() && value->data) || value->kind_ == Value::Kind::Opaque) {
      alive.push_back(value.get());
    }
  }
  return alive;
}

Id Graph::take_id(Id wanted) {
  return wanted != 0 ? wanted : ++*root_->last_id_;
}

Value& Graph::add_value(Value::Kind kind, std::string name, Id id) {
  Value& value = *values_.emplace_back(std::make_unique<Value>());
  value.id_ = take_id(id);
  value.kind_ = kind;
  value.graph_ = this;
  value.name = std::move(name);
  return value;
}

Value& Graph::add_input(std::string name, Type type, Id id) {
  Value& value = add_value(Value::Kind::Input, std::move(name), id);
  value.declared = std::move(type);
  inputs_.push_back(&value);
  return value;
}

Value& Graph::add_constant(std::string name, Tensor data, Id id) {
  Value& value = root_->add_value(Value::Kind::Constant, std::move(name), id);
  value.data = std::move(data);
  return value;
}

Value& Graph::add_opaque(std::string name, Id id) {
  return add_value(Value::Kind::Opaque, std::move(name), id);
}

Node& Graph::add_node(std::string op_type, const Values& inputs, std::string domain, Id id) {
  Node& node = *nodes_.emplace_back(std::make_unique<Node>());
  node.id_ = take_id(id);
  node.graph_ = this;
  node.origin = node.id_;
  node.op_type = std::move(op_type);
  node.opset = opset(domain);
  node.domain = std::move(domain);
  for (size_t index = 0; index < inputs.size(); ++index) node.set_input(index, inputs[index]);
  return node;
}

Value& Graph::add_result(Node& node, std::string name, Id id) {
  Value& value = add_value(Value::Kind::Result, std::move(name), id);
  value.producer_ = &node;
  value.index_ = node.outputs_.size();
  node.outputs_.push_back(&value);
  return value;
}

void Graph::add_omitted_result(Node& node) {
  node.outputs_.push_back(nullptr);
}

void Graph::add_output(Value& value, Port port) {
  sink_->set_input(ports_.size(), &value);
  ports_.push_back(std::move(port));
}

void Graph::erase(Node& node) {
  for (const Graph* subgraph : node.subgraphs()) {
    erase(subgraph->sink());
    for (Node* inner : subgraph->nodes()) erase(*inner);
  }
  for (size_t index = 0; index < node.inputs_.size(); ++index) node.set_input(index, nullptr);
  node.inputs_.clear();
  node.erased_ = true;
}

void Graph::erase_constant(Value& constant) {
  constant.data.reset();
}

void Graph::omit_result(Value& result) {
  Values& outputs = result.producer_->outputs_;
  outputs[result.index_] = nullptr;
  while (!outputs.empty() && outputs.back() == nullptr) outputs.pop_back();
}

void Graph::erase_input(size_t index) {
  inputs_.erase(inputs_.begin() + static_cast<ptrdiff_t>(index));
}

void Graph::erase_output(size_t index) {
  for (size_t at = index; at < ports_.size(); ++at) sink_->set_input(at, sink_->input(at + 1));
  sink_->inputs_.pop_back();
  ports_.erase(ports_.begin() + static_cast<ptrdiff_t>(index));
}

void Graph::replace_uses(Value& from, Value& to) {
  if (&from == &to) return;
  while (!from.uses_.empty()) {
    const Use use = from.uses_.back();
    use.node->set_input(use.index, &to);
  }
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const Node* node : graph.nodes()) {
    for (Graph* subgraph : node->subgraphs()) for_each_graph(*subgraph, visit);
  }
}

Values captured_values(const Node& node) {
  Values captured;
  std::unordered_set<const Value*> seen;
  const auto collect = [&](const Node& reader) {
    for (Value* value : reader.inputs()) {
      if (value == nullptr || value->is_constant()) continue;
      if (value->graph().encloses(node.graph()) && seen.insert(value).second) {
        captured.push_back(value);
      }
    }
  };
  for (Graph* subgraph : node.subgraphs()) {
    for_each_graph(*subgraph, [&](const Graph& graph) {
      for (const Node* inner : graph.nodes()) collect(*inner);
      collect(graph.sink());
    });
  }
  return captured;
}

}  // namespace onnx_rewrite
