#include <doctest/doctest.h>

#include <algorithm>

#include "ir/clone.h"
#include "passes/builtin_rules.h"
#include "passes/simplify.h"
#include "rewrite/rules/rule.h"
#include "verify/verifier.h"

namespace onnx_rewrite {
namespace {

Strings sorted_operators(const Model& model) {
  Strings operators;
  for (const Node* node : all_nodes(model)) operators.push_back(node->op_type);
  std::ranges::sort(operators);
  return operators;
}

void run_example(const rewrite::Rule& rule, const rewrite::Example& example,
                 const passes::Catalog& catalog) {
  INFO(rule.name, " at ", *example.location.file, ":", example.location.line);
  const Model original = rewrite::build_example(example);
  Model rewritten = clone(original);
  const passes::Simplified simplified = passes::simplify(rewritten, catalog);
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
}

TEST_CASE("every built-in rule fires on its examples, rightly, and not on its near misses") {
  passes::Catalog catalog;
  for (const passes::RuleFile& file : passes::builtin_rule_files()) {
    for (const rewrite::Rule& rule : rewrite::parse_rules(file.text, std::string(file.name))) {
      INFO(rule.name);
      CHECK_NOTHROW(rewrite::check_against_standard(rule));
      CHECK(rule.description.ends_with('.'));
      CHECK(std::ranges::count(rule.examples, true, &rewrite::Example::fires) > 0);
      CHECK(std::ranges::count(rule.examples, false, &rewrite::Example::fires) > 0);
      catalog.select({rule.name}, {});
      for (const rewrite::Example& example : rule.examples) {
        CHECK_NOTHROW(run_example(rule, example, catalog));
      }
    }
  }
}

}  // namespace
}  // namespace onnx_rewrite
