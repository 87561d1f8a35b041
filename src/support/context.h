#pragma once

#include <string>

#include "ir/error.h"

namespace onnx_rewrite {

/// Runs `action`. An Error that leaves it is prefixed with `where()`, and keeps its type and notes.
template <typename Where, typename Action>
auto with_context(const Where& where, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    static_cast<std::runtime_error&>(error) = std::runtime_error(where() + ": " + error.what());
    throw;
  }
}

/// The same, with the file's path as the prefix.
template <typename Path, typename Action>
auto in_file(const Path& path, const Action& action) {
  return with_context([&] { return path.string(); }, action);
}

[[noreturn]] inline void fail_with_note(const std::string& message, std::string note) {
  Error error(message);
  error.notes.push_back(std::move(note));
  throw Error(std::move(error));
}

}  // namespace onnx_rewrite
