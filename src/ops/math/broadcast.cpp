#include "ops/math/broadcast.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

int64_t size_from_back(std::span<const int64_t> sizes, size_t distance) {
  return distance < sizes.size() ? sizes[sizes.size() - 1 - distance] : 1;
}

}  // namespace

Ints broadcast_sizes(const Node& node, std::span<const int64_t> a, std::span<const int64_t> b) {
  Ints sizes(std::max(a.size(), b.size()));
  for (size_t distance = 0; distance < sizes.size(); ++distance) {
    const int64_t left = size_from_back(a, distance);
    const int64_t right = size_from_back(b, distance);
    if (left != right && left != 1 && right != 1) {
      fail(node, "shapes [{}] and [{}] do not broadcast", fmt::join(a, ","), fmt::join(b, ","));
    }
    sizes[sizes.size() - 1 - distance] = left == 1 ? right : left;
  }
  return sizes;
}

void expect_broadcasts_to(const Node& node, const Tensor& operand, const Ints& sizes) {
  if (broadcast_sizes(node, sizes, operand.sizes()) != sizes) {
    fail(node, "{} does not broadcast to [{}]", describe(operand), fmt::join(sizes, ","));
  }
}

Tensor aligned_at(const Tensor& operand, int64_t axis, int64_t rank) {
  Ints sizes = operand.sizes();
  sizes.resize(std::max(operand.rank(), rank - axis), 1);
  return operand.view_as(std::move(sizes));
}

Broadcast::Broadcast(const Node& node, std::initializer_list<std::span<const int64_t>> operands) {
  for (const std::span<const int64_t> operand : operands) {
    sizes_ = broadcast_sizes(node, sizes_, operand);
  }
  if (element_count(sizes_) == 0) return;

  PerOperand extent = {1, 1, 1};
  for (size_t distance = 0; distance < sizes_.size(); ++distance) {
    Axis axis{.size = size_from_back(sizes_, distance), .stride = {}};
    if (axis.size == 1) continue;
    bool merges = !axes_.empty();
    for (size_t i = 0; i < operands.size(); ++i) {
      const int64_t size = size_from_back(operands.begin()[i], distance);
      axis.stride[i] = size == 1 ? 0 : extent[i];
      extent[i] *= size;
      merges = merges && axis.stride[i] == axes_.back().stride[i] * axes_.back().size;
    }
    if (merges) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({.size = 1, .stride = {}});
}

Broadcast::PerOperand Broadcast::locate(int64_t index) const {
  PerOperand start = {};
  for (const Axis& axis : axes_) {
    for (size_t i = 0; i < kMaxOperands; ++i) start[i] += index % axis.size * axis.stride[i];
    index /= axis.size;
  }
  return start;
}

void Broadcast::for_each(const std::function<void(const Stretch&)>& visit) const {
  parallel_for(element_count(sizes_), grain_for(1), [&](int64_t begin, int64_t end) {
    const Axis& row = axes_.front();
    for (int64_t at = begin; at < end;) {
      const int64_t count = std::min(end - at, row.size - (at % row.size));
      visit({.output = at, .count = count, .start = locate(at), .step = row.stride});
      at += count;
    }
  });
}

}  // namespace onnx_rewrite::ops::numeric
