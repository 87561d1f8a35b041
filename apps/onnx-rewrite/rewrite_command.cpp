#include <CLI/CLI.hpp>
#include <memory>

#include "api/files_read.h"
#include "pipeline/rewrite.h"
#include "support/version.h"
#include "apps/onnx-rewrite/arguments.h"
#include "apps/onnx-rewrite/commands.h"
#include "apps/onnx-rewrite/console.h"
#include "apps/onnx-rewrite/flags.h"
#include "apps/onnx-rewrite/peer_flags.h"
#include "apps/onnx-rewrite/surgery_flags.h"
#include "apps/onnx-rewrite/test_data_flags.h"
#include "io/output_file.h"
#include "ir/attribute.h"
#include "ir/error.h"
#include "report/page.h"
#include "report/printable.h"
#include "report/rewrite_views.h"

namespace onnx_rewrite::app {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnx-rewrite in.onnx out.onnx
  onnx-rewrite in.onnx out.onnx --input-shape image:1,3,224,224
  onnx-rewrite in.onnx out.onnx --dim batch=1 --json report.json
  onnx-rewrite in.onnx out.onnx --rules mine.rules --verify full --strict

Exit codes: 0 written, 1 verification failed or target not met, 2 bad usage or bad input.)";

struct Flags {
  std::string input;
  std::string output;
  RewriteOptions options;
  PeerFlags peers;
  Strings rule_files;
  Strings input_shapes;
  Strings dims;
  TestDataFlags test;
  std::string verify = "default";
  std::string constants = "initializers";
  std::string initializer_inputs;
  std::string renaming;
  std::string shown_target;
  std::string json;
  std::string html;
  int64_t max_fold_growth = -1;
  bool list_passes = false;
  bool quiet = false;
  bool verbose = false;
};

void define_rewriting_flags(CLI::App& command, Flags& flags) {
  RewriteOptions& options = flags.options;
  command.option_defaults()->group("Rewriting");
  add_list(command, "--passes", options.passes, "NAME,...", "Run only these passes and rules")
      ->delimiter(',');
  add_list(command, "--skip", options.skip, "NAME,...", "Do not run these")->delimiter(',');
  command.add_flag("--exact", options.exact, "Make only the rewrites that keep every bit");
  add_list(command, "--rules", flags.rule_files, "FILE", "Add the rules of a file");
  command.add_flag("--list-passes", flags.list_passes, "List the passes and rules, and exit");
  add_target(command, options.target, "Make it run on this runtime");
  command.add_option("--show-target", flags.shown_target, "Print a target's file, and exit")
      ->type_name("NAME");
  add_list(command, "--input-shape", flags.input_shapes, "NAME:1,3,H,W",
           "Declare an input's shape; a name makes an axis dynamic");
  add_list(command, "--dim", flags.dims, "NAME=SIZE", "Fix every input axis of this name");
  command.add_flag("--dynamic-batch", options.dynamic_batch,
                   "Make the batch dynamic, even if the model declares it static");
  command.add_flag("--inline-functions", options.inline_functions,
                   "Replace calls of the model's own functions by their bodies");
  command
      .add_option("--initializer-inputs", flags.initializer_inputs,
                  "What an initializer is that is also an input")
      ->check(CLI::IsMember({"auto", "constant", "overridable"}).description(""))
      ->type_name("auto|constant|overridable");
  command
      .add_option("--max-fold-growth", flags.max_fold_growth,
                  "What one fold may add beyond the savings so far, as 4096 or 16MB")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("BYTES");
}

void define_verification_flags(CLI::App& command, Flags& flags) {
  RewriteOptions& options = flags.options;
  command.option_defaults()->group("Verification");
  command.add_option("--verify", flags.verify, "full compares the outputs at each size")
      ->check(CLI::IsMember({"none", "default", "full"}).description(""))
      ->type_name("none|default|full");
  command.add_flag("--strict", options.strict, "Write nothing that is only partly verified");
  flags.test.define(command);
  add_seed_and_tolerances(command, options);
}

void define_output_flags(CLI::App& command, Flags& flags) {
  command.option_defaults()->group("Output");
  command.add_option("--constants", flags.constants, "How constants are stored")
      ->check(CLI::IsMember({"initializers", "nodes"}).description(""))
      ->type_name("initializers|nodes");
  command
      .add_flag("--rename-identifiers{internal}", flags.renaming,
                "Make names C identifiers; with =all, inputs and outputs too")
      ->check(CLI::IsMember({"internal", "all"}).description(""));
  command.add_flag("--external-data", flags.options.external_data, "Put the weights in OUT.data");
  command.add_option("--json", flags.json, "Write a report; - is standard output")
      ->type_name("FILE");
  command.add_option("--html", flags.html, "Write a page that draws each rewrite")
      ->type_name("FILE");
  add_list(command, "--explain", flags.options.explain, "NODE",
           "Say what became of a node, and why");
  add_threads(command, flags.options.threads);
  CLI::Option* quiet = command.add_flag("-q,--quiet", flags.quiet, "Print only errors");
  command.add_flag("--verbose", flags.verbose, "Log each stage, and cut no list short")
      ->excludes(quiet);
}

