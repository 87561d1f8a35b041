// Inference shares no code with the kernels, so what they compute is a check on every fact.

#include "shape/infer.h"

#include <doctest/doctest.h>

#include <cmath>
#include <map>
#include <random>

#include "eval/evaluator.h"
#include "io/model_file.h"
#include "ir/error.h"
#include "ops/convert.h"

namespace onnx_rewrite::shape {
namespace {

/// `body` computes y from the inputs, and from constants named for what they hold.
Model inferred(std::string_view inputs, std::string_view body, int opset = 18) {
  Model model = io::parse_model_text(fmt::format(
      R"(<ir_version: 10, opset_import: ["": {0}, "local": 1]> g ({1}) => (y)
      <int64 i0 = {{0}}, int64 i1 = {{1}}, int64 i2 = {{2}}, int64[1] l0 = {{0}},
       int64[1] l1 = {{1}}, int64[1] l2 = {{2}}, int64[1] l3 = {{3}}, int64[1] minus1 = {{-1}},
       int64[1] end = {{9223372036854775807}}, float f3 = {{3}}, float half = {{0.5}},
       float[4] scales = {{1, 1, 2, 1.5}}, int64[4] pads = {{1, 0, 2, -1}}, bool yes = {{1}}>
      {{ {2} }}
      <domain: "local", opset_import: ["": {0}]>
      Twice <axis> (a) => (b) {{ b = Concat <axis: int = @axis> (a, a) }})",
      opset, inputs, body));
  infer(model);
  return model;
}

/// Gives each symbol the value that it is first seen to have, and holds all facts to those.
class FactChecker {
 public:
  void check(const Value& value, const Tensor& tensor) {
    const Fact& fact = fact_of(&value);
    INFO(value.name, ": ", describe(fact), " is ", describe(tensor));
    // A value in a loop is seen once for each trip.
    std::erase_if(symbols_,
                  [&](const auto& entry) { return entry.first.second >> 32U == value.id(); });
    REQUIRE((fact.type == DataType::Undefined || fact.type == tensor.type()));
    if (fact.has_rank()) {
      REQUIRE(fact.rank() == tensor.rank());
      for (size_t axis = 0; axis < fact.dims->size(); ++axis) {
        REQUIRE(evaluate((*fact.dims)[axis], tensor.sizes()[axis]) == tensor.sizes()[axis]);
      }
    }
    if (fact.value) REQUIRE(identical(*fact.value, tensor));
    const std::vector<double> elements = ops::to_doubles(tensor);
    for (size_t index = 0; index < elements.size(); ++index) {
      const double element = elements[index];
      if (fact.range != Interval()) {
        REQUIRE(static_cast<double>(fact.range.low) <= element);
        REQUIRE(element <= static_cast<double>(fact.range.high));
      }
      if (!fact.contents) continue;
      const double scaled = element * static_cast<double>(fact.denominator);
      const auto claimed = evaluate(fact.contents->at(index), std::llround(scaled));
      REQUIRE(std::abs(static_cast<double>(claimed) - scaled) <= (fact.rounded ? 1e-3 : 0));
    }
  }

 private:
  int64_t evaluate(const Dim& dim, int64_t seen) {
    INFO(describe(dim), " is ", seen);
    REQUIRE((bounds(dim).low <= seen && seen <= bounds(dim).high));
    if (const Atom* atom = dim.as_atom(); atom != nullptr && atom->is_symbol()) {
      symbols_.try_emplace({atom->kind, atom->key}, seen);
    }
    const Dim result = substitute(dim, [&](const Atom& atom) -> std::optional<Dim> {
      const auto found = symbols_.find({atom.kind, atom.key});
      return found != symbols_.end() ? std::optional<Dim>(found->second) : std::nullopt;
    });
    return result.constant().value_or(seen);
  }

