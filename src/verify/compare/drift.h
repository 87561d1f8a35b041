#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/journal.h"
#include "verify/compare/compare.h"
#include "verify/inputs/trials.h"

// Rewrites that are each right to a rounding can still move a model's outputs, if a node further
// on amplifies that rounding: a quantiser, a TopK, the sine of a long sum.

namespace onnx_rewrite::verify {

/// Compares one output of two models that each ran on their own.
Comparison compare_output(const Datum& expected, const Datum& actual, const Tolerance& tolerance);

/// The nodes of the original's main graph at which the difference between the two models leaps on
/// these inputs, in their order. Throws as run_alone does.
std::vector<const Node*> find_amplifiers(const Model& original, const Model& rewritten,
                                         const Journal& journal, const Trial& trial);

/// The origins of the nodes, and of all that they depend on or call.
std::set<Id> origins_up_to(const Model& model, std::vector<const Node*> nodes);

}  // namespace onnx_rewrite::verify
