// The evidence for freeing a size, and its oracle. The original says what is right at the traced
// sizes only. Elsewhere the freed model can be held to no more than its own inferred shapes.

#include "verify/freed_sizes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/clone.h"
#include "ir/error.h"
#include "ir/fact.h"
#include "verify/compare/tally.h"
#include "verify/free_run.h"
#include "verify/inputs/trials.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::verify {
namespace {

constexpr size_t kRunsOffTrace = 2;

Model at_trace(const Model& model, const TracedSizes& trace) {
  Model fixed = clone(model);
  fix_axes(fixed, trace.freed);
  fix_axes(fixed, trace.held);
  return fixed;
}

/// Of what the user gave, only that which has the traced sizes.
Options suiting(const Model& fixed, Options options) {
  const auto misfits = [&](const GivenInputs& given) {
    try {
      checked(fixed, given);
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  std::erase_if(options.samples, misfits);
  if (misfits(options.given)) options.given = {};
  // Without a run at the trace there would be no evidence at all.
  if (options.samples.empty() && options.given.data.empty()) options.only_given = false;
  return options;
}

/// The freed axes that change together, since they share a name.
std::vector<AxisSizes> groups_of(const Model& model, const AxisSizes& freed) {
  std::vector<AxisSizes> groups;
  std::map<std::string, size_t> by_name;
  for (const auto& [where, size] : freed) {
    const Axis& axis = model.graph->inputs()[where.first]->declared.shape->at(where.second);
    const size_t group = axis.has_meaningful_name()
                             ? by_name.try_emplace(axis.name, groups.size()).first->second
                             : groups.size();
    if (group == groups.size()) groups.emplace_back();
    groups[group].emplace(where, size);
  }
  return groups;
}

/// Cheap and odd sizes come first. The round ones are for models with strides or windows.
Ints sizes_unlike(int64_t traced) {
  Ints sizes = {traced * 3 / 4 + 1, traced + traced / 8 + 1, traced / 2,
                traced * 3 / 4,     traced * 3 / 2,          traced * 2};
  std::ranges::replace_if(
      sizes, [&](int64_t size) { return size < 1 || size == traced; }, traced * 3);
  return sizes;
}

/// Every group changes. Neighbours first change in different ways, and then alike.
std::vector<InputSizes> points_off_trace(const InputSizes& base,
                                         const std::vector<AxisSizes>& groups) {
  std::vector<InputSizes> points;
  for (const size_t shift : {1, 0}) {
    for (size_t turn = 0; turn < sizes_unlike(1).size(); ++turn) {
      InputSizes point = base;
      for (size_t group = 0; group < groups.size(); ++group) {
        for (const auto& [where, traced] : groups[group]) {
          const Ints sizes = sizes_unlike(traced);
          point[where.first][where.second] = sizes[(turn + shift * group) % sizes.size()];
        }
      }
      if (std::ranges::count(points, point) == 0) points.push_back(std::move(point));
    }
  }
  return points;
}

/// The trial's data, for the inputs whose sizes stay.
Data inputs_at(const Model& model, const InputSizes& sizes, const Trial& base) {
  GivenInputs given = base.given;
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (sizes[index] != base.sizes[index]) given.data.erase(model.graph->inputs()[index]->name);
  }
  return draw_inputs(model, sizes, given, base.draw);
}

/// Empty if each output has the sizes that its fact gives for these inputs.
std::string broken_promise(const Model& model, const InputSizes& sizes, const Data& outputs) {
  std::map<uint64_t, int64_t> by_symbol;
  for (size_t input = 0; input < sizes.size(); ++input) {
    const Dims dims = fact_of(model.graph->inputs()[input]).dims.value_or(Dims());
    for (size_t axis = 0; axis < std::min(dims.size(), sizes[input].size()); ++axis) {
      if (const Atom* symbol = dims[axis].as_atom()) by_symbol[symbol->key] = sizes[input][axis];
    }
  }
  const auto keeps_promise = [&](const Dim& promised, int64_t actual) {
    const Dim size = substitute(promised, [&](const Atom& symbol) {
      const auto found = by_symbol.find(symbol.key);
      return found != by_symbol.end() ? std::optional<Dim>(found->second) : std::nullopt;
    });
    return !size.is_constant() || size == actual;
  };
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Fact& fact = fact_of(model.graph->outputs()[index]);
    const auto* tensor = std::get_if<Tensor>(&outputs[index]);
    if (tensor != nullptr && fact.dims &&
        !std::ranges::equal(*fact.dims, tensor->sizes(), keeps_promise)) {
      return fmt::format(R"(output "{}" is {}, where {} was inferred)",
                         model.graph->ports()[index].name, describe(*tensor), describe(fact));
    }
  }
  return {};
}

Report failure(std::string reason) {
  return {Verdict::Failed, {std::move(reason)}};
}

/// Adds the runs at other sizes to `report`, which is that of the runs at the trace.
Report run_off_trace(const Model& freed, const TracedSizes& trace, const Trial& base,
                     Report report) {
  ShapeCache memory;
  ShapeRunner shape_runner(freed, memory);
  Strings ran;
  std::string first_failure;
  for (const InputSizes& sizes : points_off_trace(base.sizes, groups_of(freed, trace.freed))) {
    if (ran.size() == kRunsOffTrace) break;
    const std::string where = describe(freed, sizes);
    std::string cause = shape_runner.run_shapes(sizes).failure;
    try {
      if (cause.empty()) {
        const Data outputs = run_alone(freed, inputs_at(freed, sizes, base), base.draw.seed);
        const std::string broken = broken_promise(freed, sizes, outputs);
        if (!broken.empty()) return failure(fmt::format("at {}: {}", where, broken));
        ran.push_back(where);
      }
    } catch (const Error& error) {
      cause = error.message;
    }
    if (first_failure.empty() && !cause.empty())
      first_failure = fmt::format("at {}: {}", where, cause);
  }
  if (ran.empty()) return failure("it runs at no other size that was tried, as " + first_failure);
  report.verdict = Verdict::PartlyVerified;
  report.reasons.push_back(fmt::format(
      "it equals the original at {}; where that is no oracle, it runs and gives the inferred "
      "shapes: at {}",
      describe(freed, base.sizes), fmt::join(ran, ", and at ")));
  return report;
}

}  // namespace

