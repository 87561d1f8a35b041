// A rewrite from file to file: load, run the stages, and save. If what was saved turns out to be
// invalid, all starts again with the next of FileCheck's remedies.

#include "compat/pass_selection.h"
#include "io/output_file.h"
#include "io/text_formats.h"
#include "ir/error.h"
#include "options/test_data.h"
#include "pipeline/commands.h"
#include "pipeline/dry_run.h"
#include "pipeline/file_check.h"
#include "pipeline/stages.h"
#include "support/parallel.h"

namespace onnx_rewrite {
namespace {

using report::RewriteResult;

passes::Catalog selected_catalog(const Options& options, const target::Target* target) {
  passes::Catalog catalog;
  for (const std::filesystem::path& file : options.rules) catalog.add_rule_file(file);
  for (size_t index = 0; index < options.rule_texts.size(); ++index) {
    catalog.add_rules(options.rule_texts[index], fmt::format("rules[{}]", index));
  }
  if (target != nullptr) {
    catalog.add_lowerings(target->lowerings);
  } else if (!options.skip.empty()) {
    // Lowerings never run without a target, but one list of names should serve every call.
    catalog.add_lowerings();
  }
  select_passes(catalog, options);
  // One body cannot serve calls of different types.
  if (options.inline_functions || options.dtype) catalog.enable("inline_functions");
  return catalog;
}

void expect_consistent(const Options& options) {
  if (options.strict && options.verify == VerifyLevel::None) {
    fail("strict verification was asked for, but verification is turned off");
  }
  if (options.exact && options.dtype) {
    fail("exact rewrites were asked for, but another element type changes the results");
  }
}

class Pipeline {
 public:
  /// With `memory`, the model goes there, and `output` is only a name.
  Pipeline(const io::Source& input, std::filesystem::path output, io::EncodedModel* memory,
           const Options& options, const io::Source* second)
      : input_(input),
        second_(second),
        output_(std::move(output)),
        memory_(memory),
        options_(options),
        target_(target::load_target_if_named(options.target)),
        catalog_(selected_catalog(options, target_.get())),
        file_check_(input, options, second) {}

  RewriteResult run() {
    while (true) {
      try {
        return attempt();
      } catch (const InvalidResult&) {
        if (!file_check_.try_next_remedy()) throw;
      }
    }
  }

 private:
  RewriteResult attempt() {
    file_check_.enable_inference_workarounds(catalog_);
    options_.announce("loading");
    io::LoadedModel loaded = io::load_model(input_, options_.initializer_inputs);
    io::FilesRead spared = files_read_for(options_);
    spare(input_, loaded, spared);
    std::optional<io::LoadedModel> second;
    if (second_ != nullptr) {
      second = io::load_model(*second_, options_.initializer_inputs);
      spare(*second_, *second, spared);
    }
    if (memory_ == nullptr) {
      io::check_writable(output_);
      spared.expect_spared_by(output_);
    }
    passes::Job job = job_for(std::move(loaded));
    if (second) add_second(job, std::move(*second));
    file_check_.prepare(job);
    in_file(job.result.before.path, [&] { run_all_stages(job); });

    RewriteResult& result = job.result;
    result.after = report::figures_of(job.model, output_);
    if (!result.problems.empty() && second_ == nullptr)
      suggest_static_shapes(input_, options_, job.model, result.problems);
    if (!job.may_write()) return std::move(result);
    options_.announce("writing");
    io::SaveOptions how = file_check_.finish();
    how.spared = &spared;
    result.after.bytes = save(job.model, how);
    result.written = true;
    return std::move(result);
  }

  passes::Job job_for(io::LoadedModel loaded) const {
    passes::Job job = {options_, catalog_, target_.get(), std::move(loaded.model)};
    job.result.before = report::figures_of(job.model, input_.path);
    job.result.before.bytes = loaded.file_bytes;
    job.result.dropped_inputs = std::move(loaded.dropped_inputs);
    job.had_external_data = loaded.had_external_data && !io::is_text_format(output_);
    if (target_) {
      for (const Node* node : all_nodes(job.model)) {
        job.loaded_nodes.emplace(node->origin, label_of(*node));
      }
    }
    return job;
  }

  /// The figures before a merge are those of both models together.
  void add_second(passes::Job& job, io::LoadedModel second) const {
    report::ModelFigures& both = job.result.before;
    const report::ModelFigures own = report::figures_of(second.model, second_->path);
    both.path = fmt::format("{} + {}", both.path.string(), own.path.string());
    both.bytes += second.file_bytes;
    both.nodes += own.nodes;
    for (const auto& [op, count] : own.operators) both.operators[op] += count;
    std::ranges::move(second.dropped_inputs, std::back_inserter(job.result.dropped_inputs));
    job.had_external_data |= second.had_external_data && !io::is_text_format(output_);
    job.second_model = std::move(second.model);
  }

  /// A model may be replaced together with its weights, but neither without the other.
  void spare(const io::Source& source, const io::LoadedModel& loaded, io::FilesRead& files) const {
    if (source.memory || io::would_replace(output_, source.path)) return;
    files.add_model(source.path, loaded.data_files);
  }

  uint64_t save(const Model& model, const io::SaveOptions& how) {
    if (memory_ == nullptr) return io::save_model(model, output_, how);
    *memory_ = in_file(output_, [&] {
      io::EncodedModel encoded = io::serialize_model(model, how.constants);
      io::read_back(encoded, *how.read_back);
      return encoded;
    });
    return memory_->model.size() + memory_->data.size();
  }

  const io::Source& input_;
  /// Null unless it is a merge.
  const io::Source* second_;
  std::filesystem::path output_;
  io::EncodedModel* memory_;
  const Options& options_;
  std::unique_ptr<target::Target> target_;
  passes::Catalog catalog_;
  FileCheck file_check_;
};

}  // namespace

RewriteResult rewrite_file(const io::Source& input, const std::filesystem::path& output,
                           const Options& options, const io::Source* second) {
  try {
    expect_consistent(options);
    set_thread_count(options.threads);
    return Pipeline(input, output, nullptr, options, second).run();
  } catch (Error& error) {
    error.notes.emplace_back("no output was written");
    throw;
  }
}

RewriteResult rewrite_in_memory(const io::Source& input, io::EncodedModel& output,
                                const Options& options, const io::Source* second) {
  if (options.external_data) fail("external data was asked for, but no file is written");
  expect_consistent(options);
  set_thread_count(options.threads);
  return Pipeline(input, "<result>", &output, options, second).run();
}

}  // namespace onnx_rewrite
