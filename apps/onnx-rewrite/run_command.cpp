#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <array>
#include <memory>

#include "pipeline/run.h"
#include "apps/onnx-rewrite/arguments.h"
#include "apps/onnx-rewrite/commands.h"
#include "apps/onnx-rewrite/console.h"
#include "eval/support.h"
#include "ir/error.h"
#include "report/printable.h"

namespace onnx_rewrite::app {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnx-rewrite run model.onnx --input image:cat.npy --output-dir out
  onnx-rewrite run model.onnx --test-shape image:2,3,224,224 --dump /layer1/relu --output-dir out
  onnx-rewrite run model.onnx --input-dir test_data_set_0 --output-dir out)";

struct RunFlags {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string input_dir;
  std::string output_dir;
  std::string format;
  bool list_operators = false;
  RunOptions options;
};

RunOptions options_from(const RunFlags& flags) {
  RunOptions options = flags.options;
  for (const std::string& argument : flags.inputs) {
    const auto file = parse_named_file("--input", argument);
    options.input_files.emplace_back(file.name, file.value);
  }
  for (const std::string& argument : flags.shapes) {
    const auto sizes = parse_sizes("--test-shape", argument);
    options.input_sizes.emplace_back(sizes.name, sizes.value);
  }
  if (!flags.input_dir.empty()) options.input_dir = flags.input_dir;
  if (!flags.output_dir.empty()) options.output_dir = flags.output_dir;
  if (!flags.format.empty()) {
    options.format = flags.format == "npy" ? ValueFormat::Npy : ValueFormat::Pb;
  }
  return options;
}

void print_report(const RunReport& outcome) {
  for (const ComputedValue& value : outcome.values) {
    std::string line = fmt::format("{}: {}", value.name, value.description);
    if (!value.file.empty()) line += " -> " + value.file.string();
    fmt::print("{}\n", report::printable(line));
  }
  for (const std::string& name : outcome.not_reached) {
    print_warning(fmt::format("{:?} is in a branch or loop that did not run", name));
  }
}

void print_operators() {
  constexpr std::array kMeans = {"kernel", "refused"};
  fmt::print("| Operator | Versions | Runs by |\n|---|---|---|\n");
  for (const eval::OperatorSupport& support : eval::operator_support()) {
    fmt::print("| {}{}{} | {} | {} |\n", support.domain, support.domain.empty() ? "" : ".",
               support.op_type, fmt::join(support.versions, ", "),
               kMeans.at(static_cast<size_t>(support.means)));
  }
}

}  // namespace

Action define_run_command(CLI::App& command) {
  const auto flags = std::make_shared<RunFlags>();
  const auto add_list = [&](const char* flag, std::vector<std::string>& list, const char* form,
                            const char* help) {
    command.add_option(flag, list, help)->type_name(form)->allow_extra_args(false);
  };
  command.description("Evaluates a model on the CPU.");
  command.footer(kExamples);
  command.add_option("MODEL", flags->model, "The model to run")->type_name("FILE");
  add_list("--input", flags->inputs, "NAME:FILE", "An input's data, as .npy or .pb; repeatable");
  command
      .add_option("--input-dir", flags->input_dir, "Read input_0.pb, ...; write output_0.pb, ...")
      ->type_name("DIR");
  add_list("--test-shape", flags->shapes, "NAME:1,3,8,8",
           "The shape of an input that is drawn; repeatable");
  command.add_option("--seed", flags->options.seed, "Seeds the inputs that are not given");
  command.add_option("--output-dir", flags->output_dir, "Write each result to a file here")
      ->type_name("DIR");
  command.add_option("--format", flags->format, "Default: npy, or pb with --input-dir")
      ->check(CLI::IsMember({"npy", "pb"}));
  add_list("--dump", flags->options.dump, "NAME", "Also give this value of the graph; repeatable");
  command.add_option("--threads", flags->options.threads, "Default: all cores")
      ->check(CLI::Range(1, 1024));
  command.add_flag("--list-operators", flags->list_operators, "Print what can run, and exit");
  return [flags] {
    if (flags->list_operators) {
      print_operators();
    } else if (flags->model.empty()) {
      fail("run needs a MODEL");
    } else {
      print_report(run_model(flags->model, options_from(*flags)));
    }
    return ExitCode::Success;
  };
}

}  // namespace onnx_rewrite::app
