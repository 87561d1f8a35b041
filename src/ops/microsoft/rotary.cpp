#include <algorithm>

#include "ops/math/operands.h"
#include "ops/microsoft/families.h"

namespace onnx_rewrite::ops::numeric {
namespace {

/// The row of the caches for each token of each sample.
Ints token_positions(const Call& call, int64_t batch, int64_t tokens, int64_t rows) {
  const Tensor& ids = integer_input(call, 1);
  // A single id is the position of every sample's first token.
  const bool is_offset = ids.count() == 1;
  if (!is_offset) expect_sizes(call.node, "position_ids", ids, {batch, tokens});
  const Ints given = to_ints(ids);
  Ints positions(scratch_length(batch * tokens));
  for (int64_t i = 0; i < batch * tokens; ++i) {
    positions[i] = is_offset ? add_sizes(given[0], i % tokens) : given[i];
    if (positions[i] < 0 || positions[i] >= rows) {
      fail(call.node, "position {} is outside a cache of {} rows", positions[i], rows);
    }
  }
  return positions;
}

void rotate_head(const float* x, const float* cosines, const float* sines, int64_t pairs,
                 bool interleaved, float* y) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = interleaved ? 2 * pair : pair;
    const int64_t second = first + (interleaved ? 1 : pairs);
    y[first] = (x[first] * cosines[pair]) - (x[second] * sines[pair]);
    y[second] = (x[second] * cosines[pair]) + (x[first] * sines[pair]);
  }
}

Data run_rotary_embedding(const Call& call) {
  const Node& node = call.node;
  if (flag(node, "is_packed_batching")) unsupported(node, "packed batching is not implemented");
  const Tensor x = convert(float_input(call, 0), DataType::Float);
  const Tensor cosines = convert(float_input(call, 2), DataType::Float);
  const Tensor sines = convert(float_input(call, 3), DataType::Float);
  const bool has_heads = x.rank() == 4;
  if (!has_heads) require_rank(x, 3, "input");
  require_rank(cosines, 2, "cos_cache");
  expect_sizes(node, "sin_cache", sines, cosines.sizes());
  if (x.count() == 0) return {call.tensor(0)};

  const int64_t width = x.sizes().back();
  const int64_t cache_width = cosines.sizes()[1];
  const int64_t heads = has_heads ? 1 : node.get<int64_t>("num_heads", 0);
  const int64_t head_size = heads > 0 ? width / heads : 2 * cache_width;
  const auto stated = node.get<int64_t>("rotary_embedding_dim", 0);
  const int64_t pairs = (stated > 0 ? stated : head_size) / 2;
  if (head_size == 0 || width % head_size != 0 || 2 * pairs > head_size || pairs > cache_width) {
    fail(node, "a cache of {} does not suit the heads of {}", describe(cosines), describe(x));
  }
  const int64_t batch = x.sizes()[0];
  const int64_t tokens = x.sizes()[has_heads ? 2 : 1];
  const Ints positions = token_positions(call, batch, tokens, cosines.sizes()[0]);
  const bool interleaved = flag(node, "interleaved");

  Tensor y = Tensor::uninitialized(DataType::Float, x.sizes());
  std::ranges::copy(x.data<float>(), mutable_elements<float>(y));
  for (int64_t at = 0; at < x.count(); at += head_size) {
    const int64_t token = (at / (x.count() / batch) * tokens) + (at / width % tokens);
    const int64_t row = positions[token] * cache_width;
    rotate_head(elements<float>(x) + at, elements<float>(cosines) + row,
                elements<float>(sines) + row, pairs, interleaved, mutable_elements<float>(y) + at);
  }
  return result_as(y, call.tensor(0).type());
}

}  // namespace

std::vector<OpDef> rotary_kernels() {
  return {{"RotaryEmbedding", run_rotary_embedding, kMicrosoftDomain}};
}

}  // namespace onnx_rewrite::ops::numeric
