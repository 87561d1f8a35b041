#pragma once

#include <set>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// False for an omitted result. Being a graph's output counts.
inline bool is_read(const Value* value) {
  return value != nullptr && !value->uses().empty();
}

/// Erases the nodes and constants that no output depends on, in subgraphs and functions too.
void erase_unused(Model& model);

/// The bodies of the functions that some node calls.
std::set<const Graph*> called_bodies(const Model& model);
/// Functions that were never called are someone's library, and stay.
void drop_functions_no_longer_called(Model& model, const std::set<const Graph*>& called_before);

}  // namespace onnx_rewrite::passes
