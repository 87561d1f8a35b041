// Executes a plan from plan.cpp. Unchanged nodes run once for both models, and edited ones on their
// own side. After each comparison the rewritten side takes the original's value, so errors don't
// pile up, and a mismatch lies next to the edit that caused it.

#include "verify/lock_step.h"

#include <array>
#include <unordered_map>

#include "eval/budget.h"
#include "eval/evaluator.h"
#include "ir/clone.h"
#include "ir/error.h"
#include "verify/compare/overflow.h"
#include "verify/counterparts.h"
#include "verify/operator_runner.h"
#include "verify/stub.h"

namespace onnx_rewrite::verify {
namespace {

constexpr int64_t kWorkPerNode = 500;
/// A sequence is copied item by item, however small those are.
constexpr int64_t kWorkPerItem = 64;
/// The first trips of a run are free, however heavy. Loops are cut off once the rest cost this
/// much.
constexpr int64_t kFreeTrips = 256;
constexpr int64_t kMaxLoopWork = int64_t{1} << 28;
constexpr int kMaxCallDepth = 100;
/// What a run holds is counted anew whenever results of this size have been made.
constexpr size_t kBytesBetweenCounts = size_t{16} << 20;

/// What a value holds, or why it holds nothing.
struct HeldValue {
  enum class State : uint8_t { Known, BeyondLimits, Failed };

  Datum datum = Nothing{};
  State state = State::Known;
  std::string why = {};
};
using Slots = std::vector<HeldValue>;

/// The attributes of the innermost call of a local function.
struct Frame {
  Attributes attributes;
  int depth = 0;
};

const Datum& datum_of(const HeldValue& slot) {
  if (slot.state == HeldValue::State::BeyondLimits) throw Unsupported(slot.why);
  if (slot.state == HeldValue::State::Failed) throw Error(slot.why);
  return slot.datum;
}

Node with_attributes_of(const Frame& frame, const Node& node) {
  Node bound = node;
  for (const Attribute& attribute : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&attribute.value);
    if (reference == nullptr) continue;
    erase_attribute(bound.attributes, attribute.name);
    if (const Attribute* supplied = find_attribute(frame.attributes, reference->name)) {
      set_attribute(bound.attributes, attribute.name, supplied->value);
    }
  }
  return bound;
}

int64_t element_total(const Data& data) {
  int64_t total = 0;
  for (const Datum& datum : data) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) total += tensor->count();
    if (const auto* list = std::get_if<Sequence>(&datum)) total += 16 * std::ssize(list->items);
  }
  return total;
}

class LockStep {
 public:
  LockStep(Planner& planner, const Data& inputs, const RunSettings& settings)
      : planner_(planner),
        settings_(settings),
        operators_(planner.model(Side::Original), inputs, settings.seed) {
    record.passed.resize(planner.checks().size());
  }

  /// Returns the outputs of the original, or of the only graph.
  Slots execute(const Plan& plan, const Data& arguments, const Frame& frame, bool complete) {
    bind(Side::Original, plan.original, arguments);
    bind(Side::Rewritten, plan.rewritten, arguments);
    for (const PlanStep& step : plan.steps) {
      if (step.kind == PlanStep::Kind::Compare) {
        check(step.check);
      } else if (complete || step.matters) {
        run(step, frame);
      }
      for (const auto& [side, id] : step.frees) {
        table(side).erase(id);
        if (side == Side::Original) disturbed_.erase(id);
      }
    }
    record.entered.insert(&plan);

    const Side side = plan.original != nullptr ? Side::Original : Side::Rewritten;
    const Graph* giver = side == Side::Original ? plan.original : plan.rewritten;
    Slots outputs;
    for (const Value* value : giver->outputs()) outputs.push_back(read(side, value));
    for (const Value* value : giver->outputs()) {
      if (&value->graph() == giver) table(side).erase(value->id());
    }
    return outputs;
  }

  RunRecord record;

 private:
  std::unordered_map<Id, HeldValue>& table(Side side) {
    return tables_.at(static_cast<size_t>(side));
  }

  void bind(Side side, const Graph* graph, const Data& arguments) {
    for (size_t index = 0; graph != nullptr && index < graph->inputs().size(); ++index) {
      table(side)[graph->inputs()[index]->id()] = {index < arguments.size() ? arguments[index]
                                                                            : Nothing{}};
    }
  }