  std::map<std::pair<Atom::Kind, uint64_t>, int64_t> symbols_;
};

Tensor input_for(const Value& input, int64_t n, int64_t m) {
  Ints sizes;
  for (const Axis& axis : *input.declared.shape) {
    sizes.push_back(axis.size.value_or(axis.name == "N" ? n : m));
  }
  std::vector<double> elements(static_cast<size_t>(element_count(sizes)));
  for (size_t at = 0; at < elements.size(); ++at) {
    elements[at] = static_cast<double>((static_cast<int64_t>(at) + n) % 3);
  }
  return ops::convert(Tensor::of(sizes, elements), input.declared.element);
}

/// Facts speak only of runs that succeed. Returns how many did.
int check_facts(const Model& model) {
  int successes = 0;
  for (const int64_t n : {1, 2, 3, 4, 7, 12}) {
    for (const int64_t m : {1, 4, 5}) {
      std::vector<std::pair<const Value*, Tensor>> seen;
      eval::Evaluator evaluator(model);
      evaluator.observer = [&](const Value& value, const Datum& datum) {
        if (const auto* tensor = std::get_if<Tensor>(&datum)) seen.emplace_back(&value, *tensor);
      };
      Data inputs;
      for (const Value* input : model.graph->inputs()) inputs.emplace_back(input_for(*input, n, m));
      try {
        evaluator.run(inputs);
      } catch (const Error&) {
        continue;
      }
      INFO("N = ", n, ", M = ", m);
      FactChecker checker;
      for (const auto& [value, tensor] : seen) checker.check(*value, tensor);
      ++successes;
    }
  }
  return successes;
}

/// "int64[2]=N,?", with "?" for whatever doesn't follow from the inputs' sizes.
std::string summary(const Fact& fact) {
  const auto list = [](const Dims& dims) {
    std::string text;
    for (const Dim& dim : dims) {
      text += (text.empty() ? "" : ",") + (depends_only_on_inputs(dim) ? describe(dim) : "?");
    }
    return text;
  };
  return std::string(name_of(fact.type)) + (fact.dims ? "[" + list(*fact.dims) + "]" : "") +
         (fact.integers() != nullptr ? "=" + list(*fact.contents) : "");
}

struct Case {
  std::string_view inputs;
  std::string_view body;
  std::string_view expected;
  int opset = 18;
};

constexpr std::string_view kMatrix = "float[N,M] x";
constexpr std::string_view kImage = "float[1,2,N,M] x, float[2,2,3,3] w";

TEST_CASE("inferred facts are what the evaluator computes") {
  const std::vector<Case> cases = {
      {"float[N,1] x, float[M] z", "y = Add(x, z)", "float[N,M]"},
      {"float[N] x, float[M] z", "y = Less(x, z)", "bool[max(N,M)]"},
      {"float[N,M,4] x, float[4] z", "y = MatMul(x, z)", "float[N,M]"},
      {kMatrix, "y = Gemm <transA = 1> (x, x)", "float[M,M]"},
      {kMatrix, R"(y = Einsum <equation = "ij,kj->ki"> (x, x))", "float[N,N]"},
      {kMatrix, "y = Flatten <axis = 2> (x)", "float[N*M,1]"},
      {kMatrix, "t = Concat <axis = 0> (l0, minus1, l2) y = Reshape(x, t)",
       "float[N,floor(M/2),2]"},
      {kMatrix, "u = Unsqueeze(x, minus1) y = Squeeze(u)", "float"},
      {kMatrix, "u = Unsqueeze <axes = [0]> (x) y = Transpose(u)", "float[M,N,1]", 11},
      {kMatrix, "y = Pad(x, pads)", "float[N+3,M-1]"},
      {kMatrix, "s = Shape(x) y = Tile(x, s)", "float[N*N,M*M]"},
      {kMatrix, "s = Shape <start = -1> (x) y = Expand(half, s)", "float[M]"},
      {kMatrix, "z, y = Split <num_outputs = 2> (x)", "float[N-floor((N+1)/2),M]"},
      {kMatrix, "y = Slice(x, l1, end, l1, l2)", "float[N,floor(M/2)]"},
      {kMatrix, "y = Slice <starts = [0], ends = [3]> (x)", "float[min(N,3),M]", 9},
      {kMatrix, "y = ReduceSum <keepdims = 0> (x, minus1)", "float[N]"},
      {kMatrix, "y = ReduceMax <noop_with_empty_axes = 1> (x)", "float[N,M]"},
      {kMatrix, "z, y = TopK <axis = 0> (x, l1)", "int64[1,M]"},
      {kMatrix, "a = ArgMax(x) y = Gather <axis = 0> (x, a)", "float[1,M,M]"},
      {kMatrix, "y = NonZero(x)", "int64[2,?]"},
      {kMatrix, "y = local.Twice <axis = 1> (x)", "float[N,2*M]"},
      {kImage, "y = Conv <strides = [2, 1], pads = [1, 0, 1, 0]> (x, w)",
       "float[1,2,floor((N+1)/2),M-2]"},
      {kImage, R"(y = Conv <auto_pad = "", pads = [1, 1, 1, 1]> (x, w))", "float[1,2,N,M]"},
      {kImage, "y = ConvTranspose <strides = [2, 2], group = 2> (x, w)", "float[1,4,2*N+1,2*M+1]"},
      {kImage, "y = GlobalMaxPool(x)", "float[1,2,1,1]"},
      {kImage, "y = Resize(x, , scales)", "float[1,2,2*N,M+floor(M/2)]"},
      {kImage, "z = SpaceToDepth <blocksize = 2> (x) y = DepthToSpace <blocksize = 2> (z)",
       "float[1,2,2*floor(N/2),2*floor(M/2)]"},

      {kMatrix, "s = Shape(x) y = ReduceProd(s)", "int64[1]=N*M"},
      {kMatrix, "s = Shape(x) e = Equal(s, minus1) y = Where(e, l1, s)", "int64[2]=N,M"},
      {kMatrix, "s = Shape(x) e = Equal(s, l1) y = Where(e, l2, s)", "int64[2]"},
      {kMatrix, "s = Shape(x) d = Sub(s, l3) y = Div(d, l2)", "int64[2]"},
      {kMatrix, "s = Size(x) f = Cast <to = 1> (s) y = Cast <to = 7> (f)", "int64[]"},
      {kMatrix,
       "s = Shape(x) f = Cast <to = 1> (s) d = Div(f, f3) c = Ceil(d) y = Cast <to = 7> (c)",
       "int64[2]=floor((N+2)/3),floor((M+2)/3)"},
      {kMatrix, "s = Shape(x) f = Cast <to = 1> (s) d = Div(f, f3) y = Mul(d, f3)", "float[2]"},
      {kMatrix, "s = Size(x) r = Range(i0, s, i2) y = Less(r, i0)", "bool[floor((N*M+1)/2)]"},
      {"int64[2] k", "a = Gather(k, l1) y = Concat <axis = 0> (a, l3)", "int64[2]=?,3"},

      {"float[N,M] x, bool c",
       R"(y = If(c) <then_branch = a () => (p) { p = Concat <axis = 1> (x, x) },
                     else_branch = b () => (q) { q = Neg(x) }>)",
       "float[N,?]"},
      {kMatrix,
       R"(y = Loop(i2, yes, x) <body = b (int64 i, bool c, v) => (c, u) {
            u = Concat <axis = 0> (v, x) }>)",
       "float[?,M]"},
      {kMatrix,
       R"(y, z = Loop(i2, yes, x, x) <body = b (int64 i, bool c, v, w) => (c, p, q) {
            p = Neg(w) q = Concat <axis = 1> (w, w) }>)",
       "float[N,?]"},
      {"float[N,M] x, float[M] z",
       R"(y = Scan(z, x) <num_scan_inputs = 1, body = b (s, row) => (t) { t = Add(s, row) }>)",
       "float[M]"},
  };
  for (const Case& one : cases) {
    CAPTURE(one.body);
    const Model model = inferred(one.inputs, one.body, one.opset);
    CHECK(summary(fact_of(model.graph->outputs()[0])) == one.expected);
    CHECK(check_facts(model) > 0);
  }
}

