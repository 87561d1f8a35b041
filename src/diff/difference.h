#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "diff/statement.h"
#include "ir/model.h"

namespace onnx_rewrite::diff {

/// One property of two things. A side that lacks it is absent.
struct Change {
  /// A stable word, such as "attribute".
  std::string kind;
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> after;
};

struct NodeChange {
  /// Context is a node that is unchanged itself, but reads what was added or removed.
  Mark mark;
  /// Positions in the hunk's excerpts.
  std::optional<size_t> before = std::nullopt;
  std::optional<size_t> after = std::nullopt;
  std::vector<Change> changes = {};
};

/// Neighbouring changes, as they are at the first of the places where they occur.
struct Hunk {
  Excerpt before;
  Excerpt after;
  std::vector<NodeChange> nodes;
  /// The function or subgraph of the first place; empty for the main graph.
  std::string scope;
  /// For each place, the names of the nodes that were removed, added or changed.
  std::vector<Strings> places;
};

struct WeightChange {
  /// Names. One is absent for a constant that nothing reads and that only one model has.
  std::optional<std::string> before;
  std::optional<std::string> after;
  /// "float[64,3,7,7]"
  std::string type;
  int64_t elements = 0;
  int64_t changed_elements = 0;
  /// Absent if they are not numbers, or not finite ones.
  std::optional<double> largest_change = std::nullopt;
  /// The norm of the change over the larger norm of the two.
  std::optional<double> relative_change = std::nullopt;
};

/// For each input or output of the first model, the position of its partner in the second.
using Partners = std::vector<std::optional<size_t>>;

struct Interfaces {
  Partners inputs;
  Partners outputs;
};

struct Difference {
  Interfaces partners;
  std::vector<Change> interface;
  /// Whether `interface` holds more than new names for inputs, outputs and their axes.
  bool interface_differs_beyond_names = false;
  std::vector<Change> opsets;
  std::vector<Change> metadata;
  std::vector<Hunk> hunks;
  std::vector<WeightChange> weights;

  size_t removed_nodes = 0;
  size_t added_nodes = 0;
  size_t changed_nodes = 0;
  /// Aligned nodes, values and functions whose names or doc strings differ.
  size_t renamed = 0;
};

/// What refers into the two models.
struct Correspondence {
  /// In the first model's topological order.
  std::vector<std::pair<const Node*, const Node*>> nodes;
  /// The nodes of either model that were removed, added or changed.
  std::vector<const Node*> edited;
};

struct Compared {
  Difference difference;
  Correspondence correspondence;
};

/// Aligns the models by structure and says how they differ. It runs neither, and holds one pair of
/// weights at a time.
Compared compare_models(const Model& a, const Model& b);

}  // namespace onnx_rewrite::diff