  HeldValue read(Side side, const Value* value) {
    if (value == nullptr) return {};
    if (value->is_constant() && value->data) return {*value->data};
    if (const auto found = table(side).find(value->id()); found != table(side).end()) {
      return found->second;
    }
    if (value->kind() == Value::Kind::Opaque) {
      return {{}, HeldValue::State::BeyondLimits, fmt::format(R"("{}" is sparse)", value->name)};
    }
    return {{}, HeldValue::State::Failed, fmt::format(R"("{}" is not defined there)", value->name)};
  }

  void run(const PlanStep& step, const Frame& frame) {
    const Side side = step.kind == PlanStep::Kind::RunRewritten ? Side::Rewritten : Side::Original;
    const Node& node = *step.node;
    Slots results;
    try {
      Data inputs;
      for (const Value* input : node.inputs()) inputs.push_back(datum_of(read(side, input)));
      for (Datum& result : evaluate(step, side, inputs, frame))
        results.emplace_back(std::move(result));
      if (settings_.measure_noise && step.kind == PlanStep::Kind::RunOriginal) {
        disturb(step, std::move(inputs), frame);
      }
    } catch (const Unsupported& error) {
      results.assign(node.outputs().size(), {{}, HeldValue::State::BeyondLimits, error.what()});
    } catch (const Error& error) {
      if (side == Side::Original && guess_.empty()) throw NodeFailure(error, node);
      results.assign(node.outputs().size(),
                     side == Side::Original
                         ? HeldValue{{}, HeldValue::State::BeyondLimits, guess_}
                         : HeldValue{{}, HeldValue::State::Failed, error.what()});
    }
    results.resize(node.outputs().size());
    for (size_t index = 0; index < results.size(); ++index) {
      if (const Value* output =
              step.counterpart != nullptr ? step.counterpart->output(index) : nullptr) {
        table(Side::Rewritten)[output->id()] = results[index];
      }
      if (const Value* output = node.output(index)) {
        if (settings_.watcher) settings_.watcher(*output, results[index].datum);
        table(side)[output->id()] = std::move(results[index]);
      }
    }
  }

  Data evaluate(PlanStep step, Side side, const Data& inputs, const Frame& frame) {
    std::optional<Node> bound;
    if (step.node->has_attribute_reference()) {
      step.node = &bound.emplace(with_attributes_of(frame, *step.node));
    }
    const Node& node = *step.node;
    if (const Function* function = planner_.model(side).functions.called_by(node)) {
      if (frame.depth > kMaxCallDepth) unsupported(node, "calls are nested too deeply");
      return run_body(step, side, *function->body, inputs,
                      {attributes_of_call(node, *function), frame.depth + 1});
    }
    if (eval::is_control_flow(node)) {
      return run_control_flow(step, side, inputs, frame);
    }

    if (settings_.stub && step.may_stub) {
      if (const std::optional<Tensor> result = stub(node, inputs)) {
        operators_.expect_affordable(node, result->type(), result->sizes());
        record.stubbed = true;
        record.work += kWorkPerNode;
        return {*result};
      }
    }
    expect_room(node);
    auto [results, shape_is_guessed] = operators_.run(node, inputs);
    for (const Datum& result : results) uncounted_bytes_ += eval::footprint(result);
    if (shape_is_guessed) {
      guess_ = describe(node) + " is an unknown operator, and the shape of its result is a guess";
      if (step.matters) record.doubts.insert(guess_);
    }
    if (is_any(node, {"Compress", "NonMaxSuppression", "NonZero"}) && element_total(results) == 0) {
      if (found_nothing_.empty()) found_nothing_ = describe(node) + " selected nothing";
    }
    record.work += kWorkPerNode + element_total(inputs) + element_total(results);
    for (const Datum& result : results) {
      const auto* sequence = std::get_if<Sequence>(&result);
      if (sequence != nullptr) record.work += kWorkPerItem * std::ssize(sequence->items);
    }
    return results;
  }

