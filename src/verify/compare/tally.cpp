#include "verify/compare/tally.h"

#include <algorithm>

#include "ir/error.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::verify {

std::vector<Comparison> judge_outputs(
    size_t count, const Model& model, const Data& inputs, uint64_t seed,
    const std::function<Comparison(size_t index, const Datum& actual)>& judge) {
  std::vector<Comparison> comparisons;
  try {
    if (model.graph->inputs().size() != inputs.size() || model.graph->outputs().size() != count) {
      fail("the number of inputs or outputs differs");
    }
    for (const Datum& actual : run_alone(model, inputs, seed)) {
      comparisons.push_back(judge(comparisons.size(), actual));
    }
  } catch (const Error& error) {
    comparisons.assign(count, {error.what()});
  }
  return comparisons;
}

Tally::Tally(const Model& model) : model_(model), seen_(model.graph->outputs().size()) {
  report_.compared_values = seen_.size();
}

void Tally::add(const InputSizes& sizes, const std::vector<Comparison>& comparisons) {
  report_.runs.push_back(describe(model_, sizes));
  for (size_t index = 0; index < comparisons.size(); ++index) {
    const Comparison& comparison = comparisons[index];
    report_.largest_error = std::max(report_.largest_error, comparison.error);
    seen_[index] = seen_[index] || !comparison.all_nan;
    if (comparison.agrees() || failed()) continue;
    report_.verdict = Verdict::Failed;
    report_.reasons = {fmt::format(R"(at {}: output "{}": {})", report_.runs.back(), name_of(index),
                                   comparison.difference)};
  }
}

Report Tally::finish(const Trials::Summary& outcome) {
  if (failed()) return report_;
  report_.original_fails = outcome.always_fails;
  report_.remedies = outcome.remedies;
  if (!report_.runs.empty()) report_.output_error = report_.largest_error;
  if (!outcome.refusal.empty()) report_.reasons.push_back(outcome.refusal);
  for (size_t index = 0; index < seen_.size() && !report_.runs.empty(); ++index) {
    if (!seen_[index]) {
      report_.reasons.push_back(fmt::format(R"(output "{}" is all NaN)", name_of(index)));
    }
  }
  if (!report_.reasons.empty()) report_.verdict = Verdict::PartlyVerified;
  return report_;
}

}  // namespace onnx_rewrite::verify
