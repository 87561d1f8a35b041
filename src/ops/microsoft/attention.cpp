#include <array>
#include <cmath>
#include <limits>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/matmul.h"
#include "ops/microsoft/fused.h"
#include "ops/nn/softmax.h"
#include "ops/quant/integer_products.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops::numeric {
namespace {

/// Floats of [batch, heads, sequence, head size].
struct HeadLayout {
  Tensor query;
  Tensor key;
  Tensor value;
};

/// Which of the operator's inputs change the scores.
struct ScoreInputs {
  size_t mask;
  size_t bias;
};

constexpr size_t kNoInput = std::numeric_limits<size_t>::max();

Tensor floats(const Call& call, size_t index) {
  return convert(float_input(call, index), DataType::Float);
}

/// From [batch, sequence, heads * head size].
Tensor separate_heads(const Node& node, const Tensor& x) {
  require_rank(x, 3, "a query, key or value");
  const auto heads = node.get<int64_t>("num_heads");
  const Ints& sizes = x.sizes();
  if (heads < 1 || sizes[2] % heads != 0) {
    fail(node, "num_heads={} does not divide the last axis of {}", heads, describe(x));
  }
  return permute_axes(x.view_as({sizes[0], sizes[1], heads, sizes[2] / heads}), {0, 2, 1, 3});
}

Tensor after_past(const Tensor& past, const Tensor& current) {
  return concatenate(std::array{past, current}, 2);
}

/// Whether each key is attended to, as [batch, 1, 1 or queries, keys].
Tensor padding_mask(const Node& node, const Tensor& mask, int64_t batch, int64_t keys) {
  const Ints& sizes = mask.sizes();
  if (mask.rank() == 2) return mask.view_as({sizes[0], 1, 1, sizes[1]});
  if (mask.rank() == 3) return mask.view_as({sizes[0], 1, sizes[1], sizes[2]});
  if (sizes != Ints{batch} && sizes != Ints{2 * batch}) {
    unsupported(node, "a mask of {} is not implemented", describe(mask));
  }
  // Where each sample's keys end, and then perhaps where they begin.
  Ints bounds = to_ints(mask);
  bounds.resize(2 * batch, 0);
  Tensor kept = Tensor::uninitialized(DataType::Bool, {batch, 1, 1, keys});
  for (int64_t i = 0; i < kept.count(); ++i) {
    mutable_elements<bool>(kept)[i] =
        i % keys < bounds[i / keys] && i % keys >= bounds[batch + (i / keys)];
  }
  return kept;
}

Tensor apply_padding(const Call& call, const Tensor& scores, size_t index) {
  const Node& node = call.node;
  const Tensor mask =
      convert(padding_mask(node, integer_input(call, index), scores.sizes()[0], scores.sizes()[3]),
              DataType::Float);
  expect_broadcasts_to(node, mask, scores.sizes());
  const auto penalty = node.get<float>("mask_filter_value", -10000);
  return zip<float>(node, scores, mask, [penalty](float score, float kept) {
    return kept > 0 ? score : score + penalty;
  });
}

void hide_the_future(Tensor& scores, int64_t past) {
  const int64_t queries = scores.sizes()[2];
  const int64_t keys = scores.sizes()[3];
  auto* values = mutable_elements<float>(scores);
  for (int64_t i = 0; i < scores.count(); ++i) {
    if (i % keys > past + (i / keys % queries)) values[i] = std::numeric_limits<float>::lowest();
  }
}

/// Gives [batch, sequence, heads * head size]. The first `past` keys precede the first query.
Tensor attend(const Call& call, const HeadLayout& heads, int64_t past, ScoreInputs inputs) {
  const Node& node = call.node;
  auto scale = node.get<float>("scale", 0);
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(heads.query.sizes()[3]));
  Tensor scores =
      multiply(node, matmul(node, heads.query, heads.key, {.b = true}), Tensor::scalar(scale));
  scores = plus_input(call, scores, inputs.bias);
  if (call.has(inputs.mask)) scores = apply_padding(call, scores, inputs.mask);
  if (flag(node, "unidirectional") && scores.sizes()[2] > 1) hide_the_future(scores, past);
  const Tensor weights = softmax(scores, AxisView(scores.sizes(), 3, 4));
  const Tensor y = permute_axes(matmul(node, weights, heads.value), {0, 2, 1, 3});
  return y.view_as({y.sizes()[0], y.sizes()[1], y.sizes()[2] * y.sizes()[3]});
}

