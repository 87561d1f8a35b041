#include "verify/verifier.h"

#include <algorithm>

#include "ir/error.h"
#include "verify/coverage.h"
#include "verify/free_run.h"

namespace onnx_rewrite::verify {
namespace {

// Budgets count work and never time, so that a verdict can be repeated.

/// For the runs beyond the essential ones, as RunRecord::work counts.
constexpr int64_t kExtraWork = 20'000'000;
/// The same while something is still not covered.
constexpr int64_t kExtraWorkForGaps = 100'000'000;
constexpr size_t kExtraSizes = 6;
/// A sweep ends early once it has visited this many nodes, or worked out this many outcomes.
constexpr size_t kSweepVisits = 1'000'000;
constexpr size_t kSweepOutcomes = 10'000;
constexpr size_t kFewestSweptSizes = 16;
/// Sizes at which sketches differ are run for real, if that takes no more than this.
constexpr double kConfirmableElements = 1 << 28;
constexpr size_t kMaxConfirmations = 4;
/// A size that the original refuses says nothing of the others, so it is counted apart.
constexpr size_t kMaxRefusals = 64;

std::string describe_value(const Value& value) {
  if (value.producer() == nullptr || value.producer()->name.empty()) {
    return fmt::format(R"("{}")", value.name);
  }
  return fmt::format(R"("{}" of {})", value.name, describe(*value.producer()));
}

/// Empty if callers see the same inputs and outputs.
std::string interface_difference(const Graph& original, const Graph& rewritten) {
  const auto same_input = [](const Value* a, const Value* b) {
    return a->name == b->name && a->declared.element == b->declared.element &&
           a->data.has_value() == b->data.has_value() &&
           (!a->data || identical(*a->data, *b->data));
  };
  if (!std::ranges::equal(original.inputs(), rewritten.inputs(), same_input)) {
    return "the inputs have changed";
  }
  if (!std::ranges::equal(original.ports(), rewritten.ports(), {}, &Port::name, &Port::name)) {
    return "the outputs have changed";
  }
  return {};
}

/// False if all that was rewritten is arithmetic whose form can't depend on sizes.
bool touches_shapes(const Planner& planner) {
  const auto is_suspect = [](const Step& step) {
    return (step.kind == Step::Kind::RunOriginal || step.kind == Step::Kind::RunRewritten) &&
           !is_any(*step.node, {"Add", "BatchNormalization", "Conv", "Div", "Erf", "Gelu", "Gemm",
                                "Identity", "MatMul", "Mul", "Relu", "Sigmoid", "Sqrt", "Sub"});
  };
  return std::ranges::any_of(planner.plans(), [&](const Plan& plan) {
    return std::ranges::any_of(plan.steps, is_suspect);
  });
}

std::string outline_difference(const Outline& expected, const Outline& actual,
                               const Tolerance& tolerance) {
  if (expected.type != actual.type || expected.sizes != actual.sizes) {
    return fmt::format("{} instead of {}", describe(actual), describe(expected));
  }
  if (!expected.data || !actual.data) return {};
  return compare(*expected.data, *actual.data, Strictness::Local, tolerance).difference;
}

}  // namespace

/// The verification of one rewritten model.
class Verifier::Session {
 public:
  Session(Verifier& verifier, const Model& rewritten, const Journal& journal)
      : original_(verifier.original_),
        rewritten_(rewritten),
        options_(verifier.options_),
        trials_(verifier.trials_),
        planner_(original_, rewritten, journal) {
    std::string problem = interface_difference(*original_.graph, *rewritten.graph);
    try {
      if (problem.empty()) planner_.plan(original_.graph.get(), rewritten.graph.get());
    } catch (const Error& error) {
      problem = error.what();
    }
    if (!problem.empty()) findings_.fault = {Fault::Method::Structure, {}, problem};
    coverage_.emplace(planner_);
  }

