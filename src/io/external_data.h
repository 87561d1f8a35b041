#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "io/input_file.h"

namespace onnx_rewrite::io {

/// The data files that one model names.
class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& model);

  /// Without a length, the slice runs to the end of the file.
  /// Throws Error if the file is missing, too short, or outside the model's folder.
  FileSlice find(const std::string& location, uint64_t offset, std::optional<uint64_t> length);

  bool is_used() const { return !files_.empty(); }
  uint64_t total_bytes() const;

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const InputFile>> files_;
};

/// A loaded model, other than `except`, that keeps its weights in the file named `data`.
std::optional<std::filesystem::path> other_model_using(const std::filesystem::path& data,
                                                       const std::filesystem::path& except);

}  // namespace onnx_rewrite::io
