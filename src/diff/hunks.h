#pragma once

#include <array>
#include <vector>

#include "diff/difference.h"
#include "diff/flat_graph.h"

namespace onnx_rewrite::diff {

/// A vertex that only one graph has, or a pair that differs or reads such a vertex.
struct Finding {
  Mark mark;
  /// In the first graph and in the second; either may be none.
  std::array<Index, 2> vertices;
  std::vector<Change> changes = {};
};

/// Joins neighbouring findings into hunks, and equal hunks into one with several places.
std::vector<Hunk> gather_hunks(const FlatGraph& a, const FlatGraph& b,
                               const std::vector<Finding>& findings);

}  // namespace onnx_rewrite::diff
