#include "verify/stub.h"

#include <algorithm>
#include <random>

#include "ops/convert.h"
#include "verify/shapes/concrete_shape.h"

namespace onnx_rewrite::verify {
namespace {

constexpr int64_t kCostlyOperand = 1 << 17;
/// A prime, so that no axis lines up with the repetition.
constexpr int64_t kPeriod = 16'381;

const Tensor& noise() {
  static const Tensor tensor = [] {
    std::mt19937_64 random(kPeriod);
    std::normal_distribution<float> normal;
    std::vector<float> values(2 * kPeriod);
    for (float& value : values) value = normal(random);
    return Tensor::list(values);
  }();
  return tensor;
}

class RepeatedNoise : public TensorSource {
 public:
  RepeatedNoise(DataType type, int64_t count, Id seed)
      : type_(type), count_(count), start_(int64_t{seed} * 7919 % kPeriod) {}

  Bytes load() const override {
    const Tensor values = ops::convert(noise(), type_);
    const auto period =
        values.bytes().subspan(byte_count(type_, start_), byte_count(type_, kPeriod));
    const auto result = std::make_shared<Tensor>(Tensor::uninitialized(type_, {count_}));
    const std::span<std::byte> bytes = result->mutable_bytes();
    for (size_t at = 0; at < bytes.size(); at += period.size()) {
      std::ranges::copy(period.first(std::min(period.size(), bytes.size() - at)), &bytes[at]);
    }
    return {result, bytes.data()};
  }

 private:
  DataType type_;
  int64_t count_;
  int64_t start_;
};

}  // namespace

std::optional<Tensor> stub(const Node& node, std::span<const Datum> inputs) {
  if (node.outputs().size() != 1 ||
      !is_any(node, {"Add", "BatchNormalization", "Conv", "Div", "Erf", "Gelu", "Gemm",
                     "LayerNormalization", "MatMul", "Mul", "Softmax", "Sub", "Transpose"})) {
    return std::nullopt;
  }
  const std::vector<ConcreteShape> operands = concrete_shapes_of(inputs);
  const auto is_costly = [](const ConcreteShape& operand) {
    return element_count(operand.sizes) >= kCostlyOperand;
  };
  if (std::ranges::none_of(operands, is_costly)) return std::nullopt;
  const auto results = result_shapes(node, operands);
  if (results.empty() || !results[0]) return std::nullopt;
  const auto& [type, sizes, data] = *results[0];
  if (!is_float(type) || bits_of(type) < 16) return std::nullopt;
  return Tensor::deferred(type, sizes,
                          std::make_shared<RepeatedNoise>(type, element_count(sizes), node.id()));
}

}  // namespace onnx_rewrite::verify