/// Replaces each "(: a | b :)" by one of its alternatives.
std::string drawn_from(std::string text, std::mt19937& random) {
  for (size_t start = text.find("(:"); start != std::string::npos; start = text.find("(:")) {
    const size_t end = text.find(":)", start);
    Strings choices(1);
    for (const char c : text.substr(start + 2, end - start - 2)) {
      if (c == '|') {
        choices.emplace_back();
      } else {
        choices.back() += c;
      }
    }
    text.replace(start, end + 2 - start, choices[random() % choices.size()]);
  }
  return text;
}

TEST_CASE("facts hold for random parameters") {
  const std::string arithmetic = "(:Add|Sub|Mul|Div|Min|Max:)";
  const std::string sizes = fmt::format(
      R"(n = Shape <start = 2, end = 3> (x) m = Shape <start = 3> (x)
         k = Constant <value_ints = [(:-9|-3|-2|-1|1|2|3|5:)]> ()
         a = {0}((:n|m|k:), (:n|m|k:)) b = {0}((:a|a|k:), (:n|m|k|l2:)))",
      arithmetic);
  const std::vector<std::string> templates = {
      sizes + "c = Mod <fmod = (:0|1:)> (b, (:k|l3|m:)) y = (:Less|Equal|GreaterOrEqual:)(c, a)",
      sizes + "f = Cast <to = 1> (b) g = " + arithmetic +
          "(f, (:f3|half|f:)) h = (:Floor|Ceil|Neg|Abs|Relu:)(g) y = Cast <to = (:6|7|9:)> (h)",
      sizes + "y = Slice(x, (:a|b|k|l0|end:), (:a|b|k|n|end:), l2, (:l1|l1|l2|minus1|k:))",
      sizes +
          "t = Concat <axis = 0> ((:a|l0|l1|n:), (:minus1|b|m:), (:l0|l2|n|m:))"
          "y = Reshape <allowzero = (:0|1:)> (x, t)",
      sizes + "p = Squeeze(a) q = Squeeze(b) s = Squeeze(k) r = Range(p, q, s) t = " + arithmetic +
          "(r, (:k|n|r:)) y = (:Less|Equal:)(t, (:l0|minus1:))",
      sizes + "e = Slice(x, k, a, l3) y = Expand(e, (:a|b|l1|l0:))",
      R"(y = (:MaxPool|AveragePool:) <kernel_shape = [(:1|2|3:), 1], strides = [(:1|2|3:), 2],
         ceil_mode = (:0|1:), dilations = [(:1|1|2:), 1], (:pads = [0, 0, 0, 0]|pads = [1, 0, 1, 0]
         |pads = [0, 0, 1, 0]|auto_pad = "VALID"|auto_pad = "SAME_LOWER":)> (x))",
      R"(y = (:Conv|ConvTranspose:) <strides = [(:1|2|3:), 1], dilations = [(:1|2:), 1],
         (:pads = [2, 0, 0, 1]|auto_pad = "VALID"|auto_pad = "SAME_UPPER":)> (x, w))",
  };
  constexpr int kDraws = 150;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  for (const std::string& text : templates) {
    int successes = 0;
    for (int draw = 0; draw < kDraws; ++draw) {
      const std::string body = drawn_from(text, random);
      CAPTURE(body);
      successes += check_facts(inferred(kImage, body, 19));
    }
    CAPTURE(text);
    CHECK(successes > kDraws);
  }
}

