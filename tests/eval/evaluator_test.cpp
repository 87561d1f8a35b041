#include "eval/evaluator.h"

#include <doctest/doctest.h>

#include "eval/support.h"
#include "io/model_file.h"
#include "ir/error.h"
#include "ir/tensor_cap.h"
#include "ops/convert.h"
#include "schema/catalog.h"

namespace onnx_rewrite::eval {
namespace {

using doctest::Contains;

Model parse(std::string_view text, int opset = 21) {
  return io::parse_model_text(
      fmt::format(R"(<ir_version: 10, opset_import: ["": {}, "local": 1]> {})", opset, text));
}

Ints ints(const Datum& datum) {
  return ops::to_ints(std::get<Tensor>(datum));
}

Tensor number(int64_t value) {
  return Tensor::scalar(value);
}

/// A table whose elements are their own positions, and which counts how it is read.
class CountingTable : public TensorSource {
 public:
  static constexpr int64_t kRows = 1000;
  static constexpr int64_t kColumns = 4;

  Bytes load() const override {
    ++loads;
    const auto elements = std::make_shared<Ints>(kRows * kColumns);
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(*elements));
    fill(0, bytes);
    return {elements, bytes.data()};
  }
  void read(size_t offset, std::span<std::byte> into) const override { fill(offset, into); }
  bool reads_parts() const override { return true; }

  mutable int loads = 0;

 private:
  static void fill(size_t offset, std::span<std::byte> into) {
    auto* elements = reinterpret_cast<size_t*>(into.data());
    for (size_t at = 0; at < into.size() / 8; ++at) elements[at] = (offset / 8) + at;
  }
};

constexpr std::string_view kSumLoop = R"(
  g (int64 n, int64 step) => (int64 total, int64[?,1] partial) <int64 zero = {0}> {
    total, partial = Loop(n, , zero) <body = b (int64 i, bool go, int64 sum)
        => (bool again, int64 next, int64[1] seen) <int64[1] axis = {0}> {
      again = Identity(go)
      next = Add(sum, step)
      seen = Unsqueeze(next, axis)
    }>
  })";

TEST_CASE("a loop carries values, reads outer ones and stacks its scan outputs") {
  const Model model = parse(kSumLoop);
  const Data outputs = Evaluator(model).run({number(3), number(5)});
  CHECK(ints(outputs[0]) == Ints{15});
  CHECK(ints(outputs[1]) == Ints{5, 10, 15});
  CHECK(std::get<Tensor>(outputs[1]).sizes() == Ints{3, 1});
}

TEST_CASE("a loop without a trip gives its initial values and empty scan outputs") {
  const Model model = parse(kSumLoop);
  const Data outputs = Evaluator(model).run({number(0), number(5)});
  CHECK(ints(outputs[0]) == Ints{0});
  CHECK(describe(std::get<Tensor>(outputs[1])) == "int64[0,1]");
}

TEST_CASE("a loop may make exactly as many trips as the limit allows") {
  const Model model = parse(kSumLoop);
  Evaluator evaluator(model, {.max_loop_trips = 10});
  CHECK(ints(evaluator.run({number(10), number(1)})[0]) == Ints{10});
  CHECK_THROWS_WITH_AS(evaluator.run({number(11), number(1)}),
                       Contains("(Loop): it did not end within the limit of 10"), Unsupported);
}

TEST_CASE("nested loops share one limit") {
  const Model model = parse(R"(
    g (int64 n) => (int64 y) {
      y = Loop(n, , n) <body = outer (int64 i, bool go, int64 a) => (bool go, int64 b) {
        b = Loop(n, , a) <body = inner (int64 j, bool on, int64 c) => (bool on, int64 d) {
          d = Add(c, n)
        }>
      }>
    })");
  Evaluator evaluator(model, {.max_loop_trips = 50});
  CHECK(ints(evaluator.run({number(3)})[0]) == Ints{30});
  CHECK_THROWS_AS(evaluator.run({number(10)}), Unsupported);
}

TEST_CASE("a loop whose state keeps doubling ends in an error") {
  const Model model = parse(R"(
    g (int64[?] x) => (int64[?] y) {
      y = Loop("", "", x) <body = b (int64 i, bool go, int64[?] a) => (bool go, int64[?] twice) {
        twice = Concat <axis = 0> (a, a)
      }>
    })");
  CHECK_THROWS_WITH_AS(Evaluator(model, {.max_loop_bytes = 1 << 20}).run({Tensor::list(Ints{1})}),
                       Contains("(Loop): its results grew past the limit of 1 MiB"), Unsupported);
}

TEST_CASE("only the chosen branch runs, and its errors name both nodes") {
  const Model model = parse(R"(
    g (bool c, int64[2] x, int64 i) => (int64 y) {
      y = If(c) <then_branch = t () => (int64 picked) { picked = Gather(x, i) },
                 else_branch = e () => (int64 same) { same = Identity(i) }>
    })");
  const auto run = [&](bool condition) {
    return Evaluator(model).run({Tensor::scalar(condition), Tensor::list(Ints{4, 5}), number(7)});
  };
  CHECK(ints(run(false)[0]) == Ints{7});
  CHECK_THROWS_WITH(run(true), R"(node producing "y" (If): node producing "picked" (Gather): )"
                               "index 7 is out of range for size 2");
}

