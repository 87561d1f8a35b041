#include "passes/simplify/passes.h"
#include "rewrite/edit.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

/// A constant that Slice clamps to this position on an axis of this size.
std::optional<int64_t> constant_bound(const Dim& given, const std::optional<Dim>& position,
                                      const Dim& size) {
  if (given.is_constant()) return given.offset();
  if (!position) return std::nullopt;
  if (position->is_constant()) return position->offset();
  const auto from_end = (*position - size).constant();
  if (from_end == 0) return std::numeric_limits<int64_t>::max();
  return from_end && *from_end < 0 ? from_end : std::nullopt;
}

}  // namespace

Outcome fix_slice_bounds(Node& node, Rewriter& rewriter) {
  if (node.input(1) == nullptr || node.input(2) == nullptr) return {};
  if (node.input(1)->is_constant() && node.input(2)->is_constant()) return {};
  const auto cuts = shape::sliced_axes(node);
  if (!cuts || fact_of(node.input(1)).type != DataType::Int64)
    return declined("the bounds are unknown");

  const Dims given_starts = *shape::symbolic_parameter(node, "starts");
  const Dims given_ends = *shape::symbolic_parameter(node, "ends");
  Ints starts;
  Ints ends;
  for (const shape::SlicedAxis& cut : *cuts) {
    if (cut.step < 0) return declined("it runs backwards");
    const Dim& size = (*fact_of(node.input(0)).dims)[cut.axis];
    const auto start = constant_bound(given_starts[starts.size()], cut.start, size);
    const auto end = constant_bound(given_ends[ends.size()], cut.end, size);
    if (!start || !end) return declined("a bound is at no fixed distance from either end");
    starts.push_back(*start);
    ends.push_back(*end);
  }
  rewrite::Edit edit(rewriter, node);
  return edit.replace(
      edit.add_like(node, {node.input(0)}, {{"starts", starts}, {"ends", ends}}).output());
}

}  // namespace onnx_rewrite::passes
