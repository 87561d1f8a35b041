// Turns the IR into the wire format. Messages that may hold large tensors are put together here,
// field by field; appending an object's extras merges them back.

#include <absl/container/flat_hash_set.h>

#include <unordered_set>

#include "io/layout.h"
#include "io/proto.h"
#include "ir/error.h"
#include "ir/tensor_type.h"

namespace onnx_rewrite::io {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::GraphProto;
using onnx::NodeProto;

std::string encode_value_info(const std::string& name, const Type& type,
                              const std::string& extras) {
  onnx::ValueInfoProto proto;
  proto.set_name(name);
  if (type.kind != TypeKind::Unknown) type_to_proto(type, *proto.mutable_type());
  return proto.SerializeAsString() + extras;
}

Type type_of(const Tensor& tensor) {
  return type_of_tensor(tensor.type(), tensor.sizes());
}

/// A constant under the name that it is written with.
struct Definition {
  const Value* value;
  const std::string* name;
};

class GraphWriter {
 public:
  GraphWriter(const Graph& root, bool is_main, Encoding& encoding)
      : layout_(root, is_main), is_main_(is_main), encoding_(encoding) {}

  Rope encode_graph(const Graph& graph) {
    Rope message;
    add_nodes(message, GraphProto::kNodeFieldNumber, graph);
    add_field(message, GraphProto::kNameFieldNumber, graph.name.empty() ? "graph" : graph.name);
    add_initializers(message, graph);
    add_inputs(message, graph);
    for (size_t index = 0; index < graph.ports().size(); ++index) {
      const Port& port = graph.ports()[index];
      const std::string& name = layout_.of(graph).outlets[index].name;
      add_field(message, GraphProto::kOutputFieldNumber,
                encode_value_info(name, port.type, port.extras));
    }
    add_value_infos(message, GraphProto::kValueInfoFieldNumber, graph);
    if (!graph.extras.empty()) message.append(current_extras(graph));
    return message;
  }

  Rope encode_body(const Function& function) {
    const Graph& body = *function.body;
    Rope message;
    for (const Value* input : body.inputs()) {
      add_field(message, FunctionProto::kInputFieldNumber, layout_.name_of(*input));
    }
    for (const Outlet& outlet : layout_.of(body).outlets) {
      add_field(message, FunctionProto::kOutputFieldNumber, outlet.name);
    }
    add_nodes(message, FunctionProto::kNodeFieldNumber, body);
    for (const Attribute& attribute : function.attribute_defaults) {
      add_field(message, FunctionProto::kAttributeProtoFieldNumber, encode_attribute(attribute));
    }
    // Functions have had value_info since IR 10.
    if (encoding_.ir_version >= 10) {
      for (const Value* input : body.inputs()) {
        add_value_info(message, FunctionProto::kValueInfoFieldNumber, *input);
      }
      add_value_infos(message, FunctionProto::kValueInfoFieldNumber, body);
    }
    return message;
  }

  const Layout& layout() const { return layout_; }

 private:
  std::vector<Definition> constants_in(const Graph& graph) const {
    const GraphLayout& layout = layout_.of(graph);
    std::vector<Definition> constants;
    for (const Value* value : layout.constants) {
      if (value->is_constant()) constants.push_back({value, &layout_.name_of(*value)});
    }
    for (size_t index = 0; index < layout.outlets.size(); ++index) {
      const Outlet& outlet = layout.outlets[index];
      if (outlet.kind == Outlet::Kind::Copy) {
        constants.push_back({graph.outputs()[index], &outlet.name});
      }
    }
    return constants;
  }

  bool is_node(const Definition& constant, const Graph& graph) const {
    // Before IR 4 an initializer is also an input, and a subgraph's inputs are positional.
    if (!is_main_ || (encoding_.ir_version < 4 && graph.owner() != nullptr)) return true;
    if (encoding_.constants != ConstantForm::FloatNodes) {
      return encoding_.constants == ConstantForm::Nodes;
    }
    return is_float(constant.value->data->type());
  }