  /// Many values that are each within the limit may be needed at once.
  void expect_room(const Node& node) {
    if (uncounted_bytes_ < kBytesBetweenCounts) return;
    std::unordered_set<const std::byte*> seen;
    size_t held = 0;
    const auto count = [&](const Tensor& tensor) {
      if (tensor.source() || tensor.type() == DataType::String) return;
      if (seen.insert(tensor.bytes().data()).second) held += tensor.byte_size();
    };
    for (const auto& slots : tables_) {
      for (const auto& [id, slot] : slots) {
        if (const auto* tensor = std::get_if<Tensor>(&slot.datum)) count(*tensor);
        if (const auto* list = std::get_if<Sequence>(&slot.datum)) {
          for (const Tensor& item : list->items) count(item);
        }
      }
    }
    if (held > operators_.max_held_bytes()) {
      unsupported(node, "the values in use are over the limit of {} MiB",
                  operators_.max_held_bytes() >> 20U);
    }
    uncounted_bytes_ = 0;
  }

  Data run_control_flow(const PlanStep& step, Side side, const Data& inputs, const Frame& frame) {
    const eval::Budget budget({.max_loop_bytes = operators_.max_held_bytes() * 3 / 4});
    const auto run_trip = [&](const Graph& body, const Data& arguments) {
      record.work += kWorkPerNode;
      if (!step.node->is("If") && ++trips_ == kFreeTrips) work_of_free_trips_ = record.work;
      if (step.node->is("Loop") && trips_ > kFreeTrips &&
          record.work - work_of_free_trips_ > kMaxLoopWork) {
        unsupported(*step.node, "it makes too many trips");
      }
      return run_body(step, side, body, arguments, frame);
    };
    Data results = eval::run_control_flow(*step.node, inputs, run_trip);
    if (step.node->is("If") && step.counterpart != nullptr) try_other_branch(step, frame);
    return results;
  }

  /// The condition may guard against just what the branch would meet here, so it is free to fail.
  void try_other_branch(const PlanStep& step, const Frame& frame) {
    for (const Graph* branch : step.node->subgraphs()) {
      const Plan& plan = plan_of_body(step, Side::Original, *branch);
      if (!plan.has_checks || record.entered.contains(&plan) || !tried_.insert(&plan).second) {
        continue;
      }
      const size_t mismatches_before = record.mismatches.size();
      try {
        execute(plan, {}, frame, true);
      } catch (const Error&) {
        for (; record.mismatches.size() > mismatches_before; record.mismatches.pop_back()) {
          mismatched_.erase(
              {record.mismatches.back().original, record.mismatches.back().rewritten});
        }
      }
    }
  }

  const Plan& plan_of_body(const PlanStep& step, Side side, const Graph& body) {
    if (side == Side::Rewritten) return planner_.plan(nullptr, &body);
    if (step.counterpart == nullptr) return planner_.plan(&body, nullptr);
    const std::vector<const Graph*> bodies = bodies_of(*step.node, planner_.model(side));
    const auto index = static_cast<size_t>(std::ranges::find(bodies, &body) - bodies.begin());
    const std::vector<const Graph*> others =
        bodies_of(*step.counterpart, planner_.model(Side::Rewritten));
    if (others.size() != bodies.size()) unsupported(*step.node, "its body is left to its caller");
    return planner_.plan(&body, others[index]);
  }

  Data run_body(const PlanStep& step, Side side, const Graph& body, const Data& arguments,
                const Frame& frame) {
    Data outputs;
    for (const HeldValue& slot : execute(plan_of_body(step, side, body), arguments, frame, true)) {
      outputs.push_back(datum_of(slot));
    }
    return outputs;
  }

