// Searches for a mixed-precision model. The graph's structure and the ranges in a run of the
// original give the first nodes to keep in float32. Each round then converts and compares, and if
// the outputs differ, also keeps the nodes at which the error leaps.

#include "passes/precision/search.h"

#include <algorithm>
#include <cmath>

#include "ir/error.h"
#include "ir/order.h"
#include "ops/convert.h"
#include "passes/precision/keep_wide.h"
#include "passes/precision/masks.h"
#include "shape/infer.h"
#include "verify/compare/compare.h"
#include "verify/compare/profile.h"
#include "verify/inputs/trials.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::passes {
namespace {

/// Real inputs reach further than those of a test.
constexpr double kLargestSafe = kLargestFloat16 / 2;
constexpr double kFloat16Tolerance = 3e-2;
constexpr double kBfloat16Tolerance = 2e-1;
/// A node is to blame if its result is this far off, and this much further than its operands.
constexpr double kBlamedError = 4e-3;
constexpr double kBlamedGrowth = 4;
constexpr int kMaxRounds = 5;

Datum as_type(const Datum& datum, DataType type) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  return tensor != nullptr && is_float(tensor->type()) && is_float(type)
             ? Datum(ops::convert(*tensor, type))
             : datum;
}

/// Where 16 bits overflowed in the original, float32 is free to do better.
Datum with_overflows_from(const Datum& expected, const Datum& actual) {
  const auto* narrow = std::get_if<Tensor>(&expected);
  const auto* wide = std::get_if<Tensor>(&actual);
  if (narrow == nullptr || wide == nullptr || narrow->type() != DataType::Float ||
      wide->type() != DataType::Float || narrow->sizes() != wide->sizes()) {
    return expected;
  }
  Tensor result = Tensor::uninitialized(DataType::Float, narrow->sizes());
  std::ranges::transform(narrow->load().data<float>(), wide->load().data<float>(),
                         result.mutable_data<float>().begin(),
                         [](float own, float other) { return std::isfinite(own) ? own : other; });
  return result;
}

class Search {
 public:
  Search(const Model& model, Retyping how, const std::optional<verify::Options>& checking)
      : model_(model),
        order_(nodes_in_order(*model.graph)),
        how_(std::move(how)),
        checking_(checking) {}

  DtypeConversion run() {
    if (narrows()) {
      how_.masks = find_masks(model_);
      keep_wide_by_structure(model_, how_);
    }
    if (!checking_) return conclude(retype(model_, how_), std::nullopt);

    run_original();
    for (int round = 1;; ++round) {
      Retyped retyped = retype(model_, how_);
      const size_t kept_before = how_.kept.size();
      verify::Report report = check(retyped.model);
      if (report.verdict != verify::Verdict::Failed || how_.kept.size() == kept_before ||
          round == kMaxRounds) {
        return conclude(std::move(retyped), std::move(report));
      }
    }
  }

 private:
  struct Run {
    std::string sizes;
    Data inputs;
    uint64_t seed;
    verify::Profile original;
  };

  bool narrows() const { return how_.to == DataType::Float16; }

  void announce(std::string_view activity) const {
    if (checking_->progress) checking_->progress(activity);
  }

  void run_original() {
    announce("measuring the range of each value");
    const auto attempt = [&](const verify::Trial& trial, const Data& inputs) {
      runs_.push_back({verify::describe(model_, trial.sizes), inputs, trial.draw.seed,
                       verify::profile(model_, inputs, trial.draw.seed)});
    };
    const auto outcome = verify::Trials(model_, *checking_).attempt_essential(attempt);
    refusal_ = outcome.refusal;
    remedies_ = outcome.remedies;
    if (!narrows()) return;
    for (const Value* input : model_.graph->inputs()) keep_if_out_of_range(input);
    for (const Node* node : order_) {
      for (const Value* output : node->outputs()) keep_if_out_of_range(output);
    }
  }

