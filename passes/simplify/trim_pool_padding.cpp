// With ceil_mode, a last window may start beyond the input. Opset 22 says that it is left out, as
// ONNX Runtime and PyTorch always did, but ONNX's inference counts it for the older versions. ONNX
// Runtime folds shapes by that inference. Padding that ends with the last true window suits both.

#include <algorithm>

#include "passes/simplify/passes.h"
#include "rewrite/edit.h"
#include "schema/libonnx_guards.h"

namespace onnx_rewrite::passes {
namespace {

struct PooledAxis {
  int64_t kernel;
  /// The padding that follows the input.
  int64_t back;
  /// How far the last true window reaches past the input; negative if it ends before that does.
  /// Nothing if the size is dynamic.
  std::optional<int64_t> overhang = std::nullopt;
  bool is_miscounted = false;
};

/// Empty if the attributes don't suit the input.
std::vector<PooledAxis> pooled_axes(const Node& pool, const Dims& dims) {
  const Ints kernel = pool.get<Ints>("kernel_shape", {});
  const size_t rank = kernel.size();
  const Ints strides = pool.get<Ints>("strides", Ints(rank, 1));
  const Ints dilations = pool.get<Ints>("dilations", Ints(rank, 1));
  const Ints pads = pool.get<Ints>("pads", Ints(2 * rank, 0));
  if (dims.size() != rank + 2 || strides.size() != rank || dilations.size() != rank ||
      pads.size() != 2 * rank) {
    return {};
  }
  std::vector<PooledAxis> axes;
  for (size_t index = 0; index < rank; ++index) {
    PooledAxis& axis = axes.emplace_back(kernel[index], pads[rank + index]);
    if (!dims[index + 2].is_constant()) continue;
    const int64_t stride = strides[index];
    const int64_t end = pads[index] + dims[index + 2].offset();
    const int64_t extent = ((axis.kernel - 1) * dilations[index]) + 1;
    const int64_t room = end + axis.back - extent;
    if (stride < 1 || room < 0) return {};
    int64_t last_start = (room + stride - 1) / stride * stride;
    axis.is_miscounted = last_start >= end;
    if (axis.is_miscounted) last_start -= stride;
    if (last_start < 0 || last_start >= end) return {};
    axis.overhang = last_start + extent - end;
  }
  return axes;
}

}  // namespace

Outcome trim_pool_padding(Node& node, Rewriter& rewriter) {
  const Fact& data = fact_of(node.input(0));
  if (node.opset >= 22 || !data.has_rank() || schema::why_unsafe_for_libonnx(node)) return {};
  if (node.get<int64_t>("ceil_mode", 0) == 0) return {};
  if (node.get<std::string>("auto_pad", "NOTSET") != "NOTSET") return {};
  const std::vector<PooledAxis> axes = pooled_axes(node, *data.dims);
  if (std::ranges::none_of(axes, &PooledAxis::is_miscounted)) return {};

  // Where the last window ends before the input does, only rounding down leaves the next one out.
  const bool rounds_down = std::ranges::any_of(
      axes, [](const PooledAxis& axis) { return axis.is_miscounted && axis.overhang < 0; });
  const bool counts_padding = node.get<int64_t>("count_include_pad", 0) != 0;
  Ints pads = node.get<Ints>("pads", Ints(2 * axes.size(), 0));
  for (size_t index = 0; index < axes.size(); ++index) {
    const PooledAxis& axis = axes[index];
    if (!axis.is_miscounted && !rounds_down) continue;
    if (!axis.overhang) return declined("a size is dynamic");
    const int64_t back = std::max<int64_t>(*axis.overhang, 0);
    if (back > axis.back && counts_padding) return declined("more padding would change a mean");
    if (back > axis.back && back >= axis.kernel) {
      return declined("ONNX Runtime refuses padding as wide as the kernel");
    }
    pads[axes.size() + index] = back;
  }

  rewrite::Edit edit(rewriter, node);
  // Inference leaves the size of a miscounted axis open.
  edit.allow_other_shapes();
  const Attributes changes = {{"pads", pads}, {"ceil_mode", int64_t{rounds_down ? 0 : 1}}};
  return edit.replace(edit.add_like(node, node.inputs(), changes).outputs());
}

}  // namespace onnx_rewrite::passes
