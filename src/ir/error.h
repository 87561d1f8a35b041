#pragma once

#include "support/error.h"

// Errors that blame a node.

namespace onnx_rewrite {

class Node;

/// `node "conv1" (Conv)`. A node without a name goes by its first output.
std::string describe(const Node& node);
NodeLabel label_of(const Node& node);

template <typename... Args>
[[noreturn]] void fail(const Node& node, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(describe(node) + ": " + fmt::format(format, std::forward<Args>(args)...),
              label_of(node));
}

template <typename... Args>
[[noreturn]] void unsupported(const Node& node, fmt::format_string<Args...> format,
                              Args&&... args) {
  throw Unsupported(describe(node) + ": " + fmt::format(format, std::forward<Args>(args)...),
                    label_of(node));
}

}  // namespace onnx_rewrite
