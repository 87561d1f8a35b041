// Runs two models on the same inputs and compares their outputs. If those differ, it runs both
// again with the aligned values as outputs, a limited number at a time, and walks back from the
// differing outputs to the first value that diverges.

#include "diff/behaviour.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "eval/evaluator.h"
#include "ir/error.h"
#include "ir/order.h"
#include "verify/compare/compare.h"
#include "verify/inputs/trials.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::diff {
namespace {

/// The elements of one model's values that are held at a time to look for the divergence.
constexpr double kWindowElements = 1 << 26;
constexpr double kElementsIfUnknown = 1 << 18;
/// A value within tolerance still diverges if it has this share of the error of what reads it.
constexpr double kShareOfError = 0.05;
constexpr double kRoundingError = 2e-6;

using ValuePair = std::pair<Value*, Value*>;

class SideBySide {
 public:
  SideBySide(Model& a, Model& b, const Interfaces& partners, const Correspondence& correspondence,
             const verify::Options& options)
      : a_(a), b_(b), partners_(partners), correspondence_(correspondence), options_(options) {}

  Behaviour run() {
    if (!reconcile_inputs()) return result_;
    for (size_t index = 0; index < partners_.outputs.size(); ++index) {
      if (partners_.outputs[index]) continue;
      result_.failures.push_back(
          fmt::format("the second model lacks output {:?}", a_.graph->ports()[index].name));
    }
    if (!edits_can_run()) return result_;
    share_seeds();

    verify::Trials trials(a_, options_);
    const auto outcome = trials.attempt_essential(
        [&](const verify::Trial& trial, const Data& inputs) { attempt(trial, inputs); });
    if (!outcome.refusal.empty()) result_.doubts.push_back(outcome.refusal);
    std::set<verify::Remedy> remedies = outcome.remedies;
    for (const auto& [index, output] : outputs_) {
      result_.outputs.push_back(output);
      if (!informative_.contains(index)) {
        result_.doubts.push_back(fmt::format("output {:?} was always empty or NaN", output.name));
        remedies.insert({verify::Remedy::Data, verify::Remedy::Range});
      }
    }
    result_.remedies = std::move(remedies);
    if (witness_) find_divergence(trials);
    return result_;
  }

 private:
  /// Inputs on which an output differs.
  struct Witness {
    verify::Trial trial;
    Data inputs;
    Values outputs;
  };

  /// Narrows the first model's inputs to the sizes that the second takes. False if there are none.
  bool reconcile_inputs() {
    const Values& theirs = b_.graph->inputs();
    std::unordered_set<const Value*> fed;
    std::map<std::string, int64_t> pinned;
    for (size_t index = 0; index < partners_.inputs.size(); ++index) {
      if (!partners_.inputs[index]) continue;
      Value& own = *a_.graph->inputs()[index];
      const Value& other = *theirs[*partners_.inputs[index]];
      fed.insert(&other);
      if (narrow(own.declared, other.declared, pinned)) continue;
      result_.failures.push_back(fmt::format("no value of input {:?} suits both models", own.name));
    }
    for (const Value* input : theirs) {
      if (fed.contains(input) || input->data || input->uses().empty()) continue;
      result_.failures.push_back(
          fmt::format("the second model also needs input {:?}", input->name));
    }
    for (Value* input : a_.graph->inputs()) {
      if (!input->declared.shape) continue;
      for (Axis& axis : *input->declared.shape) {
        if (axis.has_meaningful_name() && pinned.contains(axis.name)) axis = {pinned[axis.name]};
      }
    }
    return result_.failures.empty();
  }

  static bool narrow(Type& own, const Type& other, std::map<std::string, int64_t>& pinned) {
    if (own.kind != other.kind || own.element != other.element) return false;
    if (!own.shape) own.shape = other.shape;
    if (!other.shape) return true;
    if (own.shape->size() != other.shape->size()) return false;
    for (size_t at = 0; at < own.shape->size(); ++at) {
      Axis& axis = (*own.shape)[at];
      const Axis& limit = (*other.shape)[at];
      if (!limit.is_static()) continue;
      if (axis.is_static() && axis.size != limit.size) return false;
      if (axis.has_meaningful_name()) pinned[axis.name] = *limit.size;
      axis = limit;
    }
    return true;
  }

