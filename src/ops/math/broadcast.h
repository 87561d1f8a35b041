#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {

/// The sizes that the operands broadcast to, by NumPy's rule.
Ints broadcast_sizes(const Node& node, std::span<const int64_t> a, std::span<const int64_t> b);
/// Fails unless `operand` broadcasts to `sizes` without widening them.
void expect_broadcasts_to(const Node& node, const Tensor& operand, const Ints& sizes);
/// `operand` with trailing 1s, so that its first axis meets `axis` of a tensor of this rank.
Tensor aligned_at(const Tensor& operand, int64_t axis, int64_t rank);

/// Walks the result of broadcasting up to three operands, in stretches as long as can be.
class Broadcast {
 public:
  static constexpr size_t kMaxOperands = 3;
  using PerOperand = std::array<int64_t, kMaxOperands>;

  struct Stretch {
    int64_t output;
    int64_t count;
    PerOperand start;
    /// 1, or 0 for an operand that stands still.
    PerOperand step;
  };

  Broadcast(const Node& node, std::initializer_list<std::span<const int64_t>> operands);

  const Ints& sizes() const { return sizes_; }
  /// Where each operand holds the element that meets the result's element `index`.
  PerOperand locate(int64_t index) const;
  /// Stretches are visited in parallel.
  void for_each(const std::function<void(const Stretch&)>& visit) const;

 private:
  struct Axis {
    int64_t size;
    PerOperand stride;
  };

  Ints sizes_;
  /// Innermost first, with neighbours merged wherever all operands allow.
  std::vector<Axis> axes_;
};

/// Stretch loops are spelled out for each way of standing still, so that they vectorise.
template <typename A, typename B, typename Result, typename Function>
void zip_stretch(const A* __restrict a, const B* __restrict b, Result* __restrict result,
                 const Broadcast::Stretch& stretch, Function function) {
  const int64_t count = stretch.count;
  if (stretch.step[0] == 0) {
    for (int64_t i = 0; i < count; ++i) result[i] = function(*a, b[i]);
  } else if (stretch.step[1] == 0) {
    for (int64_t i = 0; i < count; ++i) result[i] = function(a[i], *b);
  } else {
    for (int64_t i = 0; i < count; ++i) result[i] = function(a[i], b[i]);
  }
}

/// `function` of each pair of elements. Both operands hold `T`.
template <typename T, typename Function>
Tensor zip(const Node& node, const Tensor& a, const Tensor& b, Function function) {
  using Result = decltype(function(T{}, T{}));
  const Broadcast broadcast(node, {a.sizes(), b.sizes()});
  Tensor result = Tensor::uninitialized(data_type_of<Result>(), broadcast.sizes());
  const T* left = elements<T>(a);
  const T* right = elements<T>(b);
  auto* out = mutable_elements<Result>(result);
  broadcast.for_each([&](const Broadcast::Stretch& at) {
    zip_stretch(left + at.start[0], right + at.start[1], out + at.output, at, function);
  });
  return result;
}

}  // namespace onnx_rewrite::ops::numeric
