// What ONNX Runtime cannot judge: invalid operands, and types that it lacks.

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "eval/evaluator.h"
#include "io/model_file.h"
#include "ir/error.h"
#include "ops/convert.h"

namespace onnx_rewrite::ops {
namespace {

constexpr int64_t kHuge = int64_t{1} << 40;
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

/// Runs an operator with its attributes, as in `Concat <axis = 0>`.
Data run(std::string_view op, const Data& inputs, std::string_view outputs = "y", int opset = 25) {
  std::string names;
  for (size_t index = 0; index < inputs.size(); ++index) names += index > 0 ? ", x" : "x";
  const Model model = io::parse_model_text(
      fmt::format(R"(<ir_version: 10, opset_import: ["": {}]> g (x) => (y) {{ {} = {} ({}) }})",
                  opset, outputs, op, names));
  return eval::run_operator(*model.graph->nodes()[0], inputs);
}

Tensor result(std::string_view op, const Data& inputs, int opset = 25) {
  return std::get<Tensor>(run(op, inputs, "y", opset)[0]);
}

Tensor list(const Ints& values) {
  return Tensor::list(values);
}

Tensor number(int64_t value) {
  return Tensor::scalar(value);
}

Tensor zeros(const Ints& sizes) {
  return Tensor::zeros(DataType::Float, sizes);
}

TEST_CASE("invalid operands are errors that name the node and the cause") {
  struct Case {
    std::string_view op;
    Data inputs;
    const char* cause;
    std::string_view outputs = "y";
  };
  const Tensor x = zeros({2, 3});
  const Tensor image = zeros({1, 1, 2, 2});
  const Sequence one_item = {DataType::Float, {x}};
  const std::vector<Case> cases = {
      {"Gather", {x, number(2)}, "index 2 is out of range for size 2"},
      {"Gather", {x, number(kMin)}, "is out of range"},
      {"Gather", {x, x}, "indices must hold integers"},
      {"Gather <axis = 2>", {x, number(0)}, "axis 2 is out of range for rank 2"},
      {"GatherElements", {x, Tensor::zeros(DataType::Int64, {2, 4})}, "do not fit data"},
      {"GatherND", {x, list({0, 3})}, "index 3 is out of range for size 3"},
      {"GatherND", {x, list({0, 0, 0})}, "do not fit data"},
      {"ScatterND", {x, list({0}), x}, "updates must have shape [3]"},
      {"ScatterElements", {list({1}), list({-2}), list({1})}, "index -2 is out of range"},
      {"Compress", {list({1}), Tensor::list<bool>({false, true})}, "index 1 is out of range"},
      {"Reshape", {x, list({4, -1})}, "the numbers of elements differ"},
      {"Reshape", {x, list({-1, -1})}, "only one size may be -1"},
      {"Reshape", {x, list({0, 0, 0})}, "a 0 has no axis to copy"},
      {"Reshape", {zeros({0, 3}), list({0, -1})}, "-1 is ambiguous"},
      {"Reshape", {x}, "\"shape\" is missing"},
      {"Squeeze", {x, list({0})}, "is not of size 1"},
      {"Unsqueeze", {x, list({0, -4})}, "name axis 0 twice"},
      {"Transpose <perm = [0]>", {x}, "perm [0] does not fit"},
      {"Expand", {x, list({3, 3})}, "cannot expand"},
      {"Expand", {x, list({kHuge, kHuge, 1, 1})}, "overflows"},
      {"Tile", {x, list({kMax, 1})}, "overflows"},
      {"ConstantOfShape", {list({-1})}, "negative size"},
      {"ConstantOfShape", {list({kHuge})}, "over the limit"},
      {"Range", {number(0), number(1), number(0)}, "delta is 0"},
      {"Range", {number(kMin), number(kMax), number(1)}, "is not a possible size"},
      {"Concat <axis = 0>", {x, zeros({2, 4})}, "differ on axis 1"},
      {"Concat <axis = 0>", {zeros({1}), list({1})}, "differ in type"},
      {"Split <axis = 1>", {x, list({2, 2})}, "add up to 4, but axis 1", "y, z"},
      {"Split <axis = 1>", {x, list({4, -1})}, "negative", "y, z"},
      {"Split <axis = 1>", {x}, "cannot be cut into 2 equal parts", "y, z"},
      {"Slice", {x, list({0}), list({1}), list({0}), list({0})}, "a step is 0"},
      {"Slice", {x, list({0}), list({1, 1})}, "1 starts, 2 ends"},
      {"Pad", {x, list({0, -2, 0, -2})}, "negative size"},
      {"Pad", {x, list({kMax, 0, 0, 0})}, "overflows"},
      {"Pad <mode = \"edge\">", {zeros({0}), list({1, 1})}, "only be padded with a constant"},
      {"TopK", {x, list({4})}, "cannot take 4", "y, z"},
      {"DepthToSpace <blocksize = 0>", {image}, "is not positive"},
      {"ReverseSequence", {x, list({1, 1, 3})}, "length 3 is outside [0, 2]"},
      {"Resize", {x}, "either scales or sizes"},
      {"Resize", {x, Nothing{}, Tensor::list<float>({1, NAN})}, "is not a possible size"},
      {"Resize <mode = \"best\">", {x}, "is none of"},
      {"GridSample", {image, image.view_as({2, 1, 1, 2})}, "does not fit image"},
      {"RoiAlign", {image, zeros({1, 4}), list({1})}, "batch index 1 is out of range"},
      {"RoiAlign", {image, Tensor::of<float>({1, 4}, {0, 0, 1e9, 1e9}), list({0})}, "samples"},
      {"NonMaxSuppression", {zeros({1, 2, 4}), zeros({1, 1, 3})}, "do not fit scores"},
      {"DFT", {x}, "must have size 1 or 2"},
      {"SequenceAt", {one_item, number(1)}, "index 1 is out of range for size 1"},
      {"SequenceAt", {x, number(0)}, "input 0 must be a sequence"},
      {"SequenceInsert", {one_item, list({1})}, "cannot hold int64[1]"},
      {"ConcatFromSequence <axis = 0>", {Sequence{}}, "nothing to join"},
      {"OptionalGetElement", {Nothing{}}, "the optional is empty"},
      {"StringConcat", {x, x}, "expected strings"},
      {"Shape", {x}, "it has 2 outputs, but gives 1", "y, z"},
  };
  for (const Case& each : cases) {
    std::string message;
    try {
      run(each.op, each.inputs, each.outputs);
    } catch (const Error& error) {
      message = error.what();
    }
    INFO(std::string(each.op), ": ", message);
    CHECK(message.starts_with("node producing \"y\" ("));
    CHECK(message.find(each.cause) != std::string::npos);
  }
}

TEST_CASE("an empty tensor takes no time, however long its other axes are") {
  const Tensor x = zeros({kHuge, 0});
  CHECK(result("Transpose", {x}).sizes() == Ints{0, kHuge});
  CHECK(result("Concat <axis = 1>", {x, x}).sizes() == Ints{kHuge, 0});
  CHECK(result("Gather <axis = 1>", {x, list({})}).sizes() == Ints{kHuge, 0});
  CHECK(result("Pad", {x, list({1, 0, 0, 0})}).sizes() == Ints{kHuge + 1, 0});
  CHECK(result("Trilu", {x}).sizes() == Ints{kHuge, 0});
  CHECK(result("EyeLike", {x}).sizes() == Ints{kHuge, 0});
  CHECK(result("NonZero", {x}).sizes() == Ints{2, 0});
  CHECK(result("TopK", {x, list({0})}).sizes() == Ints{kHuge, 0});
  CHECK(result("NonMaxSuppression", {zeros({kHuge, 0, 4}), zeros({kHuge, 1, 0})}).count() == 0);
}

TEST_CASE("extreme bounds do not overflow") {
  const Tensor x = list({1, 2, 3});
  const auto slice = [&](int64_t start, int64_t end, int64_t step) {
    return to_ints(result("Slice", {x, list({start}), list({end}), list({0}), list({step})}));
  };
  CHECK(slice(kMin, kMax, kMax) == Ints{1});
  CHECK(slice(kMax, kMin, kMin) == Ints{3});
  CHECK(slice(kMax, kMin, -1) == Ints{3, 2, 1});
  CHECK(slice(2, kMax, -1).empty());
  CHECK(to_ints(result("Range", {number(kMin), number(kMax), number(kMax)})) ==
        Ints{kMin, -1, kMax - 1});
  CHECK(to_ints(result("Trilu", {x.view_as({1, 3}), number(kMin)})) == Ints{1, 2, 3});
}

TEST_CASE("every element type moves alike") {
  for (const DataType type : {DataType::Int2, DataType::Uint4, DataType::Float4E2M1,
                              DataType::Float8E5M2, DataType::Bfloat16, DataType::Double}) {
    CAPTURE(std::string(name_of(type)));
    const Tensor x = convert(Tensor::of<int64_t>({3, 3}, {1, 1, 0, 0, 1, 0, 1, 0, 0}), type);
    const auto moved = [&](std::string_view op, const Data& inputs) {
      const Tensor y = result(op, inputs);
      CHECK(y.type() == type);
      return to_ints(y);
    };
    CHECK(moved("Transpose", {x}) == Ints{1, 0, 1, 1, 1, 0, 0, 0, 0});
    CHECK(moved("Gather", {x, number(1)}) == Ints{0, 1, 0});
    CHECK(moved("Pad", {x, list({-2, 1, 0, 0})}) == Ints{0, 1, 0, 0});
    const Tensor row = result("Slice", {x, list({0}), list({1})});
    CHECK(moved("Concat <axis = 1>", {row, row}) == Ints{1, 1, 0, 1, 1, 0});
  }
}

TEST_CASE("strings are padded with empty ones") {
  const Tensor words = Tensor::of_strings({2}, {"a", std::string(40, 'b')});
  CHECK(result("Pad", {words, list({1, 0})}).strings() == Strings{"", "a", std::string(40, 'b')});
  CHECK(result("Trilu", {words.view_as({2, 1})}).strings() == Strings{"a", ""});
  CHECK_THROWS_AS(result("Expand", {words, list({1 << 26, 2})}), Unsupported);
}

TEST_CASE("the first versions of Reshape, Pad, Tile and Concat have their own operands") {
  const Tensor x = Tensor::of<float>({1, 2}, {1, 2});
  CHECK(result("Reshape <shape = [2, 0]>", {x.view_as({2, 1})}, 1).sizes() == Ints{2, 1});
  CHECK(to_ints(result("Pad <paddings = [0, 1, 0, 0], value = 7.0>", {x}, 1)) == Ints{7, 1, 2});
  CHECK(to_ints(result("Tile", {x, Tensor::scalar(2.0F), Tensor::scalar(1.0F)}, 1)) ==
        Ints{1, 2, 1, 2});
  CHECK(result("Concat", {x, x}, 1).sizes() == Ints{1, 4});
  CHECK(to_ints(result("Upsample <height_scale = 1.0, width_scale = 2.0>",
                       {x.view_as({1, 1, 1, 2})}, 1)) == Ints{1, 1, 2, 2});
}

TEST_CASE("TopK ranks NaN first, and equal elements by position") {
  const Tensor x = Tensor::list<float>({-0.0F, NAN, 0.0F, INFINITY, -1});
  CHECK(to_ints(std::get<Tensor>(run("TopK", {x, list({5})}, "y, z")[1])) == Ints{1, 3, 0, 2, 4});
}

TEST_CASE("random operators repeat for one seed, and have the stated distribution") {
  const auto draw = [](std::string_view op, float seed) {
    return to_doubles(result(fmt::format("{} seed = {:.1f}, shape = [20000]>", op, seed), {}));
  };
  const auto moment = [](const std::vector<double>& values, double center, int power) {
    double sum = 0;
    for (const double value : values) sum += std::pow(value - center, power);
    return sum / static_cast<double>(values.size());
  };
  constexpr std::string_view kNormal = "RandomNormal <mean = 3.0, scale = 2.0,";
  CHECK(draw(kNormal, 1) == draw(kNormal, 1));
  CHECK(draw(kNormal, 1) != draw(kNormal, 2));
  CHECK(moment(draw(kNormal, 1), 0, 1) == doctest::Approx(3).epsilon(0.02));
  CHECK(moment(draw(kNormal, 1), 3, 2) == doctest::Approx(4).epsilon(0.03));
  const std::vector<double> uniform = draw("RandomUniform <low = 2.0, high = 4.0,", 1);
  CHECK(std::ranges::min(uniform) == doctest::Approx(2).epsilon(0.001));
  CHECK(std::ranges::max(uniform) == doctest::Approx(4).epsilon(0.001));

  const Tensor logits = Tensor::of<float>({1, 2}, {0, std::log(3.0F)});
  CHECK(moment(to_doubles(result("Multinomial <sample_size = 20000>", {logits})), 0, 1) ==
        doctest::Approx(0.75).epsilon(0.01));
  const Tensor chances = Tensor::list(Floats(20000, 0.2F));
  CHECK(moment(to_doubles(result("Bernoulli", {chances})), 0, 1) ==
        doctest::Approx(0.2).epsilon(0.01));
}

TEST_CASE("a regular expression is refused where only RE2 knows its meaning") {
  const Data text = {Tensor::of_strings({}, {std::string(100'000, 'a')})};
  CHECK(to_ints(result("RegexFullMatch <pattern = \"(a*)*b\">", text)) == Ints{0});
  CHECK(to_ints(result("RegexFullMatch <pattern = \"(a|b)+\">", text)) == Ints{1});
  CHECK_THROWS_AS(result("RegexFullMatch <pattern = \"(?i)A+\">", text), Unsupported);
  CHECK_THROWS_AS(result("RegexFullMatch <pattern = \".\">", {Tensor::of_strings({}, {"é"})}),
                  Unsupported);
}

}  // namespace
}  // namespace onnx_rewrite::ops
