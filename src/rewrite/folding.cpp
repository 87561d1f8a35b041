// Constant folding. A small result is computed at once. A large float one becomes a recipe, a
// deferred tensor that runs its node when it is read, so folded weights need not stay in memory.

#include "rewrite/folding.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "eval/evaluator.h"
#include "ir/error.h"
#include "ir/fact.h"
#include "ir/tensor_parts.h"

namespace onnx_rewrite::rewrite {
namespace {

constexpr size_t kLeastRecipeBytes = size_t{32} << 10U;
/// A recipe over recipes repeats their work on every read, so long ones are computed at once.
constexpr int kMaxRecipeSteps = 12;
constexpr int64_t kMaxFoldedLoopTrips = 1000;
constexpr double kSmallestTensorLimit = 256 << 20;

/// Given valid shapes, these can't fail later, when there is no way back.
constexpr auto kDeferrable =
    std::to_array<std::string_view>({"Add", "Cast", "Concat", "ConstantOfShape", "Div", "Expand",
                                     "Mul", "Neg", "Slice", "Sub", "Tile", "Transpose"});

/// Each row of their result, along the first axis, needs only the same row of an operand.
constexpr auto kRowwise =
    std::to_array<std::string_view>({"Add", "Cast", "Div", "Mul", "Neg", "Sub"});
/// A read computes whole rows, so much longer ones would be computed many times over.
constexpr size_t kMaxRowBytes = size_t{128} << 10U;

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

class Recipe final : public TensorSource {
 public:
  Recipe(const Node& node, Data inputs, const Fact& result)
      : graph_(std::make_shared<Id>(0), node.graph().opsets()),
        node_(graph_.add_node(node.op_type, {})),
        inputs_(std::move(inputs)),
        type_(result.type),
        sizes_(*result.static_sizes()),
        hash_(hash_bytes(std::as_bytes(std::span(node.op_type)), 0)) {
    node_.name = node.name;
    node_.attributes = node.attributes;
    graph_.add_result(node_);
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const auto* tensor = std::get_if<Tensor>(&inputs_[index]);
      node_.set_input(index, tensor != nullptr ? &graph_.add_input("", {}) : nullptr);
      if (tensor == nullptr) continue;
      hash_ = hash_ * 31 + fingerprint(*tensor);
      if (const Recipe* inner = behind(*tensor)) steps_ += inner->steps_;
    }
    is_rowwise_ = can_work_by_rows();
  }

  static const Recipe* behind(const Tensor& tensor) {
    return dynamic_cast<const Recipe*>(tensor.source().get());
  }

  Bytes load() const override {
    const Data outputs = eval::run_operator(node_, inputs_);
    const auto result = std::make_shared<Tensor>(std::get<Tensor>(outputs[0]).load());
    if (result->type() != type_ || result->sizes() != sizes_) {
      fail(node_, "folding it gave {}, which is not the inferred shape", describe(*result));
    }
    return {result, result->mutable_bytes().data()};
  }

  void read(size_t offset, std::span<std::byte> into) const override {
    if (!is_rowwise_) {
      TensorSource::read(offset, into);
      return;
    }
    const size_t row = row_bytes();
    const auto first = static_cast<int64_t>(offset / row);
    const auto count = static_cast<int64_t>((offset + into.size() + row - 1) / row) - first;
    Data operands;
    for (const Datum& input : inputs_) {
      const auto& tensor = std::get<Tensor>(input);
      operands.emplace_back(has_rows(tensor) ? load_rows(tensor, first, count) : tensor);
    }
    const Tensor rows = std::get<Tensor>(eval::run_operator(node_, operands)[0]);
    if (rows.type() != type_ || rows.byte_size() != row * count) {
      fail(node_, "folding {} rows gave {}, which is not the inferred shape", count,
           describe(rows));
    }
    std::ranges::copy(rows.bytes().subspan(offset % row, into.size()), into.begin());
  }

  bool reads_parts() const override { return is_rowwise_; }
  int steps() const { return steps_; }
  uint64_t hash() const { return hash_; }

 private:
  size_t row_bytes() const {
    return byte_count(type_, element_count(std::span(sizes_).subspan(1)));
  }

  /// Any other operand is broadcast along the first axis.
  bool has_rows(const Tensor& operand) const {
    return operand.sizes().size() == sizes_.size() && operand.sizes().front() == sizes_.front();
  }

  bool can_work_by_rows() const {
    const auto suits = [&](const Datum& input) {
      const auto* tensor = std::get_if<Tensor>(&input);
      return tensor != nullptr && bits_of(tensor->type()) >= 8 && has_cheap_parts(*tensor);
    };
    // Before opset 7 an attribute chose the axes that broadcast.
    return std::ranges::count(kRowwise, node_.op_type) > 0 && node_.opset >= 7 &&
           row_bytes() <= kMaxRowBytes && std::ranges::all_of(inputs_, suits);
  }

