#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "io/source.h"

namespace onnx_rewrite::schema {

/// A model may fail some of these and pass the others, so they are told apart.
enum class Check : uint8_t {
  /// Inference finds no fault with any node. Unlike the next, it goes on past unknown operators and
  /// puts up with stale shapes, as ONNX Runtime does when it loads a model.
  NodeInference,
  /// The second half of `onnx.checker.check_model(full_check=True)`.
  StrictInference,
  /// The first half of that check, but for the ranks.
  Checker,
  /// Every input and output declares its rank, as the checker demands and runtimes do not.
  Ranks,
};

struct Validity {
  /// The checks that fail, each with the first node at fault and the cause.
  std::map<Check, std::string> failures = {};
  /// False if the model is too new for libonnx, or if its inference would take too long.
  bool is_complete = true;
};

/// Runs ONNX's own checks on a model that loads, without reading its weights or its external data.
Validity check_validity(const io::Source& source);

}  // namespace onnx_rewrite::schema
