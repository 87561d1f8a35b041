#include "api/repair.h"

#include <algorithm>
#include <array>

#include "ir/error.h"
#include "passes/repairs/batch.h"
#include "passes/repairs/lift_opset.h"
#include "passes/repairs/rename_identifiers.h"
#include "passes/repairs/repair_split_sizes.h"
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

/// For a model whose dynamic batch works, but mixes the samples as if on purpose.
[[noreturn]] void refuse_interaction(const Model& model, const passes::Batch& batch,
                                     const verify::Report& evidence) {
  std::string cause = evidence.reasons.front();
  try {
    passes::free_batch(model, batch);
  } catch (const Error& obstacle) {
    cause = obstacle.what();
  }
  fail("the batch is dynamic, but its samples affect each other: {}", cause);
}

}  // namespace

void add_repairs(passes::Catalog& catalog) {
  for (const RepairInfo& repair : kRepairs) catalog.add({repair.name, repair.description});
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

  const bool looks_at_batch =
      options_.dynamic_batch ||
      (is_enabled(kFreeBatch.name) && !passes::declared_batch_axes(model).empty());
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
  failure_.reset();
  if (options_.verify == VerifyLevel::None) return true;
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
  const auto per_sample = [&](const Model& freed, const passes::Batch& batch) {
    return verify::verify_per_sample(model, freed, {batch.traced, batch.axes},
                                     verify_options_(freed));
  };
  std::optional<passes::BakedBatch> baked = passes::find_baked_batch(model);
  const auto run_as_it_is = [&](const passes::Batch& batch) {
    if (options_.progress) options_.progress("checking whether the samples stay apart");
    return per_sample(model, batch);
  };
  if (!baked && !options_.dynamic_batch) return;
  if (const passes::Batch declared = {1, passes::declared_batch_axes(model)};
      !baked && !declared.axes.empty()) {
    const verify::Report report = run_as_it_is(declared);
    if (report.verdict == verify::Verdict::Failed) refuse_interaction(model, declared, report);
    return;
  }
  if (baked && !baked->is_proven && run_as_it_is(baked->batch).verdict != verify::Verdict::Failed) {
    return;
  }

  if (baked) {
    faults_.push_back(
        {report::Problem::Kind::Batch, fmt::format("the model is right only at batch {}: {}",
                                                   baked->batch.traced, baked->symptom)});
  }
  const auto give_up = [&](std::string_view why) {
    result_.warnings.push_back(
        fmt::format("{}\nit was not repaired: {}", faults_.back().message, why));
  };
  if (options_.progress) options_.progress("freeing the batch");
  passes::FreedModel freed;
  try {
    freed = passes::free_batch(model, baked ? std::optional(baked->batch) : std::nullopt);
  } catch (const Error& error) {
    if (options_.dynamic_batch) fail("the batch cannot be made dynamic: {}", error.what());
    give_up(error.what());
    return;
  }
  if (!passes_check("the freed batch", [&] { return per_sample(freed.model, freed.batch); })) {
    if (options_.dynamic_batch) {
      result_.verification = failure_;
    } else {
      give_up(failure_->reasons.front());
    }
    return;
  }
  model = std::move(freed.model);
  if (baked) faults_.back().fix = "";
  result_.repairs.push_back(
      {kFreeBatch.name,
       baked ? fmt::format("a baked batch of {} was freed: {}", freed.batch.traced, baked->symptom)
             : fmt::format("the static batch of {} is now dynamic", freed.batch.traced)});
}

void rename_identifiers(Model& model, Renaming renaming, RewriteResult& result) {
  if (renaming == Renaming::None) return;
  passes::Renamed renamed = passes::rename_identifiers(model, renaming == Renaming::All);
  result.renamed = {std::move(renamed.values), std::move(renamed.nodes), std::move(renamed.graphs),
                    std::move(renamed.axes)};
}

}  // namespace onnx_rewrite
