#include <CLI/CLI.hpp>
#include <memory>

#include "pipeline/check.h"
#include "support/version.h"
#include "apps/onnx-rewrite/arguments.h"
#include "apps/onnx-rewrite/commands.h"
#include "apps/onnx-rewrite/console.h"
#include "apps/onnx-rewrite/flags.h"

namespace onnx_rewrite::app {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnx-rewrite check model.onnx
  onnx-rewrite check model.onnx --target opencv --json

Exit codes: 0 no problems, 1 problems, 2 bad usage or no model.)";

struct Flags {
  std::string model;
  CheckOptions options;
  Strings input_shapes;
  Strings dims;
  bool json = false;
};

ExitCode check(const Flags& flags) {
  CheckOptions options = flags.options;
  parse_each("--input-shape", flags.input_shapes, parse_shape, options.input_shapes);
  parse_each("--dim", flags.dims, parse_dim, options.dims);
  const CheckResult result = check_file(flags.model, options);
  for (const std::string& warning : result.warnings) print_warning(warning);
  fmt::print("{}", flags.json ? report::to_json(result, version()) : report::to_text(result));
  return result.problems.empty() ? ExitCode::Success : ExitCode::CheckFailed;
}

}  // namespace

Action define_check_command(CLI::App& command) {
  const auto flags = std::make_shared<Flags>();
  command.description("Lists all that keeps a model from running right, and writes nothing.");
  command.footer(kExamples);
  command.add_option("MODEL", flags->model, "The model to read")->required()->type_name("");
  add_target(command, flags->options.target, "Also list what this runtime refuses");
  add_assumed_shapes(command, flags->input_shapes, flags->dims);
  command.add_flag("--json", flags->json, "Print JSON in place of text");
  return [flags] { return check(*flags); };
}

}  // namespace onnx_rewrite::app
