#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace onnx_rewrite::io {

class InputFile;

/// Where a model is read from: a path, or bytes in memory.
struct Source {
  template <std::convertible_to<std::filesystem::path> Path>
  Source(Path file) : path(std::move(file)) {}
  /// Copies the pieces, one after the other. Messages and reports call the model `name`.
  Source(std::filesystem::path name, std::span<const std::string_view> pieces);

  std::filesystem::path path;
  /// Null for a file.
  std::shared_ptr<const InputFile> memory;
};

}  // namespace onnx_rewrite::io
