#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/input_data.h"
#include "io/source.h"
#include "report/diff_result.h"

namespace onnx_rewrite {

struct DiffOptions {
  /// Simplify both models first.
  bool normalize = false;
  /// Run the models if they differ in more than names.
  bool run = true;
  /// Put inferred shapes into the hunks.
  bool with_shapes = false;

  /// By the names of the first model's inputs; the rest is as in RewriteOptions.
  TestData test = {};
  uint64_t seed = 0;
  std::optional<double> rtol = std::nullopt;
  std::optional<double> atol = std::nullopt;
  int threads = 0;
  std::function<void(std::string_view)> progress = {};
};

using DiffResult = report::DiffResult;

/// Throws Error on bad input.
DiffResult diff_files(const io::Source& before, const io::Source& after,
                      const DiffOptions& options = {});

}  // namespace onnx_rewrite
