#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace onnx_rewrite::app {

enum class ExitCode : uint8_t { Success = 0, CheckFailed = 1, BadInput = 2 };

/// What a command does once its flags are parsed. It reports bad input by throwing Error.
using Action = std::function<ExitCode()>;

/// The whole command line, given the arguments after the program's name.
ExitCode run_program(const std::vector<std::string>& arguments);

// Each of these declares its description and flags on `command`.
Action define_rewrite_command(CLI::App& command);
Action define_check_command(CLI::App& command);
Action define_diff_command(CLI::App& command);
Action define_inspect_command(CLI::App& command);
Action define_run_command(CLI::App& command);

}  // namespace onnx_rewrite::app
