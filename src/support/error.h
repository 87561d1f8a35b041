#pragma once

#include <fmt/format.h>

#include <exception>
#include <filesystem>
#include <string>
#include <utility>

#include "support/diagnostic.h"

namespace onnx_rewrite {

/// Bad input or bad usage.
class Error : public std::exception, public Diagnostic {
 public:
  explicit Error(std::string cause, NodeLabel culprit = {})
      : Diagnostic{.message = std::move(cause), .node = std::move(culprit)} {}

  const char* what() const noexcept override { return message.c_str(); }
};

/// The input may well be valid, but it is beyond what we implement or allow.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// The system refused to read or write a file.
class FileError : public Error {
 public:
  FileError(std::filesystem::path file, int number, const std::string& cause)
      : Error(cause), path(std::move(file)), code(number) {}

  std::filesystem::path path;
  /// An `errno`.
  int code;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] inline void fail_with_note(const std::string& message, std::string note) {
  Error error(message);
  error.notes.push_back(std::move(note));
  throw Error(std::move(error));
}

/// Runs `action`. An Error that leaves it is prefixed with `where()`, and keeps all else.
template <typename Where, typename Action>
auto with_context(const Where& where, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.message = where() + ": " + error.message;
    throw;
  }
}

/// The same, with the file's path as the prefix.
template <typename Action>
auto in_file(const std::filesystem::path& path, const Action& action) {
  return with_context([&] { return path.string(); }, action);
}

}  // namespace onnx_rewrite
