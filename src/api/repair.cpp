#include "api/repair.h"

#include <algorithm>
#include <array>

#include "ir/error.h"
#include "passes/opset/lift_opset.h"
#include "passes/interface/rename_identifiers.h"
#include "passes/repair/repair_split_sizes.h"
#include "shape/infer.h"
#include "verify/free_run.h"

namespace onnx_rewrite {
namespace {

struct RepairInfo {
  const char* name;
  const char* description;
};

constexpr RepairInfo kLiftOpset = {"lift_opset", "A model older than opset 7 is lifted to it."};
constexpr RepairInfo kSplitSizes = {
    "repair_split_sizes", "Split sizes that overshoot their axis are cut as torch.chunk would."};
constexpr RepairInfo kFreeBatch = {
    "free_batch", "A batch that tracing baked into a model with a dynamic batch is freed."};
constexpr std::array kRepairs = {kLiftOpset, kSplitSizes, kFreeBatch};

constexpr std::string_view kSuggestion =
    "if that axis is a batch of independent samples, try --dynamic-batch";

std::string describe_fault(const passes::DynamicBatch& batch, const passes::BakedBatch& baked) {
  if (batch.naming == passes::DynamicBatch::Naming::Batch) {
    return fmt::format("the model is right only at batch {}: {}", baked.traced, baked.symptom);
  }
  return fmt::format("the model is right only where {} is {}: {}", batch.description, baked.traced,
                     baked.symptom);
}

}  // namespace

void add_repairs(passes::Catalog& catalog) {
  for (const RepairInfo& repair : kRepairs) {
    catalog.add({repair.name, rewrite::Exactness::Exact, repair.description});
  }
}

bool is_repair(std::string_view name) {
  return std::ranges::any_of(kRepairs, [&](const RepairInfo& own) { return own.name == name; });
}

Repairer::Repairer(const RewriteOptions& options, const passes::Catalog& catalog,
                   VerifyOptions verify_options, RewriteResult& result)
    : options_(options),
      catalog_(catalog),
      verify_options_(std::move(verify_options)),
      result_(result) {}

bool Repairer::is_enabled(std::string_view name) const {
  return std::ranges::count(catalog_.enabled(), name, &rewrite::Rewrite::name) > 0;
}

void Repairer::repair(Model& model) {
  if (is_enabled(kLiftOpset.name) && passes::has_legacy_opset(model)) lift_opset(model);

  const bool looks_at_batch = options_.dynamic_batch || (is_enabled(kFreeBatch.name) &&
                                                         passes::may_have_dynamic_batch(model));
  const bool looks_at_splits =
      is_enabled(kSplitSizes.name) &&
      std::ranges::any_of(all_nodes(model), [](const Node* node) { return node->is("Split"); });
  if (looks_at_batch || looks_at_splits) shape::infer(model);
  if (looks_at_splits) {
    for (std::string& description : passes::repair_split_sizes(model)) {
      faults_.push_back({.kind = report::Problem::Kind::Shape, .message = description, .fix = ""});
      result_.repairs.push_back({kSplitSizes.name, std::move(description)});
    }
  }
  if (looks_at_batch) repair_batch(model);
}

bool Repairer::passes_check(std::string_view what, const std::function<verify::Report()>& check) {
  return options_.verify == VerifyLevel::None || record_check(what, check);
}

bool Repairer::record_check(std::string_view what, const std::function<verify::Report()>& check) {
  failure_.reset();
  if (options_.progress) options_.progress(fmt::format("verifying {}", what));
  verify::Report report = verify::of_stage(what, check());
  if (report.verdict == verify::Verdict::Failed) {
    failure_ = std::move(report);
    return false;
  }
  checks_.push_back(std::move(report));
  return true;
}

void Repairer::qualify(verify::Report& report) const {
  for (const verify::Report& check : checks_) verify::absorb(report, check);
}

void Repairer::lift_opset(Model& model) {
  const int opset = model.graph->opset();
  faults_.push_back({report::Problem::Kind::Structure,
                     fmt::format("opset {} is older than runtimes load", opset)});
  const auto give_up = [&](std::string_view why) {
    result_.warnings.push_back(
        fmt::format("the model stays at opset {}, which runtimes may refuse: {}", opset, why));
  };
  Model lifted;
  try {
    lifted = passes::lift_opset(model);
  } catch (const Error& error) {
    give_up(error.what());
    return;
  }
  const auto check = [&] { return verify::verify_outputs(model, lifted, verify_options_(model)); };
  if (!passes_check("the lifted opset", check)) {
    give_up(failure_->reasons.front());
    return;
  }
  model = std::move(lifted);
  faults_.back().fix = "";
  result_.repairs.push_back(
      {kLiftOpset.name, fmt::format("opset {} was lifted to {}", opset, passes::kOldestOpset)});
}

void Repairer::repair_batch(Model& model) {
  using enum verify::BatchBehaviour;
  const std::optional<passes::DynamicBatch> batch = passes::find_dynamic_batch(model);
  if (!batch) {
    if (options_.dynamic_batch) free_batch_as_asked(model, std::nullopt);
    return;
  }
  if (batch->is_secondary && !options_.dynamic_batch) return;
  std::optional<passes::BakedBatch> baked = passes::find_baked_batch(model, *batch);
  verify::BatchBehaviour behaviour = Unknown;
  // Unless the axes that are tied to the batch grow with it, even a right model fails.
  if (baked && (baked->cannot_run || batch->tied_keys.empty())) {
    if (options_.progress) options_.progress("checking whether the samples stay apart");
    behaviour = verify::observe_batch(model, {baked->traced, batch->axes}, verify_options_(model));
  }
  if (baked && (behaviour == KeepsSamplesApart || (behaviour == Unknown && !baked->cannot_run))) {
    baked.reset();
  }

  if (!options_.dynamic_batch) {
    if (baked) free_batch_on_evidence(model, *batch, *baked, behaviour);
  } else if (baked) {
    free_batch_as_asked(model, passes::Batch{baked->traced, batch->axes}, baked->symptom);
  } else {
    expect_independent_samples(model, *batch);
  }
}

void Repairer::free_batch_on_evidence(Model& model, const passes::DynamicBatch& batch,
                                      const passes::BakedBatch& baked,
                                      verify::BatchBehaviour behaviour) {
  using enum verify::BatchBehaviour;
  using Naming = passes::DynamicBatch::Naming;
  // Mixing along time or tokens is what a model is for; a failure is a fault on any axis.
  const bool is_broken =
      behaviour == ContradictsOutputs || (behaviour == Fails && baked.cannot_run);
  if (!is_broken && batch.naming == Naming::Other) return;

  std::optional<passes::FreedModel> freed;
  std::string obstacle;
  try {
    if (options_.progress) options_.progress("freeing the batch");
    freed = passes::free_batch(model, passes::Batch{baked.traced, batch.axes});
  } catch (const Error& error) {
    obstacle = error.what();
  }
  // What stands in the way may be the very node that mixes the samples, on purpose.
  if (!is_broken && !freed) return;
  if (!is_broken && (batch.naming != Naming::Batch || behaviour == Unknown)) {
    suggestions_.push_back(fmt::format("a size of {} may be baked in for {}: {}\n{}", baked.traced,
                                       batch.description, baked.symptom, kSuggestion));
    result_.warnings.push_back(suggestions_.back());
    return;
  }

  faults_.push_back({report::Problem::Kind::Batch, describe_fault(batch, baked)});
  if (freed && batch.naming == Naming::Other) {
    obstacle = kSuggestion;
  } else if (freed) {
    // Nobody asked for this change of meaning, so it is checked even if verification is off.
    if (record_check("the freed batch", [&] { return verify_freed(model, *freed); })) {
      faults_.back().fix = "";
      adopt(std::move(*freed), baked.symptom, model);
      return;
    }
    obstacle = failure_->reasons.front();
  }
  result_.warnings.push_back(
      fmt::format("{}\nit was not repaired: {}", faults_.back().message, obstacle));
}

void Repairer::free_batch_as_asked(Model& model, const std::optional<passes::Batch>& batch,
                                   std::string_view symptom) {
  if (options_.progress) options_.progress("freeing the batch");
  passes::FreedModel freed;
  try {
    freed = passes::free_batch(model, batch);
  } catch (const Error& error) {
    fail("the batch cannot be made dynamic: {}", error.what());
  }
  if (passes_check("the freed batch", [&] { return verify_freed(model, freed); })) {
    adopt(std::move(freed), symptom, model);
  } else {
    result_.verification = failure_;
  }
}

verify::Report Repairer::verify_freed(const Model& model, const passes::FreedModel& freed) const {
  return verify::verify_per_sample(model, freed.model, {freed.batch.traced, freed.batch.axes},
                                   verify_options_(freed.model));
}

void Repairer::adopt(passes::FreedModel freed, std::string_view symptom, Model& model) {
  const int64_t traced = freed.batch.traced;
  model = std::move(freed.model);
  result_.repairs.push_back(
      {kFreeBatch.name, symptom.empty()
                            ? fmt::format("the static batch of {} is now dynamic", traced)
                            : fmt::format("a baked batch of {} was freed: {}", traced, symptom)});
}

void Repairer::expect_independent_samples(const Model& model, const passes::DynamicBatch& batch) {
  constexpr std::string_view kWhat = "the independence of the samples";
  const auto refuse = [&](std::string_view cause) {
    fail("the batch ({}) is dynamic, but its samples affect each other: {}", batch.description,
         cause);
  };
  if (const auto mixing = passes::find_sample_mixing(model)) refuse(*mixing);
  if (!batch.tied_keys.empty()) {
    const std::string reason = "it was not run, since other input axes depend on the batch";
    checks_.push_back(verify::of_stage(kWhat, {verify::Verdict::PartlyVerified, {reason}}));
    return;
  }

  std::string first_failure;
  for (const passes::BatchAxes& axes : passes::plausible_batch_axes(model, batch)) {
    const auto check = [&] {
      return verify::verify_per_sample(model, model, {1, axes}, verify_options_(model));
    };
    if (record_check(kWhat, check)) return;
    if (first_failure.empty()) first_failure = failure_->reasons.front();
  }
  refuse(first_failure);
}

void rename_identifiers(Model& model, Renaming renaming, RewriteResult& result) {
  if (renaming == Renaming::None) return;
  passes::Renamed renamed = passes::rename_identifiers(model, renaming == Renaming::All);
  result.renamed = {std::move(renamed.values), std::move(renamed.nodes), std::move(renamed.graphs),
                    std::move(renamed.axes)};
}

}  // namespace onnx_rewrite
