// Schedules a lock-step run. It pairs the unchanged nodes of the two graphs, and adds a check
// wherever a replaced value or an unchanged node's operand must agree. Each check follows its
// producers as soon as it can, and each value is freed after its last reader.

#include "verify/plan.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "ir/order.h"
#include "verify/compare/size_floats.h"
#include "verify/counterparts.h"
#include "verify/op_sets.h"

namespace onnx_rewrite::verify {
namespace {

using Slot = std::pair<Side, const Value*>;

uint64_t key_of(const Value& original, const Value& rewritten) {
  return (uint64_t{original.id()} << 32U) | rewritten.id();
}

/// Its relative error is small in each element, which can't be said of a sum.
bool keeps_relative_error(const Node& node) {
  return only_moves_elements(node) ||
         is_any(node, {"Abs", "Cast", "Clip", "Concat", "Div", "Max", "Min", "Mul", "Neg", "Pad",
                       "Reciprocal", "Relu", "Shape", "Sqrt", "Where"});
}

bool is_mere_copy(const Value& value) {
  return value.producer() != nullptr &&
         (only_reshapes(*value.producer()) || is_any(*value.producer(), {"Cast", "Dropout"}));
}

std::vector<Node*> order_of(const Graph* graph) {
  return graph != nullptr ? topological_order(*graph) : std::vector<Node*>();
}

}  // namespace

class Planner::Builder {
 public:
  Builder(Planner& planner, Plan& plan)
      : planner_(planner),
        plan_(plan),
        original_order_(order_of(plan.original)),
        rewritten_order_(order_of(plan.rewritten)) {}

  void build() {
    find_constant_nodes(original_order_);
    find_constant_nodes(rewritten_order_);
    if (is_paired()) {
      find_counterparts();
      find_checks();
      plan_bodies();
    }
    schedule();
    mark_what_matters();
    place_frees();
  }

 private:
  bool is_paired() const { return plan_.original != nullptr && plan_.rewritten != nullptr; }
  bool is_local(const Value& value) const {
    return !value.is_constant() &&
           (&value.graph() == plan_.original || &value.graph() == plan_.rewritten);
  }
  const Node* local_producer(const Value& value) const {
    return is_local(value) ? value.producer() : nullptr;
  }
  const Node* counterpart_of(const Node* node) const {
    const auto found = counterparts_.find(node);
    return found != counterparts_.end() ? found->second : nullptr;
  }
  bool is_constant(const Value& value) const {
    return value.is_constant() || constant_nodes_.contains(value.producer());
  }

  void find_constant_nodes(const std::vector<Node*>& order) {
    for (const Node* node : order) {
      const auto constant = [&](const Value* value) { return is_constant(*value); };
      if (!node->has_attribute_reference() &&
          std::ranges::all_of(values_read_by(*node), constant)) {
        constant_nodes_.insert(node);
      }
    }
  }

  void find_counterparts() {
    counterparts_.reserve(2 * original_order_.size());
    for (const Node* node : original_order_) {
      const Node* counterpart =
          find_counterpart(*node, planner_.original_, planner_.rewritten_, planner_.pairing_);
      if (counterpart == nullptr || &counterpart->graph() != plan_.rewritten) continue;
      counterparts_[node] = counterpart;
      counterparts_[counterpart] = node;
      for (const Value* output : counterpart->outputs()) {
        if (output != nullptr) planner_.settled_.insert(key_of(*output, *output));
      }
    }
    for (size_t index = 0; index < plan_.original->inputs().size(); ++index) {
      planner_.settled_.insert(
          key_of(*plan_.original->inputs()[index], *plan_.rewritten->inputs()[index]));
    }
  }

  void find_checks() {
    absl::flat_hash_set<const Value*> captured;
    for (const Node* node : rewritten_order_) {
      for (const Value* value : values_read_by(*node)) {
        if (!is_local(*value)) captured.insert(value);
      }
    }
    for (const Node* node : original_order_) {
      if (const Node* counterpart = counterpart_of(node)) {
        add_checks(node->inputs(), counterpart->inputs());
        continue;
      }
      for (const Value* output : node->outputs()) {
        if (output == nullptr) continue;
        for (const Value* other : planner_.pairing_.replacements_of(*output)) {
          const bool is_at_hand = other->is_constant() || captured.contains(other) ||
                                  &other->graph() == plan_.rewritten;
          if (is_at_hand) add_check(*output, *other);
        }
      }
    }
    add_checks(plan_.original->outputs(), plan_.rewritten->outputs());
    choose_strictness();
  }

