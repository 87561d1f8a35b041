// Flattens a model into one acyclic graph, and labels each vertex with hashes that ignore names. A
// pass in each direction then hashes what lies above and below each vertex, for the alignment.

#include "diff/flat_graph.h"

#include <algorithm>
#include <bit>

#include "diff/hash.h"
#include "io/sparse_tensor.h"

namespace onnx_rewrite::diff {
namespace {

using Role = Vertex::Role;

constexpr int64_t kMaxSettingElements = 64;

Hash digest(int64_t number) {
  return mix(number);
}

Hash digest(float number) {
  return mix(std::bit_cast<uint32_t>(number));
}

Hash digest(const std::string& text) {
  return hash_of(text);
}

Hash digest(const Type& type) {
  return mix(hash_of(describe(type)), hash_of(type.extras));
}

Hash digest(const AttributeReference& reference) {
  return hash_of(reference.name);
}

Hash digest(const Subgraph& /*graph*/) {
  return 0;
}

Hash digest(const OpaqueAttribute& /*value*/) {
  return 0;
}

Hash digest(const Tensor& tensor);

template <typename T>
Hash digest(const std::vector<T>& items) {
  Hash hash = 0;
  for (const T& item : items) hash = mix(hash, digest(item));
  return hash;
}

Hash digest(const Tensor& tensor) {
  const Hash concrete = mix(tensor.type(), digest(tensor.sizes()));
  if (tensor.type() == DataType::String) return mix(concrete, digest(tensor.strings()));
  const Tensor loaded = tensor.load();
  return mix(concrete, XXH3_64bits(loaded.bytes().data(), loaded.byte_size()));
}

Hash digest(const std::optional<io::SparseTensor>& sparse, const std::string& serialized) {
  if (!sparse) return hash_of(serialized);
  return mix(digest(sparse->sizes), digest(sparse->indices), digest(sparse->values));
}

Values trimmed(Values values) {
  while (!values.empty() && values.back() == nullptr) values.pop_back();
  return values;
}

Attributes signature_of(const Function& function) {
  Attributes signature = function.attribute_defaults;
  for (const std::string& name : function.attribute_names) {
    signature.push_back({name, AttributeReference{name}});
  }
  for (const auto& [domain, version] : function.body->opsets()) {
    signature.push_back({"opset " + (domain.empty() ? "ai.onnx" : domain), int64_t{version}});
  }
  return signature;
}

class FlatBuilder {
 public:
  FlatBuilder(const Model& model, FlatGraph& flat) : model_(model), flat_(flat) {}

  void add_vertices() {
    flat_.definers.assign(*model_.last_id + 1, kNone);
    add_graph(*model_.graph, kNone, 0, 0);
    for (const Function& function : model_.functions) {
      const Index index =
          add({.role = Role::Function,
               .graph = function.body.get(),
               .function = &function,
               .attributes = &flat_.signatures.emplace_back(signature_of(function))},
              0);
      functions_[&function] = index;
      add_graph(*function.body, index, hash_of("function"), 0);
    }
    for (Graph* root : model_.roots()) {
      for_each_graph(*root, [&](const Graph& graph) {
        for (const Value* value : graph.constants()) {
          flat_.digests[value] = value->data ? digest(*value->data)
                                             : digest(io::sparse_tensor_in(*value), value->extras);
        }
      });
    }
  }

  void connect() {
    for (Vertex& vertex : flat_.vertices) {
      for (uint32_t slot = 0; slot < vertex.operands.size(); ++slot) {
        const Value* value = vertex.operands[slot];
        if (value == nullptr || is_stored(value)) continue;
        const auto port = static_cast<uint32_t>(value->producer() ? value->index() : 0);
        vertex.sources.push_back({slot, port, flat_.definers[value->id()]});
      }
      if (vertex.role == Role::Node && vertex.function != nullptr) {
        vertex.sources.push_back({Edge::kCallee, 0, functions_.at(vertex.function)});
      }
      std::ranges::sort(vertex.sources);
    }
    sort();
    for (const Index index : flat_.order) {
      for (const Edge& edge : flat_.vertices[index].sources) {
        flat_.vertices[edge.vertex].readers.push_back({edge.slot, edge.port, index});
      }
    }
  }

  void label(Vertex& vertex) const {
    Hash settings = 0;
    for (size_t index = 0; vertex.attributes && index < vertex.attributes->size(); ++index) {
      const Attribute& attribute = (*vertex.attributes)[index];
      settings += mix(hash_of(attribute.name), digest_of(attribute));
    }
    vertex.form = mix(vertex.kind, settings, vertex.owner == kNone ? 0 : vertex.position);
    for (const Value* result : vertex.results) vertex.form = mix(vertex.form, result != nullptr);
    Hash weights = 0;
    for (const Value* operand : vertex.operands) {
      if (!is_stored(operand)) {
        vertex.form = mix(vertex.form, operand != nullptr);
      } else if (is_weight(*operand)) {
        const auto& data = operand->data;
        vertex.form = mix(vertex.form, data ? mix(data->type(), digest(data->sizes())) : 2);
        weights = mix(weights, flat_.digests.at(operand));
        vertex.has_weights = vertex.has_weights || !data || data->count() > 1;
      } else {
        vertex.form = mix(vertex.form, flat_.digests.at(operand));
      }
    }
    vertex.exact = mix(vertex.form, weights);
  }

 private:
  Index add(Vertex vertex, Hash scope) {
    const auto index = static_cast<Index>(flat_.vertices.size());
    vertex.kind = mix(scope, vertex.role);
    // A call goes by the body that it leads to, since functions are renamed like all else.
    if (vertex.node != nullptr && vertex.function == nullptr) {
      const Node& node = *vertex.node;
      vertex.kind =
          mix(vertex.kind, hash_of(node.domain), hash_of(node.op_type), hash_of(node.overload));
    }
    for (const Value* result : vertex.results) {
      if (result != nullptr) flat_.definers[result->id()] = index;
    }
    flat_.vertices.push_back(std::move(vertex));
    return index;
  }