void fix_axes(Model& model, const AxisSizes& sizes) {
  for (const auto& [where, size] : sizes) {
    model.graph->inputs().at(where.first)->declared.shape->at(where.second) = {size};
  }
}

std::optional<std::string> failure_off_trace(const Model& model, const TracedSizes& trace,
                                             const Options& options) {
  const Model fixed = at_trace(model, trace);
  ShapeCache memory;
  ShapeRunner shape_runner(fixed, memory);
  const WorkingSizes working = find_working_sizes(fixed, shape_runner, {});
  if (!working.found) return std::nullopt;
  const InputSizes base = working.space.sizes_at(working.points.front());
  const Draw draw = {.seed = options.seed, .ranges = options.ranges};

  std::optional<std::string> first;
  for (const AxisSizes& group : groups_of(model, trace.freed)) {
    for (const int64_t factor : {2, 3}) {
      InputSizes sizes = base;
      for (const auto& [where, traced] : group) sizes[where.first][where.second] = factor * traced;
      try {
        expect_to_run(model, draw_inputs(model, sizes, {}, draw), draw.seed);
        return std::nullopt;
      } catch (const Unsupported&) {
        return std::nullopt;
      } catch (const Error& error) {
        if (!first) first = fmt::format("at {}: {}", describe(model, sizes), error.message);
      }
    }
  }
  return first;
}

Report verify_freed_sizes(const Model& original, const Model& freed, const TracedSizes& trace,
                          const Options& options) {
  const Model fixed = at_trace(original, trace);
  Tally tally(fixed);
  const auto attempt = [&](const Trial& trial, const Data& inputs) {
    if (tally.failed()) return;
    tally.add(trial.sizes,
              compare_outputs(fixed, freed, inputs, trial.draw.seed, options.tolerance));
  };
  const Trials::Summary outcome = Trials(fixed, suiting(fixed, options)).attempt_essential(attempt);
  Report report = tally.finish(outcome);
  if (outcome.ran.empty()) report.verdict = Verdict::Failed;
  if (report.verdict == Verdict::Failed) return report;
  return run_off_trace(freed, trace, outcome.ran.front(), std::move(report));
}

}  // namespace onnx_rewrite::verify
