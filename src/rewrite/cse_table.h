#pragma once

#include <cstdint>
#include <map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite::rewrite {

/// Of two nodes that compute the same, whether the first is the one to keep.
bool comes_first(const Node& a, const Node& b);

/// Whether its two inputs may change places.
bool commutes(const Node& node);

/// Finds duplicates among the users of a value that has too many to compare each with all.
/// Edits leave it out of date, so it may miss a node until it is made anew, once in each sweep.
class CseTable {
 public:
  /// For the node's graph and each around it, the first node that seems to have the same operator,
  /// attributes and inputs. `shared` is one of its inputs.
  std::vector<const Node*> candidates(const Node& node, const Value& shared);

 private:
  void add(const Node& node, uint64_t hash);

  std::unordered_set<const Value*> indexed_;
  std::unordered_set<const Node*> hashed_;
  std::map<std::pair<uint64_t, const Graph*>, const Node*> first_;
};

}  // namespace onnx_rewrite::rewrite
