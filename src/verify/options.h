#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "verify/compare/tolerance.h"
#include "verify/inputs/inputs.h"

namespace onnx_rewrite::verify {

struct Options {
  uint64_t seed = 0;
  Tolerance tolerance = {};
  /// The user's sizes and data for the first run.
  GivenInputs given = {};
  /// Each is a run of its own. `given` adds to it what it lacks.
  std::vector<GivenInputs> samples = {};
  Ranges ranges = {};
  /// Generate neither values nor sizes.
  bool only_given = false;
  /// Run each model on its own at every essential size, not just one, and fail if they drift apart.
  bool free_running = false;
  /// If set, says what makes a rewritten model an invalid file, or gives nothing. The edit that
  /// brought that about is withdrawn.
  std::function<std::string(const Model&)> invalidity = {};
  std::function<void(std::string_view)> progress = {};
};

}  // namespace onnx_rewrite::verify
