#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite {

/// From this edit on, value `to` stands for value `from`.
struct Replacement {
  Id from;
  Id to;
};

/// One committed edit, in identifiers only.
struct JournalEntry {
  /// The pass or rule, as `--list-passes` names it.
  std::string rewrite;
  /// Node::origin of the node that it fired on; 0 for an edit of constants alone.
  Id origin = 0;
  std::vector<Replacement> replacements = {};
  std::vector<Id> added_nodes = {};
  std::vector<Id> added_constants = {};
  std::vector<Id> removed_nodes = {};
  /// Otherwise it may round floats in another way.
  bool is_exact = true;
};

/// In the order of the edits. A value that no entry replaces keeps its id and stands for itself.
using Journal = std::vector<JournalEntry>;

/// Forbids one rewrite at the nodes that descend from one loaded node.
struct Ban {
  std::string rewrite;
  Id origin = 0;

  auto operator<=>(const Ban&) const = default;
};

}  // namespace onnx_rewrite