TEST_CASE("a value may be a loop's input, be captured by its body and be an output twice") {
  const Model model = parse(R"(
    g (int64 x) => (int64 y, int64 y) {
      n = Add(x, x)
      y = Loop(n, , n) <body = b (int64 i, bool go, int64 a) => (bool go, int64 c) {
        c = Add(a, n)
      }>
    })");
  const Data outputs = Evaluator(model).run({number(1)});
  CHECK(ints(outputs[0]) == Ints{6});
  CHECK(ints(outputs[1]) == Ints{6});
}

TEST_CASE("Scan follows its axes and directions") {
  const Model model = parse(R"(
    g (int64[2] start, int64[2,3] x) => (int64[2] total, int64[2,3] sums) {
      total, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [-1],
          scan_input_directions = [1], scan_output_axes = [1], scan_output_directions = [1],
          body = b (int64[2] sum, int64[2] item) => (int64[2] next, int64[2] copy) {
        next = Add(sum, item)
        copy = Identity(next)
      }>
    })");
  const Data outputs = Evaluator(model).run(
      {Tensor::list(Ints{0, 0}), Tensor::of<int64_t>({2, 3}, {1, 2, 3, 10, 20, 30})});
  CHECK(ints(outputs[0]) == Ints{6, 60});
  CHECK(ints(outputs[1]) == Ints{6, 5, 3, 60, 50, 30});
}

TEST_CASE("the first Scan pads the samples that are shorter") {
  const Model model = parse(R"(
    g (int64[2] lengths, int64[2] start, int64[2,3] x) => (int64[2] total, int64[2,3] sums) {
      total, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
          body = b (int64 sum, int64 item) => (int64 next, int64 copy) {
        next = Add(sum, item)
        copy = Identity(next)
      }>
    })",
                            8);
  const Data outputs = Evaluator(model).run({Tensor::list(Ints{3, 2}), Tensor::list(Ints{0, 0}),
                                             Tensor::of<int64_t>({2, 3}, {1, 2, 3, 10, 20, 30})});
  CHECK(ints(outputs[0]) == Ints{6, 30});
  CHECK(ints(outputs[1]) == Ints{3, 5, 6, 20, 30, 0});
}

TEST_CASE("each call of a function sees its own attributes, or the defaults") {
  const Model model = parse(R"(
    g (int64 x) => (int64 a, int64 b, int64 c) {
      a = local.Shift <by = 10> (x)
      b = local.Shift(x)
      c = local.Twice <amount = 100> (x)
    }
    <domain: "local", opset_import: ["": 21]>
    Shift <by: int = 1> (x) => (y) {
      k = Constant <value_int: int = @by> ()
      y = Add(x, k)
    }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Twice <amount> (x) => (y) {
      once = local.Shift <by: int = @amount> (x)
      y = local.Shift <by: int = @amount> (once)
    })");
  const Data outputs = Evaluator(model).run({number(5)});
  CHECK(ints(outputs[0]) == Ints{15});
  CHECK(ints(outputs[1]) == Ints{6});
  CHECK(ints(outputs[2]) == Ints{205});
}

