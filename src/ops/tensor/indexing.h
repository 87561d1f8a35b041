#pragma once

#include "ir/tensor.h"

// What the gathering and the scattering operators share: from indices to places in the data.
namespace onnx_rewrite::ops {

/// Runs of consecutive elements in the data, and the shape that they have together.
struct Selection {
  Ints offsets;
  int64_t run = 1;
  Ints sizes;
};

/// As GatherElements and ScatterElements index. Throws Error if an index is out of range.
Selection select_elements(const Tensor& data, const Tensor& indices, int64_t axis);
/// As GatherND and ScatterND index. Throws Error if an index is out of range.
Selection select_slices(const Tensor& data, const Tensor& indices, int64_t batch_dims);

/// A copy of `data` with the updates, which have its type and the selection's size, written in.
Tensor overwrite(const Tensor& data, const Tensor& updates, const Selection& selection);
/// Expands a sparse tensor. Indices are positions in the flattened result, or rows of coordinates.
Tensor densify(const Ints& sizes, const Tensor& indices, const Tensor& values);

}  // namespace onnx_rewrite::ops