  Findings check(const std::set<std::string>& unequal_names) {
    unequal_names_ = unequal_names;
    if (!is_settled()) check_validity();
    // Sketches come first: they are cheap, and what they find makes the runs pointless.
    if (!is_settled()) sweep_all();
    const Trials::Outcome essential = is_settled() ? Trials::Outcome() : run_essential();
    if (!essential.ran.empty()) run_extras(essential.ran.front());
    for (const Trial& trial : essential.ran) {
      if (options_.free_running && !is_settled()) attempt(trial, Fault::Method::FreeRun);
    }

    Report& report = findings_.report;
    report.compared_values = static_cast<size_t>(std::ranges::count(coverage_->passed(), true));
    if (findings_.fault) {
      report.verdict = Verdict::Failed;
      report.reasons = {findings_.fault->description};
      return std::move(findings_);
    }
    report.original_fails = essential.always_fails;
    if (!essential.ran.empty()) report.reasons = coverage_->gaps();
    report.reasons.insert(report.reasons.end(), doubts_.begin(), doubts_.end());
    if (!essential.refusal.empty()) report.reasons.push_back(essential.refusal);
    if (!report.reasons.empty()) report.verdict = Verdict::PartlyVerified;
    return std::move(findings_);
  }

  std::optional<Fault> recheck(const Fault& fault) {
    Trial trial = fault.trial;
    trial.broken_name.clear();
    if (is_settled() || fault.method == Fault::Method::Structure) return findings_.fault;
    if (fault.method == Fault::Method::Sketch)
      return compare_sketches(trial, trials_.sketch(trial));
    if (fault.method == Fault::Method::Validity) {
      check_validity();
    } else {
      attempt(trial, fault.method);
    }
    return findings_.fault;
  }

 private:
  bool is_settled() const { return findings_.fault || !findings_.broken_names.empty(); }
  bool relies_on(const std::string& name) const {
    return !name.empty() && !unequal_names_.contains(name);
  }

  void announce(std::string_view activity) const {
    if (options_.progress) options_.progress(activity);
  }

  void check_validity() {
    std::string problem = options_.invalidity ? options_.invalidity(rewritten_) : "";
    if (!problem.empty()) findings_.fault = {Fault::Method::Validity, {}, std::move(problem)};
  }

  Fault fault_of(Fault::Method method, const Trial& trial, std::vector<Mismatch> mismatches) const {
    const Mismatch& first = mismatches.front();
    return {method, trial,
            fmt::format("at {}: {}: {}", describe(original_, trial.sizes),
                        describe_value(*first.original), first.difference),
            std::move(mismatches)};
  }

  void note(Fault fault) {
    if (relies_on(fault.trial.broken_name)) {
      findings_.broken_names.insert(fault.trial.broken_name);
    } else {
      findings_.fault = std::move(fault);
    }
  }

  std::optional<Fault> compare_sketches(const Trial& trial, const Sketch& expected) {
    if (!sketcher_) sketcher_.emplace(rewritten_, trials_.memory());
    const Sketch actual = sketcher_->sketch(trial.sizes, trial.given);
    for (const Check& check : planner_.checks()) {
      const Token want = expected.tokens[check.original->id()];
      const Token got = actual.tokens[check.rewritten->id()];
      if (want == got || want == kUnknown || got == kUnknown) continue;
      const std::string difference = outline_difference(
          trials_.memory().outline(want), trials_.memory().outline(got), options_.tolerance);
      if (difference.empty()) continue;
      return fault_of(Fault::Method::Sketch, trial,
                      {{check.original, check.rewritten, difference}});
    }
    if (actual.runs()) return std::nullopt;
    return Fault{Fault::Method::Sketch, trial,
                 fmt::format("at {}: {}", describe(original_, trial.sizes), actual.failure)};
  }

  void sweep_all() {
    // A few ordinary sizes go first, so that a wrong rewrite isn't put down to the names of axes.
    // The many come last, since all starts again if a name is withdrawn.
    const std::vector<Trial> ordinary = trials_.at_other_sizes();
    const size_t few = std::min(ordinary.size(), kFewestSweptSizes);
    sweep(std::span(ordinary).first(few));
    sweep(trials_.with_axes_apart());
    if (touches_shapes(planner_)) sweep(std::span(ordinary).subspan(few), false);
  }

