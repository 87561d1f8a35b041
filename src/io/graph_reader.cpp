// Turns parsed messages into the IR, resolving names to values.

#include <absl/container/flat_hash_map.h>

#include <set>
#include <unordered_set>

#include "io/limits.h"
#include "io/proto.h"
#include "ir/error.h"
#include "ir/order.h"
#include "ir/tensor_type.h"
#include "support/error.h"

namespace onnx_rewrite::io {
namespace {

using onnx::AttributeProto;
template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string describe_node(const onnx::NodeProto& proto) {
  if (proto.name().empty() && proto.output_size() > 0) {
    return fmt::format("node producing \"{}\" ({})", proto.output(0), proto.op_type());
  }
  return fmt::format("node \"{}\" ({})", proto.name(), proto.op_type());
}

/// The name, the type and the rest of a ValueInfoProto.
Port take_value_info(onnx::ValueInfoProto& proto) {
  Port info = {proto.name(), type_from_proto(proto.type())};
  proto.clear_name();
  proto.clear_type();
  info.extras = proto.SerializeAsString();
  return info;
}

bool is_plain_constant(const onnx::NodeProto& proto) {
  if (proto.op_type() != "Constant" || !canonical_domain(proto.domain()).empty()) return false;
  if (proto.input_size() != 0 || proto.output_size() != 1 || proto.output(0).empty()) return false;
  if (proto.attribute_size() != 1 || !proto.attribute(0).ref_attr_name().empty()) return false;
  static const std::map<std::string_view, AttributeProto::AttributeType> kKinds = {
      {"value", AttributeProto::TENSOR},         {"value_int", AttributeProto::INT},
      {"value_ints", AttributeProto::INTS},      {"value_float", AttributeProto::FLOAT},
      {"value_floats", AttributeProto::FLOATS},  {"value_string", AttributeProto::STRING},
      {"value_strings", AttributeProto::STRINGS}};
  const AttributeProto& attribute = proto.attribute(0);
  const auto kind = kKinds.find(attribute.name());
  return kind != kKinds.end() && kind->second == kind_of(attribute) && is_readable(attribute.t());
}

Tensor as_tensor(const AttributeValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::scalar(*number);
  if (const auto* number = std::get_if<float>(&value)) return Tensor::scalar(*number);
  if (const auto* numbers = std::get_if<Ints>(&value)) return Tensor::list(*numbers);
  if (const auto* numbers = std::get_if<Floats>(&value)) return Tensor::list(*numbers);
  if (const auto* text = std::get_if<std::string>(&value)) return Tensor::of_strings({}, {*text});
  const auto& texts = std::get<Strings>(value);
  return Tensor::of_strings({std::ssize(texts)}, texts);
}

/// What the reading of all graphs of one root shares.
struct Reading {
  TensorStore& store;
  /// Before IR 4, every initializer had to be an input.
  bool inputs_list_initializers = false;
  /// Initializers of the main graph that training steps use, and that are thus not constant.
  std::set<std::string> trained = {};
  InitializerInputs initializer_inputs = InitializerInputs::Auto;
  Strings dropped_inputs = {};
};

/// Reads one graph or function body, and is the scope of its names meanwhile.
class GraphReader {
 public:
  GraphReader(Graph& graph, Reading& reading, GraphReader* outer = nullptr)
      : graph_(graph), reading_(reading), outer_(outer), depth_(outer ? outer->depth_ + 1 : 0) {
    if (depth_ > kMaxNesting) fail_on_deep_nesting();
  }

  void read(onnx::GraphProto& proto) {
    graph_.name = proto.name();
    names_.reserve(static_cast<size_t>(proto.node_size()) + proto.initializer().size());
    read_inputs(proto);
    // What the rest of the message refers to is kept with it.
    onnx::GraphProto kept;
    read_initializers(proto, kept);
    read_sparse_initializers(proto, kept);
    read_nodes(*proto.mutable_node());
    for (auto& output : *proto.mutable_output()) add_output(take_value_info(output));
    read_value_infos(*proto.mutable_value_info());
    for (const std::string* name : annotated_names(proto)) {
      if (const Value* value = find_here(*name)) remember_id(*value, kept);
    }

    proto.clear_name();
    proto.clear_input();
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    proto.clear_node();
    proto.clear_output();
    proto.clear_value_info();
    graph_.extras = kept.SerializeAsString() + proto.SerializeAsString();
  }

