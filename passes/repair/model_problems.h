#pragma once

#include <vector>

#include "ir/model.h"
#include "support/diagnostic.h"
#include "target/target.h"

// Finding what is wrong with a model whose facts are current.

namespace onnx_rewrite::passes {

/// The nodes of the main graph, its subgraphs and the functions that it calls, in the file's order.
std::vector<Node*> nodes_in_use(const Model& model);

/// Nodes that the standard does not allow, but for the target's own operators, if there is one.
Diagnostics find_invalid_nodes(const Model& model, const target::Target* target = nullptr);
/// Declared types and shapes that differ from the real ones.
Diagnostics find_stale_shapes(const Model& model);

}  // namespace onnx_rewrite::passes
