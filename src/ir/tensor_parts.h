#pragma once

#include <cstdint>
#include <functional>

#include "ir/tensor.h"

// For working through a weight without holding all of it. None of these takes strings.
namespace onnx_rewrite {

/// Whether a part can be had without loading the rest.
bool has_cheap_parts(const Tensor& tensor);
/// The tensor itself if its parts are cheap, and else loaded.
Tensor ready_for_parts(const Tensor& tensor);
/// `count` positions of the first axis from `first` on, resident. They must begin at a whole byte.
Tensor load_rows(const Tensor& tensor, int64_t first, int64_t count);
/// Visits all elements in order, as resident lists whose lengths depend on the count alone.
void for_each_part(const Tensor& tensor, const std::function<void(const Tensor&)>& visit);
/// Whether the test holds for all such lists of two tensors with one count. It stops at the first
/// for which it doesn't.
bool all_parts(const Tensor& a, const Tensor& b,
               const std::function<bool(const Tensor&, const Tensor&)>& test);

}  // namespace onnx_rewrite
