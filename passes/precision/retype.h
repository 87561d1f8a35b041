#pragma once

#include <map>
#include <set>
#include <string>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// Why a node stays in the old type, by its id.
using Kept = std::map<Id, std::string>;

struct Retyping {
  DataType from;
  DataType to;
  /// The model's inputs and outputs change too.
  bool converts_io = false;
  Kept kept = {};
  /// The values that carry an attention mask, as find_masks gives them.
  std::set<Id> masks = {};
};

struct Retyped {
  Model model;
  /// Those that were asked for, and those that have no form in the new type.
  Kept kept;
};

/// A clone with the same ids, which computes in `to` what the model computes in `from`. Casts join
/// the nodes that are kept to the rest. The model's facts must be current.
Retyped retype(const Model& model, const Retyping& how);

/// Whether the node reads its first input as it comes, in any float type.
bool takes_any_float(const Node& node);
/// Whether this input is a parameter operand, and so keeps its type whatever the data has.
bool is_parameter_operand(const Node& node, size_t index);
/// The nodes of the main graph and its subgraphs, producers before readers.
std::vector<Node*> nodes_in_order(const Graph& graph);

}  // namespace onnx_rewrite::passes