TEST_CASE("a function that calls itself is refused") {
  Model model = parse(R"(
    g (int64 x) => (int64 y) { y = local.Again(x) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Again (x) => (y) { y = local.Other(x) })");
  model.functions[0].body->nodes()[0]->op_type = "Again";
  CHECK_THROWS_WITH_AS(Evaluator(model).run({number(1)}), Contains("nested too deeply"),
                       Unsupported);
}

TEST_CASE("a long chain of nodes does not exhaust the stack") {
  const Model model({{"", 21}});
  Graph& graph = *model.graph;
  Value* last = &graph.add_input("x", {});
  for (int link = 0; link < 100'000; ++link) {
    last = &graph.add_result(graph.add_node("Identity", {last}));
  }
  graph.add_output(*last, {"y"});
  CHECK(ints(Evaluator(model).run({number(3)})[0]) == Ints{3});
}

TEST_CASE("a value is freed after its last use") {
  const Model model = parse("g (int64 x) => (int64 z) { y = Neg(x) \n z = Neg(y) }");
  auto element = std::make_shared<int64_t>(4);
  const std::weak_ptr<int64_t> watch = element;
  Data inputs = {Tensor::resident(DataType::Int64, {},
                                  {element, reinterpret_cast<std::byte*>(element.get())})};
  element.reset();
  std::map<std::string, bool> freed_at;
  Evaluator evaluator(model);
  evaluator.observer = [&](const Value& value, const Datum&) {
    freed_at[value.name] = watch.expired();
  };
  evaluator.run(std::move(inputs));
  CHECK_FALSE(freed_at.at("x"));
  CHECK(freed_at.at("z"));
}

TEST_CASE("views, Gather and Transpose leave a deferred table where it is") {
  const Model model = parse(R"(
    g (int64[1000,4] table, int64[?] rows) => (int64[?,2] picked, int64[2] sizes)
        <int64[2] target = {-1, 2}> {
      pairs = Reshape(table, target)
      sizes = Shape(pairs)
      picked = Gather(pairs, rows)
    })");
  const auto source = std::make_shared<CountingTable>();
  const Tensor table =
      Tensor::deferred(DataType::Int64, {CountingTable::kRows, CountingTable::kColumns}, source);
  const Data outputs = Evaluator(model).run({table, Tensor::list(Ints{3, -1})});
  CHECK(ints(outputs[0]) == Ints{6, 7, 3998, 3999});
  CHECK(ints(outputs[1]) == Ints{2000, 2});
  CHECK(source->loads == 0);

  const Model transposing = parse("g (int64[1000,4] x) => (int64[4,1000] y) { y = Transpose(x) }");
  CHECK(ints(run_operator(*transposing.graph->nodes()[0], Data{table})[0])[1] == 4);
  CHECK(source->loads == 0);

  const Model negating = parse("g (int64[1000,4] x) => (int64[1000,4] y) { y = Neg(x) }");
  CHECK(ints(run_operator(*negating.graph->nodes()[0], Data{table})[0])[1] == -1);
  CHECK(source->loads == 1);
}

TEST_CASE("an input that is not given takes its default") {
  const Model model =
      parse("g (int64 x, int64 k = {2}) => (int64 y) <int64 c = {0}> { y = Sum(x, k, c) }");
  CHECK(ints(Evaluator(model).run({number(1), Nothing{}})[0]) == Ints{3});
  CHECK(ints(Evaluator(model).run({number(1), number(5)})[0]) == Ints{6});
}

TEST_CASE("every operator that can be expanded has a kernel, which checks the expansion") {
  const std::vector<OperatorSupport> support = operator_support();
  int expandable = 0;
  for (const schema::OperatorVersion& version : schema::catalog()) {
    if (!version.has_body) continue;
    ++expandable;
    CAPTURE(version.op_type);
    CHECK(std::ranges::any_of(support, [&](const OperatorSupport& known) {
      return known.domain == version.domain && known.op_type == version.op_type &&
             known.means == OperatorSupport::Means::Kernel;
    }));
  }
  CHECK(expandable > 50);
}

TEST_CASE("a tensor past the limit is told apart from an operator that is not implemented") {
  const Model model = parse("g (int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }");
  const Limits limits = {.max_tensor_bytes = 4000};
  const Node& node = *model.graph->nodes()[0];
  const Data fitting = {Tensor::list<int64_t>({1000})};
  const Data too_many = {Tensor::list<int64_t>({1001})};
  CHECK_NOTHROW(run_operator(node, fitting, limits));
  CHECK_THROWS_AS(run_operator(node, too_many, limits), LimitExceeded);
  CHECK_THROWS_WITH_AS(Evaluator(model, limits).run(too_many), Contains("(ConstantOfShape)"),
                       LimitExceeded);
  CHECK_NOTHROW(run_operator(node, too_many));
}

TEST_CASE("an unknown operator is refused by name") {
  const Model model = parse("g (int64 x) => (int64 y) { y = local.Mystery(x) }");
  CHECK_THROWS_WITH_AS(Evaluator(model).run({number(1)}), Contains("(local.Mystery)"), Unsupported);
}

TEST_CASE("purity looks into bodies and functions") {
  const auto first_is_pure = [](std::string_view nodes) {
    const Model model = parse(fmt::format(R"(
      g (float x, bool c) => (float y) <bool no = {{0}}, float half = {{0.5}}> {{ {} }}
      <domain: "local", opset_import: ["": 21]> Noise (x) => (y) {{ y = RandomUniformLike(x) }}
      <domain: "local", opset_import: ["": 21]> Calm (x) => (y) {{ y = Relu(x) }})",
                                          nodes));
    return is_pure(*model.graph->nodes()[0], model);
  };
  CHECK(first_is_pure("y = Relu(x)"));
  CHECK(first_is_pure("y = local.Calm(x)"));
  CHECK(first_is_pure("y = Dropout(x, half)"));
  CHECK(first_is_pure("y = Dropout(x, half, no)"));
  CHECK_FALSE(first_is_pure("y = Dropout(x, half, c)"));
  CHECK_FALSE(first_is_pure("y = Bernoulli(x)"));
  CHECK_FALSE(first_is_pure("y = local.Noise(x)"));
  CHECK_FALSE(first_is_pure("y = local.Mystery(x)"));
  CHECK_FALSE(first_is_pure(R"(y = If(c) <
      then_branch = t () => (float a) { a = Relu(x) },
      else_branch = e () => (float b) { b = local.Noise(x) }>)"));
}

}  // namespace
}  // namespace onnx_rewrite::eval
