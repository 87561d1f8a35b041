// The rule parser, the matcher and the driver, through rules written for the purpose.

#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include "io/model_file.h"
#include "ir/error.h"
#include "ir/order.h"
#include "passes/simplify/simplify.h"
#include "rules/rule.h"

namespace onnx_rewrite::rewrite {
namespace {

using doctest::Contains;
using rules::parse_rules;
using rules::Rule;

void load(std::string_view text) {
  for (const Rule& rule : parse_rules(text, "my.rules")) check_against_standard(rule);
}

struct Result {
  std::string operators;
  Strings warnings;
};

Result simplified(std::string_view graph, const passes::Catalog& catalog, int opset = 17,
                  const passes::SimplifyOptions& options = {}) {
  Model model = io::parse_model_text(
      fmt::format(R"(<ir_version: 10, opset_import: ["": {}]> g {})", opset, graph));
  Strings warnings = passes::simplify(model, catalog, options).warnings;
  Strings operators;
  for (const Node* node : topological_order(*model.graph)) operators.push_back(node->op_type);
  return {fmt::format("{}", fmt::join(operators, " ")), std::move(warnings)};
}

passes::Catalog only(const std::string& rules) {
  const std::string text = "format 1\n" + rules;
  Strings names;
  for (const Rule& rule : parse_rules(text, "my.rules")) names.push_back(rule.name);
  passes::Catalog catalog;
  catalog.add_rules(text, "my.rules");
  catalog.select(names, {});
  return catalog;
}

TEST_CASE("a mistake in a rule is reported with its file, line and column") {
  const std::vector<std::pair<std::string, const char*>> mistakes = {
      {"rule r: Neg(x => x", R"x(2:15: expected "," or ")", but found "=>")x"},
      {"rule r: Neg(x) =>", "2:18: expected an expression, but found the end of the file"},
      {"rule r:\n  Neg(x)\n  => z", R"(4:6: "z" is not bound)"},
      {"rule r: x => x", "2:9: a rule's pattern must start with an operator"},
      {"rule r: Nag(x) => x", R"(2:9: ONNX has no operator "Nag")"},
      {"rule r: Neg(x) => Abs<axis=1>(x)", R"(2:28: Abs has no attribute "axis")"},
      {"rule r: Neg(x) if size(x) => x", R"(2:19: there is no function "size")"},
      {"rule r: Neg(x) if rank(x, x) => x", R"(2:19: "rank" takes 1 argument)"},
      {"rule r: Neg(@half) => 1", "2:14: expected the name of a pattern defined above"},
      {"rule r: Pad<mode=\"edge>(x) => x", "2:18: this text has no closing quote"},
      {"rule r: Neg(x) => x;", R"(2:20: unexpected ";")"},
      {"rule r: Neg(x) \xE2\x87\x92 x", "2:16: unexpected byte 0xe2"},
      {"rule r: Neg(x) => 99999999999999999999", "2:19: expected a whole number"},
      {"rule r: Neg(x) => 1e999", "2:19: expected a number"},
      {"rule if: Neg(x) => x", "2:6: expected the rule's name"},
  };
  for (const auto& [text, message] : mistakes) {
    const std::string expected = std::string("my.rules:") + message;
    CHECK_THROWS_WITH_AS(load("format 1\n" + text), Contains(expected.c_str()), Error);
  }
  CHECK_THROWS_WITH(load(""), Contains(R"(my.rules:1:1: expected "format 2")"));
  CHECK_THROWS_WITH(load("format 3"), "my.rules:1:8: this release reads formats 1 to 2, not 3");
  CHECK_THROWS_WITH(load("format 1 rule r: Neg(x) => " + std::string(100'000, '(')),
                    Contains("nested too deeply"));
  CHECK_THROWS_WITH(
      simplified("(float[2] x) => (y) { y = Neg(x) }", only("rule r: Neg(x)\n if rank(x) => x")),
      Contains("my.rules:3:5: expected a condition"));
}

TEST_CASE("a rule file may come from any editor") {
  for (const std::string_view start : {"", "\xEF\xBB\xBF"}) {
    for (const std::string_view newline : {"\n", "\r\n", "\r"}) {
      const std::string text = fmt::format(
          "{0}format 1{1}{1}# Caf\xC3\xA9. More.{1}rule\tr:{1}\tNeg(Neg(x)) # note{1}\t=> x", start,
          newline);
      const std::vector<Rule> rules = parse_rules(text, "my.rules");
      REQUIRE(rules.size() == 1);
      CHECK(rules[0].description == "Caf\xC3\xA9.");
      CHECK_THROWS_WITH(load(text + "y"), Contains("my.rules:6:5:"));
    }
  }
}

TEST_CASE("the engine keeps a careless rule from doing harm") {
  struct Case {
    std::string rule;
    std::string_view graph;
    std::string_view expected;
    int opset = 17;
  };
  const std::string drop_zero = "Add(x, 0) => Abs(x)";
  const std::string fuse = "Neg(Relu(x)) => Abs(x)";
  const std::string squeeze = "Squeeze<axes=[0]>(x) => ReduceMax<axes=[0], keepdims=0>(x)";
  const std::string normalize = "BatchNormalization(x, a, b, c, d) => Neg(x)";
  const std::string_view halves = "(float16[2] x) => (y) { y = Neg(x) }";
  const std::vector<Case> cases = {
      {drop_zero, "(float[N] x) => (y) <float[1] k = {0}> { y = Add(k, x) }", "Abs"},
      {drop_zero, "(float[N] x) => (y) <float[2] k = {0, 0}> { y = Add(k, x) }", "Add"},
      {"Add(x, (0 or 1)) => Abs(x)",
       "(float[N] x) => (y) <float[1,1] k = {0}> { s = Squeeze(x) y = Add(k, s) }", "Squeeze Add"},
      {fuse, "(float[2] x) => (y) { r = Relu(x) y = Neg(r) }", "Abs"},
      {fuse, "(float[2] x) => (y, r) { r = Relu(x) y = Neg(r) }", "Relu Neg"},
      {"Neg(shared Relu(x)) => Abs(x)", "(float[2] x) => (y, r) { r = Relu(x) y = Neg(r) }",
       "Relu Abs"},
      {"Add(x, x) => Abs(x)", "(float[2] x, float[2] z) => (y) { y = Add(x, z) }", "Add"},
      {"Elu(x) => Abs(x)", "(float[2] x) => (y) { y = Elu <alpha = 1.0> (x) }", "Abs"},
      {"Elu(x) => Abs(x)", "(float[2] x) => (y) { y = Elu <alpha = 2.0> (x) }", "Elu"},
      {"Neg(x) => Transpose(x)", "(float[N,M] x) => (y) { y = Neg(x) }", "Neg"},
      {"Neg(x) => Cast<to=7>(x)", "(float[2] x) => (y) { y = Neg(x) }", "Neg"},
      {"Neg(x) => Erf(x)", "(float[2] x) => (y) { y = Neg(x) }", "Neg", 8},
      {"Neg(x) => Sigmoid(x)", "(int64[2] x) => (y) { y = Neg(x) }", "Neg"},
      {"Neg(x) if not shape(x)[0] == 1 => x", "(float[N] x) => (y) { y = Neg(x) }", "Neg"},
      {squeeze, "(float[1,2] x) => (y) { y = Squeeze <axes = [0]> (x) }", "ReduceMax", 11},
      {squeeze, "(float[1,2] x) => (y) <int64[1] a = {0}> { y = Squeeze(x, a) }", "ReduceMax", 18},
      {squeeze, "(float[1,2] x, int64[1] a) => (y) { y = Squeeze(x, a) }", "Squeeze", 18},
      {"Neg(x) => Mul(x, Mul(Expand(Cast<to=10>(0.1), [2]), 0.1))", halves, "Mul"},
      {"Neg(x) => Mul(x, Mul(Expand(Cast<to=10>(0.001), [2]), 0.001))", halves, "Neg"},
      {"Neg(x) => Mul(x, Mul(Expand(Cast<to=10>(1000.0), [2]), 1000))", halves, "Neg"},
      {normalize, "(float[2,2] x, float[2] k) => (y) { y = BatchNormalization(x, k, k, k, k) }",
       "Neg", 9},
      {normalize,
       "(float[2,2] x, float[2] k) => (y) { y, a, b, c, d = BatchNormalization(x, k, k, k, k) }",
       "BatchNormalization", 9},
  };
  for (const Case& one : cases) {
    INFO(one.rule, " on ", one.graph);
    CHECK(simplified(one.graph, only("rule r: " + one.rule), one.opset).operators == one.expected);
  }
}

TEST_CASE("rules that never settle are stopped and named") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"rule there: Neg(x) => Abs(x) rule back: Abs(x) => Neg(x) rule idle: Sin(x) => x",
       "back, there"},
      {"rule doubles: Neg(x) => Neg(Neg(x))", "doubles"},
  };
  for (const auto& [rules, names] : cases) {
    const Result result = simplified("(float[2] x) => (y) { y = Neg(x) }", only(rules));
    CHECK(result.warnings == Strings{"these rewrites never settle, and were stopped: " + names});
  }
}

TEST_CASE("a rule that travels along a long chain is not taken for one that never settles") {
  std::string chain = "v0 = Neg(x)";
  for (int at = 1; at <= 300; ++at) chain += fmt::format(" v{} = Sin(v{})", at, at - 1);
  const std::string graph = "(float[2] x) => (y) { " + chain + " y = Tan(v300) }";
  const Result down = simplified(graph, only("rule r: Sin(Neg(x)) => Neg(Sin(x))"));
  CHECK(down.warnings.empty());
  CHECK(down.operators.ends_with("Sin Neg Tan"));
  const Result up = simplified(graph, only("rule r: Tan(Sin(x)) => Sin(Tan(x))"));
  CHECK(up.warnings.empty());
  CHECK(up.operators.starts_with("Neg Tan Sin"));
}

TEST_CASE("folding keeps to the size budget") {
  const auto filled = [](int count) {
    return fmt::format("() => (y) <int64[1] n = {{{}}}> {{ y = ConstantOfShape(n) }}", count);
  };
  const passes::Catalog catalog;
  CHECK(simplified(filled(200), catalog).operators.empty());
  CHECK(simplified(filled(2000), catalog).operators == "ConstantOfShape");
  CHECK(simplified(filled(2000), catalog, 17, {.max_fold_growth = 9000}).operators.empty());

  const passes::Catalog tiling = only("rule r: Add(x, const k) => Add(x, Expand(k, shape(x)))");
  const Result result =
      simplified("(float[2000] x) => (y) <float k = {2}> { y = Add(x, k) }", tiling);
  CHECK(result.operators == "Add");
  CHECK(result.warnings.empty());
}

}  // namespace
}  // namespace onnx_rewrite::rewrite
