#include "pipeline/rewrite.h"

#include "api/common.h"
#include "pipeline/file_check.h"
#include "api/files_read.h"
#include "api/peer_options.h"
#include "passes/simplify/recorder.h"
#include "api/repair.h"
#include "api/surgery.h"
#include "passes/lower/target_fit.h"
#include "verify/inputs/test_data.h"
#include "support/context.h"
#include "io/model_file.h"
#include "io/output_file.h"
#include "ir/clone.h"
#include "ir/error.h"
#include "support/parallel.h"
#include "passes/simplify/simplify.h"
#include "passes/opset/convert_opset.h"
#include "verify/guard.h"

namespace onnx_rewrite {
namespace {

namespace fs = std::filesystem;

passes::Catalog catalog_with(const std::vector<fs::path>& rule_files) {
  passes::Catalog catalog;
  add_repairs(catalog);
  for (const fs::path& file : rule_files) catalog.add_rule_file(file);
  return catalog;
}

passes::Catalog selected_catalog(const RewriteOptions& options, const TargetFit& fit) {
  passes::Catalog catalog = catalog_with(options.rule_files);
  for (size_t index = 0; index < options.rule_texts.size(); ++index) {
    catalog.add_rules(options.rule_texts[index], fmt::format("rules[{}]", index));
  }
  if (fit.target() != nullptr) catalog.add_lowerings(fit.target()->lowerings);
  select_passes(catalog, options);
  // One body cannot serve calls of different types.
  if (options.inline_functions || options.dtype) catalog.enable("inline_functions");
  return catalog;
}

class Pipeline {
 public:
  /// With `memory`, the model goes there, and `output` is only a name.
  Pipeline(io::Source input, fs::path output, io::EncodedModel* memory,
           const RewriteOptions& options)
      : input_(std::move(input)),
        output_(std::move(output)),
        memory_(memory),
        fit_(options.target),
        options_(fit_.with_implied(options)),
        catalog_(selected_catalog(options_, fit_)),
        file_check_(input_, options_) {}

  RewriteResult run() {
    while (true) {
      try {
        return attempt();
      } catch (const InvalidResult&) {
        if (!file_check_.try_next_remedy()) throw;
        result_ = {};
      }
    }
  }

 private:
  RewriteResult attempt() {
    file_check_.enable_mends(catalog_);
    announce("loading");
    io::LoadedModel loaded = io::load_model(input_, options_.initializer_inputs);
    const io::FilesRead spared = files_to_spare(loaded);
    if (memory_ == nullptr) {
      io::check_writable(output_);
      spared.expect_spared_by(output_);
    }
    result_.before = figures_of(loaded.model, input_.path);
    result_.before.bytes = loaded.file_bytes;
    result_.dropped_inputs = std::move(loaded.dropped_inputs);

    fit_.remember_nodes(loaded.model);
    if (!file_check_.adds_value_info()) typed_ = names_with_value_info(loaded.model);
    Model model = in_file(input_.path, [&] { return transform(std::move(loaded.model)); });
    if (!file_check_.adds_value_info()) keep_value_info_of(model, typed_);
    result_.after = figures_of(model, output_);
    if (!may_write()) return std::move(result_);

    rename_identifiers(model, options_.rename_identifiers, result_);
    const io::ReadBack read_back = file_check_.read_back(result_);
    const io::SaveOptions how = {
        file_check_.constant_form(model),
        options_.external_data || (loaded.had_external_data && fit_.allows_external_data()),
        options_.external_data_above, &spared, &read_back};
    fit_.finish(model, how, result_);
    if (!result_.problems.empty()) {
      suggest_static_shapes(input_, options_, model, result_.problems);
      return std::move(result_);
    }
    announce("writing");
    result_.after.bytes = save(model, how);
    result_.written = true;
    return std::move(result_);
  }

  /// A model may be replaced together with its weights, but neither without the other.
  io::FilesRead files_to_spare(const io::LoadedModel& loaded) const {
    io::FilesRead files = files_read_for(options_);
    if (input_.memory || io::would_replace(output_, input_.path)) return files;
    files.add_model(input_.path, loaded.data_files);
    return files;
  }

