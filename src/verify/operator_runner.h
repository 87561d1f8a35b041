#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "ir/datum.h"
#include "ir/model.h"

namespace onnx_rewrite::verify {

/// Runs single operators for one trial: within a memory limit, and with repeatable results even
/// where an operator is random or unknown.
class OperatorRunner {
 public:
  /// `inputs` are those of `model` in this trial.
  OperatorRunner(const Model& model, const Data& inputs, uint64_t seed);

  struct Results {
    Data data;
    /// The operator is unknown, and nothing says what shape its results have.
    bool shape_is_guessed = false;
  };
  /// Throws Error for invalid operands, and Unsupported for a result over the limit.
  Results run(const Node& node, std::span<const Datum> inputs) const;
  void expect_affordable(const Node& node, DataType type, const Ints& sizes) const;
  /// What the values of one run may take together.
  size_t max_held_bytes() const { return max_held_bytes_; }

 private:
  void expect_affordable(const Node& node, std::span<const Datum> inputs) const;
  Results replacement_for(const Node& node, std::span<const Datum> inputs) const;

  uint64_t seed_;
  double max_bytes_ = 0;
  size_t max_held_bytes_ = 0;
  std::map<std::string, int64_t> named_sizes_;
};

}  // namespace onnx_rewrite::verify
