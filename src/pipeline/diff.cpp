#include <algorithm>

#include "diff/behaviour.h"
#include "io/model_file.h"
#include "ir/error.h"
#include "options/test_data.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/stages.h"
#include "pipeline/commands.h"
#include "report/rewrite_views.h"
#include "schema/schema.h"
#include "shape/infer.h"
#include "support/parallel.h"
#include "verify/guard.h"

namespace onnx_rewrite {
namespace {

using report::DiffResult;
using report::DiffVerdict;

/// Exporters differ in whether they spell these out.
void drop_default_attributes(const Model& model) {
  for (Node* node : all_nodes(model)) {
    const auto* standard = schema::find_operator(node->op_type, node->opset, node->domain);
    std::erase_if(node->attributes, std::bind_front(schema::is_at_default, standard));
  }
}

/// Verified like any rewrite, since a wrong one could hide a difference or invent one.
Model normalized(const Model& model, const std::filesystem::path& path) {
  const passes::Catalog catalog;
  const auto simplify = [&](Model& copy, const verify::Constraints& constraints) {
    return passes::simplify(copy, catalog, passes::simplify_options(constraints)).journal;
  };
  verify::Guarded guarded = verify::rewrite_and_verify(model, simplify, {});
  if (guarded.report.verdict == verify::Verdict::Failed) {
    fail("{}: it could not be normalized: {}", path.string(), guarded.report.reasons.front());
  }
  drop_default_attributes(guarded.model);
  return std::move(guarded.model);
}

Model prepared(io::LoadedModel loaded, const Options& options, report::ModelFigures& figures) {
  Model model =
      options.normalize ? normalized(loaded.model, figures.path) : std::move(loaded.model);
  figures = report::figures_of(model, figures.path);
  figures.bytes = loaded.file_bytes;
  if (options.with_html) shape::infer(model);
  return model;
}

DiffVerdict verdict_from(const report::Behaviour& behaviour) {
  const auto differs = [](const auto& output) { return !output.difference.empty(); };
  if (!behaviour.failures.empty() || std::ranges::any_of(behaviour.outputs, differs)) {
    return DiffVerdict::DifferentBehaviour;
  }
  return behaviour.doubts.empty() ? DiffVerdict::MatchingOutputs : DiffVerdict::NotCompared;
}

}  // namespace

DiffResult diff_files(const io::Source& before, const io::Source& after, const Options& options) {
  set_thread_count(options.threads);
  DiffResult result = {{before.path}, {after.path}, options.normalize};
  options.announce("loading");
  io::LoadedModel first = io::load_model(before);
  io::LoadedModel second = io::load_model(after);
  verify::Options how = verify_options(first.model, options);
  how.progress = {};

  if (options.normalize) options.announce("normalizing");
  Model a = prepared(std::move(first), options, result.before);
  Model b = prepared(std::move(second), options, result.after);

  options.announce("aligning");
  auto [difference, correspondence] = diff::compare_models(a, b);
  result.difference = std::move(difference);
  if (!result.structure_differs() && !result.weights_differ() &&
      !result.difference.interface_differs_beyond_names) {
    const bool has_new_names = result.difference.renamed > 0 || result.interface_differs() ||
                               !result.difference.metadata.empty();
    result.verdict = has_new_names ? DiffVerdict::SameButForNames : DiffVerdict::Identical;
  } else if (!options.no_run) {
    options.announce("running");
    result.behaviour =
        diff::compare_behaviour(a, b, result.difference.partners, correspondence, how);
    if (const auto& remedies = result.behaviour->remedies; !remedies.empty()) {
      result.behaviour->doubts.back() += "; " + report::describe(remedies);
    }
    result.verdict = verdict_from(*result.behaviour);
  }
  return result;
}

}  // namespace onnx_rewrite
