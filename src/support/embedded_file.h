#pragma once

#include <string_view>

namespace onnx_rewrite {

/// A text file of the source tree that cmake/embed.cmake has put into the program.
struct EmbeddedFile {
  /// From the top of the tree.
  std::string_view name;
  std::string_view text;
};

}  // namespace onnx_rewrite
