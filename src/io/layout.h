#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite::io {

/// Makes C identifiers that differ from each other and from every reserved name.
class NameMaker {
 public:
  /// Returns whether the name was still free.
  bool reserve(const std::string& name) { return taken_.insert(name).second; }
  std::string make(const std::string& hint);

 private:
  absl::flat_hash_set<std::string> taken_;
  std::unordered_map<std::string, size_t> last_suffix_;
};

/// How a graph output comes by its name.
struct Outlet {
  enum class Kind : uint8_t {
    /// The value has that name, or an earlier output has provided it.
    Direct,
    Identity,
    /// The value is a small constant, which is written once more.
    Copy,
  };

  Kind kind;
  std::string name;
};

struct GraphLayout {
  /// In topological order.
  std::vector<Node*> nodes;
  /// The constants and opaque values that are written in this graph, oldest first.
  Values constants;
  /// One for each output.
  std::vector<Outlet> outlets;
};

/// Settles the order, the place and the name of everything in a root graph and its subgraphs.
/// No name is given twice in one scope, or hides one of an outer scope.
class Layout {
 public:
  /// The main graph's inputs and outputs keep their names; a function's are positional.
  Layout(const Graph& root, bool is_main);

  const GraphLayout& of(const Graph& graph) const { return graphs_.at(&graph); }
  const std::string& name_of(const Value& value) const { return names_.at(&value); }
  /// The values that are written in `graph` itself.
  std::unordered_map<Id, std::string_view> names_by_id(const Graph& graph) const;
  /// Their names, and those of the graph's outputs.
  std::unordered_set<std::string_view> names_in(const Graph& graph) const;

 private:
  struct Scope;

  void survey(const Graph& graph);
  void note_use(Value& value, const Graph& user);
  void name_graph(const Graph& graph, const Scope* outer);
  void name_outlets(const Graph& graph, Scope& scope);
  Outlet::Kind outlet_kind(const Graph& graph, size_t index) const;
  std::string claim(const std::string& hint, Scope& scope);
  bool is_interface(const Graph& graph) const { return is_main_ && graph.owner() == nullptr; }

  bool is_main_;
  NameMaker maker_;
  std::unordered_map<const Graph*, GraphLayout> graphs_;
  std::unordered_map<Value*, const Graph*> homes_;
  absl::flat_hash_map<const Value*, std::string> names_;
};

/// The nodes' own names, with those that repeat an earlier one replaced.
Strings unique_node_names(const std::vector<Node*>& nodes);

}  // namespace onnx_rewrite::io
