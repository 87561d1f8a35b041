#pragma once

// The Splits that we create keep their sizes, since ncnn's converter crashes without them. Their
// names tell them from the model's own, so that a second run leaves them alone too.

#include <string_view>

#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

constexpr std::string_view kSizedSplit = "SizedSplit";

inline Node& add_sized_split(rewrite::Edit& edit, Value* whole, int64_t axis, const Ints& sizes) {
  Node& split = edit.add_node("Split", {whole}, {{"axis", axis}, {"split", sizes}}, sizes.size());
  const std::string& stem = edit.root().name;
  split.name = stem.empty() ? stem : stem + "_";
  split.name += kSizedSplit;
  return split;
}

inline bool is_sized_split(const Node& split) {
  return split.name.find(kSizedSplit) != std::string::npos;
}

}  // namespace onnx_rewrite::passes
