#include <doctest/doctest.h>

#include <algorithm>

#include "passes/simplify/builtin_rules.h"
#include "pipeline/commands.h"
#include "rules/rule.h"

namespace onnx_rewrite {
namespace {

void run_examples(const passes::RuleFile& file, bool once) {
  for (const rules::Rule& rule : rules::parse_rules(file.text, std::string(file.name))) {
    INFO(rule.name);
    CHECK(rule.description.ends_with('.'));
    CHECK(rule.exactness.has_value());
    CHECK(std::ranges::count(rule.examples, true, &rules::Example::fires) > 0);
    CHECK(std::ranges::count(rule.examples, false, &rules::Example::fires) > 0);
  }
  for (const RuleTest& test : test_rules(file.text, std::string(file.name), once)) {
    INFO(test.place, ": ", test.rule);
    CHECK(test.failure == "");
  }
}

TEST_CASE("every built-in rule fires on its examples, rightly, and not on its near misses") {
  for (const passes::RuleFile& file : passes::builtin_rule_files()) run_examples(file, false);
}

TEST_CASE("so does every lowering, when it is applied once whatever a target refuses") {
  for (const passes::RuleFile& file : passes::builtin_lowering_files()) run_examples(file, true);
}

}  // namespace
}  // namespace onnx_rewrite