  void keep_if_out_of_range(const Value* value) {
    if (fact_of(value).type != how_.from) return;
    double largest = 0;
    for (const Run& run : runs_) {
      const auto found = run.original.traces.find(value->id());
      if (found == run.original.traces.end()) continue;
      largest = std::max(largest, found->second.highest);
      if (!is_mask(value)) largest = std::max(largest, -found->second.lowest);
    }
    if (largest > kLargestSafe) {
      keep_around(*value, fmt::format("a value reaches {:.3g}", largest), how_.kept);
    } else if (largest > 0 && largest < kSmallestNormalFloat16 && !is_mask(value)) {
      keep_around(*value, fmt::format("a value stays below {:.3g}", largest), how_.kept);
    }
  }

  bool is_mask(const Value* value) const { return how_.masks.contains(value->id()); }

  /// Keeps the nodes at which the error leaps. Their operands' rounding is often what does it.
  void blame(const verify::Profile& original, const verify::Profile& converted) {
    std::map<const Value*, double> errors;
    for (const Node* node : order_) {
      double inherited = 0;
      for (const Value* input : values_read_by(*node))
        inherited = std::max(inherited, errors[input]);
      for (const Value* output : node->outputs()) {
        if (output == nullptr) continue;
        const auto before = original.traces.find(output->id());
        const auto after = converted.traces.find(output->id());
        const bool is_measured =
            before != original.traces.end() && after != converted.traces.end() && !is_mask(output);
        const double error = is_measured ? before->second.error_of(after->second) : inherited;
        errors[output] = error;
        if (error <= std::max(kBlamedError, kBlamedGrowth * inherited)) continue;
        keep_with_producers(*node, std::isinf(error) ? "a result turns infinite or NaN"
                                                     : "a result loses its digits");
      }
    }
  }

  /// Each time that a node is blamed again, what is kept reaches a step further back.
  void keep_with_producers(const Node& node, std::string_view reason) {
    std::vector<const Node*> front = {&node};
    how_.kept.try_emplace(node.id(), reason);
    const int steps = 1 << blames_[&node]++;
    for (int step = 0; step < steps; ++step) {
      std::set<const Node*> before;
      for (const Node* reader : front) {
        for (const Value* input : reader->inputs()) {
          if (fact_of(input).type == how_.from && input->producer() != nullptr) {
            before.insert(input->producer());
            how_.kept.try_emplace(input->producer()->id(), reason);
          }
        }
      }
      front.assign(before.begin(), before.end());
    }
  }

  /// Empty if the outputs agree.
  std::string difference(const Data& expected, const Data& actual, verify::Report& report) const {
    verify::Tolerance tolerance = checking_->tolerance;
    tolerance.rtol = tolerance.rtol.value_or(how_.from == DataType::Bfloat16 ? kBfloat16Tolerance
                                                                             : kFloat16Tolerance);
    std::string first;
    for (size_t index = 0; index < expected.size(); ++index) {
      const Datum got = as_type(actual[index], DataType::Float);
      Datum want = as_type(expected[index], DataType::Float);
      if (!narrows()) want = with_overflows_from(want, got);
      const verify::Comparison comparison =
          verify::compare(want, got, verify::Strictness::Accumulated, tolerance);
      const std::string& name = model_.graph->ports()[index].name;
      report.largest_error = std::max(report.largest_error, comparison.error);
      if (comparison.all_nan) doubt(report, fmt::format(R"(output "{}" is all NaN)", name));
      if (first.empty() && !comparison.agrees()) {
        first = fmt::format(R"(output "{}": {})", name, comparison.difference);
      }
    }
    return first;
  }

  static void doubt(verify::Report& report, std::string reason) {
    if (std::ranges::count(report.reasons, reason) == 0)
      report.reasons.push_back(std::move(reason));
    report.verdict = verify::Verdict::PartlyVerified;
  }

  std::string describe_producer(Id value) const {
    const auto gives_it = [&](const Node* node) {
      return std::ranges::any_of(node->outputs(),
                                 [&](const Value* own) { return own && own->id() == value; });
    };
    const auto found = std::ranges::find_if(order_, gives_it);
    return found != order_.end() ? describe(**found) : "a function";
  }

