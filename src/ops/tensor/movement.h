#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/tensor.h"

// Rearrangements of resident tensors of any element type.
namespace onnx_rewrite::ops {

/// Element [i, j, ...] of the result is element `offset + i * strides[0] + ...` of the source.
Tensor copy_strided(const Tensor& source, const Ints& sizes, const Ints& strides,
                    int64_t offset = 0);
/// `order` must be a permutation.
Tensor permute_axes(const Tensor& source, const std::vector<size_t>& order);
/// `value` has one element.
Tensor filled_with(const Tensor& value, const Ints& sizes);
/// Broadcasts both ways, so the result may be larger than `target`.
Tensor expand(const Tensor& source, const Ints& target);

/// The range must lie within the axis.
Tensor slice_axis(const Tensor& source, size_t axis, int64_t start, int64_t length);
/// One position of the axis, without that axis.
Tensor select_position(const Tensor& source, size_t axis, int64_t position);
/// Throws Error unless the lengths add up to the size of the axis.
std::vector<Tensor> split_axis(const Tensor& source, size_t axis, const Ints& lengths);
/// The positions must lie in [0, size of the axis).
Tensor take_positions(const Tensor& source, size_t axis, const Ints& positions);

/// Both throw Error if there are no parts, or if they don't fit together.
Tensor concatenate(std::span<const Tensor> parts, int64_t axis);
Tensor stack(std::span<const Tensor> parts, int64_t axis);

/// The source position for a position on one axis of the result; negative for none.
using PositionMap = std::function<int64_t(size_t axis, int64_t position)>;
/// Maps each axis on its own. Elements with no source take the one element of `fill`.
Tensor remap_axes(const Tensor& source, const Ints& sizes, const PositionMap& source_of,
                  const Tensor& fill);

}  // namespace onnx_rewrite::ops