/// What Attention and QAttention do once they have projected their input.
Data attend_packed(const Call& call, const Tensor& packed, size_t past_index, ScoreInputs inputs,
                   DataType type) {
  const Node& node = call.node;
  if (flag(node, "do_rotary") || flag(node, "past_present_share_buffer")) {
    unsupported(node, "do_rotary and past_present_share_buffer are not implemented");
  }
  require_rank(packed, 3, "the projected input");
  const auto widths = node.get<Ints>("qkv_hidden_sizes", Ints(3, packed.sizes()[2] / 3));
  if (widths.size() != 3) fail(node, "qkv_hidden_sizes must be three numbers");
  const std::vector<Tensor> parts = split_axis(packed, 2, widths);
  HeadLayout heads{separate_heads(node, parts[0]), separate_heads(node, parts[1]),
                   separate_heads(node, parts[2])};
  if (call.has(past_index)) {
    const Tensor past = floats(call, past_index);
    require_rank(past, 5, "past");
    if (past.sizes()[0] != 2) fail(node, "past is {}, not a key and a value", describe(past));
    heads.key = after_past(select_position(past, 0, 0), heads.key);
    heads.value = after_past(select_position(past, 0, 1), heads.value);
  }
  const int64_t past_length = heads.key.sizes()[2] - heads.query.sizes()[2];
  Data results = {convert(attend(call, heads, past_length, inputs), type), Nothing{}};
  if (node.output(1) != nullptr)
    results[1] = convert(stack(std::array{heads.key, heads.value}, 0), type);
  return results;
}

Data run_packed_attention(const Call& call) {
  const Tensor packed = plus_input(call, matmul(call.node, floats(call, 0), floats(call, 1)), 2);
  return attend_packed(call, packed, 4, {.mask = 3, .bias = 5}, call.tensor(0).type());
}

Data run_quantized_attention(const Call& call) {
  const Tensor product =
      dequantized_product(call, centered_input(call, 0, 6, -2), float_input(call, 3),
                          centered_input(call, 1, 7, -1), 4);
  return attend_packed(call, plus_input(call, product, 2), 8, {.mask = 5, .bias = kNoInput},
                       call.tensor(2).type());
}

/// A key and a value that are split already come from a cache, and have their bias.
HeadLayout project_heads(const Call& call) {
  std::array parts = {floats(call, 0), floats(call, 1), floats(call, 2)};
  require_rank(parts[0], 3, "query");
  const int64_t width = parts[0].sizes()[2];
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].rank() == 4) continue;
    require_rank(parts[i], 3, "a key or value");
    if (call.has(3)) {
      const Tensor bias = floats(call, 3);
      require_rank(bias, 1, "bias");
      const Tensor part = split_axis(bias, 0, {width, width, bias.count() - (2 * width)})[i];
      parts[i] = add(call.node, parts[i], part);
    }
    parts[i] = separate_heads(call.node, parts[i]);
  }
  return {parts[0], parts[1], parts[2]};
}

Data run_multi_head_attention(const Call& call) {
  const Node& node = call.node;
  if (!call.has(1) || !call.has(2) || call.has(8) || call.has(9) || node.output(3) != nullptr) {
    unsupported(node, "packed inputs, shared buffers and the qk output are not implemented");
  }
  HeadLayout heads = project_heads(call);
  const int64_t new_keys = heads.key.sizes()[2];
  if (call.has(6)) {
    heads.key = after_past(floats(call, 6), heads.key);
    heads.value = after_past(floats(call, 7), heads.value);
  }
  const Tensor y = attend(call, heads, heads.key.sizes()[2] - new_keys, {.mask = 4, .bias = 5});
  const DataType type = call.tensor(0).type();
  return {convert(y, type), convert(heads.key, type), convert(heads.value, type), Nothing{}};
}

}  // namespace

std::vector<OpDef> attention_kernels() {
  return {
      {"Attention", run_packed_attention, kMicrosoftDomain},
      {"MultiHeadAttention", run_multi_head_attention, kMicrosoftDomain},
      {"QAttention", run_quantized_attention, kMicrosoftDomain},
  };
}

}  // namespace onnx_rewrite::ops::numeric
