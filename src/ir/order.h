#pragma once

#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite {

/// The node's inputs that are present, then the values that its subgraphs capture.
Values values_read_by(const Node& node);

/// Producers before readers, otherwise as close to the loaded order as possible.
/// Throws Error, naming a node, if there is a cycle.
std::vector<Node*> topological_order(const Graph& graph);

}  // namespace onnx_rewrite
