#include "verify/free_run.h"

#include <algorithm>

#include "ir/clone.h"
#include "ir/error.h"
#include "ops/tensor/movement.h"
#include "verify/lock_step.h"
#include "verify/trials.h"

namespace onnx_rewrite::verify {
namespace {

/// Below this many elements, a further batch is not worth saving.
constexpr double kCheapElements = 1 << 22;

/// `judge(index, actual)` compares one output.
template <typename Judge>
std::vector<Comparison> judge_outputs(size_t count, const Model& model, const Data& inputs,
                                      uint64_t seed, Judge judge) {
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

/// Sums up the comparisons of several runs.
class Tally {
 public:
  explicit Tally(const Model& model) : model_(model), seen_(model.graph->outputs().size()) {
    report_.compared_values = seen_.size();
  }

  void add(const InputSizes& sizes, const std::vector<Comparison>& comparisons) {
    report_.runs.push_back(describe(model_, sizes));
    for (size_t index = 0; index < comparisons.size(); ++index) {
      const Comparison& comparison = comparisons[index];
      report_.largest_error = std::max(report_.largest_error, comparison.error);
      seen_[index] = seen_[index] || !comparison.all_nan;
      if (comparison.agrees() || failed()) continue;
      report_.verdict = Verdict::Failed;
      report_.reasons = {fmt::format(R"(at {}: output "{}": {})", report_.runs.back(),
                                     name_of(index), comparison.difference)};
    }
  }

  bool failed() const { return report_.verdict == Verdict::Failed; }

  Report finish(const Trials::Outcome& outcome) {
    if (failed()) return report_;
    report_.original_fails = outcome.always_fails;
    if (!outcome.refusal.empty()) report_.reasons.push_back(outcome.refusal);
    for (size_t index = 0; index < seen_.size() && !report_.runs.empty(); ++index) {
      if (!seen_[index]) {
        report_.reasons.push_back(fmt::format(R"(output "{}" is all NaN)", name_of(index)));
      }
    }
    if (!report_.reasons.empty()) report_.verdict = Verdict::PartlyVerified;
    return report_;
  }

 private:
  const std::string& name_of(size_t output) const { return model_.graph->ports()[output].name; }

  const Model& model_;
  std::vector<bool> seen_;
  Report report_;
};

Tensor joined(const std::vector<Data>& runs, size_t index, size_t axis) {
  std::vector<Tensor> parts;
  for (const Data& run : runs) {
    const auto* part = std::get_if<Tensor>(&run[index]);
    if (part == nullptr) throw Unsupported("only tensors can be joined into a batch");
    parts.push_back(part->load());
  }
  return ops::concatenate(parts, static_cast<int64_t>(axis));
}

Comparison compare_with_runs(const std::vector<Data>& runs, size_t index, const Datum& actual,
                             const Tolerance& tolerance) {
  const auto* part = std::get_if<Tensor>(&runs.front()[index]);
  const auto* whole = std::get_if<Tensor>(&actual);
  if (part != nullptr && whole != nullptr && part->rank() == whole->rank() &&
      part->sizes() != whole->sizes()) {
    const auto axis =
        std::ranges::mismatch(part->sizes(), whole->sizes()).in1 - part->sizes().begin();
    return compare(joined(runs, index, axis), actual, Strictness::Accumulated, tolerance);
  }
  Comparison comparison;
  for (size_t run = 0; run < runs.size() && comparison.agrees(); ++run) {
    comparison = compare(runs[run][index], actual, Strictness::Accumulated, tolerance);
  }
  return comparison;
}

Model at_traced_batch(const Model& original, const Batch& batch) {
  Model pinned = clone(original);
  for (const auto [input, axis] : batch.axes) {
    auto& shape = pinned.graph->inputs().at(input)->declared.shape;
    if (shape) shape->at(axis) = {batch.traced};
  }
  return pinned;
}

/// Of what the user gave, only the sizes beside the batch carry over.
Options for_traced_batch(const Model& freed, const Batch& batch, Options options) {
  options.given = {checked(freed, options.given).sizes};
  for (const auto [input, axis] : batch.axes) {
    const auto found = options.given.sizes.find(freed.graph->inputs().at(input)->name);
    if (found != options.given.sizes.end()) found->second.at(axis) = batch.traced;
  }
  return options;
}

}  // namespace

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

Report verify_per_sample(const Model& original, const Model& freed, const Batch& batch,
                         const Options& options) {
  const Model pinned = at_traced_batch(original, batch);
  Trials trials(pinned, for_traced_batch(freed, batch, options));
  Tally tally(pinned);

  const auto attempt = [&](const Trial& trial, const Data& first) {
    const bool is_cheap = trials.sketch(trial).elements < kCheapElements;
    std::vector<Data> inputs;
    std::vector<Data> outputs;
    for (const size_t count : is_cheap ? std::vector<size_t>{2, 1, 3, 5} : std::vector<size_t>{2}) {
      if (tally.failed()) return;
      while (inputs.size() < count) {
        Draw draw = trial.draw;
        draw.seed += 1000 * inputs.size();
        const Data drawn = draw_inputs(pinned, trial.sizes, {}, draw);
        Data& sample = inputs.emplace_back(first);
        for (const auto [input, axis] : batch.axes) sample[input] = drawn[input];
        outputs.push_back(run_alone(pinned, sample, trial.draw.seed));
      }
      const auto used = static_cast<ptrdiff_t>(count);
      const std::vector<Data> runs(outputs.begin(), outputs.begin() + used);
      Data whole = first;
      InputSizes sizes = trial.sizes;
      for (const auto [input, axis] : batch.axes) {
        whole[input] = joined({inputs.begin(), inputs.begin() + used}, input, axis);
        sizes[input][axis] *= used;
      }
      tally.add(sizes, judge_outputs(runs.front().size(), freed, whole, trial.draw.seed,
                                     [&](size_t index, const Datum& got) {
                                       return compare_with_runs(runs, index, got,
                                                                options.tolerance);
                                     }));
    }
  };
  return tally.finish(trials.attempt_essential(attempt));
}

}  // namespace onnx_rewrite::verify