  /// Runs a replaced node again, with everything that it reads and gives moved by a rounding.
  void disturb(const PlanStep& step, Data inputs, const Frame& frame) {
    const Node& node = *step.node;
    // What a Cast rounds away is lost on purpose, and must not pass for noise.
    if (node.is("Cast")) return;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Value* input = node.input(index);
      if (input == nullptr || input->is_constant()) continue;
      const auto found = disturbed_.find(input->id());
      inputs[index] = found != disturbed_.end() ? found->second : jitter(inputs[index], random_);
    }
    Data results;
    try {
      results = evaluate(step, Side::Original, inputs, frame);
    } catch (const Error&) {
      return;  // Jitter reached a size. Without a measure, the plain tolerance holds.
    }
    for (size_t index = 0; index < results.size(); ++index) {
      if (const Value* output = node.output(index)) {
        disturbed_[output->id()] = jitter(results[index], random_);
      }
    }
  }

  void check(size_t index) {
    const Check& pair = planner_.checks()[index];
    const bool passed_before =
        record.passed[index] || (settings_.passed != nullptr && (*settings_.passed)[index]);
    if (pair.is_constant && passed_before) return;

    const HeldValue expected = read(Side::Original, pair.original);
    if (expected.state == HeldValue::State::Known) {
      judge(index, expected.datum, read(Side::Rewritten, pair.rewritten));
    } else {
      record.obstacles[index] = {expected.why};
    }
    disturbed_.erase(pair.original->id());
    const auto adopter = table(Side::Rewritten).find(pair.rewritten->id());
    if (pair.may_adopt && adopter != table(Side::Rewritten).end()) adopter->second = expected;
  }

  void judge(size_t index, const Datum& expected, const HeldValue& actual) {
    const Check& pair = planner_.checks()[index];
    Comparison comparison = {actual.why};
    if (actual.state == HeldValue::State::Known) {
      const auto found = disturbed_.find(pair.original->id());
      comparison =
          compare(expected, actual.datum, pair.strictness, pair.within(settings_.tolerance),
                  found != disturbed_.end() ? &found->second : nullptr);
    }
    if (!comparison.agrees()) {
      if (mismatched_.emplace(pair.original, pair.rewritten).second) {
        const bool is_overflow =
            actual.state == HeldValue::State::Known &&
            differs_only_by_overflow(*pair.rewritten, expected, actual.datum, settings_.tolerance);
        record.mismatches.push_back({pair.original, pair.rewritten, comparison.difference,
                                     comparison.may_be_rounding, is_overflow});
      }
    } else if (comparison.all_nan && !pair.is_constant) {
      record.obstacles[index] = {"the original gives nothing but NaN there", true};
    } else if (comparison.empty && !pair.is_constant && !found_nothing_.empty()) {
      record.obstacles[index] = {found_nothing_, true};
    } else {
      record.passed[index] = true;
      record.largest_error = std::max(record.largest_error, comparison.error);
    }
  }

  Planner& planner_;
  const RunSettings& settings_;
  OperatorRunner operators_;
  /// By side, then by value. Ids are unique within a model, so one table serves every scope.
  std::array<std::unordered_map<Id, HeldValue>, 2> tables_;
  std::unordered_map<Id, Datum> disturbed_;
  std::mt19937_64 random_{settings_.seed};
  std::unordered_set<const Plan*> tried_;
  std::set<std::pair<const Value*, const Value*>> mismatched_;
  size_t uncounted_bytes_ = 0;
  int64_t trips_ = 0;
  int64_t work_of_free_trips_ = 0;
  /// The last guess of a shape; the original may fail for no other reason than that.
  std::string guess_;
  std::string found_nothing_;
};

}  // namespace

RunRecord run_in_lock_step(Planner& planner, const Data& inputs, const RunSettings& settings) {
  const Plan& plan = planner.plan(planner.model(Side::Original).graph.get(),
                                  planner.model(Side::Rewritten).graph.get());
  LockStep run(planner, inputs, settings);
  const Slots outputs = run.execute(plan, inputs, {}, settings.complete);
  if (settings.complete && !run.record.stubbed) {
    const auto is_missing = [](const HeldValue& slot) {
      return slot.state != HeldValue::State::Known;
    };
    if (const auto missing = std::ranges::find_if(outputs, is_missing); missing != outputs.end()) {
      run.record.missing_output = missing->why;
    } else {
      std::ranges::transform(outputs, back_inserter(run.record.outputs.emplace()),
                             &HeldValue::datum);
    }
  }
  return std::move(run.record);
}

Data run_alone(const Model& model, const Data& inputs, uint64_t seed, const Watcher& watcher) {
  Planner planner(model, model, {});
  const RunSettings settings = {.seed = seed, .watcher = watcher};
  LockStep run(planner, inputs, settings);
  Data outputs;
  for (const HeldValue& slot :
       run.execute(planner.plan(model.graph.get(), nullptr), inputs, {}, true)) {
    outputs.push_back(datum_of(slot));
  }
  return outputs;
}

void expect_to_run(const Model& model, const Data& inputs, uint64_t seed) {
  Planner planner(model, model, {});
  const RunSettings settings = {.seed = seed, .stub = true};
  LockStep(planner, inputs, settings)
      .execute(planner.plan(model.graph.get(), nullptr), inputs, {}, true);
}

}  // namespace onnx_rewrite::verify
