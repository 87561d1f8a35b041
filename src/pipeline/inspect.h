#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/source.h"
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
Inspection inspect_file(const io::Source& source, const InspectOptions& options = {});

}  // namespace onnx_rewrite