RewriteOptions options_of(const Flags& flags) {
  RewriteOptions options = flags.options;
  options.rule_files.assign(flags.rule_files.begin(), flags.rule_files.end());
  parse_each("--input-shape", flags.input_shapes, parse_shape, options.input_shapes);
  parse_each("--dim", flags.dims, parse_dim, options.dims);
  options.test = flags.test.parsed();
  expect_tolerance("--rtol", options.rtol);
  expect_tolerance("--atol", options.atol);
  if (flags.verify == "none") options.verify = VerifyLevel::None;
  if (flags.verify == "full") options.verify = VerifyLevel::Full;
  if (flags.max_fold_growth >= 0) options.max_fold_growth = flags.max_fold_growth;
  if (flags.renaming == "internal") options.rename_identifiers = Renaming::Internal;
  if (flags.renaming == "all") options.rename_identifiers = Renaming::All;
  options.constants_as_nodes = flags.constants == "nodes";
  options.record_edits = !flags.html.empty();
  if (flags.initializer_inputs == "constant") {
    options.initializer_inputs = io::InitializerInputs::Constant;
  } else if (flags.initializer_inputs == "overridable") {
    options.initializer_inputs = io::InitializerInputs::Overridable;
  }
  flags.peers.apply(options);
  return options;
}

void print_passes(const std::vector<PassInfo>& passes) {
  size_t width = 0;
  for (const PassInfo& pass : passes) width = std::max(width, pass.name.size());
  for (const PassInfo& pass : passes) {
    const char* kind = pass.is_rule ? "rule" : "pass";
    if (pass.is_repair) kind = "repair";
    if (pass.is_lowering) kind = "lowering";
    fmt::print("{:<{}}  {:<8}  {}{}{}\n", report::printable(pass.name), width, kind,
               report::printable(pass.description), pass.is_inexact ? " (inexact)" : "",
               pass.on_by_default ? "" : " (off by default)");
  }
}

void expect_places_for_reports(const Flags& flags, const RewriteOptions& options) {
  const auto expect_place = [&](std::string_view flag, const std::string& path) {
    expect_place_for(flag, path, files_read_for(options), {flags.input},
                     {flags.output, flags.output + ".data"});
  };
  if (!flags.json.empty() && flags.json != "-") expect_place("--json", flags.json);
  if (flags.html.empty()) return;
  if (is_same_file(flags.html, flags.json)) fail("--html and --json name the same file");
  expect_place("--html", flags.html);
}

RewriteResult rewrite_showing_progress(const Flags& flags, RewriteOptions options) {
  ProgressLine line;
  if (flags.verbose) {
    options.progress = print_log;
  } else if (!flags.quiet) {
    options.progress = [&](std::string_view activity) { line.show(activity); };
  }
  if (!flags.output.empty()) return rewrite_file(flags.input, flags.output, options);
  io::EncodedModel discarded;
  return rewrite_in_memory(flags.input, discarded, options);
}

void print_warnings(const RewriteResult& result) {
  for (const std::string& warning : result.warnings) print_warning(warning);
  if (!result.verification) return;
  for (const verify::Rejection& rejection : result.verification->rejected) {
    print_warning(report::describe(rejection));
  }
}

ExitCode rewrite(const Flags& flags) {
  if (flags.peers.inspects()) {
    flags.peers.inspect(flags.input, flags.output);
    return ExitCode::Success;
  }
  const RewriteOptions options = options_of(flags);
  if (!flags.shown_target.empty()) {
    fmt::print("{}", target_text(flags.shown_target));
    return ExitCode::Success;
  }
  if (flags.list_passes || flags.peers.lists_passes()) {
    print_passes(list_passes(options.rule_files));
    return ExitCode::Success;
  }
  if (flags.input.empty() || (flags.output.empty() && !flags.peers.allows_no_output())) {
    print_error("expected the paths IN and OUT", {"--help lists the options"});
    return ExitCode::BadInput;
  }
  expect_places_for_reports(flags, options);

  RewriteResult result = rewrite_showing_progress(flags, options);
  const bool is_accepted = result.written;
  if (flags.output.empty()) result.written = false;
  if (!flags.quiet) print_warnings(result);
  if (flags.json == "-") {
    fmt::print("{}", report::to_json(result, version()));
  } else {
    if (!flags.quiet) fmt::print("{}", report::to_text(result, flags.verbose));
    if (!flags.json.empty()) io::write_file(flags.json, report::to_json(result, version()));
  }
  for (const report::Explanation& explanation : result.explanations) {
    fmt::print(flags.json == "-" ? stderr : stdout, "{}", report::to_text(explanation));
  }
  if (!flags.html.empty()) io::write_file(flags.html, report::to_html(result));
  if (is_accepted) return ExitCode::Success;
  print_error(report::describe_refusal(result), {"no output was written"});
  return ExitCode::CheckFailed;
}

}  // namespace

Action define_rewrite_command(CLI::App& command) {
  const auto flags = std::make_shared<Flags>();
  command.description("Simplifies and repairs an ONNX model, and verifies the result.");
  command.footer(kExamples);
  command.get_formatter()->enable_footer_formatting(false);
  command.get_formatter()->column_width(36);
  command.add_option("IN", flags->input, "The model to read")->type_name("");
  command.add_option("OUT", flags->output, "Where to write the result; it may be IN")
      ->type_name("");
  define_rewriting_flags(command, *flags);
  define_surgery_flags(command, *command.get_option("OUT"), flags->options);
  define_verification_flags(command, *flags);
  define_output_flags(command, *flags);
  flags->peers.define(command);
  return [flags] { return rewrite(*flags); };
}

}  // namespace onnx_rewrite::app
