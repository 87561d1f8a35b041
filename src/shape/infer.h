#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>

#include "ir/fact.h"
#include "ir/model.h"

namespace onnx_rewrite::shape {

struct Assumptions {
  /// Input axes that share one of these dim_params may differ all the same.
  std::set<std::string> unequal_names;
  /// The keys of the input sizes that may be 0. All others are at least 1.
  std::set<uint64_t> empty_axes = {};
};

/// Sets the fact of every value. Where a node is invalid, nothing is known of its results.
void infer(Model& model, const Assumptions& assumptions = {});
/// Does the same, and gives the assumptions with the axes that the model expects to be empty.
Assumptions with_empty_axes(Model& model, Assumptions assumptions);

/// Sets the facts of the main graph's inputs, from their declared types.
void infer_inputs(const Model& model, const Assumptions& assumptions);
/// Sets the facts of a function's inputs to what holds in all these calls.
void infer_inputs(const Function& function, std::span<const Node* const> calls);
/// Sets the facts of the node's results, and of everything in its subgraphs, from its inputs'.
void infer_node(const Node& node, const Model& model);
void infer_constant(Value& constant);

/// Visits the main graph and then each function's body after all that call it, having set the facts
/// of its inputs. `visit` may edit what it gets, and is also told whether anything calls it.
void for_each_root(const Model& model, const Assumptions& assumptions,
                   const std::function<void(Graph&, bool)>& visit);

/// Rewrites each result's value_info from its fact, and corrects output types that are stale.
void declare_types(Model& model);

}  // namespace onnx_rewrite::shape
