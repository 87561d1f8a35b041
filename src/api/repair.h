#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "pipeline/rewrite.h"
#include "ir/model.h"
#include "passes/simplify/catalog.h"
#include "passes/axes/dynamic_batch.h"
#include "verify/options.h"
#include "verify/per_sample.h"

namespace onnx_rewrite {

/// Lets the repairs be listed and selected like passes. The simplifier finds nothing in them to
/// run.
void add_repairs(passes::Catalog& catalog);
bool is_repair(std::string_view name);

/// The stage before simplifying: changes that are made on purpose, each with its own check.
class Repairer {
 public:
  using VerifyOptions = std::function<verify::Options(const Model&)>;

  Repairer(const RewriteOptions& options, const passes::Catalog& catalog,
           VerifyOptions verify_options, RewriteResult& result);

  /// Adds repairs and warnings to the result. A repair that fails its check is left out with a
  /// warning; if it was asked for by a flag, the result's verdict is Failed instead.
  void repair(Model& model);
  /// Adds to the simplifier's verdict what the repairs' checks left uncovered.
  void qualify(verify::Report& report) const;
  /// What was wrong with the model, repaired or not. Their messages name the nodes.
  const report::Problems& faults() const { return faults_; }
  /// Warnings about what may be wrong with it, without evidence enough for a repair.
  const Strings& suggestions() const { return suggestions_; }

 private:
  bool is_enabled(std::string_view name) const;
  bool passes_check(std::string_view what, const std::function<verify::Report()>& check);
  /// The same, even if verification is turned off.
  bool record_check(std::string_view what, const std::function<verify::Report()>& check);
  void lift_opset(Model& model);

  void repair_batch(Model& model);
  /// Repairs, warns or does nothing, as far as the run of the original bears out the suspicion.
  void free_batch_on_evidence(Model& model, const passes::DynamicBatch& batch,
                              const passes::BakedBatch& baked, verify::BatchBehaviour behaviour);
  /// Without `batch`, the model declares a static one.
  void free_batch_as_asked(Model& model, const std::optional<passes::Batch>& batch,
                           std::string_view symptom = {});
  verify::Report verify_freed(const Model& model, const passes::FreedModel& freed) const;
  void adopt(passes::FreedModel freed, std::string_view symptom, Model& model);
  /// Throws Error if the graph or a run shows that they affect each other.
  void expect_independent_samples(const Model& model, const passes::DynamicBatch& batch);

  const RewriteOptions& options_;
  const passes::Catalog& catalog_;
  VerifyOptions verify_options_;
  RewriteResult& result_;
  /// That of the latest check, if it failed.
  std::optional<verify::Report> failure_;
  report::Problems faults_;
  Strings suggestions_;
  std::vector<verify::Report> checks_;
};

/// The stage before saving.
void rename_identifiers(Model& model, Renaming renaming, RewriteResult& result);

}  // namespace onnx_rewrite
