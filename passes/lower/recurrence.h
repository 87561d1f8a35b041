#pragma once

#include "ir/graph.h"

// What the lowerings of LSTM, GRU and RNN share.

namespace onnx_rewrite::passes::lowering {

// Positions among the inputs.
constexpr size_t kLengths = 4;
constexpr size_t kInitialHidden = 5;
constexpr size_t kInitialCell = 6;
constexpr size_t kPeepholes = 7;

inline bool has_default_activations(const Node& node) {
  const Strings usual = node.is("RNN") ? Strings{"Tanh"} : Strings{"Sigmoid", "Tanh", "Tanh"};
  const size_t each = node.is("GRU") ? 2 : usual.size();
  const auto activations = node.get<Strings>("activations", {});
  for (size_t at = 0; at < activations.size(); ++at) {
    if (activations[at] != usual[at % each]) return false;
  }
  return true;
}

}  // namespace onnx_rewrite::passes::lowering
