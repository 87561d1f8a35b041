#pragma once

#include <set>
#include <string>

#include "ir/fact.h"
#include "ir/model.h"

namespace onnx_rewrite::shape {

struct Assumptions {
  /// Input axes that share one of these dim_params may differ all the same.
  std::set<std::string> unequal_names;
};

/// Sets the fact of every value. Where a node is invalid, nothing is known of its results.
void infer(Model& model, const Assumptions& assumptions = {});

/// Sets the facts of the main graph's inputs, from their declared types.
void infer_inputs(const Model& model, const Assumptions& assumptions);
/// Sets the facts of a function's inputs to what holds in all its calls. False if it has none.
bool infer_inputs(const Function& function, const Model& model);
/// Sets the facts of the node's results, and of everything in its subgraphs, from its inputs'.
void infer_node(const Node& node, const Model& model);
void infer_constant(Value& constant);

/// The model's functions, each after all that call it.
std::vector<const Function*> callers_first(const Model& model);

/// Rewrites each result's value_info from its fact, and corrects output types that are stale.
void declare_types(Model& model);

}  // namespace onnx_rewrite::shape
