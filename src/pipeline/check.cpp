#include "pipeline/check.h"

#include <algorithm>

#include "passes/interface/input_shapes.h"
#include "api/problems.h"
#include "api/repair.h"
#include "passes/lower/target_fit.h"
#include "support/context.h"
#include "io/structural_errors.h"
#include "ir/clone.h"
#include "schema/schema.h"
#include "shape/infer.h"
#include "verify/guard.h"

namespace onnx_rewrite {
namespace {

using report::Problem;
using report::Problems;

void append(Problems& all, Problems more) {
  std::ranges::move(more, std::back_inserter(all));
}

/// Repairs and the verifier speak of their node in their text.
const Node* mentioned_node(const Model& model, const std::string& message) {
  const Node* found = nullptr;
  size_t earliest = std::string::npos;
  for (const Node* node : all_nodes(model)) {
    const size_t position = message.find(describe(*node));
    if (position >= earliest) continue;
    earliest = position;
    found = node;
  }
  return found;
}

/// What the repairs mend, and what they warn of.
Problems repair(const Model& original, Model& copy, Strings& warnings) {
  passes::Catalog catalog;
  add_repairs(catalog);
  const RewriteOptions options;
  RewriteResult unused;
  Repairer repairer(options, catalog, [](const Model&) { return verify::Options(); }, unused);
  Problems problems;
  try {
    repairer.repair(copy);
  } catch (const Error& beyond_repair) {
    problems.push_back({Problem::Kind::Shape, beyond_repair.what()});
  }
  append(problems, repairer.faults());
  std::ranges::copy(repairer.suggestions(), std::back_inserter(warnings));
  for (Problem& problem : problems) {
    const Node* node = mentioned_node(original, problem.message);
    if (node == nullptr) continue;
    const auto fix = problem.fix;
    problem = problem_at(*node, problem.kind, problem.message);
    problem.fix = fix;
  }
  return problems;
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
  const Node* node = mentioned_node(model, reason);
  if (node != nullptr && has_fixed_fate(*node)) {
    result.problems.push_back(problem_at(*node, Problem::Kind::Shape, reason));
  } else {
    result.warnings.push_back(reason);
  }
}

Problems find_target_problems(const io::Source& source, const RewriteOptions& options,
                              io::Survey& survey, const target::Target& target) {
  Model& model = survey.loaded->model;
  const auto constants =
      survey.has_initializers ? io::ConstantForm::Initializers : io::ConstantForm::Nodes;
  Problems problems = find_unmet_needs(
      model, target, {constants, survey.loaded->had_external_data, survey.has_bare_constants});
  std::vector<RefusedNode> refused = find_refused_nodes(model, target);
  if (problems.empty() && refused.empty()) return problems;

  const std::optional<RemainingRefusals> left = dry_run(source, options);
  for (auto& [origin, problem] : refused) {
    if (left) problem.fix = left->fix_for(problem, target_flag(target));
    problems.push_back(std::move(problem));
  }
  if (!left) return problems;
  // The fix may bring a problem of its own, as when it leaves an input unread.
  for (Problem problem : left->of_the_model) {
    const auto known = std::ranges::find(problems, problem.message, &Problem::message);
    if (known != problems.end()) {
      known->fix = problem.fix;
    } else {
      problem.message += ", once it is rewritten";
      problems.push_back(std::move(problem));
    }
  }
  return problems;
}

void check_loaded(const io::Source& source, const RewriteOptions& options, io::Survey& survey,
                  const target::Target* target, CheckResult& result) {
  Model& model = survey.loaded->model;
  if (model.graph->opset() > schema::newest_opset()) {
    result.warnings.push_back(fmt::format("opset {} is newer than {}, so its nodes are not checked",
                                          model.graph->opset(), schema::newest_opset()));
  }
  declare_input_shapes(model, options);
  shape::infer(model);
  append(result.problems, find_invalid_nodes(model));
  Model repaired = clone(model);
  append(result.problems, repair(model, repaired, result.warnings));
  const auto has_fix = [](const Problem& problem) { return problem.fix.has_value(); };
  if (std::ranges::all_of(result.problems, has_fix)) try_to_run(repaired, result);
  append(result.problems, find_stale_shapes(model));
  if (target != nullptr) {
    append(result.problems, find_target_problems(source, options, survey, *target));
  }
}

}  // namespace

CheckResult check_file(const io::Source& source, const CheckOptions& options) {
  const TargetFit fit(options.target);
  CheckResult result = {source.path};
  if (const target::Target* target = fit.target()) {
    result.runtime = target->runtime;
    if (target->is_untested) result.warnings.push_back(untested_warning(*target));
  }
  io::Survey survey = io::survey_model(source);
  for (const io::Flaw& flaw : survey.flaws) {
    result.problems.push_back({Problem::Kind::Structure, flaw.message, flaw.node, flaw.op_type});
    if (flaw.is_mended_by_saving) result.problems.back().fix = "";
  }
  if (!survey.loaded) return result;
  const RewriteOptions as_rewrite = {
      .target = options.target, .input_shapes = options.input_shapes, .dims = options.dims};
  in_file(source.path, [&] { check_loaded(source, as_rewrite, survey, fit.target(), result); });
  return result;
}

std::vector<std::string> target_names() {
  return target::builtin_target_names();
}

std::string target_text(const std::string& name) {
  return target::read_target(name);
}

}  // namespace onnx_rewrite
