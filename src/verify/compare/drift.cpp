#include "verify/compare/drift.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "ir/order.h"
#include "verify/compare/profile.h"
#include "verify/counterparts.h"
#include "verify/lock_step.h"
#include "verify/pairing.h"

namespace onnx_rewrite::verify {
namespace {

/// A share of a float32 output's largest magnitude. Plain rounding is some hundred times less.
constexpr double kLargestDrift = 1e-4;
/// A node amplifies if its result is this far off, and this much further than its operands.
constexpr double kLeapError = 2e-5;
constexpr double kLeapGrowth = 16;

/// What is remembered of each value in one run.
struct Traces {
  std::map<Id, Trace> samples;
  std::map<Id, Ints> sizes;
};

Traces trace(const Model& model, const Data& inputs, uint64_t seed) {
  Traces traces;
  run_alone(model, inputs, seed, [&](const Value& value, Datum& datum) {
    const auto* tensor = std::get_if<Tensor>(&datum);
    if (tensor == nullptr || tensor->source() || tensor->type() == DataType::String) return;
    traces.samples[value.id()].add(*tensor);
    traces.sizes[value.id()] = tensor->sizes();
  });
  return traces;
}

/// Nothing if the value has no counterpart, or was not computed.
std::optional<double> error_of(const Value& value, const Pairing& pairing, const Traces& before,
                               const Traces& after) {
  if (!before.samples.contains(value.id())) return std::nullopt;
  for (const Value* other : pairing.replacements_of(value)) {
    if (!after.samples.contains(other->id())) continue;
    if (before.sizes.at(value.id()) != after.sizes.at(other->id())) return 1;
    return before.samples.at(value.id()).error_of(after.samples.at(other->id()));
  }
  return std::nullopt;
}

}  // namespace

Comparison compare_output(const Datum& expected, const Datum& actual, const Tolerance& tolerance) {
  Comparison comparison = compare(expected, actual, Strictness::Accumulated, tolerance);
  const auto* tensor = std::get_if<Tensor>(&expected);
  if (comparison.agrees() && !tolerance.rtol && !tolerance.atol && tensor != nullptr &&
      tensor->type() == DataType::Float && comparison.error > kLargestDrift) {
    comparison.difference = fmt::format("off by {:.2g} of its largest magnitude", comparison.error);
  }
  return comparison;
}

std::vector<const Node*> find_amplifiers(const Model& original, const Model& rewritten,
                                         const Journal& journal, const Trial& trial) {
  const Data inputs = draw_inputs(original, trial.sizes, trial.given, trial.draw);
  const Traces before = trace(original, inputs, trial.draw.seed);
  const Traces after = trace(rewritten, inputs, trial.draw.seed);
  const Pairing pairing(rewritten, journal);

  std::vector<const Node*> amplifiers;
  std::map<const Value*, double> errors;
  for (const Node* node : topological_order(*original.graph)) {
    double inherited = 0;
    for (const Value* input : values_read_by(*node)) inherited = std::max(inherited, errors[input]);
    bool leaps = false;
    for (const Value* output : node->outputs()) {
      if (output == nullptr) continue;
      errors[output] = error_of(*output, pairing, before, after).value_or(inherited);
      leaps = leaps || errors[output] > std::max(kLeapError, kLeapGrowth * inherited);
    }
    if (leaps) amplifiers.push_back(node);
  }
  return amplifiers;
}

std::set<Id> origins_up_to(const Model& model, std::vector<const Node*> nodes) {
  std::set<Id> origins;
  std::unordered_set<const Node*> seen;
  while (!nodes.empty()) {
    const Node* node = nodes.back();
    nodes.pop_back();
    if (node == nullptr || is_any(*node, {"Shape", "Size"}) || !seen.insert(node).second) continue;
    origins.insert(node->origin);
    for (const Value* value : values_read_by(*node)) nodes.push_back(value->producer());
    for (const Graph* body : bodies_of(*node, model)) {
      std::ranges::copy(body->nodes(), back_inserter(nodes));
    }
  }
  return origins;
}

}  // namespace onnx_rewrite::verify
