#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "report/inspection.h"

namespace onnx_rewrite {

struct InspectOptions {
  /// Also list the graph.
  bool graph = false;
  /// As in RewriteOptions.
  std::map<std::string, std::vector<Axis>> input_shapes = {};
  std::map<std::string, int64_t> dims = {};
};

using Inspection = report::Inspection;

/// Reads no weights. Throws Error on bad input.
Inspection inspect_file(const std::filesystem::path& path, const InspectOptions& options = {});

}  // namespace onnx_rewrite