  /// A random or unknown operator gets seeded results, which is fair only if both sides have it.
  bool edits_can_run() {
    const auto is_opaque = [&](const Node* node) {
      const std::vector<Graph*> roots = a_.roots();
      const Model& model = std::ranges::count(roots, &node->graph().root()) > 0 ? a_ : b_;
      return !eval::is_control_flow(*node) && !eval::is_pure(*node, model);
    };
    const auto found = std::ranges::find_if(correspondence_.edited, is_opaque);
    if (found == correspondence_.edited.end()) return true;
    result_.doubts.push_back(describe(**found) + " differs, and is random or cannot be run");
    return false;
  }

  /// Random operators are seeded by their origin, so partners must have the same.
  void share_seeds() {
    std::unordered_map<const Node*, Id> origins;
    for (const auto& [own, other] : correspondence_.nodes) origins[other] = own->origin;
    for (Node* node : all_nodes(b_)) {
      if (origins.contains(node)) node->origin = origins[node];
    }
  }

  Data translated(const Data& inputs) const {
    Data theirs;
    for (const Value* input : b_.graph->inputs()) {
      theirs.push_back(input->data ? Datum(*input->data) : Nothing{});
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!partners_.inputs[index]) continue;
      Datum& datum = theirs[*partners_.inputs[index]];
      const auto& fallback = a_.graph->inputs()[index]->data;
      const auto* tensor = std::get_if<Tensor>(&inputs[index]);
      const bool is_default =
          fallback && tensor != nullptr && tensor->shares_storage_with(*fallback);
      if (!is_default || std::holds_alternative<Nothing>(datum)) datum = inputs[index];
    }
    return theirs;
  }

  void attempt(const verify::Trial& trial, const Data& inputs) {
    const Data expected = verify::run_alone(a_, inputs, trial.draw.seed);
    const std::string sizes = verify::describe(a_, trial.sizes);
    result_.runs.push_back(sizes);
    Data actual;
    try {
      actual = verify::run_alone(b_, translated(inputs), trial.draw.seed);
    } catch (const Error& error) {
      const bool is_our_limit = dynamic_cast<const Unsupported*>(&error) != nullptr;
      (is_our_limit ? result_.doubts : result_.failures)
          .push_back(fmt::format("the second model fails at {}: {}", sizes, error.what()));
      return;
    }
    Witness witness = {trial, inputs, {}};
    for (size_t index = 0; index < expected.size(); ++index) {
      if (!partners_.outputs[index]) continue;
      const verify::Comparison found = compare(expected[index], actual[*partners_.outputs[index]]);
      OutputComparison& output = outputs_[index];
      output.name = a_.graph->ports()[index].name;
      output.error = std::max(output.error, found.error);
      if (!found.agrees() || (!found.all_nan && !found.empty)) informative_.insert(index);
      if (found.agrees()) continue;
      if (output.difference.empty()) output.difference = found.difference;
      witness.outputs.push_back(a_.graph->outputs()[index]);
    }
    if (!witness_ && !witness.outputs.empty()) witness_ = std::move(witness);
  }

  verify::Comparison compare(const Datum& expected, const Datum& actual) const {
    return verify::compare(expected, actual, verify::Strictness::Accumulated, options_.tolerance);
  }

  /// The main graphs' aligned results, and those that feed aligned outputs.
  std::vector<ValuePair> aligned_values() const {
    std::unordered_map<const Value*, Value*> at_outputs;
    for (size_t index = 0; index < partners_.outputs.size(); ++index) {
      if (!partners_.outputs[index]) continue;
      at_outputs[a_.graph->outputs()[index]] = b_.graph->outputs()[*partners_.outputs[index]];
    }
    const std::unordered_map<const Node*, const Node*> counterparts(correspondence_.nodes.begin(),
                                                                    correspondence_.nodes.end());
    std::vector<ValuePair> pairs;
    for (const Node* node : topological_order(*a_.graph)) {
      for (Value* own : node->outputs()) {
        if (own == nullptr || own->uses().empty()) continue;
        Value* other =
            counterparts.contains(node) ? counterparts.at(node)->output(own->index()) : nullptr;
        if (at_outputs.contains(own)) other = at_outputs[own];
        if (other != nullptr) pairs.emplace_back(own, other);
      }
    }
    return pairs;
  }

