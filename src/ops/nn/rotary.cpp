// RotaryEmbedding, in the standard's form and in ONNX Runtime's.

#include <algorithm>
#include <numeric>

#include "ops/families.h"
#include "ops/math/broadcast.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops::numeric {
namespace {

/// The row of the caches for each token of each sample.
Ints token_positions(const Call& call, int64_t batch, int64_t tokens, int64_t rows) {
  const Tensor& ids = integer_input(call, 1);
  // A single id is the position of every sample's first token.
  const bool is_offset = ids.count() == 1;
  if (!is_offset) require_sizes(ids, {batch, tokens}, "position_ids");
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

/// `x` is [batch, heads, tokens, head size] or [batch, tokens, heads * head size].
int64_t token_count(const Tensor& x) {
  if (x.rank() != 4) require_rank(x, 3, "the input");
  return x.sizes()[x.rank() - 2];
}

/// The caches are matrices, and `positions` has their row for each token of each sample.
Data rotate(const Call& call, int64_t head_size, const Tensor& cos_cache, const Tensor& sin_cache,
            const Ints& positions) {
  const Node& node = call.node;
  const Tensor x = convert(float_input(call, 0), DataType::Float);
  const Tensor cosines = convert(cos_cache, DataType::Float);
  const Tensor sines = convert(sin_cache, DataType::Float);
  const int64_t width = x.sizes().back();
  const int64_t cache_width = cosines.sizes()[1];
  const auto stated = node.get<int64_t>("rotary_embedding_dim", 0);
  const int64_t pairs = (stated > 0 ? stated : head_size) / 2;
  if (head_size == 0 || width % head_size != 0 || 2 * pairs > head_size || pairs > cache_width) {
    fail(node, "a cache of {} does not suit the heads of {}", describe(cosines), describe(x));
  }
  const int64_t batch = x.sizes()[0];
  const int64_t tokens = token_count(x);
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

Data run_rotary_embedding(const Call& call) {
  const Node& node = call.node;
  const Tensor& x = float_input(call, 0);
  const int64_t tokens = token_count(x);
  const Tensor& cosines = typed_input(call, 1, x.type());
  const Tensor& sines = typed_input(call, 2, x.type());
  require_rank(cosines, call.has(3) ? 2 : 3, "cos_cache");
  require_sizes(sines, cosines.sizes(), "sin_cache");
  if (x.count() == 0) return {x};
  const int64_t heads = x.rank() == 4 ? 1 : node.get<int64_t>("num_heads");
  if (heads < 1 || x.sizes().back() % heads != 0) {
    fail(node, "num_heads={} does not divide the last axis of {}", heads, describe(x));
  }

  // Without ids, the caches have a row for each token.
  const Ints row_sizes(cosines.sizes().begin(), cosines.sizes().end() - 1);
  const Ints matrix = {element_count(row_sizes), cosines.sizes().back()};
  Tensor ids = call.has(3) ? integer_input(call, 3) : Tensor::zeros(DataType::Int64, row_sizes);
  if (!call.has(3))
    std::iota(ids.mutable_data<int64_t>().begin(), ids.mutable_data<int64_t>().end(), 0);
  expect_broadcasts_to(node, ids, {x.sizes()[0], tokens});
  Ints positions = to_ints(expand(ids, {x.sizes()[0], tokens}));
  for (int64_t& position : positions) position = resolve_index(position, matrix[0]);
  return rotate(call, x.sizes().back() / heads, cosines.view_as(matrix), sines.view_as(matrix),
                positions);
}

Data run_microsoft_rotary_embedding(const Call& call) {
  const Node& node = call.node;
  if (flag(node, "is_packed_batching")) unsupported(node, "packed batching is not implemented");
  const Tensor& x = float_input(call, 0);
  const int64_t tokens = token_count(x);
  const Tensor& cosines = float_input(call, 2);
  const Tensor& sines = float_input(call, 3);
  require_rank(cosines, 2, "cos_cache");
  require_sizes(sines, cosines.sizes(), "sin_cache");
  if (x.count() == 0) return {x};

  const int64_t heads = x.rank() == 4 ? 1 : node.get<int64_t>("num_heads", 0);
  const int64_t head_size = heads > 0 ? x.sizes().back() / heads : 2 * cosines.sizes()[1];
  return rotate(call, head_size, cosines, sines,
                token_positions(call, x.sizes()[0], tokens, cosines.sizes()[0]));
}

}  // namespace

std::vector<OpDef> rotary_kernels() {
  return {{"RotaryEmbedding", run_rotary_embedding},
          {"RotaryEmbedding", run_microsoft_rotary_embedding, kMicrosoftDomain}};
}

}  // namespace onnx_rewrite::ops::numeric
