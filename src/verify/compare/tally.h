#pragma once

#include <functional>
#include <vector>

#include "verify/compare/compare.h"
#include "verify/inputs/trials.h"
#include "verify/report.h"

namespace onnx_rewrite::verify {

/// Runs `model` on its own, and has `judge` compare each of its `count` outputs. If the model
/// fails, every output differs.
std::vector<Comparison> judge_outputs(
    size_t count, const Model& model, const Data& inputs, uint64_t seed,
    const std::function<Comparison(size_t index, const Datum& actual)>& judge);

/// Sums up the comparisons of several runs.
class Tally {
 public:
  explicit Tally(const Model& model);

  void add(const InputSizes& sizes, const std::vector<Comparison>& comparisons);
  bool failed() const { return report_.verdict == Verdict::Failed; }
  Report finish(const Trials::Summary& outcome);

 private:
  const std::string& name_of(size_t output) const { return model_.graph->ports()[output].name; }

  const Model& model_;
  std::vector<bool> seen_;
  Report report_;
};

}  // namespace onnx_rewrite::verify