  void read(onnx::FunctionProto& proto) {
    for (const std::string& name : proto.input()) define(graph_.add_input(name, {}));
    read_nodes(*proto.mutable_node());
    read_value_infos(*proto.mutable_value_info());
    for (const std::string& name : proto.output()) add_output({name});
    proto.clear_input();
    proto.clear_node();
    proto.clear_output();
    proto.clear_value_info();
  }

 private:
  Value& define(Value& value) {
    if (value.name.empty()) fail("an input or initializer has no name");
    if (!names_.try_emplace(value.name, &value).second) {
      fail("value \"{}\" is defined twice", value.name);
    }
    return value;
  }

  Value* find_here(std::string_view name) const {
    const auto found = names_.find(name);
    return found == names_.end() ? nullptr : found->second;
  }

  /// The innermost definition that precedes the reader, or else the innermost that follows it.
  Value* find(std::string_view name) {
    GraphReader* defined_later = nullptr;
    for (GraphReader* scope = this; scope != nullptr; scope = scope->outer_) {
      Value* value = scope->find_here(name);
      if (value == nullptr) continue;
      const Node* producer = value->producer();
      if (producer == nullptr || producer->id() < scope->current_node_) return value;
      if (defined_later == nullptr) defined_later = scope;
    }
    if (defined_later == nullptr) return nullptr;
    defined_later->is_sorted_ = false;
    return defined_later->find_here(name);
  }

  /// The initializers that are listed as inputs by rule or by habit, and not to be overridden.
  std::unordered_set<std::string> find_nominal_inputs(const onnx::GraphProto& proto) const {
    std::unordered_set<std::string> initializers;
    if (!reading_.inputs_list_initializers && outer_ != nullptr) return initializers;
    const auto policy = outer_ == nullptr ? reading_.initializer_inputs : InitializerInputs::Auto;
    if (policy == InitializerInputs::Overridable) return initializers;
    for (const auto& tensor : proto.initializer()) initializers.insert(tensor.name());
    if (reading_.inputs_list_initializers || policy == InitializerInputs::Constant) {
      return initializers;
    }
    std::unordered_set<std::string_view> listed;
    for (const auto& input : proto.input()) {
      if (initializers.contains(input.name())) listed.insert(input.name());
    }
    if (listed.size() < initializers.size()) initializers.clear();
    return initializers;
  }

  void read_inputs(onnx::GraphProto& proto) {
    const std::unordered_set<std::string> nominal = find_nominal_inputs(proto);
    for (auto& input : *proto.mutable_input()) {
      Port info = take_value_info(input);
      if (nominal.contains(info.name) && !is_trained(info.name)) {
        if (outer_ == nullptr) reading_.dropped_inputs.push_back(info.name);
        continue;
      }
      define(graph_.add_input(info.name, std::move(info.type))).extras = std::move(info.extras);
    }
  }

  bool is_trained(const std::string& name) const {
    return outer_ == nullptr && reading_.trained.contains(name);
  }

  void read_initializers(onnx::GraphProto& proto, onnx::GraphProto& kept) {
    const std::unordered_set<std::string> parameters = annotation_parameters(proto);
    for (auto& tensor : *proto.mutable_initializer()) {
      const std::string name = tensor.name();
      const auto where = [&] { return fmt::format("initializer \"{}\"", name); };
      with_context(where, [&] {
        // No node need read an annotation's scale, so it would not outlive dead code.
        if (parameters.contains(name) || !is_readable(tensor)) embed(tensor, reading_.store);
        if (parameters.contains(name)) *kept.add_initializer() = tensor;
        if (is_readable(tensor)) {
          read_initializer(name, tensor);
        } else {
          onnx::GraphProto holder;
          *holder.add_initializer() = tensor;
          add_opaque(tensor, {tensor.dims().begin(), tensor.dims().end()}, holder, kept);
        }
      });
    }
  }