  void announce(std::string_view activity) const {
    if (options_.progress) options_.progress(activity);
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

  /// Everything between loading and saving.
  Model transform(Model model) {
    Surgeon surgeon(options_, std::bind_front(&Pipeline::verify_options, this), result_);
    surgeon.cut_and_declare_shapes(model);
    Repairer repairer(options_, catalog_, std::bind_front(&Pipeline::verify_options, this),
                      result_);
    repairer.repair(model);
    if (!may_write()) return model;
    if (!convert_opset(model, surgeon)) return model;
    simplify_as_asked(model);
    if (result_.verification) repairer.qualify(*result_.verification);
    if (options_.dtype && may_write()) surgeon.convert_dtype(model);
    surgeon.finish(model);
    return model;
  }

  /// False if the conversion fails its check.
  bool convert_opset(Model& model, Surgeon& surgeon) {
    const auto opset = options_.opset ? options_.opset : fit_.opset_for(model);
    if (!opset) return true;
    try {
      return surgeon.convert_opset(model, *opset,
                                   std::bind_front(&Pipeline::simplify_as_asked, this));
    } catch (const passes::OpsetError& error) {
      if (options_.opset) throw;
      // The target's problems will say what follows from that.
      result_.warnings.emplace_back(error.what());
      return true;
    }
  }

  void simplify_as_asked(Model& model) {
    // Only the guard can find the edit that makes a result invalid.
    if (options_.verify == VerifyLevel::None && !file_check_.withdraws_rewrites()) {
      count_rewrites(simplify(model, {}));
    } else {
      model = simplify_and_verify(model);
    }
  }

  Journal simplify(Model& model, const verify::Constraints& constraints) {
    const bool is_replay = constraints.max_edits != verify::Constraints().max_edits;
    if (!is_replay) announce("simplifying");
    passes::SimplifyOptions how = simplify_options(constraints);
    how.max_fold_growth = options_.max_fold_growth.value_or(how.max_fold_growth);
    how.target = fit_.target();
    how.exactness.everywhere = options_.exact;
    // With a tolerance of the user's own, the free run decides.
    how.exactness.before_quantizers = !options_.rtol && !options_.atol;
    std::optional<Recorder> recorder;
    if (!is_replay && (options_.record_edits || !options_.explain.empty())) {
      how.observer =
          std::bind_front(&Recorder::observe, &recorder.emplace(model, options_.explain));
    }
    passes::Simplified simplified = passes::simplify(model, catalog_, how);
    if (recorder) {
      result_.edits = recorder->edits();
      result_.explanations = recorder->explanations(model);
    }
    if (!is_replay) simplifier_warnings_ = std::move(simplified.warnings);
    return std::move(simplified.journal);
  }

  Model without_edits(const Model& baseline) {
    Model model = clone(baseline);
    simplify(model, {.max_edits = 0});
    return model;
  }

  Model simplify_and_verify(const Model& baseline) {
    verify::Options how = verify_options(baseline);
    if (file_check_.withdraws_rewrites()) {
      how.invalidity = [&](const Model& model) { return file_check_.invalidity(model, typed_); };
      // What is invalid before any edit is not for the guard to cure.
      if (!how.invalidity(without_edits(baseline)).empty()) how.invalidity = {};
    }
    verify::Guarded guarded =
        verify::rewrite_and_verify(baseline, std::bind_front(&Pipeline::simplify, this), how);
    if (guarded.report.original_fails &&
        !(options_.input_shapes.empty() && options_.dims.empty())) {
      fail("with the requested input shapes, {}", guarded.report.reasons.back());
    }
    count_rewrites(guarded.journal);
    result_.verification = std::move(guarded.report);
    return std::move(guarded.model);
  }

  verify::Options verify_options(const Model& model) const {
    verify::Options how = {.seed = options_.seed,
                           .tolerance = {options_.rtol, options_.atol},
                           .free_running = options_.verify == VerifyLevel::Full,
                           .progress = options_.progress};
    load_test_data(model, options_.test, how);
    return how;
  }

  void count_rewrites(const Journal& journal) {
    for (const JournalEntry& entry : journal) ++result_.rewrites[entry.rewrite];
    result_.warnings.insert(result_.warnings.end(), simplifier_warnings_.begin(),
                            simplifier_warnings_.end());
  }

  bool may_write() const {
    if (!result_.verification) return true;
    const verify::Verdict verdict = result_.verification->verdict;
    return verdict == verify::Verdict::Verified ||
           (verdict == verify::Verdict::PartlyVerified && !options_.strict);
  }

  io::Source input_;
  fs::path output_;
  io::EncodedModel* memory_;
  TargetFit fit_;
  RewriteOptions options_;
  passes::Catalog catalog_;
  FileCheck file_check_;
  /// The values that had value_info, if no more is to be written.
  std::set<std::string> typed_;
  /// Those of the latest attempt.
  Strings simplifier_warnings_;
  RewriteResult result_;
};

RewriteResult run_pipeline(const io::Source& input, const fs::path& output,
                           io::EncodedModel* memory, const RewriteOptions& options) {
  try {
    if (options.strict && options.verify == VerifyLevel::None) {
      fail("strict verification was asked for, but verification is turned off");
    }
    if (options.exact && options.dtype) {
      fail("exact rewrites were asked for, but another element type changes the results");
    }
    set_thread_count(options.threads);
    return Pipeline(input, output, memory, options).run();
  } catch (Error& error) {
    if (memory == nullptr) error.notes.emplace_back("no output was written");
    throw;
  }
}

}  // namespace

RewriteResult rewrite_file(const io::Source& input, const fs::path& output,
                           const RewriteOptions& options) {
  return run_pipeline(input, output, nullptr, options);
}

RewriteResult rewrite_in_memory(const io::Source& input, io::EncodedModel& output,
                                const RewriteOptions& options) {
  if (options.external_data) fail("external data was asked for, but no file is written");
  return run_pipeline(input, "<result>", &output, options);
}

std::vector<PassInfo> list_passes(const std::vector<fs::path>& rule_files) {
  passes::Catalog catalog = catalog_with(rule_files);
  catalog.add_lowerings();
  std::vector<PassInfo> infos;
  for (const auto& entry : catalog.entries()) {
    infos.push_back({entry.name, entry.description, entry.kind == passes::Catalog::Kind::Rule,
                     entry.on_by_default, is_repair(entry.name),
                     entry.kind == passes::Catalog::Kind::Lowering,
                     entry.exactness == rewrite::Exactness::Inexact});
  }
  return infos;
}

}  // namespace onnx_rewrite
