#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>

#include "pipeline/check.h"
#include "pipeline/diff.h"
#include "pipeline/rewrite.h"
#include "verify/inputs/test_data.h"
#include "io/files_read.h"

// What the commands read besides their models.

namespace onnx_rewrite {

inline io::FilesRead files_read_for(const TestData& test) {
  io::FilesRead files;
  for (const auto& [name, data] : test.inputs) {
    const auto* file = std::get_if<std::filesystem::path>(&data);
    if (file != nullptr) files.add(*file, "a test input");
  }
  for (const SampleData& sample : test.samples) {
    const auto* path = std::get_if<std::filesystem::path>(&sample);
    if (path == nullptr) continue;
    for (const std::filesystem::path& file : sample_files(*path)) files.add(file, "test data");
  }
  return files;
}

inline io::FilesRead files_read_for(const DiffOptions& options) {
  return files_read_for(options.test);
}

inline io::FilesRead files_read_for(const RewriteOptions& options) {
  io::FilesRead files = files_read_for(options.test);
  for (const std::filesystem::path& file : options.rule_files) files.add(file, "rules");
  if (std::ranges::count(target_names(), options.target) == 0) {
    files.add(options.target, "the target");
  }
  return files;
}

}  // namespace onnx_rewrite