  Graph graph_;
  Node& node_;
  Data inputs_;
  DataType type_;
  Ints sizes_;
  uint64_t hash_;
  int steps_ = 1;
  bool is_rowwise_ = false;
};

std::optional<Tensor> as_recipe(const Node& node, const Data& inputs) {
  const Fact& result = fact_of(node.output());
  const auto sizes = result.static_sizes();
  const bool is_deferrable =
      node.domain.empty() && std::ranges::count(kDeferrable, node.op_type) > 0;
  if (!is_deferrable || !sizes || !is_float(result.type) || bits_of(result.type) < 16 ||
      fact_of(node.input(0)).type == DataType::String ||
      byte_count(result.type, element_count(*sizes)) < kLeastRecipeBytes) {
    return std::nullopt;
  }
  const auto recipe = std::make_shared<const Recipe>(node, inputs, result);
  if (recipe->steps() > kMaxRecipeSteps) return std::nullopt;
  return Tensor::deferred(result.type, *sizes, recipe);
}

eval::Limits limits_of_fold(const Data& inputs, int64_t granted_growth) {
  auto bytes = static_cast<double>(granted_growth);
  for (const Datum& input : inputs) {
    if (const auto* tensor = std::get_if<Tensor>(&input))
      bytes += static_cast<double>(tensor->byte_size());
  }
  // Kernels work on copies of up to eight bytes an element.
  bytes = std::clamp<double>(8 * bytes, kSmallestTensorLimit, Tensor::kMaxBytes);
  return {.max_loop_trips = kMaxFoldedLoopTrips, .max_tensor_bytes = static_cast<size_t>(bytes)};
}

}  // namespace

bool reads_only_constants(const Node& node) {
  const auto is_fixed = [](const Value* value) { return value == nullptr || value->is_constant(); };
  return std::ranges::all_of(node.inputs(), is_fixed) && captured_values(node).empty();
}

std::optional<double> bytes_if_folded(const Value& value) {
  const Fact& fact = fact_of(&value);
  const auto sizes = fact.static_sizes();
  if (!sizes) return std::nullopt;
  double bytes = std::max(bits_of(fact.type), 1) / 8.0;
  for (const int64_t size : *sizes) bytes *= static_cast<double>(size);
  return bytes;
}

std::optional<std::vector<Tensor>> fold(const Node& node, const Model& model,
                                        int64_t granted_growth) {
  if (node.outputs().size() == 1 && fact_of(node.output()).value) {
    return std::vector<Tensor>{*fact_of(node.output()).value};
  }
  Data inputs;
  for (const Value* value : node.inputs()) {
    inputs.push_back(value != nullptr ? Datum(*value->data) : Datum());
  }
  try {
    if (auto recipe = as_recipe(node, inputs)) return std::vector<Tensor>{std::move(*recipe)};
    const Data outputs =
        eval::Evaluator(model, limits_of_fold(inputs, granted_growth)).run_node(node, inputs);
    std::vector<Tensor> tensors(node.outputs().size());
    for (size_t index = 0; index < tensors.size(); ++index) {
      if (node.output(index) == nullptr) continue;
      // An optional that holds a tensor looks like one here, but can't be an initializer.
      const bool is_tensor = std::holds_alternative<Tensor>(outputs[index]) &&
                             fact_of(node.output(index)).kind != TypeKind::Optional;
      if (!is_tensor) return std::nullopt;
      tensors[index] = std::get<Tensor>(outputs[index]);
    }
    return tensors;
  } catch (const Error&) {
    return std::nullopt;
  }
}

uint64_t fingerprint(const Tensor& tensor) {
  const uint64_t seed =
      hash_bytes(std::as_bytes(std::span(tensor.sizes())), static_cast<uint64_t>(tensor.type()));
  if (const Recipe* recipe = Recipe::behind(tensor)) return seed ^ recipe->hash();
  if (tensor.type() == DataType::String) {
    uint64_t hash = seed;
    for (const std::string& text : tensor.strings()) {
      hash = hash_bytes(std::as_bytes(std::span(text)), hash);
    }
    return hash;
  }
  if (tensor.byte_size() <= Tensor::kResidentBytes) return hash_bytes(tensor.bytes(), seed);

  // The middle, because tables and masks often begin and end alike.
  std::array<std::byte, Tensor::kResidentBytes> sample{};
  const size_t offset = (tensor.byte_size() - sample.size()) / 2;
  if (!tensor.source()) return hash_bytes(tensor.bytes().subspan(offset, sample.size()), seed);
  tensor.source()->read(offset, sample);
  return hash_bytes(sample, seed);
}

}  // namespace onnx_rewrite::rewrite
