#include <doctest/doctest.h>

#include <algorithm>

#include "ir/clone.h"
#include "passes/simplify/builtin_rules.h"
#include "passes/simplify/simplify.h"
#include "rules/rule.h"
#include "verify/lock_step.h"
#include "verify/verifier.h"

namespace onnx_rewrite {
namespace {

Strings sorted_operators(const Model& model) {
  Strings operators;
  for (const Node* node : all_nodes(model)) operators.push_back(node->op_type);
  std::ranges::sort(operators);
  return operators;
}

void expect_same_bits(const Model& original, const Model& rewritten) {
  const Data inputs = verify::seeded_inputs(original, {}, 0);
  const Data expected = verify::run_alone(original, inputs, 0);
  const Data actual = verify::run_alone(rewritten, inputs, 0);
  const verify::Tolerance none = {0.0, 0.0};
  for (size_t index = 0; index < expected.size(); ++index) {
    CHECK(verify::compare(expected[index], actual[index], verify::Strictness::Local, none)
              .difference == "");
  }
}

void run_example(const rules::Rule& rule, const rules::Example& example,
                 const passes::Catalog& catalog, const passes::SimplifyOptions& options) {
  INFO(rule.name, " at ", *example.location.file, ":", example.location.line);
  const Model original = rules::build_example(example);
  Model rewritten = clone(original);
  const passes::Simplified simplified = passes::simplify(rewritten, catalog, options);
  CHECK(simplified.warnings.empty());
  CHECK(simplified.journal.empty() != example.fires);
  if (!example.fires) return;

  Strings expected = example.result;
  std::ranges::sort(expected);
  CHECK(sorted_operators(rewritten) == expected);
  const verify::Findings findings =
      verify::Verifier(original, {}).check(rewritten, simplified.journal);
  INFO((findings.fault ? findings.fault->description : std::string()));
  CHECK(findings.report.verdict == verify::Verdict::Verified);
  if (rule.exactness == rewrite::Exactness::Exact) expect_same_bits(original, rewritten);
}

void run_examples(const passes::RuleFile& file, passes::Catalog& catalog,
                  const passes::SimplifyOptions& options) {
  for (const rules::Rule& rule : rules::parse_rules(file.text, std::string(file.name))) {
    INFO(rule.name);
    CHECK_NOTHROW(rules::check_against_standard(rule));
    CHECK(rule.description.ends_with('.'));
    CHECK(rule.exactness.has_value());
    CHECK(std::ranges::count(rule.examples, true, &rules::Example::fires) > 0);
    CHECK(std::ranges::count(rule.examples, false, &rules::Example::fires) > 0);
    catalog.select({rule.name}, {});
    for (const rules::Example& example : rule.examples) {
      CHECK_NOTHROW(run_example(rule, example, catalog, options));
    }
  }
}

TEST_CASE("every built-in rule fires on its examples, rightly, and not on its near misses") {
  passes::Catalog catalog;
  for (const passes::RuleFile& file : passes::builtin_rule_files()) run_examples(file, catalog, {});
}

TEST_CASE("so does every lowering, when it is applied once whatever a target refuses") {
  passes::Catalog catalog;
  for (const passes::RuleFile& file : passes::builtin_lowering_files()) {
    catalog.add_rules(file.text, std::string(file.name));
    run_examples(file, catalog, {.max_edits = 1});
  }
}

}  // namespace
}  // namespace onnx_rewrite
