// The standard's scaled dot-product attention. Each stage is rounded to the query's type, as in the
// definition, so that 16-bit scores overflow here if they do in a runtime that follows it.

#include <array>
#include <cmath>
#include <limits>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/matmul.h"
#include "ops/math/reduce.h"
#include "ops/nn/softmax.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops::numeric {
namespace {

enum Input : uint8_t { Q, K, V, Mask, PastKey, PastValue, KeyLengths };

constexpr double kHidden = -std::numeric_limits<double>::infinity();
constexpr int64_t kUnbounded = -1;

/// Each is [batch, heads, sequence, head size]. Consecutive query heads share a key and value head.
struct Heads {
  Tensor query;
  Tensor key;
  Tensor value;
};

/// In the compute type of `type`, but with no more digits than `type` has.
Tensor rounded(const Tensor& x, DataType type) {
  return widen(convert(x, type));
}

Tensor split_heads(const Node& node, const Tensor& x, std::string_view attribute) {
  require_rank(x, 3, "like the query, a key or value");
  const auto heads = node.get<int64_t>(attribute);
  const Ints& sizes = x.sizes();
  if (heads < 1 || sizes[2] % heads != 0) {
    fail(node, "{}={} does not divide the last axis of {}", attribute, heads, describe(x));
  }
  return permute_axes(x.view_as({sizes[0], sizes[1], heads, sizes[2] / heads}), {0, 2, 1, 3});
}

Tensor merge_heads(const Tensor& x) {
  const Ints& sizes = x.sizes();
  return permute_axes(x, {0, 2, 1, 3}).view_as({sizes[0], sizes[2], sizes[1] * sizes[3]});
}

Heads given_heads(const Call& call) {
  const Tensor& query = float_input(call, Q);
  return {query, typed_input(call, K, query.type()), float_input(call, V)};
}

void expect_fitting(const Node& node, const Heads& heads) {
  require_rank(heads.query, 4, "Q");
  require_rank(heads.key, 4, "K");
  require_rank(heads.value, 4, "V");
  const Ints& query = heads.query.sizes();
  const Ints& key = heads.key.sizes();
  require_sizes(heads.key, {query[0], key[1], key[2], query[3]}, "K");
  require_sizes(heads.value, {key[0], key[1], key[2], heads.value.sizes()[3]}, "V");
  if (key[1] == 0 || query[1] % key[1] != 0) {
    fail(node, "{} query heads cannot share {} key heads", query[1], key[1]);
  }
}

/// Multiplies each head of `x` by the head of `shared` that serves it.
Tensor grouped_product(const Node& node, const Tensor& x, const Tensor& shared, Transposes swaps) {
  const Ints& sizes = x.sizes();
  const int64_t groups = shared.sizes()[1];
  const Tensor stacked = x.view_as({sizes[0], groups, sizes[1] / groups * sizes[2], sizes[3]});
  const Tensor product = matmul(node, stacked, shared, swaps);
  return product.view_as({sizes[0], sizes[1], sizes[2], product.sizes()[3]});
}

/// [batch, heads, queries, keys]. Each side takes the root of the scale.
Tensor scaled_scores(const Node& node, const Heads& heads) {
  const DataType type = heads.query.type();
  const auto head_size = static_cast<float>(heads.query.sizes()[3]);
  const auto scale = node.get<float>("scale", 1 / std::sqrt(head_size));
  const Tensor root = rounded(Tensor::scalar(std::sqrt(scale)), type);
  const auto scaled = [&](const Tensor& x) {
    return rounded(multiply(node, widen(x), root), type);
  };
  return rounded(grouped_product(node, scaled(heads.query), scaled(heads.key), {.b = true}), type);
}

Tensor soft_capped(const Node& node, const Tensor& scores, DataType type) {
  const auto softcap = node.get<float>("softcap", 0);
  if (softcap <= 0) return scores;
  const Tensor cap = rounded(Tensor::scalar(softcap), type);
  const Tensor ratios = rounded(divide(node, scores, cap), type);
  const Tensor squashed = with_float_type(type, [&]<typename T>(T) {
    return zip<T>(node, ratios, cap, [](T ratio, T) { return std::tanh(ratio); });
  });
  return rounded(multiply(node, rounded(squashed, type), cap), type);
}

/// What the mask adds to scores of these sizes.
Tensor mask_bias(const Call& call, const Ints& sizes, DataType type) {
  const Tensor hidden = scalar_of(compute_type(type), kHidden);
  const Tensor& mask = call.tensor(Mask);
  Tensor bias = rounded(mask.type() == DataType::Bool ? mask : number_input(call, Mask), type);
  if (mask.type() == DataType::Bool) {
    bias = with_float_type(type, [&]<typename T>(T) {
      return zip<T>(call.node, bias, hidden, [](T kept, T other) { return kept != 0 ? 0 : other; });
    });
  }
  // Opset 23 broadcasts along the keys. Later ones hide the keys that the mask does not reach.
  if (call.node.opset >= 24 && bias.rank() > 0 && bias.sizes().back() < sizes.back()) {
    Ints missing = bias.sizes();
    missing.back() = sizes.back() - missing.back();
    bias = concatenate(std::array{bias, filled_with(hidden, missing)}, -1);
  }
  expect_broadcasts_to(call.node, bias, sizes);
  return bias.rank() > 0 ? bias : bias.view_as({1});
}

int64_t window_size(const Node& node, std::string_view attribute) {
  const auto size = node.get<int64_t>(attribute, kUnbounded);
  if (size < kUnbounded) fail(node, "{} may not be {}", attribute, size);
  if (size != kUnbounded && node.opset < 25)
    fail(node, "opset {} has no {}", node.opset, attribute);
  return size;
}

/// Hides keys by where they lie: in a query's future, outside its window, or in a sample's padding.
/// Nothing if the node asks for none of that.
std::optional<Tensor> position_bias(const Call& call, const Ints& sizes, DataType type) {
  const Node& node = call.node;
  const int64_t left = window_size(node, "left_window_size");
  int64_t right = window_size(node, "right_window_size");
  if (node.get<int64_t>("is_causal", 0) == 1) right = 0;
  const bool is_padded = call.has(KeyLengths);
  if (left == kUnbounded && right == kUnbounded && !is_padded) return std::nullopt;

  const int64_t queries = sizes[2];
  const int64_t keys = sizes[3];
  if (is_padded) require_sizes(call.tensor(KeyLengths), {sizes[0]}, "nonpad_kv_seqlen");
  const Ints lengths = is_padded ? to_ints(integer_input(call, KeyLengths)) : Ints{keys};
  const int64_t past = call.has(PastKey) ? call.tensor(PastKey).sizes()[2] : 0;
  Tensor bias = Tensor::uninitialized(DataType::Float, {std::ssize(lengths), 1, queries, keys});
  if (bias.count() == 0) return convert(bias, compute_type(type));
  auto* next = mutable_elements<float>(bias);
  for (const int64_t length : lengths) {
    // The queries are the last positions of a padded cache, and follow a cache that grows.
    const int64_t first_query = is_padded ? std::max<int64_t>(length, 0) - queries : past;
    for (int64_t query = first_query; query < first_query + queries; ++query) {
      for (int64_t key = 0; key < keys; ++key) {
        const bool is_seen = key < length && (left == kUnbounded || query - key <= left) &&
                             (right == kUnbounded || key - query <= right);
        *next++ = is_seen ? 0 : static_cast<float>(kHidden);
      }
    }
  }
  return convert(bias, compute_type(type));
}

std::optional<Tensor> total_bias(const Call& call, const Ints& sizes, DataType type) {
  std::optional<Tensor> by_position = position_bias(call, sizes, type);
  if (!call.has(Mask)) return by_position;
  const Tensor by_mask = mask_bias(call, sizes, type);
  return by_position ? add(call.node, by_mask, *by_position) : by_mask;
}

Tensor softmax_over_keys(const Node& node, const Tensor& scores, DataType default_precision) {
  const DataType precision = type_attribute(node, "softmax_precision", default_precision);
  if (!is_float(precision)) fail(node, "softmax_precision may not be {}", name_of(precision));
  return rounded(softmax(rounded(scores, precision), AxisView(scores.sizes(), 3, 4)), precision);
}

/// A query that may see no key gets weights of 0, where the softmax gave NaN.
Tensor without_blind_rows(const Node& node, const Tensor& weights, const Tensor& bias) {
  const Tensor best = reduce(bias, axes_from(bias.rank() - 1, bias.rank()), Fold::Max);
  if (std::ranges::count(to_doubles(best), kHidden) == 0) return weights;
  return with_float_type(weights.type(), [&]<typename T>(T) {
    return zip<T>(node, weights, convert(best, weights.type()),
                  [](T weight, T most) { return most == kHidden ? 0 : weight; });
  });
}

Data run_attention(const Call& call) {
  const Node& node = call.node;
  Heads heads = given_heads(call);
  const DataType type = heads.query.type();
  const bool is_packed = heads.query.rank() == 3;
  if (is_packed) {
    heads = {split_heads(node, heads.query, "q_num_heads"),
             split_heads(node, heads.key, "kv_num_heads"),
             split_heads(node, heads.value, "kv_num_heads")};
  }
  expect_fitting(node, heads);
  if (call.has(PastKey) || call.has(PastValue)) {
    if (call.has(KeyLengths)) fail(node, "nonpad_kv_seqlen may not come with a past");
    heads.key = concatenate(std::array{call.tensor(PastKey), heads.key}, 2);
    heads.value = concatenate(std::array{call.tensor(PastValue), heads.value}, 2);
    expect_fitting(node, heads);
  }

  const auto shown_stage = node.get<int64_t>("qk_matmul_output_mode", 0);
  if (shown_stage < 0 || shown_stage > 3) {
    fail(node, "qk_matmul_output_mode may not be {}", shown_stage);
  }
  Datum shown;
  Tensor scores;
  const auto reach = [&](int64_t stage, Tensor next) {
    scores = std::move(next);
    if (stage == shown_stage && node.output(3) != nullptr) shown = convert(scores, type);
  };
  reach(0, scaled_scores(node, heads));
  reach(1, soft_capped(node, scores, type));
  const std::optional<Tensor> bias = total_bias(call, scores.sizes(), type);
  reach(2, bias ? rounded(add(node, scores, *bias), type) : scores);
  scores = rounded(softmax_over_keys(node, scores, type), type);
  reach(3, bias ? without_blind_rows(node, scores, *bias) : scores);

  const Tensor y = convert(grouped_product(node, scores, rounded(heads.value, type), {}), type);
  return {is_packed ? merge_heads(y) : y, heads.key, heads.value, shown};
}

Data run_flex_attention(const Call& call) {
  const Node& node = call.node;
  if (!node.subgraphs().empty()) {
    unsupported(node, "the evaluator does not implement score_mod and prob_mod");
  }
  const Heads heads = given_heads(call);
  expect_fitting(node, heads);
  const DataType type = heads.query.type();
  const Tensor weights = softmax_over_keys(node, scaled_scores(node, heads), compute_type(type));
  return result_as(grouped_product(node, weights, convert(heads.value, weights.type()), {}), type);
}

}  // namespace

std::vector<OpDef> dot_product_attention_kernels() {
  return {{"Attention", run_attention}, {"FlexAttention", run_flex_attention, "ai.onnx.preview"}};
}

}  // namespace onnx_rewrite::ops::numeric