  /// `body` tells apart the graphs of one owner.
  void add_graph(const Graph& graph, Index owner, Hash scope, Hash body) {
    const auto tie = [&](Index member) {
      if (owner == kNone) return;
      const Hash slot = mix(body, flat_[member].role, flat_[member].position);
      flat_.vertices[owner].sources.push_back(
          {static_cast<uint32_t>(slot) | Edge::kStructural | 1U, 0, member});
    };
    for (size_t position = 0; position < graph.inputs().size(); ++position) {
      tie(add({.role = Role::Input,
               .graph = &graph,
               .owner = owner,
               .position = position,
               .results = {graph.inputs()[position]}},
              scope));
    }
    for (const Node* node : graph.nodes()) {
      const Index index = add({.role = Role::Node,
                               .graph = &graph,
                               .owner = owner,
                               .node = node,
                               .function = model_.functions.called_by(*node),
                               .attributes = &node->attributes,
                               .operands = trimmed(node->inputs()),
                               .results = trimmed(node->outputs())},
                              scope);
      const auto is_read = [](const Value* value) { return value && !value->uses().empty(); };
      if (std::ranges::none_of(node->outputs(), is_read)) tie(index);
      add_bodies(*node, index);
    }
    for (size_t position = 0; position < graph.outputs().size(); ++position) {
      tie(add({.role = Role::Output,
               .graph = &graph,
               .owner = owner,
               .position = position,
               .operands = {graph.outputs()[position]}},
              scope));
    }
  }

  void add_bodies(const Node& node, Index index) {
    for (const Attribute& attribute : node.attributes) {
      std::span<const Subgraph> graphs;
      if (const auto* one = std::get_if<Subgraph>(&attribute.value)) graphs = {one, 1};
      if (const auto* list = std::get_if<std::vector<Subgraph>>(&attribute.value)) graphs = *list;
      for (size_t at = 0; at < graphs.size(); ++at) {
        const Hash body = mix(hash_of(attribute.name), at);
        add_graph(*graphs[at], index, mix(flat_[index].kind, body), body);
      }
    }
  }

  /// Depth first, which keeps to the order of the file where that is topological.
  void sort() {
    std::vector<bool> entered(flat_.vertices.size());
    std::vector<std::pair<Index, size_t>> stack;
    const auto enter = [&](Index index) {
      if (!entered[index]) stack.emplace_back(index, 0);
      entered[index] = true;
    };
    for (Index start = 0; start < flat_.vertices.size(); ++start) {
      enter(start);
      while (!stack.empty()) {
        auto& [index, next] = stack.back();
        Vertex& vertex = flat_.vertices[index];
        if (next < vertex.sources.size()) {
          enter(vertex.sources[next++].vertex);
          continue;
        }
        vertex.rank = static_cast<Index>(flat_.order.size());
        flat_.order.push_back(index);
        stack.pop_back();
      }
    }
  }

  const Model& model_;
  FlatGraph& flat_;
  std::unordered_map<const Function*, Index> functions_;
};

/// Each vertex must come after those that its `edges` lead to.
void survey(std::vector<Vertex>& vertices, const std::vector<Index>& order,
            std::vector<Edge> Vertex::* edges, Surroundings Vertex::* side) {
  for (const Index index : order) {
    Surroundings& own = vertices[index].*side;
    for (const Edge& edge : vertices[index].*edges) {
      const Vertex& other = vertices[edge.vertex];
      const Surroundings& beyond = other.*side;
      const Hash step = mix(edge.slot, edge.port, other.form);
      own.near[0] += step;
      for (size_t radius = 1; radius < Surroundings::kRadius; ++radius) {
        own.near.at(radius) += mix(step, beyond.near.at(radius - 1));
      }
      own.forms += mix(step, beyond.forms);
      own.exact += mix(step, other.exact, beyond.exact);
    }
  }
}

}  // namespace

bool is_stored(const Value* value) {
  return value != nullptr && (value->is_constant() || value->kind() == Value::Kind::Opaque);
}

bool is_weight(const Value& constant) {
  if (!constant.data) return true;
  const DataType type = constant.data->type();
  const bool may_be_setting = type == DataType::Int64 || type == DataType::Int32 ||
                              type == DataType::Bool || type == DataType::String;
  return !may_be_setting || constant.data->count() > kMaxSettingElements;
}

uint64_t digest_of(const Attribute& attribute) {
  if (std::holds_alternative<OpaqueAttribute>(attribute.value)) {
    return digest(io::sparse_tensor_in(attribute), attribute.extras);
  }
  return mix(attribute.value.index(),
             std::visit([](const auto& value) { return digest(value); }, attribute.value));
}

FlatGraph::FlatGraph(const Model& model, const std::vector<uint64_t>& input_kinds,
                     const std::vector<uint64_t>& output_kinds) {
  FlatBuilder builder(model, *this);
  builder.add_vertices();
  builder.connect();
  for (Vertex& vertex : vertices) {
    if (vertex.owner == kNone && (vertex.role == Role::Input || vertex.role == Role::Output)) {
      const auto& kinds = vertex.role == Role::Input ? input_kinds : output_kinds;
      vertex.kind = mix(vertex.kind, kinds[vertex.position]);
    }
    builder.label(vertex);
  }
  survey(vertices, order, &Vertex::sources, &Vertex::above);
  survey(vertices, {order.rbegin(), order.rend()}, &Vertex::readers, &Vertex::below);
}

}  // namespace onnx_rewrite::diff
