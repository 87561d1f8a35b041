#include "api/check.h"

#include <algorithm>

#include "api/input_shapes.h"
#include "api/problems.h"
#include "api/repair.h"
#include "api/target_fit.h"
#include "io/context.h"
#include "io/flaws.h"
#include "ir/clone.h"
#include "schema/schema.h"
#include "shape/infer.h"

namespace onnx_rewrite {
namespace {

using report::Problem;
using report::Problems;

void append(Problems& all, Problems more) {
  std::ranges::move(more, std::back_inserter(all));
}

/// The repairs speak of their node in their text.
Problem at_mentioned_node(const Model& model, Problem::Kind kind, const std::string& message) {
  Problem problem = {kind, message};
  size_t earliest = std::string::npos;
  for (const Node* node : all_nodes(model)) {
    const size_t position = message.find(describe(*node));
    if (position >= earliest) continue;
    earliest = position;
    problem = problem_at(*node, kind, message);
  }
  return problem;
}

/// What the repairs would mend, and what they would warn of.
Problems find_needed_repairs(const Model& model) {
  passes::Catalog catalog;
  add_repairs(catalog);
  const RewriteOptions options;
  RewriteResult result;
  Model copy = clone(model);
  Repairer repairer(options, catalog, [](const Model&) { return verify::Options(); }, result);
  repairer.repair(copy);

  Problems problems;
  for (const Problem& fault : repairer.faults()) {
    problems.push_back(at_mentioned_node(model, fault.kind, fault.message));
    problems.back().fix = fault.fix;
  }
  return problems;
}

Problems find_target_problems(const io::Source& source, const RewriteOptions& options,
                              io::Survey& survey, const target::Target& target) {
  Model& model = survey.loaded->model;
  const io::SaveOptions form = {
      survey.has_initializers ? io::ConstantForm::Initializers : io::ConstantForm::Nodes,
      survey.loaded->had_external_data};
  Problems problems = find_unmet_needs(model, target, form);
  std::vector<RefusedNode> refused = find_refused_nodes(model, target);
  const auto left = refused.empty() ? std::nullopt : rehearse(source, options);
  for (auto& [origin, problem] : refused) {
    if (left && !left->contains({problem.node, problem.op_type})) {
      problem.fix = "--target " + target.name;
    }
    problems.push_back(std::move(problem));
  }
  if (left && !left->empty()) suggest_static_shapes(source, options, model, problems);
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
  const Problems repairs = find_needed_repairs(model);
  Problems invalid = find_invalid_nodes(model);
  std::erase_if(invalid, [&](const Problem& problem) {
    return std::ranges::count(repairs, problem.node, &Problem::node) > 0;
  });
  append(result.problems, std::move(invalid));
  append(result.problems, repairs);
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
  io::in_file(source.path, [&] { check_loaded(source, as_rewrite, survey, fit.target(), result); });
  return result;
}

std::vector<std::string> target_names() {
  return target::builtin_target_names();
}

std::string target_text(const std::string& name) {
  return target::read_target(name);
}

}  // namespace onnx_rewrite