  Trials::Outcome run_essential() {
    // The first size has the larger batch, so that is where improvising saves the most.
    may_improvise_ = trials_.has_dynamic_axes() && options_.given.sizes.empty();
    Trials::Outcome outcome = trials_.attempt_essential(lock_step_attempt());
    may_improvise_ = false;
    if (!has_real_run_ && !outcome.ran.empty()) {
      const std::string refusal = trials_.try_once(outcome.ran.front(), lock_step_attempt());
      if (!refusal.empty()) doubts_.insert("the original does not run " + refusal);
    }
    return outcome;
  }

  /// `keep` makes the sizes candidates for further runs.
  void sweep(std::span<const Trial> candidates, bool keep = true) {
    if (is_settled() || planner_.checks().empty() || candidates.empty()) return;
    announce("comparing shapes");
    const size_t outcomes_before = trials_.memory().size();
    const size_t most = kSweepVisits / (original_.graph->nodes().size() + 1);
    std::multimap<double, Fault> suspicions;
    size_t swept = 0;
    size_t tried = 0;
    for (const Trial& trial : candidates) {
      const bool is_spent =
          ++tried > most || trials_.memory().size() > outcomes_before + kSweepOutcomes;
      if (is_spent && (swept >= kFewestSweptSizes || tried > 8 * kFewestSweptSizes)) break;
      const Sketch expected = trials_.sketch(trial);
      if (!expected.runs()) continue;
      ++swept;
      std::optional<Fault> fault = compare_sketches(trial, expected);
      if (!fault) {
        if (keep) extra_sizes_.emplace_back(expected.elements, trial);
      } else if (relies_on(trial.broken_name) && expected.complete) {
        // Withdrawing an assumption is always safe, so this needs no run to confirm it.
        note(std::move(*fault));
      } else {
        suspicions.emplace(expected.elements, std::move(*fault));
      }
    }
    findings_.report.swept_sizes += swept;
    confirm(suspicions);
  }

  /// A sketch can't see every reason for the original to fail, so a real run has the last word.
  void confirm(const std::multimap<double, Fault>& suspicions) {
    std::vector<std::pair<double, const Fault*>> order;
    // Sizes that are too small for the original crowd the front, so take strides.
    const size_t stride = (suspicions.size() / (2 * kMaxConfirmations)) + 1;
    for (size_t offset = 0; offset < stride; ++offset) {
      size_t position = 0;
      for (const auto& [elements, fault] : suspicions) {
        if (position++ % stride == offset) order.emplace_back(elements, &fault);
      }
    }
    size_t runs = 0;
    size_t refusals = 0;
    for (const auto& [elements, fault] : order) {
      if (is_settled() || runs == kMaxConfirmations) return;
      if (refusals == kMaxRefusals) {
        doubts_.insert("if the original runs there, the result differs " + fault->description);
        return;
      }
      if (elements > kConfirmableElements) {
        note(*fault);
      } else if (attempt(fault->trial, Fault::Method::LockStep)) {
        ++runs;
      } else {
        ++refusals;
      }
    }
  }

  void run_extras(const Trial& base) {
    if (planner_.checks().empty()) return;
    const int64_t work_of_one = most_work_;
    const int64_t work_before = work_;
    const auto attempt_within = [&](const Trial& trial, double work, int64_t budget) {
      if (is_settled() || work > static_cast<double>(budget - (work_ - work_before))) return;
      if (!attempt(trial, Fault::Method::LockStep)) work_ += static_cast<int64_t>(work);
    };
    for (const Trial& trial : trials_.with_other_values(base)) {
      attempt_within(trial, static_cast<double>(work_of_one),
                     coverage_->wants_other_values() ? kExtraWorkForGaps : kExtraWork);
    }
    // The first are the edge cases: ones and empty axes. The last have axes apart.
    const double base_elements = std::max(trials_.sketch(base).elements, 1.0);
    for (size_t index = 0; index < extra_sizes_.size(); ++index) {
      if (index >= kExtraSizes && index + kExtraSizes < extra_sizes_.size()) continue;
      auto& [elements, trial] = extra_sizes_[index];
      trial.draw.integers = base.draw.integers;
      attempt_within(trial,
                     static_cast<double>(work_of_one) * std::max(elements / base_elements, 1.0),
                     kExtraWork);
    }
  }

