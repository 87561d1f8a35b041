#pragma once

#include <string>
#include <vector>

#include "diff/statement.h"

namespace onnx_rewrite::report {

/// In pixels, with y growing downwards.
struct Drawing {
  struct Box {
    /// Null for a value that comes from outside the drawing.
    const diff::Statement* statement;
    /// Safe to show, and short.
    Strings lines;
    int width = 0;
    int height = 0;
    /// The top left corner.
    int x = 0;
    int y = 0;
  };

  int width = 0;
  int height = 0;
  std::vector<Box> boxes;
  /// As SVG path data.
  Strings edges;
};

/// Lays the excerpt out with Graphviz's dot, a long one in several parts. The result points into
/// the excerpt. Graphviz is loaded on the first call; throws Error if that fails.
std::vector<Drawing> draw(const diff::Excerpt& excerpt);

}  // namespace onnx_rewrite::report
