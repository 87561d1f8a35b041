#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace onnx_rewrite {

class Node;

/// Bad input or bad usage. The message names the cause; notes say what to do about it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  std::vector<std::string> notes;
};

/// The input may well be valid, but it is beyond what we implement or allow.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// `node "conv1" (Conv)`. A node without a name goes by its first output.
std::string describe(const Node& node);

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail(const Node& node, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(describe(node) + ": " + fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void unsupported(const Node& node, fmt::format_string<Args...> format,
                              Args&&... args) {
  throw Unsupported(describe(node) + ": " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace onnx_rewrite