  void add_nodes(Rope& message, int field, const Graph& graph) {
    const GraphLayout& layout = layout_.of(graph);
    for (const Definition& constant : constants_in(graph)) {
      if (is_node(constant, graph)) add_field(message, field, encode_constant_node(constant));
    }
    const Strings names = unique_node_names(layout.nodes);
    for (size_t index = 0; index < names.size(); ++index) {
      add_field(message, field, encode_node(*layout.nodes[index], names[index]));
    }
    for (size_t index = 0; index < layout.outlets.size(); ++index) {
      if (layout.outlets[index].kind != Outlet::Kind::Identity) continue;
      NodeProto identity;
      identity.add_input(layout_.name_of(*graph.outputs()[index]));
      identity.add_output(layout.outlets[index].name);
      identity.set_op_type("Identity");
      add_field(message, field, identity.SerializeAsString());
      encoding_.added_nodes = true;
    }
  }

  Rope encode_constant_node(const Definition& constant) {
    AttributeProto rest;
    *rest.mutable_t() = parse_extras<onnx::TensorProto>(constant.value->data_extras);
    Rope message;
    add_field(message, NodeProto::kOutputFieldNumber, *constant.name);
    add_field(message, NodeProto::kOpTypeFieldNumber, "Constant");
    add_field(message, NodeProto::kAttributeFieldNumber,
              encode_attribute({"value", *constant.value->data, rest.SerializeAsString()}));
    encoding_.written.push_back({*constant.name, *constant.value->data});
    encoding_.added_nodes = true;
    return message;
  }

  Rope encode_node(const Node& node, const std::string& name) {
    Rope message;
    const auto add_names = [&](int field, const Values& values) {
      for (const Value* value : values) {
        add_field(message, field, value != nullptr ? layout_.name_of(*value) : std::string_view());
      }
    };
    add_names(NodeProto::kInputFieldNumber, node.inputs());
    add_names(NodeProto::kOutputFieldNumber, node.outputs());
    if (!name.empty()) add_field(message, NodeProto::kNameFieldNumber, name);
    add_field(message, NodeProto::kOpTypeFieldNumber, node.op_type);
    for (const Attribute& attribute : node.attributes) {
      add_field(message, NodeProto::kAttributeFieldNumber, encode_attribute(attribute));
      const auto* tensor = std::get_if<Tensor>(&attribute.value);
      // A Constant from an inlined function would be read back as a value, and not as a node.
      if (tensor == nullptr || node.is("Constant")) continue;
      encoding_.written.push_back({attribute.name, *tensor});
    }
    message.append(node.extras);
    if (!node.domain.empty()) add_field(message, NodeProto::kDomainFieldNumber, node.domain);
    if (!node.overload.empty()) add_field(message, NodeProto::kOverloadFieldNumber, node.overload);
    return message;
  }

