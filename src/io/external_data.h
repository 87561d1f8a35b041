#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/input_file.h"

namespace onnx_rewrite::io {

/// The data files that one model names.
class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& model);
  /// For a model that may name this one file and no other.
  ExternalData(const std::string& location, std::shared_ptr<const InputFile> file);

  /// Without a length, the slice runs to the end of the file.
  /// Throws Error if the file is missing, too short, or outside the model's folder.
  FileSlice find(const std::string& location, uint64_t offset, std::optional<uint64_t> length);

  bool is_used() const { return !files_.empty(); }
  uint64_t total_bytes() const;
  const std::vector<std::filesystem::path>& paths() const { return paths_; }

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const InputFile>> files_;
  std::vector<std::filesystem::path> paths_;
};

}  // namespace onnx_rewrite::io