  /// Runs both models with these values as further outputs.
  void probe(std::span<const ValuePair> pairs) {
    const size_t own = a_.graph->outputs().size();
    const size_t other = b_.graph->outputs().size();
    for (const auto& [x, y] : pairs) {
      a_.graph->add_output(*x, {x->name});
      b_.graph->add_output(*y, {y->name});
    }
    const uint64_t seed = witness_->trial.draw.seed;
    const Data expected = verify::run_alone(a_, witness_->inputs, seed);
    const Data actual = verify::run_alone(b_, translated(witness_->inputs), seed);
    for (size_t index = pairs.size(); index-- > 0;) {
      probed_[pairs[index].first] = compare(expected[own + index], actual[other + index]);
      a_.graph->erase_output(own + index);
      b_.graph->erase_output(other + index);
    }
  }

  void probe_in_windows(std::span<const ValuePair> pairs, verify::Trials& trials) {
    const verify::ShapeRun shape_run = trials.run_shapes(witness_->trial);
    while (!pairs.empty()) {
      size_t count = 0;
      for (double held = 0; count < pairs.size() && held < kWindowElements; ++count) {
        const verify::Token token = shape_run.tokens[pairs[count].first->id()];
        held += token == verify::kUnknown
                    ? kElementsIfUnknown
                    : static_cast<double>(element_count(trials.memory().concrete(token).sizes));
      }
      probe(pairs.first(count));
      pairs = pairs.subspan(count);
    }
  }

  /// Aligned values may differ and agree again further on, as around a folded BatchNormalization.
  /// So this goes up from the outputs that differ, and stops where the error falls away.
  std::unordered_set<const Value*> diverging_values() const {
    std::unordered_set<const Value*> diverging;
    // By value, the smallest error among the diverging values that follow from it.
    std::unordered_map<const Value*, double> error_below;
    for (const Value* output : witness_->outputs) error_below[output] = 1;
    const std::vector<Node*> order = topological_order(*a_.graph);
    for (const Node* node : std::views::reverse(order)) {
      for (const Value* result : node->outputs()) {
        if (!error_below.contains(result)) continue;
        double error = error_below[result];
        if (const auto found = probed_.find(result); found != probed_.end()) {
          const verify::Comparison& own = found->second;
          if (own.agrees() && own.error < std::max(kRoundingError, error * kShareOfError)) continue;
          diverging.insert(result);
          if (own.error > 0) error = own.error;
        }
        for (const Value* read : values_read_by(*node)) {
          double& least = error_below.try_emplace(read, error).first->second;
          least = std::min(least, error);
        }
      }
    }
    return diverging;
  }

  void find_divergence(verify::Trials& trials) {
    const std::vector<ValuePair> pairs = aligned_values();
    try {
      probe_in_windows(pairs, trials);
    } catch (const Error&) {
      // A value that no output needs may be beyond our limits. The verdict stands without it.
      return;
    }
    const std::unordered_set<const Value*> diverging = diverging_values();
    for (const auto& [own, other] : pairs) {
      if (!diverging.contains(own)) continue;
      const verify::Comparison& found = probed_.at(own);
      result_.divergence = {
          own->name,
          other->name,
          name_of(*own->producer()),
          operator_of(*own->producer()),
          found.error,
          found.agrees() ? fmt::format("error {:.2g}", found.error) : found.difference};
      return;
    }
  }

  Model& a_;
  Model& b_;
  const Interfaces& partners_;
  const Correspondence& correspondence_;
  const verify::Options& options_;
  Behaviour result_;
  /// By position in the first model.
  std::map<size_t, OutputComparison> outputs_;
  std::unordered_set<size_t> informative_;
  std::optional<Witness> witness_;
  std::unordered_map<const Value*, verify::Comparison> probed_;
};

}  // namespace

Behaviour compare_behaviour(Model& a, Model& b, const Interfaces& partners,
                            const Correspondence& correspondence, const verify::Options& options) {
  return SideBySide(a, b, partners, correspondence, options).run();
}

}  // namespace onnx_rewrite::diff