  Value& define_constant(const std::string& name, Tensor data) {
    Value& value = define(graph_.add_constant(name, std::move(data)));
    value.is_outermost = graph_.owner() == nullptr;
    return value;
  }

  void read_initializer(const std::string& name, onnx::TensorProto& proto) {
    Tensor data = take_tensor(proto, reading_.store);
    Value* value = find_here(name);
    // An input without a type is how the IR holds a variable that callers don't see.
    if (value == nullptr && is_trained(name)) value = &define(graph_.add_input(name, {}));
    if (value != nullptr && value->kind() == Value::Kind::Input && !value->data) {
      value->data = std::move(data);
    } else {
      value = &define_constant(name, std::move(data));
    }
    proto.clear_name();
    value->data_extras = proto.SerializeAsString();
  }

  void read_sparse_initializers(onnx::GraphProto& proto, onnx::GraphProto& kept) {
    for (auto& sparse : *proto.mutable_sparse_initializer()) {
      embed(sparse, reading_.store);
      onnx::GraphProto holder;
      *holder.add_sparse_initializer() = sparse;
      const Ints sizes(sparse.dims().begin(), sparse.dims().end());
      add_opaque(sparse.values(), sizes, holder, kept);
    }
  }

  /// `holder` is a graph with nothing but this initializer, and becomes the value's extras.
  void add_opaque(const onnx::TensorProto& header, const Ints& sizes,
                  const onnx::GraphProto& holder, onnx::GraphProto& kept) {
    const Value* input = find_here(header.name());
    if (input != nullptr && input->kind() == Value::Kind::Input) {
      kept.MergeFrom(holder);
      return;
    }
    element_count(sizes);
    Value& value = define(graph_.add_opaque(header.name()));
    value.declared = type_of_tensor(static_cast<DataType>(header.data_type()), sizes);
    value.extras = holder.SerializeAsString();
  }

  void read_nodes(Repeated<onnx::NodeProto>& protos) {
    // All results get their names first, since a node may precede what it reads.
    std::vector<std::pair<Node*, onnx::NodeProto*>> nodes;
    for (onnx::NodeProto& proto : protos) {
      with_context([&] { return describe_node(proto); },
                   [&] {
                     if (is_plain_constant(proto)) {
                       read_constant(proto);
                     } else {
                       nodes.emplace_back(&declare_node(proto), &proto);
                     }
                   });
    }
    for (const auto& entry : nodes) {
      current_node_ = entry.first->id();
      with_context([&] { return describe(*entry.first); },
                   [&] { connect_node(*entry.first, *entry.second); });
    }
    current_node_ = std::numeric_limits<Id>::max();
    // Sorting finds the cycles, and only a forward reference can close one.
    if (!is_sorted_) topological_order(graph_);
  }

  void read_constant(onnx::NodeProto& proto) {
    AttributeProto& attribute = *proto.mutable_attribute(0);
    if (kind_of(attribute) != AttributeProto::TENSOR) {
      const AttributeValue value = take_attribute(attribute, reading_.store).value;
      define_constant(proto.output(0), as_tensor(value));
      return;
    }
    onnx::TensorProto& tensor = *attribute.mutable_t();
    Value& value = define_constant(proto.output(0), take_tensor(tensor, reading_.store));
    tensor.clear_name();
    value.data_extras = tensor.SerializeAsString();
  }

  Node& declare_node(const onnx::NodeProto& proto) {
    if (proto.op_type().empty()) fail("it names no operator");
    Node& node = graph_.add_node(proto.op_type(), {}, canonical_domain(proto.domain()));
    if (node.domain.empty() && node.opset == 0) fail("no opset is imported for its domain");
    node.name = proto.name();
    node.overload = proto.overload();
    for (const std::string& name : proto.output()) {
      if (name.empty()) {
        Graph::add_omitted_result(node);
      } else {
        define(graph_.add_result(node, name));
      }
    }
    return node;
  }

