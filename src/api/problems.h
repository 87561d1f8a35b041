#pragma once

#include <string>
#include <unordered_map>

#include "io/model_file.h"
#include "report/problem.h"
#include "target/target.h"

// Finding what is wrong with a model whose facts are current.

namespace onnx_rewrite {

report::Problem problem_at(const Node& node, report::Problem::Kind kind, std::string message);
/// The nodes of the main graph, its subgraphs and the functions that it calls, in the file's order.
std::vector<Node*> nodes_in_use(const Model& model);

/// Nodes that the standard does not allow.
report::Problems find_invalid_nodes(const Model& model);
/// Declared types and shapes that differ from the real ones.
report::Problems find_stale_shapes(const Model& model);

bool is_static(const Type& type);
/// The --input-shape that fixes this input, with SIZE where the user must choose.
std::string shape_flag(const Value& input);

/// A node that a target refuses, and the loaded node that it descends from.
struct RefusedNode {
  Id origin;
  report::Problem problem;
};

std::vector<RefusedNode> find_refused_nodes(Model& model, const target::Target& target);

/// How a file holds a model's constants.
struct StoredForm {
  io::ConstantForm constants;
  bool has_external_data;
  /// Constant nodes with a number or a list in place of a tensor, which we never write.
  bool has_bare_constants = false;
};

/// What a target refuses in the model as a whole, if it is stored in this way.
report::Problems find_unmet_needs(const Model& model, const target::Target& target,
                                  const StoredForm& form);
/// The fix for whatever a rewrite for this target removes.
std::string target_flag(const target::Target& target);

}  // namespace onnx_rewrite
