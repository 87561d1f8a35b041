// Operators that need no element of their operand, so a deferred tensor stays deferred.

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/error.h"
#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops {
namespace {

Data run_identity(const Call& call) {
  if (call.inputs.empty()) fail("input 0 is missing");
  return {call.inputs.front()};
}

Data run_shape(const Call& call) {
  const Tensor& input = call.tensor(0);
  const int64_t rank = input.rank();
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const auto axis = call.node.get<int64_t>(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return {Tensor::list(Ints(input.sizes().begin() + start, input.sizes().begin() + end))};
}

Data run_size(const Call& call) {
  return {Tensor::scalar(call.tensor(0).count())};
}

Data run_reshape(const Call& call) {
  const Tensor& input = call.tensor(0);
  const Ints target = required_moved_list(call, "shape", 1, 5);
  const auto refuse = [&](std::string_view why) {
    fail("cannot reshape {} to [{}]: {}", describe(input), fmt::join(target, ","), why);
  };
  const bool zero_copies = call.node.get<int64_t>("allowzero", 0) == 0;
  Ints sizes = target;
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0 && zero_copies) {
      if (axis >= input.sizes().size()) refuse("a 0 has no axis to copy");
      sizes[axis] = input.sizes()[axis];
    } else if (sizes[axis] == -1) {
      if (inferred) refuse("only one size may be -1");
      inferred = axis;
      sizes[axis] = 1;
    }
  }
  if (inferred) {
    const int64_t known = element_count(sizes);
    if (known == 0) refuse("-1 is ambiguous beside a size of 0");
    sizes[*inferred] = input.count() / known;
  }
  if (element_count(sizes) != input.count()) refuse("the numbers of elements differ");
  return {input.view_as(std::move(sizes))};
}

Data run_flatten(const Call& call) {
  const Tensor& input = call.tensor(0);
  const auto axis = call.node.get<int64_t>("axis", 1);
  // The cut lies between axes, so the rank itself is valid.
  const size_t cut = axis == input.rank() ? input.sizes().size() : resolve_axis(axis, input.rank());
  const std::span<const int64_t> sizes = input.sizes();
  return {input.view_as({element_count(sizes.first(cut)), element_count(sizes.subspan(cut))})};
}

Data run_squeeze(const Call& call) {
  const Tensor& input = call.tensor(0);
  const Ints axes = moved_list(call, "axes", 1, 13).value_or(Ints{});
  Ints sizes = input.sizes();
  // The standard is silent on an empty list. ONNX Runtime takes it as no list.
  if (axes.empty()) std::erase(sizes, 1);
  constexpr int64_t kDropped = -1;
  for (const int64_t axis : axes) {
    const size_t at = resolve_axis(axis, input.rank());
    if (input.sizes()[at] != 1) fail("axis {} of {} is not of size 1", axis, describe(input));
    sizes[at] = kDropped;
  }
  std::erase(sizes, kDropped);
  return {input.view_as(std::move(sizes))};
}

Data run_unsqueeze(const Call& call) {
  const Tensor& input = call.tensor(0);
  const Ints axes = required_moved_list(call, "axes", 1, 13);
  std::vector<size_t> added = resolve_axes(axes, input.rank() + std::ssize(axes));
  std::ranges::sort(added);
  Ints sizes = input.sizes();
  for (const size_t axis : added) sizes.insert(sizes.begin() + static_cast<ptrdiff_t>(axis), 1);
  return {input.view_as(std::move(sizes))};
}

}  // namespace

std::vector<OpDef> view_kernels() {
  std::vector<OpDef> kernels = {
      {"Identity", run_identity},   {"Shape", run_shape},     {"Size", run_size},
      {"Reshape", run_reshape},     {"Flatten", run_flatten}, {"Squeeze", run_squeeze},
      {"Unsqueeze", run_unsqueeze},
  };
  for (OpDef& kernel : kernels) kernel.takes_deferred = true;
  return kernels;
}

}  // namespace onnx_rewrite::ops
