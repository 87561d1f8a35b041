#pragma once

#include <cstdint>

#include "eval/evaluator.h"
#include "ir/tensor_cap.h"

namespace onnx_rewrite::eval {

/// Spans one body or call, and bounds the repetition inside it. The outermost one on a thread sets
/// the limits, so they hold across nested loops whoever runs their bodies. Any of them may lower
/// the limit on one tensor.
class Budget {
 public:
  /// Throws Unsupported if calls are nested too deeply for the stack.
  explicit Budget(const Limits& limits = {});
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  /// Counts one trip or call. It counts for more if it passes on much data, since a loop whose
  /// state keeps growing would take hours to reach the limit. Throws Unsupported once spent.
  void spend(const Node& node, std::span<const Datum> carried = {});
  /// Throws Unsupported if a loop holds on to more memory than it may.
  void check_held(const Node& node, size_t bytes) const;

 private:
  Budget* outer_;
  Budget* outermost_;
  int depth_;
  Limits limits_;
  TensorCap cap_;
  int64_t spent_ = 0;
};

/// An estimate of the memory that a datum keeps alive.
size_t footprint(const Datum& datum);

}  // namespace onnx_rewrite::eval
