#include "verify/free_run.h"

#include "verify/compare/tally.h"
#include "verify/inputs/trials.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::verify {

std::vector<Comparison> compare_outputs(const Model& original, const Model& other,
                                        const Data& inputs, uint64_t seed,
                                        const Tolerance& tolerance) {
  const Data expected = run_alone(original, inputs, seed);
  return judge_outputs(expected.size(), other, inputs, seed, [&](size_t index, const Datum& got) {
    return compare(expected[index], got, Strictness::Accumulated, tolerance);
  });
}

Report verify_outputs(const Model& original, const Model& other, const Options& options) {
  Tally tally(original);
  const auto attempt = [&](const Trial& trial, const Data& inputs) {
    if (tally.failed()) return;
    tally.add(trial.sizes,
              compare_outputs(original, other, inputs, trial.draw.seed, options.tolerance));
  };
  return tally.finish(Trials(original, options).attempt_essential(attempt));
}

Report verify_against(const Reference& reference, const Model& changed, const Options& options) {
  Tally tally(changed);
  const auto attempt = [&](const Trial& trial, const Data& inputs) {
    if (tally.failed()) return;
    const Data expected = reference(inputs, trial.draw.seed);
    const auto judge = [&](size_t index, const Datum& got) {
      return compare(expected[index], got, Strictness::Accumulated, options.tolerance);
    };
    tally.add(trial.sizes, judge_outputs(expected.size(), changed, inputs, trial.draw.seed, judge));
  };
  return tally.finish(Trials(changed, options).attempt_essential(attempt));
}

}  // namespace onnx_rewrite::verify
