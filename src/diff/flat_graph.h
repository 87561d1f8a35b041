#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <limits>
#include <unordered_map>
#include <vector>

#include "ir/model.h"

namespace onnx_rewrite::diff {

using Index = uint32_t;
constexpr Index kNone = std::numeric_limits<Index>::max();

struct Edge {
  /// Slots from here on tie a body to the node or function that holds it, or a function to a call.
  static constexpr uint32_t kStructural = 1U << 31U;
  static constexpr uint32_t kCallee = kStructural;

  /// Which input of the reader, and which output of the producer.
  uint32_t slot;
  uint32_t port;
  /// The other end.
  Index vertex;

  bool carries_data() const { return slot < kStructural; }
  auto operator<=>(const Edge&) const = default;
};

/// What lies on one side of a vertex, as hashes that leave out the vertex itself.
struct Surroundings {
  static constexpr size_t kRadius = 4;

  /// The forms within one step, two steps, and so on.
  std::array<uint64_t, kRadius> near = {};
  /// All the way to the model's inputs or outputs.
  uint64_t forms = 0;
  uint64_t exact = 0;
};

struct Vertex {
  enum class Role : uint8_t { Node, Input, Output, Function };

  Role role;
  /// The graph that it lies in, or a function's body.
  const Graph* graph;
  /// The vertex that holds `graph`; none in the main graph and for a function.
  Index owner = kNone;
  const Node* node = nullptr;
  /// The function that it is, or that it calls.
  const Function* function = nullptr;
  /// The position among the inputs or outputs of `graph`.
  size_t position = 0;
  const Attributes* attributes = nullptr;
  /// Without the omitted ones at the end.
  Values operands = {};
  Values results = {};

  /// Sorted.
  std::vector<Edge> sources = {};
  /// In topological order.
  std::vector<Edge> readers = {};
  /// Its place in a topological order.
  Index rank = 0;

  // Three labels, none of which depends on a name. Only vertices of one kind can be paired.
  uint64_t kind = 0;
  /// The kind, the attributes and the constant operands, but of weights only types and sizes.
  uint64_t form = 0;
  uint64_t exact = 0;
  bool has_weights = false;
  Surroundings above = {};
  Surroundings below = {};
};

/// A whole model, subgraphs and functions included, as one acyclic graph. Constants are part of
/// their readers' labels, so it is no matter how they are stored or shared.
struct FlatGraph {
  /// The main graph's inputs and outputs get the given kinds, which settles their pairing.
  FlatGraph(const Model& model, const std::vector<uint64_t>& input_kinds,
            const std::vector<uint64_t>& output_kinds);

  const Vertex& operator[](Index index) const { return vertices[index]; }

  /// Owners precede what they hold.
  std::vector<Vertex> vertices;
  /// Producers first.
  std::vector<Index> order;
  /// By value id: the vertex that defines it, or none for a constant.
  std::vector<Index> definers;
  /// A hash of every constant's contents.
  std::unordered_map<const Value*, uint64_t> digests;
  /// A function's signature and opsets, in the form of attributes.
  std::deque<Attributes> signatures;
};

/// Whether the value is a constant, dense or not.
bool is_stored(const Value* value);
/// Whether training could have set it, unlike the few integers that give a shape or an axis.
bool is_weight(const Value& constant);
/// A hash of the attribute's value alone. Subgraphs are all alike.
uint64_t digest_of(const Attribute& attribute);

}  // namespace onnx_rewrite::diff
