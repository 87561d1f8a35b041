#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>

#include "api/check.h"
#include "api/diff.h"
#include "api/rewrite.h"
#include "io/files_read.h"

// What the commands read besides their models.

namespace onnx_rewrite {

inline io::FilesRead files_read_for(const std::map<std::string, InputData>& test_inputs) {
  io::FilesRead files;
  for (const auto& [name, data] : test_inputs) {
    const auto* file = std::get_if<std::filesystem::path>(&data);
    if (file != nullptr) files.add(*file, "a test input");
  }
  return files;
}

inline io::FilesRead files_read_for(const DiffOptions& options) {
  return files_read_for(options.test_inputs);
}

inline io::FilesRead files_read_for(const RewriteOptions& options) {
  io::FilesRead files = files_read_for(options.test_inputs);
  for (const std::filesystem::path& file : options.rule_files) files.add(file, "rules");
  if (std::ranges::count(target_names(), options.target) == 0) {
    files.add(options.target, "the target");
  }
  return files;
}

}  // namespace onnx_rewrite
