#include <algorithm>

#include "io/structural_errors.h"
#include "ir/clone.h"
#include "passes/interface/input_shapes.h"
#include "passes/lower/target_problems.h"
#include "passes/repair/model_problems.h"
#include "pipeline/commands.h"
#include "pipeline/dry_run.h"
#include "pipeline/stages.h"
#include "schema/schema.h"
#include "shape/infer.h"
#include "support/error.h"
#include "verify/guard.h"

namespace onnx_rewrite {
namespace {

using report::CheckResult;

void append(Diagnostics& all, Diagnostics more) {
  std::ranges::move(more, std::back_inserter(all));
}

/// A copy of the model after the repairs. What they mend, and what they warn of, goes to `result`.
Model repaired_copy(const Model& model, CheckResult& result) {
  const Options options;
  const passes::Catalog catalog;
  passes::Job job = {options, catalog, nullptr, clone(model)};
  try {
    run_repairs(job);
  } catch (const Error& beyond_repair) {
    result.problems.push_back({Diagnostic::Kind::Shape, beyond_repair.message, beyond_repair.node});
  }
  append(result.problems, std::move(job.faults));
  std::ranges::move(job.suspicions, std::back_inserter(result.warnings));
  return std::move(job.model);
}

/// Whether the node's success depends on nothing that a caller chooses.
bool has_fixed_fate(const Node& node) {
  return node.graph().owner() == nullptr &&
         std::ranges::all_of(node.inputs(), [&](const Value* input) {
           const Fact& fact = fact_of(input);
           const bool is_data = is_float(fact.type) && !node.is("Resize") && !node.is("Range");
           return input == nullptr || fact.value || (is_data && fact.static_sizes());
         });
}

/// Inference takes a model to be valid, so only a run finds operands that don't fit.
void try_to_run(Model& model, CheckResult& result) {
  const auto leave_alone = [](Model&, const verify::Constraints&) { return Journal(); };
  const verify::Report report = verify::rewrite_and_verify(model, leave_alone, {}).report;
  if (!report.original_fails) return;
  shape::infer(model);
  const std::string& reason = report.reasons.back();
  const std::vector<Node*> nodes = all_nodes(model);
  const auto node = std::ranges::find(nodes, report.failing_node.id, &Node::id);
  if (node != nodes.end() && has_fixed_fate(**node)) {
    result.problems.push_back({Diagnostic::Kind::Shape, reason, report.failing_node});
  } else {
    result.warnings.push_back(reason);
  }
}

Diagnostics find_target_problems(const io::Source& source, const Options& options,
                                 io::Survey& survey, const target::Target& target) {
  Model& model = survey.loaded->model;
  const auto constants =
      survey.has_initializers ? io::ConstantForm::Initializers : io::ConstantForm::Nodes;
  Diagnostics problems = passes::find_unmet_needs(
      model, target, {constants, survey.loaded->had_external_data, survey.has_bare_constants});
  std::vector<passes::RefusedNode> refused = passes::find_refused_nodes(model, target);
  if (refused.empty() && problems.empty()) return problems;

  const std::optional<RemainingRefusals> left = dry_run(source, options);
  for (auto& [origin, problem] : refused) {
    if (left) problem.fix = left->fix_for(problem.node, passes::fix_by(target));
    problems.push_back(std::move(problem));
  }
  if (!left) return problems;
  // The fix may bring a problem of its own, as when it leaves an input unread.
  for (Diagnostic problem : left->of_the_model) {
    const auto known = std::ranges::find(problems, problem.message, &Diagnostic::message);
    if (known != problems.end()) {
      known->fix = problem.fix;
    } else {
      problem.message += ", once it is rewritten";
      problems.push_back(std::move(problem));
    }
  }
  return problems;
}

void check_loaded(const io::Source& source, const Options& options, io::Survey& survey,
                  const target::Target* target, CheckResult& result) {
  Model& model = survey.loaded->model;
  if (model.graph->opset() > schema::newest_opset()) {
    result.warnings.push_back(fmt::format("opset {} is newer than {}, so its nodes are not checked",
                                          model.graph->opset(), schema::newest_opset()));
  }
  passes::declare_input_shapes(model, options);
  shape::infer(model);
  Model repaired = repaired_copy(model, result);
  shape::infer(repaired);
  append(result.problems, passes::find_invalid_nodes(repaired));
  const auto has_fix = [](const Diagnostic& problem) { return problem.fix.has_value(); };
  if (std::ranges::all_of(result.problems, has_fix)) try_to_run(repaired, result);
  append(result.problems, passes::find_stale_shapes(model));
  if (target != nullptr) {
    append(result.problems, find_target_problems(source, options, survey, *target));
  }
}

}  // namespace

CheckResult check_file(const io::Source& source, const Options& options) {
  const std::unique_ptr<target::Target> target = target::load_target_if_named(options.target);
  CheckResult result = {source.path};
  if (target) {
    result.runtime = target->runtime;
    if (target->is_untested) result.warnings.push_back(passes::untested_warning(*target));
  }
  io::Survey survey = io::survey_model(source);
  result.problems = std::move(survey.errors);
  if (!survey.loaded) return result;
  in_file(source.path, [&] { check_loaded(source, options, survey, target.get(), result); });
  return result;
}

}  // namespace onnx_rewrite
