#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <memory>

#include "pipeline/diff.h"
#include "api/files_read.h"
#include "pipeline/inspect.h"
#include "support/version.h"
#include "apps/onnx-rewrite/arguments.h"
#include "apps/onnx-rewrite/commands.h"
#include "apps/onnx-rewrite/console.h"
#include "apps/onnx-rewrite/flags.h"
#include "apps/onnx-rewrite/test_data_flags.h"
#include "io/output_file.h"
#include "report/page.h"

namespace onnx_rewrite::app {
namespace {

using report::DiffVerdict;

constexpr const char* kDiffExamples = R"(Examples:
  onnx-rewrite diff old.onnx new.onnx
  onnx-rewrite diff old.onnx new.onnx --normalize --html changes.html
  onnx-rewrite diff old.onnx new.onnx --fail-on interface,behaviour

Exit codes: 0 no difference that counts, 1 a difference, 2 trouble.)";

constexpr const char* kInspectExamples = R"(Examples:
  onnx-rewrite inspect model.onnx
  onnx-rewrite inspect model.onnx --dim batch=1 --json
  onnx-rewrite inspect model.onnx --graph)";

struct DiffFlags {
  std::string before;
  std::string after;
  DiffOptions options;
  Strings fail_on;
  TestDataFlags test;
  Strings labels;
  std::string html;
  std::string colour = "auto";
  bool no_run = false;
  bool json = false;
  bool verbose = false;

  bool counts(std::string_view kind) const {
    return fail_on.empty() || std::ranges::count(fail_on, kind) > 0;
  }
};

bool wants_colour(const std::string& when) {
  if (when != "auto") return when == "always";
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value != nullptr ? value : "");
  };
  // Git sets the last for what it pipes to its pager.
  return variable("NO_COLOR").empty() && variable("TERM") != "dumb" &&
         (isatty(STDOUT_FILENO) != 0 || variable("GIT_PAGER_IN_USE") == "true");
}

DiffOptions options_of(const DiffFlags& flags) {
  DiffOptions options = flags.options;
  options.test = flags.test.parsed();
  expect_tolerance("--rtol", options.rtol);
  expect_tolerance("--atol", options.atol);
  options.run = !flags.no_run;
  options.with_shapes = !flags.html.empty();
  return options;
}

DiffResult diff_showing_progress(const DiffFlags& flags, DiffOptions options) {
  ProgressLine line;
  options.progress = [&](std::string_view activity) { line.show(activity); };
  return diff_files(flags.before, flags.after, options);
}

ExitCode exit_code_of(const DiffResult& result, const DiffFlags& flags) {
  if ((flags.counts("interface") && result.interface_differs()) ||
      (flags.counts("structure") && result.structure_differs()) ||
      (flags.counts("weights") && result.weights_differ()) ||
      (flags.counts("behaviour") && result.verdict == DiffVerdict::DifferentBehaviour)) {
    return ExitCode::CheckFailed;
  }
  if (flags.counts("behaviour") && result.verdict == DiffVerdict::NotCompared) {
    fail("--fail-on behaviour: the models differ, and their behaviour was not compared");
  }
  return ExitCode::Success;
}

ExitCode diff(const DiffFlags& flags) {
  if (flags.labels.size() > 2) fail("--label is given more than twice");
  const DiffOptions options = options_of(flags);
  if (!flags.html.empty()) {
    expect_place_for("--html", flags.html, files_read_for(options), {flags.before, flags.after});
  }
  DiffResult result = diff_showing_progress(flags, options);
  if (!flags.labels.empty()) result.before.path = flags.labels.front();
  if (flags.labels.size() == 2) result.after.path = flags.labels.back();
  fmt::print("{}", flags.json
                       ? report::to_json(result, version())
                       : report::to_text(result, {wants_colour(flags.colour), flags.verbose}));
  if (!flags.html.empty()) io::write_file(flags.html, report::to_html(result));
  return exit_code_of(result, flags);
}

struct InspectFlags {
  std::string model;
  Strings input_shapes;
  Strings dims;
  bool graph = false;
  bool json = false;
};

ExitCode inspect(const InspectFlags& flags) {
  InspectOptions options = {.graph = flags.graph};
  parse_each("--input-shape", flags.input_shapes, parse_shape, options.input_shapes);
  parse_each("--dim", flags.dims, parse_dim, options.dims);
  const Inspection found = inspect_file(flags.model, options);
  fmt::print("{}", flags.json ? report::to_json(found, version()) : report::to_text(found));
  return ExitCode::Success;
}

}  // namespace

Action define_diff_command(CLI::App& command) {
  const auto flags = std::make_shared<DiffFlags>();
  DiffOptions& options = flags->options;
  command.description("Says how two models differ, and whether it matters.");
  command.footer(kDiffExamples);
  command.add_option("A", flags->before, "The model before")->required()->type_name("");
  command.add_option("B", flags->after, "The model after")->required()->type_name("");
  command.add_flag("--normalize", options.normalize, "Simplify both models first");
  add_list(command, "--fail-on", flags->fail_on, "KIND,...",
           "What counts: interface, structure, weights, behaviour. Default: all")
      ->delimiter(',')
      ->check(CLI::IsMember({"interface", "structure", "weights", "behaviour"}).description(""));

  command.option_defaults()->group("Running");
  command.add_flag("--no-run", flags->no_run, "Do not run the models");
  flags->test.define(command);
  add_seed_and_tolerances(command, options);
  add_threads(command, options.threads);

  command.option_defaults()->group("Output");
  command.add_flag("--json", flags->json, "Print JSON in place of text");
  command.add_option("--html", flags->html, "Also write a page that draws the hunks")
      ->type_name("FILE");
  command.add_option("--color", flags->colour, "Default: auto, which is on a terminal")
      ->check(CLI::IsMember({"auto", "always", "never"}).description(""))
      ->type_name("auto|always|never");
  add_list(command, "--label", flags->labels, "TEXT", "Show in place of A's path; again, of B's");
  command.add_flag("--verbose", flags->verbose, "Cut no list short");
  return [flags] { return diff(*flags); };
}

Action define_inspect_command(CLI::App& command) {
  const auto flags = std::make_shared<InspectFlags>();
  command.description("Describes a model.");
  command.footer(kInspectExamples);
  command.add_option("MODEL", flags->model, "The model to read")->required()->type_name("");
  command.add_flag("--graph", flags->graph, "Print the graph as text, without its weights");
  add_assumed_shapes(command, flags->input_shapes, flags->dims);
  command.add_flag("--json", flags->json, "Print JSON in place of text");
  return [flags] { return inspect(*flags); };
}

}  // namespace onnx_rewrite::app