  void connect_node(Node& node, onnx::NodeProto& proto) {
    for (const std::string& name : proto.input()) {
      Value* value = name.empty() ? nullptr : find(name);
      if (value == nullptr && !name.empty()) fail("its input \"{}\" is not defined", name);
      node.set_input(node.inputs().size(), value);
    }
    std::unordered_set<std::string> seen;
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      if (!seen.insert(attribute.name()).second) {
        fail("attribute \"{}\" is given twice", attribute.name());
      }
      node.attributes.push_back(read_attribute(node, attribute));
    }
    proto.clear_input();
    proto.clear_output();
    proto.clear_name();
    proto.clear_op_type();
    proto.clear_overload();
    proto.clear_attribute();
    // A default domain that is spelled out stays in the extras.
    if (proto.domain() == node.domain) proto.clear_domain();
    node.extras = proto.SerializeAsString();
  }

  Attribute read_attribute(Node& node, AttributeProto& proto) {
    const AttributeProto::AttributeType kind = kind_of(proto);
    if (!proto.ref_attr_name().empty() ||
        (kind != AttributeProto::GRAPH && kind != AttributeProto::GRAPHS)) {
      return take_attribute(proto, reading_.store);
    }
    Attribute attribute = {proto.name(), {}};
    if (kind == AttributeProto::GRAPH) {
      attribute.value = read_subgraph(node, *proto.mutable_g());
    } else {
      auto& graphs = attribute.value.emplace<std::vector<Subgraph>>();
      for (auto& graph : *proto.mutable_graphs()) graphs.push_back(read_subgraph(node, graph));
    }
    proto.clear_name();
    proto.clear_type();
    proto.clear_g();
    proto.clear_graphs();
    attribute.extras = proto.SerializeAsString();
    return attribute;
  }

  Subgraph read_subgraph(Node& owner, onnx::GraphProto& proto) {
    auto graph = std::make_shared<Graph>(owner);
    GraphReader(*graph, reading_, this).read(proto);
    return graph;
  }

  void add_output(Port port) {
    Value* value = find(port.name);
    if (value == nullptr) fail("output \"{}\" is not defined", port.name);
    if (value->producer() != nullptr && &value->graph() == &graph_ &&
        value->declared.kind == TypeKind::Unknown) {
      value->declared = port.type;
    }
    graph_.add_output(*value, std::move(port));
  }

  void read_value_infos(Repeated<onnx::ValueInfoProto>& protos) {
    for (onnx::ValueInfoProto& proto : protos) {
      Port info = take_value_info(proto);
      Value* value = find_here(info.name);
      if (value == nullptr || value->kind() == Value::Kind::Opaque) continue;
      if (value->declared.kind != TypeKind::Unknown || is_trained(info.name)) continue;
      value->declared = std::move(info.type);
      value->extras = std::move(info.extras);
    }
  }

  Graph& graph_;
  Reading& reading_;
  GraphReader* outer_;
  size_t depth_;
  /// The keys are views of the values' own names.
  absl::flat_hash_map<std::string_view, Value*> names_;
  Id current_node_ = 0;
  bool is_sorted_ = true;
};

}  // namespace

void take_main_graph(onnx::ModelProto& proto, TensorStore& store, Graph& graph,
                     InitializerInputs initializer_inputs, Strings& dropped_inputs) {
  const Strings trained = names_used_in_training(proto);
  Reading reading = {
      store, proto.ir_version() < 4, {trained.begin(), trained.end()}, initializer_inputs};
  GraphReader(graph, reading).read(*proto.mutable_graph());
  proto.clear_graph();
  dropped_inputs = std::move(reading.dropped_inputs);
}

void take_body(onnx::FunctionProto& proto, TensorStore& store, Graph& body) {
  Reading reading = {store};
  GraphReader(body, reading).read(proto);
}

}  // namespace onnx_rewrite::io
