#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/tensor.h"
#include "ir/type.h"

namespace onnx_rewrite {

class Graph;
class Node;
struct Fact;

/// Numbers the nodes and values of one model, densely and from 1. A clone keeps the numbers.
using Id = uint32_t;
/// Version by domain. The default domain is "".
using Opsets = std::map<std::string, int, std::less<>>;

struct Use {
  Node* node;
  size_t index;
};

/// A value always denotes the same data: an edit replaces it and never changes what it means.
class Value {
 public:
  enum class Kind : uint8_t {
    Input,
    /// An initializer or a Constant node. It belongs to the root graph, so any scope may use it.
    Constant,
    Result,
    /// A sparse initializer, kept whole in `extras`.
    Opaque,
  };

  Id id() const { return id_; }
  Kind kind() const { return kind_; }
  bool is_constant() const { return kind_ == Kind::Constant; }
  Graph& graph() const { return *graph_; }
  /// Null unless this is a Result.
  Node* producer() const { return producer_; }
  /// The position among the producer's outputs.
  size_t index() const { return index_; }
  /// In no particular order. Includes uses inside subgraphs, and as an output (by a graph's sink).
  const std::vector<Use>& uses() const { return uses_; }
  bool is_graph_output() const;

  /// A hint, except for the main graph's inputs: the writer makes names unique and non-empty.
  std::string name;
  /// The input's type, or the stored value_info.
  Type declared;
  /// What shape inference has proven; null before it has run.
  std::shared_ptr<const Fact> fact;
  /// A constant's data, or the default of an input that callers may override.
  std::optional<Tensor> data;
  /// The serialized rest of the ValueInfoProto, and of the TensorProto that held `data`.
  std::string extras;
  std::string data_extras;
  /// The file had this constant in its root graph, so it is written there even if only one subgraph
  /// reads it. Runtimes choose their kernels by that.
  bool is_outermost = false;

 private:
  friend class Graph;
  friend class Node;

  Id id_ = 0;
  Kind kind_ = Kind::Result;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  size_t index_ = 0;
  std::vector<Use> uses_;
};

using Values = std::vector<Value*>;

class Node {
 public:
  Id id() const { return id_; }
  Graph& graph() const { return *graph_; }
  /// An erased node stays allocated, with no inputs, for as long as its graph does.
  bool erased() const { return erased_; }
  /// The pseudo-node whose inputs are a graph's outputs.
  bool is_sink() const;
  /// True only in the default domain.
  bool is(std::string_view op) const { return op_type == op && domain.empty(); }

  /// An omitted optional input or output is null.
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  /// Null if omitted or past the end.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }
  /// Grows the list of inputs if need be.
  void set_input(size_t index, Value* value);

  /// Null if absent. Throws Error if it holds another type.
  template <typename T>
  const T* find(std::string_view attribute) const {
    const Attribute* found = find_attribute(attributes, attribute);
    if (found == nullptr) return nullptr;
    if (!std::holds_alternative<T>(found->value)) reject_attribute(attribute, "has the wrong type");
    return &std::get<T>(found->value);
  }
  /// Throws Error if absent.
  template <typename T>
  const T& get(std::string_view attribute) const {
    const T* found = find<T>(attribute);
    if (found == nullptr) reject_attribute(attribute, "is missing");
    return *found;
  }
  template <typename T>
  T get(std::string_view attribute, const std::type_identity_t<T>& fallback) const {
    const T* found = find<T>(attribute);
    return found != nullptr ? *found : fallback;
  }

  std::vector<Graph*> subgraphs() const;
  /// Whether an attribute is only known once a function's caller supplies it.
  bool has_attribute_reference() const;

  std::string op_type;
  /// "ai.onnx" is stored as "".
  std::string domain;
  std::string overload;
  /// The version at which the model, or the enclosing function, imports `domain`.
  int opset = 0;
  std::string name;
  Attributes attributes;
  /// The loaded node that this one descends from. It orders the output, and bans refer to it.
  Id origin = 0;
  /// The serialized rest of the NodeProto.
  std::string extras;

