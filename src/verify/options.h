#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "verify/inputs.h"
#include "verify/tolerance.h"

namespace onnx_rewrite::verify {

struct Options {
  uint64_t seed = 0;
  Tolerance tolerance = {};
  /// For the first run.
  GivenInputs given = {};
  /// Also run each model on its own, and compare the outputs.
  bool free_running = false;
  /// If set, says what makes a rewritten model an invalid file, or gives nothing. The edit that
  /// brought that about is withdrawn.
  std::function<std::string(const Model&)> invalidity = {};
  std::function<void(std::string_view)> progress = {};
};

}  // namespace onnx_rewrite::verify
