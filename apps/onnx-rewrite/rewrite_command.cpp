#include <CLI/CLI.hpp>

#include "apps/onnx-rewrite/commands.h"
#include "ir/error.h"

namespace onnx_rewrite::app {

Action define_rewrite_command(CLI::App& command) {
  command.description("Simplifies, repairs and verifies ONNX models.");
  return []() -> ExitCode { fail("expected a subcommand"); };
}

}  // namespace onnx_rewrite::app
