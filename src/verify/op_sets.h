#pragma once

#include "ir/graph.h"

namespace onnx_rewrite::verify {

/// The result has the first input's elements, in the same order.
inline bool only_reshapes(const Node& node) {
  return is_any(node, {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"});
}

/// Each element of the result is a copy of one of the first input's.
inline bool only_moves_elements(const Node& node) {
  return only_reshapes(node) || is_any(node, {"DepthToSpace", "Expand", "Gather", "Slice",
                                              "SpaceToDepth", "Split", "Tile", "Transpose"});
}

inline bool is_random(const Node& node) {
  return is_any(node, {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike",
                       "RandomUniform", "RandomUniformLike"}) ||
         (node.is("Dropout") && node.input(2) != nullptr);
}

}  // namespace onnx_rewrite::verify
