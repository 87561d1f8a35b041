#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/source.h"
#include "ir/type.h"
#include "report/problem.h"

namespace onnx_rewrite {

struct CheckOptions {
  /// A built-in target's name, or a file; empty for none.
  std::string target = {};
  /// These replace what the model declares, as they do in a rewrite.
  std::map<std::string, std::vector<Axis>> input_shapes = {};
  std::map<std::string, int64_t> dims = {};
};

using CheckResult = report::CheckResult;

/// Lists all that is wrong with a model, and writes nothing. Throws Error if the file is no model.
CheckResult check_file(const io::Source& source, const CheckOptions& options = {});

std::vector<std::string> target_names();
/// A target's file, to copy and edit.
std::string target_text(const std::string& name);

}  // namespace onnx_rewrite
