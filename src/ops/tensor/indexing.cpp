#include "ops/tensor/indexing.h"

#include "ir/error.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/movement.h"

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

Tensor overwrite(const Tensor& data, const Tensor& updates, const Selection& selection) {
  const Cells cells(updates);
  CellWriter result(data.type(), data.sizes());
  result.copy(0, Cells(data), 0, data.count());
  int64_t from = 0;
  for (const int64_t offset : selection.offsets) {
    result.copy(offset, cells, from, selection.run);
    from += selection.run;
  }
  return result.finish();
}

Tensor densify(const Ints& sizes, const Tensor& indices, const Tensor& values) {
  const Tensor zeros = filled_with(zero_of(values.type()), sizes);
  const Selection selection = indices.rank() == 1
                                  ? select_elements(zeros.view_as({zeros.count()}), indices, 0)
                                  : select_slices(zeros, indices, 0);
  if (selection.sizes != values.sizes()) {
    fail("sparse indices {} do not fit values {}", describe(indices), describe(values));
  }
  return overwrite(zeros, values, selection);
}

}  // namespace onnx_rewrite::ops
