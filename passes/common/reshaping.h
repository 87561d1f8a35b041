#pragma once

#include <optional>
#include <vector>

#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

/// Whether the node only gives its input other sizes: Reshape, Flatten, Squeeze or Unsqueeze.
bool is_reshaping(const Node* node);
/// Whether it does that, or is a Transpose whose order is valid.
bool is_layout(const Node* node);

/// The Reshape targets that turn `from` into `to` whenever those hold equally many elements, those
/// with the fewest symbolic elements first. They may hold 0 and -1, and need `allowzero` off.
std::vector<Dims> reshape_targets(const Fact& from, const Dims& to);
/// The first of those, if it is constant.
std::optional<Ints> constant_target(const Fact& from, const Dims& to);

/// `value` under these sizes, through at most one node with constant parameters; null if that is
/// not possible.
Value* reshape_to(rewrite::Edit& edit, Value* value, const Dims& sizes);

}  // namespace onnx_rewrite::passes