 private:
  friend class Graph;

  [[noreturn]] void reject_attribute(std::string_view attribute, std::string_view why) const;

  Id id_ = 0;
  Graph* graph_ = nullptr;
  bool erased_ = false;
  Values inputs_;
  /// Where each input's Use lies in that value's list, so that dropping one takes constant time.
  std::vector<size_t> use_slots_;
  Values outputs_;
};

/// A graph output's name and declared type, which outlast whichever value feeds it.
struct Port {
  std::string name;
  Type type = {};
  /// The serialized rest of the ValueInfoProto.
  std::string extras = {};
};

/// The main graph, a function's body or a subgraph. Nodes have no order: see ir/order.h.
/// These methods keep use lists right and no more. Passes edit through the Rewriter.
class Graph {
 public:
  /// A root. The roots of one model share `last_id`.
  Graph(std::shared_ptr<Id> last_id, Opsets opsets);
  /// A subgraph of `owner`, which the caller then stores in one of its attributes.
  explicit Graph(Node& owner);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// The node that holds this subgraph; null for a root.
  Node* owner() const { return owner_; }
  Graph& root() const { return *root_; }
  /// Whether this is `inner` or lies around it, so that `inner` sees this graph's values.
  bool encloses(const Graph& inner) const;
  /// The root's imports.
  Opsets& opsets() const { return root_->opsets_; }
  /// Zero if the domain is not imported.
  int opset(std::string_view domain = "") const;

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return sink_->inputs(); }
  /// One for each output.
  std::vector<Port>& ports() { return ports_; }
  const std::vector<Port>& ports() const { return ports_; }
  Node& sink() const { return *sink_; }
  /// The nodes that are not erased, in the order of their creation.
  std::vector<Node*> nodes() const;
  /// A root's constants that are not erased, and any graph's Opaque values.
  Values constants() const;

  // An `id` of 0 takes the next free number; only cloning passes another.
  Value& add_input(std::string name, Type type, Id id = 0);
  Value& add_constant(std::string name, Tensor data, Id id = 0);
  Value& add_opaque(std::string name, Id id = 0);
  /// The node has no outputs yet.
  Node& add_node(std::string op_type, const Values& inputs, std::string domain = {}, Id id = 0);
  /// Appends an output to `node`.
  Value& add_result(Node& node, std::string name = {}, Id id = 0);
  static void add_omitted_result(Node& node);
  void add_output(Value& value, Port port);

  /// Drops the node's uses, and those of its subgraphs. Its outputs must be unused.
  static void erase(Node& node);
  /// Frees an unused constant's data.
  static void erase_constant(Value& constant);
  /// Turns an unused optional output into an omitted one.
  static void omit_result(Value& result);
  /// The input must be unused.
  void erase_input(size_t index);
  void erase_output(size_t index);
  static void replace_uses(Value& from, Value& to);

  std::string name;
  /// The serialized rest of the GraphProto.
  std::string extras;

 private:
  void add_sink();
  Id take_id(Id wanted);
  Value& add_value(Value::Kind kind, std::string name, Id id);

  Node* owner_ = nullptr;
  Graph* root_;
  std::shared_ptr<Id> last_id_;
  Opsets opsets_;
  std::vector<std::unique_ptr<Value>> values_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::unique_ptr<Node> sink_;
  Values inputs_;
  std::vector<Port> ports_;
};

/// The operator's name, after its domain unless that is the default.
std::string operator_of(const Node& node);
/// True only in the default domain.
inline bool is_any(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::find(ops, node.op_type) != ops.end();
}

/// Calls `visit` on `graph` and on every graph nested in it, outer ones first.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);
/// The non-constant outer values that the node's subgraphs read, each once.
Values captured_values(const Node& node);

}  // namespace onnx_rewrite
