#pragma once

#include <filesystem>
#include <string>

#include "ir/error.h"

namespace onnx_rewrite {

/// The system refused to read or write a file.
class FileError : public Error {
 public:
  FileError(std::filesystem::path file, int number, const std::string& message)
      : Error(message), path(std::move(file)), code(number) {}

  std::filesystem::path path;
  /// An `errno`.
  int code;
};

}  // namespace onnx_rewrite