  /// Rounding tips near ties either way, so the converted model is led through the original's
  /// choices. If it would have made the same, that is a run like any other.
  std::string check_run(const Model& converted, const Run& run, verify::Report& report) {
    Data inputs;
    for (const Value* input : converted.graph->inputs()) {
      inputs.push_back(as_type(run.inputs[inputs.size()], input->declared.element));
    }
    const verify::Profile led = verify::profile(converted, inputs, run.seed, &run.original);
    const std::string problem = difference(run.original.outputs, led.outputs, report);
    if (!problem.empty() && narrows()) blame(run.original, led);
    const Id choice = verify::first_other_choice(run.original, led);
    if (problem.empty() && choice != 0 && !agrees_on_its_own(converted, inputs, run)) {
      doubt(report, fmt::format("rounding changes what {} chooses, and with that the outputs; the "
                                "error is that with the original's choices",
                                describe_producer(choice)));
    }
    return problem;
  }

  bool agrees_on_its_own(const Model& converted, const Data& inputs, const Run& run) const {
    verify::Report ignored;
    const Data outputs = verify::run_alone(converted, inputs, run.seed);
    return difference(run.original.outputs, outputs, ignored).empty();
  }

  verify::Report check(const Model& converted) {
    announce(fmt::format("verifying in {}", name_of(how_.to)));
    verify::Report report = {.compared_values = model_.graph->outputs().size()};
    if (!refusal_.empty()) doubt(report, refusal_);
    for (const Run& run : runs_) {
      std::string problem;
      try {
        problem = check_run(converted, run, report);
      } catch (const Error& error) {
        problem = error.what();
      }
      if (problem.empty()) continue;
      report.verdict = verify::Verdict::Failed;
      report.reasons = {fmt::format("at {}: {}", run.sizes, problem)};
      break;
    }
    report.remedies = remedies_;
    // Generated values may lie where real ones never do.
    if (report.verdict != verify::Verdict::Verified && remedies_.empty() &&
        !checking_->only_given) {
      report.remedies = {verify::Remedy::Data, verify::Remedy::Range};
    }
    return report;
  }

  DtypeConversion conclude(Retyped retyped, std::optional<verify::Report> report) const {
    report::Precision precision = {narrows() ? "fp16" : "fp32"};
    if (!runs_.empty()) precision.largest_error = report->largest_error;
    for (const Node* node : order_) {
      const auto found = retyped.kept.find(node->id());
      if (found != retyped.kept.end()) precision.kept.push_back({describe(*node), found->second});
    }
    return {std::move(retyped.model), std::move(precision), std::move(report)};
  }

  const Model& model_;
  std::vector<Node*> order_;
  Retyping how_;
  const std::optional<verify::Options>& checking_;
  std::vector<Run> runs_;
  /// Why the original did not run, or not on the given inputs.
  std::string refusal_;
  std::set<verify::Remedy> remedies_;
  std::map<const Node*, int> blames_;
};

/// The 16-bit type that most of the model's values have.
DataType narrow_type_of(const Model& model) {
  int64_t lead = 0;
  for (const Node* node : all_nodes(model)) {
    for (const Value* input : node->inputs()) {
      if (fact_of(input).type == DataType::Bfloat16) ++lead;
      if (fact_of(input).type == DataType::Float16) --lead;
    }
  }
  return lead > 0 ? DataType::Bfloat16 : DataType::Float16;
}

}  // namespace

DtypeConversion convert_floats(Model& model, DataType to, bool converts_io,
                               const std::optional<verify::Options>& checking) {
  if (to != DataType::Float16 && to != DataType::Float) {
    fail("it can be converted to float16 or float, but not to {}", name_of(to));
  }
  shape::infer(model);
  const DataType from = to == DataType::Float ? narrow_type_of(model) : DataType::Float;
  return Search(model, {from, to, converts_io}, checking).run();
}

}  // namespace onnx_rewrite::passes
