#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "options/options.h"

namespace onnx_rewrite::app {

enum class ExitCode : uint8_t { Success = 0, CheckFailed = 1, BadInput = 2 };

/// The whole command line, given the arguments after the program's name.
ExitCode run_program(const Strings& arguments);

// Each command gets its positional arguments, and reports bad input by throwing Error.

/// Without an OUT, it only reports.
ExitCode rewrite_command(const Strings& paths, Options options);
ExitCode merge_command(const Strings& paths, const Options& options);
ExitCode check_command(const Strings& paths, const Options& options);
ExitCode debug_command(const Strings& paths, const Options& options);
ExitCode diff_command(const Strings& paths, const Options& options);
ExitCode inspect_command(const Strings& paths, const Options& options);
ExitCode run_command(const Strings& paths, const Options& options);
ExitCode test_rules_command(const Strings& paths, const Options& options);

}  // namespace onnx_rewrite::app
