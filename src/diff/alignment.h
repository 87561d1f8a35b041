#pragma once

#include <array>
#include <vector>

#include "diff/flat_graph.h"

namespace onnx_rewrite::diff {

/// For each of the two graphs and each of its vertices, the partner in the other, or none.
using Alignment = std::array<std::vector<Index>, 2>;

/// Pairs vertices of one kind so that few differences remain, in near-linear time. Partners lie in
/// bodies whose owners are partners.
Alignment align(const FlatGraph& a, const FlatGraph& b);

}  // namespace onnx_rewrite::diff