  /// False if the original does not take the trial.
  bool attempt(const Trial& trial, Fault::Method method) {
    const auto run_freely = [&](const Trial& own, const Data& inputs) { free_run(own, inputs); };
    const std::string refusal = trials_.try_once(
        trial, method == Fault::Method::FreeRun ? run_freely : lock_step_attempt());
    if (method == Fault::Method::FreeRun && !refusal.empty()) {
      doubts_.insert("the original does not run on its own " + refusal);
    }
    return refusal.empty();
  }

  Trials::Attempt lock_step_attempt() {
    return [this](const Trial& trial, const Data& inputs) { lock_step(trial, inputs); };
  }

  void lock_step(const Trial& trial, const Data& inputs) {
    if (is_settled()) return;
    const std::string shapes = describe(original_, trial.sizes);
    announce(fmt::format("verifying, run {}", findings_.report.runs.size() + 1));
    // What no comparison needs is skipped, as long as a sketch shows that it would run.
    const Sketch sketch = trials_.sketch(trial);
    RunSettings settings = {
        .seed = trial.draw.seed,
        .tolerance = options_.tolerance,
        .complete = !sketch.runs() || !sketch.complete || sketch.elements < kExtraWork / 100.0,
        .improvise = may_improvise_ && sketch.runs() && sketch.complete,
        .passed = &coverage_->passed()};
    RunRecord record = run_in_lock_step(planner_, inputs, settings);
    settings.measure_noise = std::ranges::any_of(record.mismatches, &Mismatch::may_be_rounding);
    if (!record.mismatches.empty() &&
        (settings.measure_noise || !settings.complete || record.improvised)) {
      settings.complete = true;
      settings.improvise = false;
      settings.measure_noise = settings.measure_noise || record.improvised;
      record = run_in_lock_step(planner_, inputs, settings);
    }

    may_improvise_ = false;
    has_real_run_ = has_real_run_ || !record.improvised;
    work_ += record.work;
    most_work_ = std::max(most_work_, record.work);
    coverage_->add(record);
    findings_.report.runs.push_back(shapes);
    findings_.report.largest_error = std::max(findings_.report.largest_error, record.largest_error);
    if (!record.mismatches.empty()) {
      note(fault_of(Fault::Method::LockStep, trial, std::move(record.mismatches)));
    }
  }

  void free_run(const Trial& trial, const Data& inputs) {
    announce("comparing outputs");
    const std::vector<Comparison> comparisons =
        compare_outputs(original_, rewritten_, inputs, trial.draw.seed, options_.tolerance);
    std::vector<Mismatch> mismatches;
    for (size_t index = 0; index < comparisons.size(); ++index) {
      const Comparison& comparison = comparisons[index];
      findings_.report.largest_error = std::max(findings_.report.largest_error, comparison.error);
      if (comparison.agrees()) continue;
      mismatches.push_back({original_.graph->outputs()[index], rewritten_.graph->outputs()[index],
                            comparison.difference});
    }
    if (!mismatches.empty()) note(fault_of(Fault::Method::FreeRun, trial, std::move(mismatches)));
  }

  const Model& original_;
  const Model& rewritten_;
  const Options& options_;
  Trials& trials_;
  Planner planner_;
  std::optional<Coverage> coverage_;
  std::optional<Sketcher> sketcher_;
  std::set<std::string> unequal_names_;
  /// Sizes at which the sketches agree, each with the elements that a run would compute.
  std::vector<std::pair<double, Trial>> extra_sizes_;
  std::set<std::string> doubts_;
  bool may_improvise_ = false;
  bool has_real_run_ = false;
  int64_t work_ = 0;
  /// That of the costliest run.
  int64_t most_work_ = 0;
  Findings findings_;
};

Verifier::Verifier(const Model& original, Options options)
    : original_(original), options_(std::move(options)), trials_(original, options_) {}

Findings Verifier::check(const Model& rewritten, const Journal& journal,
                         const std::set<std::string>& unequal_names) {
  return Session(*this, rewritten, journal).check(unequal_names);
}

std::optional<Fault> Verifier::recheck(const Fault& fault, const Model& rewritten,
                                       const Journal& journal) {
  return Session(*this, rewritten, journal).recheck(fault);
}

}  // namespace onnx_rewrite::verify
