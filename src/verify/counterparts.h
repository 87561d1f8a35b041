#pragma once

#include "ir/model.h"
#include "verify/pairing.h"

namespace onnx_rewrite::verify {

/// The graphs that running `node` may enter: its subgraphs, or the local function that it calls.
std::vector<const Graph*> bodies_of(const Node& node, const Model& model);

/// The rewritten model's node that does what `node` does, to inputs that the journal pairs with its
/// own; null if there is none. The contents of their bodies may differ.
const Node* find_counterpart(const Node& node, const Model& original, const Model& rewritten,
                             const Pairing& pairing);

}  // namespace onnx_rewrite::verify