  void add_checks(const Values& originals, const Values& others) {
    for (size_t index = 0; index < originals.size(); ++index) {
      if (originals[index] != nullptr) add_check(*originals[index], *others[index]);
    }
  }

  void add_check(const Value& original, const Value& other) {
    const uint64_t key = key_of(original, other);
    if (planner_.settled_.contains(key) || !own_pairs_.insert(key).second) return;
    if (original.kind() == Value::Kind::Opaque && original.id() == other.id()) return;
    if (original.is_constant() && other.is_constant() && original.data && other.data &&
        original.data->type() == other.data->type() &&
        original.data->sizes() == other.data->sizes() &&
        original.data->shares_storage_with(*other.data)) {
      return;
    }
    // A pair from outside stays open for other graphs, since this one may never be entered.
    if (is_local(original)) planner_.settled_.insert(key);
    checks_after_[local_producer(original)].push_back(planner_.checks_.size());
    own_checks_.push_back(planner_.checks_.size());
    planner_.checks_.push_back({.original = &original,
                                .rewritten = &other,
                                .is_constant = is_constant(original) && is_constant(other),
                                .is_exact = planner_.size_floats_[original.id()]});
  }

  void choose_strictness() {
    absl::flat_hash_set<const Value*> compared;
    for (const size_t index : own_checks_) {
      Check& check = planner_.checks_[index];
      const Node* producer = local_producer(*check.rewritten);
      check.may_adopt = compared.insert(check.rewritten).second && producer != nullptr &&
                        counterpart_of(producer) == nullptr;
    }
    absl::flat_hash_set<const Node*> summing;
    for (const Node* node : rewritten_order_) {
      const auto brings_a_sum = [&](const Value* input) {
        return input != nullptr && !compared.contains(input) && summing.contains(input->producer());
      };
      if (counterpart_of(node) == nullptr &&
          (!keeps_relative_error(*node) || std::ranges::any_of(node->inputs(), brings_a_sum))) {
        summing.insert(node);
      }
    }
    for (const size_t index : own_checks_) {
      Check& check = planner_.checks_[index];
      if (check.rewritten->is_constant()) {
        if (check.original->is_constant()) check.strictness = Strictness::Bitwise;
      } else if (!summing.contains(check.rewritten->producer())) {
        check.strictness = Strictness::PerElement;
      }
    }
  }

  void plan_bodies() {
    for (const Node* node : original_order_) {
      const Node* counterpart = counterpart_of(node);
      if (counterpart == nullptr) continue;
      const std::vector<const Graph*> bodies = bodies_of(*node, planner_.original_);
      const std::vector<const Graph*> others = bodies_of(*counterpart, planner_.rewritten_);
      for (size_t index = 0; index < bodies.size(); ++index) {
        if (planner_.plan(bodies[index], others[index]).has_checks) edited_inside_.insert(node);
      }
    }
    plan_.has_checks = !own_checks_.empty() || !edited_inside_.empty();
  }

  PlanStep step_for(const Node& node) const {
    const Node* counterpart = counterpart_of(&node);
    const bool is_original = &node.graph() == plan_.original;
    if (counterpart == nullptr) {
      return {is_original ? PlanStep::Kind::RunOriginal : PlanStep::Kind::RunRewritten, &node};
    }
    return {PlanStep::Kind::RunShared, is_original ? &node : counterpart,
            is_original ? counterpart : &node};
  }

  std::vector<Slot> reads_of(const PlanStep& step) const {
    if (step.kind == PlanStep::Kind::Compare) {
      const Check& check = planner_.checks_[step.check];
      return {{Side::Original, check.original}, {Side::Rewritten, check.rewritten}};
    }
    const Side side = step.kind == PlanStep::Kind::RunRewritten ? Side::Rewritten : Side::Original;
    std::vector<Slot> reads;
    for (const Value* value : values_read_by(*step.node)) reads.emplace_back(side, value);
    if (step.counterpart != nullptr) {
      for (const Value* value : captured_values(*step.counterpart)) {
        reads.emplace_back(Side::Rewritten, value);
      }
    }
    return reads;
  }

  /// Appends `goal` after whatever it needs. The stack is our own, since chains may be long.
  void append_with_producers(const PlanStep& goal) {
    std::vector<std::pair<PlanStep, std::vector<Slot>>> stack;
    const auto enter = [&](const PlanStep& step) {
      if (step.node != nullptr && !scheduled_.insert(step.node).second) return;
      stack.emplace_back(step, reads_of(step));
    };
    enter(goal);
    while (!stack.empty()) {
      auto& [step, reads] = stack.back();
      if (!reads.empty()) {
        const Node* producer = local_producer(*reads.back().second);
        reads.pop_back();
        if (producer != nullptr) enter(step_for(*producer));
        continue;
      }
      if (step.node != nullptr) make_checks_due(step.node);
      plan_.steps.push_back(step);
      stack.pop_back();
    }
  }