  Rope encode_attribute(const Attribute& attribute) {
    AttributeProto proto;
    attribute_header_to_proto(attribute, proto);
    Rope contents;
    if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) {
      add_field(contents, AttributeProto::kTFieldNumber,
                encoding_.tensors.encode(*tensor, proto.t()));
      proto.clear_t();
    } else if (const auto* tensors = std::get_if<std::vector<Tensor>>(&attribute.value)) {
      while (proto.tensors_size() < std::ssize(*tensors)) proto.add_tensors();
      for (int index = 0; const Tensor& item : *tensors) {
        add_field(contents, AttributeProto::kTensorsFieldNumber,
                  encoding_.tensors.encode(item, proto.tensors(index++)));
      }
      proto.clear_tensors();
    } else if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) {
      add_field(contents, AttributeProto::kGFieldNumber, encode_graph(**graph));
    } else if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
      for (const Subgraph& item : *graphs) {
        add_field(contents, AttributeProto::kGraphsFieldNumber, encode_graph(*item));
      }
    }
    Rope message(proto.SerializeAsString());
    message.append(contents);
    return message;
  }

  void add_initializers(Rope& message, const Graph& graph) {
    const auto add = [&](const Value& value, const std::string& name) {
      auto proto = parse_extras<onnx::TensorProto>(value.data_extras);
      proto.set_name(name);
      add_field(message, GraphProto::kInitializerFieldNumber,
                encoding_.tensors.encode(*value.data, std::move(proto)));
      encoding_.written.push_back({name, *value.data});
    };
    for (const Value* input : graph.inputs()) {
      if (input->data) add(*input, layout_.name_of(*input));
    }
    for (const Definition& constant : constants_in(graph)) {
      if (!is_node(constant, graph)) add(*constant.value, *constant.name);
    }
    for (const Value* value : layout_.of(graph).constants) {
      if (value->kind() != Value::Kind::Opaque) continue;
      auto holder = parse_extras<GraphProto>(value->extras);
      const std::string& name = layout_.name_of(*value);
      for (auto& tensor : *holder.mutable_initializer()) tensor.set_name(name);
      for (auto& sparse : *holder.mutable_sparse_initializer()) {
        sparse.mutable_values()->set_name(name);
      }
      message.append(holder.SerializeAsString());
    }
  }

  void add_inputs(Rope& message, const Graph& graph) const {
    for (const Value* input : graph.inputs()) {
      // A variable of the model's training steps, which callers don't see.
      if (graph.owner() == nullptr && input->data && input->declared.kind == TypeKind::Unknown) {
        continue;
      }
      add_field(message, GraphProto::kInputFieldNumber,
                encode_value_info(layout_.name_of(*input), input->declared, input->extras));
    }
    if (encoding_.ir_version >= 4) return;
    for (const Definition& constant : constants_in(graph)) {
      if (is_node(constant, graph)) continue;
      add_field(message, GraphProto::kInputFieldNumber,
                encode_value_info(*constant.name, type_of(*constant.value->data), ""));
    }
  }

  void add_value_infos(Rope& message, int field, const Graph& graph) const {
    const GraphLayout& layout = layout_.of(graph);
    // A graph's outputs state their own types; a function's don't.
    absl::flat_hash_set<std::string_view> typed;
    if (is_main_ || graph.owner() != nullptr) {
      for (const Outlet& outlet : layout.outlets) typed.insert(outlet.name);
    }
    for (const Value* value : layout.constants) {
      if (!value->is_constant() || value->extras.empty()) continue;
      add_field(message, field,
                encode_value_info(layout_.name_of(*value), type_of(*value->data), value->extras));
    }
    for (const Node* node : layout.nodes) {
      for (const Value* value : node->outputs()) {
        if (value != nullptr && !typed.contains(layout_.name_of(*value))) {
          add_value_info(message, field, *value);
        }
      }
    }
  }

  void add_value_info(Rope& message, int field, const Value& value) const {
    const bool has_type = is_complete(value.declared);
    if (!has_type && value.extras.empty()) return;
    add_field(message, field,
              encode_value_info(layout_.name_of(value), has_type ? value.declared : Type(),
                                value.extras));
  }

  std::string current_extras(const Graph& graph) const {
    auto proto = parse_extras<GraphProto>(graph.extras);
    if (proto.quantization_annotation().empty()) return graph.extras;
    update_annotations(proto, layout_.names_by_id(graph), layout_.names_in(graph));
    return proto.SerializeAsString();
  }

  Layout layout_;
  bool is_main_;
  Encoding& encoding_;
};

}  // namespace

Rope encode_main_graph(const Graph& graph, const Strings& required, Encoding& encoding) {
  GraphWriter writer(graph, true, encoding);
  if (!required.empty()) {
    const std::unordered_set<std::string_view> names = writer.layout().names_in(graph);
    for (const std::string& name : required) {
      if (names.contains(name)) continue;
      throw Unsupported(fmt::format(
          "the model's training_info uses \"{}\", which the rewritten graph no longer has", name));
    }
  }
  return writer.encode_graph(graph);
}

Rope encode_body(const Function& function, Encoding& encoding) {
  return GraphWriter(*function.body, false, encoding).encode_body(function);
}

}  // namespace onnx_rewrite::io
