// Operators that draw random numbers. A node gives the same ones on every run.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops {
namespace {

/// The standard library's distributions differ between vendors, so only its engine is used.
class Draws {
 public:
  explicit Draws(const Node& node) : engine_(seeded_engine(node)) {}

  /// In [0, 1). The same numbers as NumPy's RandomState gives for that seed.
  double uniform() {
    const auto high = static_cast<double>(engine_() >> 5U);
    const auto low = static_cast<double>(engine_() >> 6U);
    return ((high * 0x1p26) + low) * 0x1p-53;
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static std::mt19937 seeded_engine(const Node& node) {
    if (find_attribute(node.attributes, "seed") == nullptr) {
      // Seeding by name keeps two nodes from drawing the same numbers.
      const std::string name = describe(node);
      std::seed_seq seeds(name.begin(), name.end());
      return std::mt19937(seeds);
    }
    const Tensor seed = node.is("Dropout") ? Tensor::scalar(node.get<int64_t>("seed"))
                                           : Tensor::scalar(node.get<float>("seed"));
    return std::mt19937(static_cast<uint32_t>(to_ints(seed).front()));
  }

  std::mt19937 engine_;
};

/// Sized and typed by the input if there is one, as the Like operators are.
template <typename Draw>
Tensor drawn_tensor(const Call& call, const Draw& draw) {
  const bool like = call.node.op_type.ends_with("Like");
  const DataType type =
      type_attribute(call.node, "dtype", like ? call.tensor(0).type() : DataType::Float);
  if (!is_float(type)) fail("it cannot draw {}", name_of(type));
  Tensor result = Tensor::uninitialized(
      DataType::Double, like ? call.tensor(0).sizes() : call.node.get<Ints>("shape"));
  Draws draws(call.node);
  for (double& element : result.mutable_data<double>()) element = draw(draws);
  return convert(result, type);
}

Data run_random_uniform(const Call& call) {
  const double low = call.node.get<float>("low", 0);
  const double high = call.node.get<float>("high", 1);
  return {drawn_tensor(call, [&](Draws& draws) { return low + ((high - low) * draws.uniform()); })};
}

Data run_random_normal(const Call& call) {
  const double mean = call.node.get<float>("mean", 0);
  const double scale = call.node.get<float>("scale", 1);
  return {drawn_tensor(call, [&](Draws& draws) { return mean + (scale * draws.normal()); })};
}

Data run_bernoulli(const Call& call) {
  const Tensor& input = call.tensor(0);
  require_float(input, "the input");
  std::vector<double> values = to_doubles(input);
  Draws draws(call.node);
  for (double& value : values) value = draws.uniform() < value ? 1 : 0;
  return {
      convert(Tensor::of(input.sizes(), values), type_attribute(call.node, "dtype", input.type()))};
}

Data run_multinomial(const Call& call) {
  const Tensor& input = call.tensor(0);
  require_float(input, "the input");
  require_rank(input, 2, "the input");
  const int64_t classes = input.sizes()[1];
  if (classes == 0) fail("{} has no classes to draw from", describe(input));
  const auto samples = call.node.get<int64_t>("sample_size", 1);
  Tensor result = Tensor::uninitialized(DataType::Int64, {input.sizes()[0], samples});

  std::vector<double> logits = to_doubles(input);
  Draws draws(call.node);
  for (int64_t row = 0; row < input.sizes()[0]; ++row) {
    const std::span<double> bounds = std::span(logits).subspan(row * classes, classes);
    const double largest = std::ranges::max(bounds);
    double total = 0;
    for (double& bound : bounds) {
      total += std::exp(bound - largest);
      bound = total;
    }
    if (std::isnan(total)) fail("row {} is not a distribution", row);
    for (int64_t& sample : result.mutable_data<int64_t>().subspan(row * samples, samples)) {
      sample = std::ranges::upper_bound(bounds, draws.uniform() * total) - bounds.begin();
    }
  }
  return {convert(result, type_attribute(call.node, "dtype", DataType::Int32))};
}

Data drop_elements(const Node& node, const Tensor& input, double ratio) {
  if (std::isnan(ratio) || ratio < 0 || ratio >= 1) fail("ratio {} is outside [0, 1)", ratio);
  std::vector<double> values = to_doubles(input);
  Tensor mask = Tensor::uninitialized(DataType::Bool, input.sizes());
  const std::span<bool> kept = mask.mutable_data<bool>();
  Draws draws(node);
  for (size_t at = 0; at < values.size(); ++at) {
    kept[at] = draws.uniform() >= ratio;
    values[at] *= kept[at] ? 1 / (1 - ratio) : 0;
  }
  return {convert(Tensor::of(input.sizes(), values), input.type()), mask};
}

// Before opset 12 the runtime says whether it trains, and ours never does.
Data run_dropout(const Call& call) {
  const Tensor& input = call.tensor(0);
  if (call.has(2) && single_bool(call.tensor(2), "training_mode")) {
    const double ratio = call.has(1) ? single_number(call.tensor(1), "ratio") : 0.5;
    return drop_elements(call.node, input, ratio);
  }
  if (call.node.output(1) == nullptr) return {input, Nothing{}};
  const DataType mask_type = call.node.opset < 10 ? input.type() : DataType::Bool;
  return {input, filled_with(convert(Tensor::scalar(true), mask_type), input.sizes())};
}

}  // namespace

std::vector<OpDef> random_kernels() {
  return {
      {"RandomUniform", run_random_uniform},
      {"RandomUniformLike", run_random_uniform},
      {"RandomNormal", run_random_normal},
      {"RandomNormalLike", run_random_normal},
      {"Bernoulli", run_bernoulli},
      {"Multinomial", run_multinomial},
      {"Dropout", run_dropout},
  };
}

}  // namespace onnx_rewrite::ops