  void make_checks_due(const Node* producer) {
    if (const auto found = checks_after_.find(producer); found != checks_after_.end()) {
      due_.insert(due_.end(), found->second.begin(), found->second.end());
    }
  }

  void append_due_checks() {
    for (; !due_.empty(); due_.pop_front()) {
      append_with_producers({.kind = PlanStep::Kind::Compare, .check = due_.front()});
    }
  }

  void schedule() {
    scheduled_.reserve(original_order_.size() + rewritten_order_.size());
    // Work on weights waits until it is needed, so that few of them are in memory at a time.
    const std::vector<Node*>& order =
        plan_.original != nullptr ? original_order_ : rewritten_order_;
    for (const bool constant : {false, true}) {
      for (const Node* node : order) {
        if (constant_nodes_.contains(node) != constant) continue;
        append_with_producers(step_for(*node));
        append_due_checks();
      }
    }
    make_checks_due(nullptr);
    append_due_checks();
  }

  void mark_what_matters() {
    absl::flat_hash_set<const Node*> replacements_of;
    for (const size_t index : own_checks_) {
      const Check& check = planner_.checks_[index];
      if (!is_mere_copy(*check.original)) replacements_of.insert(check.rewritten->producer());
    }
    absl::flat_hash_set<const Node*> needed = edited_inside_;
    for (PlanStep& step : std::views::reverse(plan_.steps)) {
      const bool is_unchanged =
          plan_.rewritten == nullptr ||
          (step.counterpart != nullptr && !replacements_of.contains(step.counterpart));
      step.may_stub = is_unchanged && !constant_nodes_.contains(step.node);
      step.matters = step.kind == PlanStep::Kind::Compare || needed.contains(step.node) ||
                     needed.contains(step.counterpart);
      if (!step.matters) continue;
      for (const auto& [side, value] : reads_of(step)) {
        if (const Node* producer = local_producer(*value)) needed.insert(producer);
      }
    }
  }

  void place_frees() {
    // The caller takes the outputs of the original, or of the only graph.
    const Graph& giver = plan_.original != nullptr ? *plan_.original : *plan_.rewritten;
    absl::flat_hash_set<const Value*> read_later(giver.outputs().begin(), giver.outputs().end());
    read_later.reserve(2 * plan_.steps.size());
    for (PlanStep& step : std::views::reverse(plan_.steps)) {
      const auto touch = [&](const Value* value) {
        if (value == nullptr || !is_local(*value) || !read_later.insert(value).second) return;
        const bool is_original = &value->graph() == plan_.original;
        step.frees.emplace_back(is_original ? Side::Original : Side::Rewritten, value->id());
      };
      for (const auto& [side, value] : reads_of(step)) touch(value);
      for (const Node* node : {step.node, step.counterpart}) {
        if (node != nullptr) std::ranges::for_each(node->outputs(), touch);
      }
    }
  }

  Planner& planner_;
  Plan& plan_;
  std::vector<Node*> original_order_;
  std::vector<Node*> rewritten_order_;
  /// Maps each unchanged node to its counterpart, in both directions.
  absl::flat_hash_map<const Node*, const Node*> counterparts_;
  absl::flat_hash_set<const Node*> constant_nodes_;
  absl::flat_hash_set<const Node*> edited_inside_;
  absl::flat_hash_set<uint64_t> own_pairs_;
  std::vector<size_t> own_checks_;
  /// By the producer of the original's value; under null, the values that no node here produces.
  absl::flat_hash_map<const Node*, std::vector<size_t>> checks_after_;
  absl::flat_hash_set<const Node*> scheduled_;
  std::deque<size_t> due_;
};

Planner::Planner(const Model& original, const Model& rewritten, const Journal& journal)
    : original_(original), rewritten_(rewritten), pairing_(rewritten, journal) {
  // A model that runs alone has no checks.
  size_floats_ = &original != &rewritten ? find_size_floats(original)
                                         : std::vector<bool>(*original.last_id + 1);
}

const Plan& Planner::plan(const Graph* original, const Graph* rewritten) {
  const auto [entry, is_new] = plan_of_.try_emplace({original, rewritten});
  if (is_new) {
    Plan& plan = plans_.emplace_back(original, rewritten);
    entry->second = &plan;
    Builder(*this, plan).build();
  }
  return *entry->second;
}

}  // namespace onnx_rewrite::verify
