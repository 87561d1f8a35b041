#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace onnx_rewrite {

struct ProcessResult {
  enum class End : uint8_t { Exit, Signal, Timeout };

  End end = End::Exit;
  /// The exit status, or the number of the signal.
  int code = 0;
  /// The end of what it wrote to standard output and standard error.
  std::string output = {};
};

/// Runs a program, which is looked for on PATH, with no input and in a process group of its own.
/// Nothing of that group outlives the call. Throws FileError if the program cannot be started, and
/// Error if we are interrupted.
ProcessResult run_process(const std::vector<std::string>& arguments,
                          std::chrono::duration<double> time_limit);

}  // namespace onnx_rewrite
