#include "ops/tensor/indexing.h"

#include "ir/error.h"
#include "ops/tensor/arguments.h"

namespace onnx_rewrite::ops {
namespace {

[[noreturn]] void reject_indices(const Tensor& data, const Tensor& indices) {
  fail("indices {} do not fit data {}", describe(indices), describe(data));
}

}  // namespace

Selection select_elements(const Tensor& data, const Tensor& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, data.rank());
  if (indices.rank() != data.rank()) reject_indices(data, indices);
  const Ints& sizes = indices.sizes();
  for (size_t other = 0; other < sizes.size(); ++other) {
    if (other != along && sizes[other] > data.sizes()[other]) reject_indices(data, indices);
  }
  const Ints strides = row_major_strides(data.sizes());
  Ints offsets = integers_of(indices, "indices");
  Ints position(sizes.size(), 0);
  for (int64_t& offset : offsets) {
    offset = resolve_index(offset, data.sizes()[along]) * strides[along];
    for (size_t other = 0; other < sizes.size(); ++other) {
      if (other != along) offset += position[other] * strides[other];
    }
    next_position(position, sizes);
  }
  return {std::move(offsets), 1, sizes};
}

Selection select_slices(const Tensor& data, const Tensor& indices, int64_t batch_dims) {
  if (batch_dims < 0 || batch_dims >= std::min(data.rank(), indices.rank())) {
    fail("batch_dims {} does not fit {} and {}", batch_dims, describe(data), describe(indices));
  }
  const std::span<const int64_t> data_sizes = data.sizes();
  const std::span<const int64_t> index_sizes = indices.sizes();
  const int64_t depth = index_sizes.back();
  if (depth > data.rank() - batch_dims ||
      !std::ranges::equal(data_sizes.first(batch_dims), index_sizes.first(batch_dims))) {
    reject_indices(data, indices);
  }
  const std::span<const int64_t> slice_sizes = data_sizes.subspan(batch_dims + depth);
  Ints sizes(index_sizes.begin(), index_sizes.end() - 1);
  Ints offsets(scratch_length(element_count(sizes)));
  sizes.insert(sizes.end(), slice_sizes.begin(), slice_sizes.end());

  const Ints coordinates = integers_of(indices, "indices");
  const int64_t batches = element_count(data_sizes.first(batch_dims));
  const int64_t run = element_count(slice_sizes);
  for (int64_t tuple = 0; tuple < std::ssize(offsets); ++tuple) {
    int64_t slice = tuple / (std::ssize(offsets) / batches);
    for (int64_t level = 0; level < depth; ++level) {
      const int64_t size = data_sizes[batch_dims + level];
      slice = (slice * size) + resolve_index(coordinates[(tuple * depth) + level], size);
    }
    offsets[tuple] = slice * run;
  }
  return {std::move(offsets), run, std::move(sizes)};
}

}  // namespace onnx_rewrite::ops
