#pragma once

// Which of a target's limits an edit would run into that the graph did not run into before.

#include <string_view>

#include "rewrite/edit.h"
#include "target/target.h"

namespace onnx_rewrite::target {

/// The reason of a limit that holds at a node which the edit adds, and at none that it frees.
/// Empty if there is none.
std::string_view limit_of_new_node(const Target& target, rewrite::Edit& edit,
                                   rewrite::Rewriter& rewriter);

/// Likewise for a limit on a pair of operators, at a node that would come to read a replacement.
std::string_view limit_of_reader(const Target& target, rewrite::Edit& edit,
                                 rewrite::Rewriter& rewriter);

}  // namespace onnx_rewrite::target