TEST_CASE("an input that is concatenated onto may be empty") {
  const std::vector<std::pair<std::string_view, int64_t>> least_sizes = {
      {"y = Concat <axis = 1> (x, z)", 0},
      {"c = Cast <to = 1> (x) t = Transpose <perm = [1, 0]> (c) y = Concat <axis = 0> (t, z)", 0},
      {"g = Gather(x, i0) h = Gather(z, i0) y = Concat <axis = 0> (g, h)", 0},
      {"y = Concat <axis = 0> (x, z)", 1},
      {"r = Relu(x) y = Concat <axis = 1> (r, z)", 0},
  };
  for (const auto& [graph, least] : least_sizes) {
    const std::string body(graph);
    CAPTURE(body);
    const Model model = inferred("float[2,N] x, float[2,M] z", body);
    CHECK(bounds(fact_of(model.graph->inputs()[0]).dims->back()).low == least);
  }
}

TEST_CASE("after an unknown operator, a stored shape gives its rank and no more") {
  Model model = io::parse_model_text(R"(<ir_version: 10, opset_import: ["": 18, "vendor": 1]>
      g (float[2] x) => (y, z) <float[1,3] a, float b> {
        a, b = vendor.Op(x) y = Neg(a) z = Neg(b) })");
  infer(model);
  CHECK(summary(fact_of(model.graph->outputs()[0])) == "float[?,?]");
  CHECK(summary(fact_of(model.graph->outputs()[1])) == "float");
}

TEST_CASE("nothing is claimed of an invalid node") {
  for (const std::string_view body :
       {"y = Transpose <perm = [0, 0]> (x)", "y = Flatten <axis = 3> (x)", "y = Squeeze(x, l3)",
        "y = Gather <axis = -3> (x, i0)", "y = Concat <axis = 2> (x, x)", "y = ReduceSum(x, pads)",
        "y = Conv(x)", "y = MaxPool(x)", "y = Reshape(x)", "y = Expand(x)", "y = Cast(x)"}) {
    CAPTURE(body);
    CHECK_FALSE(fact_of(inferred(kMatrix, body).graph->outputs()[0]).has_rank());
  }
}

}  // namespace
}  // namespace onnx_rewrite::shape
