// Builds the graph of each example of a rule, and simplifies it with that rule alone. A `stays`
// must be left as it is. A `fires` must become the operators that it lists and pass verification,
// bit for bit if the rule says that it is exact.

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/clone.h"
#include "passes/simplify/simplify.h"
#include "pipeline/commands.h"
#include "rules/rule.h"
#include "verify/free_run.h"
#include "verify/verifier.h"

namespace onnx_rewrite {
namespace {

std::string listed(Strings operators) {
  std::ranges::sort(operators);
  return operators.empty() ? "nothing" : fmt::format("{}", fmt::join(operators, ", "));
}

std::string difference_in_bits(const Model& original, const Model& rewritten) {
  const Data inputs = verify::seeded_inputs(original, {}, 0);
  return verify::compare(verify::run_alone(original, inputs, 0).front(),
                         verify::run_alone(rewritten, inputs, 0).front(), verify::Strictness::Local,
                         {0.0, 0.0})
      .difference;
}

/// Empty if the example holds.
std::string failure_of(const rules::Example& example, const rewrite::Rewrite& rule, bool once) {
  const Model original = rules::build_example(example);
  Model rewritten = clone(original);
  rewrite::Rewriter rewriter(rewritten, {.max_edits = once ? 1 : rewrite::Options().max_edits});
  std::string refusal = "its pattern does not match";
  const auto note_refusal = [&](const rewrite::Attempt& attempt) { refusal = attempt.reason; };
  const Strings warnings = rewrite::run_to_fixed_point(
      rewriter, std::array{&rule}, shape::with_empty_axes(rewritten, {}), note_refusal);
  if (!warnings.empty()) return "it never stops firing";
  if (!example.fires) return rewriter.journal().empty() ? "" : "it fires, but should stay";
  if (rewriter.journal().empty()) return "it does not fire: " + refusal;

  Strings left;
  for (const Node* node : all_nodes(rewritten)) left.push_back(operator_of(*node));
  if (listed(left) != listed(example.result)) {
    return fmt::format("it leaves {}, not {}", listed(left), listed(example.result));
  }
  if (!rule.is_verifiable) return {};
  verify::Findings found = verify::Verifier(original, {}).check(rewritten, rewriter.journal());
  // That check stops if the example runs with unequal axes of one name, which it rules out itself.
  if (!found.broken_names.empty()) found.report = verify::verify_outputs(original, rewritten, {});
  if (found.fault) return "it is wrong " + found.fault->description;
  if (!found.report.reasons.empty()) {
    const bool is_wrong = found.report.verdict == verify::Verdict::Failed;
    return (is_wrong ? "it is wrong " : "it cannot be verified: ") + found.report.reasons.front();
  }
  if (rule.exactness != rewrite::Exactness::Exact) return {};
  const std::string difference = difference_in_bits(original, rewritten);
  return difference.empty() ? "" : "it is not exact: " + difference;
}

}  // namespace

std::vector<RuleTest> test_rules(std::string_view text, const std::string& file, bool once) {
  const auto place_of = [&](const rules::Location& at) {
    return fmt::format("{}:{}", file, at.line);
  };
  std::vector<RuleTest> tests;
  for (const rules::Rule& rule : rules::parse_rules(text, file)) {
    rules::check_against_standard(rule);
    if (rule.examples.empty()) tests.push_back({rule.name, place_of(rule.location), "", false});
    const rewrite::Rewrite rewrite = rules::as_rewrite(rule);
    for (const rules::Example& example : rule.examples) {
      tests.push_back({rule.name, place_of(example.location), failure_of(example, rewrite, once)});
    }
  }
  return tests;
}

}  // namespace onnx_rewrite
