// A search through the graph. Where the batch may go several ways, the likeliest is taken; a node
// that it then can't pass sends the search back to the choices that put it there.

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "ir/order.h"
#include "passes/axes/axis_mapping.h"
#include "passes/axes/propagation.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes {
namespace {

/// The search ends after this many visits for each step.
constexpr size_t kMaxEffort = 200;
constexpr size_t kNoChoice = std::numeric_limits<size_t>::max();

using Choices = std::set<size_t>;

struct Visit {
  enum class Kind : uint8_t { Input, LoopState, Node, Output };

  Kind kind;
  /// The sink, for an input or an output.
  Node* node;
  /// The position of the input, the output, or the Loop's operand.
  size_t index = 0;

  std::vector<Propagation> propagations = {};
  size_t taken = 0;
  /// The earlier choices that share the blame if none of the propagations works.
  Choices blame = {};
};

bool draws_random_numbers(const Node& node) {
  if (node.is("Dropout") && node.input(2) != nullptr) {
    const auto& trains = fact_of(node.input(2)).value;
    return !trains || !identical(*trains, Tensor::zeros(DataType::Bool, trains->sizes()));
  }
  return schema::has_trait(node, schema::kRandom);
}

const Graph& body_of(const Node& loop) {
  const Graph& body = *loop.get<Subgraph>("body");
  if (body.inputs().size() != loop.inputs().size() || body.inputs().size() < 2 ||
      body.outputs().size() != loop.outputs().size() + 1 ||
      body.outputs().size() + 1 < body.inputs().size()) {
    fail(loop, "its body does not fit its inputs and outputs");
  }
  return body;
}

class PositionSearch {
 public:
  PositionSearch(Graph& graph, const Batch& batch, bool finds_more_inputs, bool may_move)
      : graph_(graph),
        batch_(batch),
        finds_more_inputs_(finds_more_inputs),
        flow_{batch.traced, may_move} {
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      steps_.push_back({Visit::Kind::Input, &graph.sink(), index});
    }
    add_steps(graph);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      steps_.push_back({Visit::Kind::Output, &graph.sink(), index});
    }
  }

  BatchFlow run() {
    size_t furthest = 0;
    std::string obstacle;
    for (size_t effort = 0; next_ < steps_.size(); ++effort) {
      Visit& step = steps_[next_];
      step.blame = choices_behind(step);
      try {
        step.propagations = propagations_of(step);
        step.taken = 0;
        propagate();
      } catch (const Error& error) {
        if (next_ > furthest || obstacle.empty()) obstacle = error.what();
        furthest = std::max(furthest, next_);
        if (effort > kMaxEffort * steps_.size() || !go_back(step.blame)) throw Error(obstacle);
      }
    }
    for (const Visit& step : steps_)
      flow_.propagations.emplace_back(step.node, step.propagations[step.taken]);
    return std::move(flow_);
  }

 private:
  void add_steps(const Graph& graph) {
    for (Node* node : topological_order(graph)) {
      for (size_t index = 2; node->is("Loop") && index < node->inputs().size(); ++index) {
        steps_.push_back({Visit::Kind::LoopState, node, index});
      }
      for (const Graph* body : node->subgraphs()) add_steps(*body);
      steps_.push_back({Visit::Kind::Node, node});
    }
  }

  static Values read_by(const Visit& step) {
    if (step.kind == Visit::Kind::Input) return {};
    if (step.kind != Visit::Kind::Node) return {step.node->input(step.index)};
    Values values = values_read_by(*step.node);
    for (const Graph* body : step.node->subgraphs()) {
      values.insert(values.end(), body->inputs().begin(), body->inputs().end());
      values.insert(values.end(), body->outputs().begin(), body->outputs().end());
    }
    return values;
  }

  Values written_by(const Visit& step) const {
    if (step.kind == Visit::Kind::Input) return {graph_.inputs()[step.index]};
    if (step.kind == Visit::Kind::LoopState) return {body_of(*step.node).inputs()[step.index]};
    return step.kind == Visit::Kind::Node ? step.node->outputs() : Values();
  }

  Choices choices_behind(const Visit& step) const {
    Choices choices;
    for (const Value* value : read_by(step)) {
      const auto found = chosen_at_.find(value);
      if (found != chosen_at_.end()) choices.insert(found->second);
    }
    return choices;
  }

  /// Operands that agree can only move together, so the earliest of their choices stands for all.
  size_t deciding_choice(const Visit& step) const {
    size_t earliest = kNoChoice;
    for (const Value* value : read_by(step)) {
      if (flow_.position_of(value) == nullptr) continue;
      const auto found = chosen_at_.find(value);
      if (found == chosen_at_.end()) return kNoChoice;
      earliest = std::min(earliest, found->second);
    }
    return step.propagations.front().results.empty() ? kNoChoice : earliest;
  }

  void propagate() {
    const Visit& step = steps_[next_];
    const size_t choice = step.propagations.size() > 1 ? next_ : deciding_choice(step);
    for (const Value* value : written_by(step)) {
      flow_.positions_by_value.erase(value);
      chosen_at_.erase(value);
      if (value != nullptr && choice != kNoChoice) chosen_at_[value] = choice;
    }
    for (const auto& [value, batch_at] : step.propagations[step.taken].results)
      flow_.positions_by_value[value] = batch_at;
    ++next_;
  }

  /// Takes the next propagation at the latest of these choices that has one left.
  bool go_back(Choices blame) {
    while (!blame.empty()) {
      next_ = blame.extract(std::prev(blame.end())).value();
      Visit& step = steps_[next_];
      step.blame.merge(blame);
      if (++step.taken < step.propagations.size()) {
        propagate();
        return true;
      }
      blame = step.blame;
    }
    return false;
  }

  std::vector<Propagation> propagations_of(const Visit& step) const {
    Node& node = *step.node;
    if (step.kind == Visit::Kind::Input) return from_inputs(step.index);
    if (step.kind == Visit::Kind::LoopState) return through_state(node, step.index);
    if (step.kind == Visit::Kind::Output) return {to_outputs(step.index)};
    if (draws_random_numbers(node)) fail(node, "its random numbers depend on the batch");
    const auto has_batch = [&](const Value* value) { return flow_.position_of(value) != nullptr; };
    if (std::ranges::none_of(read_by(step), has_batch)) return {Propagation()};
    if (node.is("If")) return {through_if(node)};
    if (node.is("Loop")) return {through_loop(node)};
    try {
      return propagations_through(node, flow_);
    } catch (const TooComplex&) {
      fail(node, "its sizes are too complex to follow");
    }
  }

  std::vector<BatchPosition> axes_like_the_batch(const Value* value) const {
    std::vector<BatchPosition> positions_by_value;
    const Fact& fact = fact_of(value);
    for (size_t axis = 0; fact.has_rank() && axis < fact.dims->size(); ++axis) {
      if ((*fact.dims)[axis] == flow_.traced) positions_by_value.push_back({axis});
    }
    return fact.kind == TypeKind::Tensor ? positions_by_value : std::vector<BatchPosition>();
  }

  std::vector<Propagation> from_inputs(size_t index) const {
    Value* input = graph_.inputs()[index];
    if (batch_.axes.contains(index)) return {{{{input, {batch_.axes.at(index)}}}}};
    if (!finds_more_inputs_ || input->data) return {Propagation()};
    std::vector<Propagation> propagations;
    for (const BatchPosition& batch_at : axes_like_the_batch(input))
      propagations.push_back({{{input, batch_at}}});
    // A later axis is the batch only if the graph demands it, as for the state of an RNN.
    const bool leads = !propagations.empty() && propagations[0].results[0].second.axis == 0;
    const bool is_state = std::ranges::any_of(
        input->uses(), [](const Use& use) { return use.index >= 5 && is_recurrent(*use.node); });
    propagations.insert(leads || is_state ? propagations.end() : propagations.begin(),
                        Propagation());
    return propagations;
  }

  /// A state that starts out the same for all samples may come to differ.
  std::vector<Propagation> through_state(Node& loop, size_t index) const {
    Value* state = body_of(loop).inputs()[index];
    if (const BatchPosition* batch_at = flow_.position_of(loop.input(index))) {
      if (!fact_of(state).has_rank()) fail(loop, "the rank of its state is unknown");
      return {{{{state, *batch_at}}}};
    }
    std::vector<Propagation> propagations = {Propagation()};
    for (const BatchPosition& batch_at : axes_like_the_batch(state)) {
      try {
        propagations.push_back(
            {{{state, batch_at}}, {copy_for_each_sample(loop, index, batch_at, flow_.traced)}});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then it is no option
      }
    }
    return propagations;
  }

  /// Makes a body give its output at `batch_at`.
  void expect_output(const Graph& body, size_t index, const BatchPosition& batch_at,
                     Propagation& propagation) const {
    const BatchPosition* own = flow_.position_of(body.outputs()[index]);
    if (own == nullptr) {
      propagation.copies.push_back(
          copy_for_each_sample(body.sink(), index, batch_at, flow_.traced));
    } else if (*own != batch_at) {
      fail(*body.owner(), "the samples lie on different axes on different paths through it");
    }
  }

  static void add_result(const Node& node, size_t index, const BatchPosition& batch_at,
                         Propagation& propagation) {
    Value* result = node.output(index);
    if (result == nullptr) return;
    if (!fact_of(result).has_rank()) fail(node, "the rank of its result is unknown");
    propagation.results.emplace_back(result, batch_at);
  }

  Propagation through_if(const Node& node) const {
    if (flow_.position_of(node.input(0)) != nullptr)
      fail(node, "samples may take different branches");
    Propagation propagation;
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      const BatchPosition* batch_at = nullptr;
      for (const Graph* branch : node.subgraphs()) {
        if (branch->outputs().size() <= index) fail(node, "a branch lacks an output");
        if (batch_at == nullptr) batch_at = flow_.position_of(branch->outputs()[index]);
      }
      if (batch_at == nullptr) continue;
      for (const Graph* branch : node.subgraphs())
        expect_output(*branch, index, *batch_at, propagation);
      add_result(node, index, *batch_at, propagation);
    }
    return propagation;
  }

  Propagation through_loop(const Node& node) const {
    const Graph& body = body_of(node);
    for (const Value* control : {node.input(0), node.input(1), body.outputs()[0]}) {
      if (flow_.position_of(control) != nullptr) fail(node, "samples may stop at different trips");
    }
    Propagation propagation;
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      const BatchPosition* given = flow_.position_of(body.outputs()[index + 1]);
      if (index + 2 >= body.inputs().size()) {
        if (given != nullptr) add_result(node, index, {given->axis + 1, given->outer}, propagation);
      } else if (const BatchPosition* state = flow_.position_of(body.inputs()[index + 2])) {
        expect_output(body, index + 1, *state, propagation);
        add_result(node, index, *state, propagation);
      } else if (given != nullptr) {
        fail(node, "its state {} has no axis for the samples", index);
      }
    }
    return propagation;
  }

  /// Callers must be able to cut an output into its samples.
  Propagation to_outputs(size_t index) const {
    const Value* output = graph_.outputs()[index];
    const Port& port = graph_.ports()[index];
    const auto [input, axis] = *batch_.axes.begin();
    const std::string& name = graph_.inputs()[input]->declared.shape->at(axis).name;
    std::optional<size_t> declared;
    for (size_t own = 0; port.type.shape && own < port.type.shape->size(); ++own) {
      const Axis& candidate = (*port.type.shape)[own];
      if (!declared && candidate.has_meaningful_name() && candidate.name == name) declared = own;
    }

    const BatchPosition* batch_at = flow_.position_of(output);
    if (batch_at == nullptr) {
      if (!declared) return {};
      return {.copies = {copy_for_each_sample(graph_.sink(), index, {*declared}, flow_.traced)}};
    }
    const bool is_whole_axis = fact_of(output).dims->at(batch_at->axis) == flow_.traced;
    if (batch_at->outer != 1 || (batch_at->axis != 0 && !is_whole_axis) ||
        declared.value_or(batch_at->axis) != batch_at->axis) {
      const std::string problem =
          fmt::format(R"(output "{}" has no axis for the samples)", port.name);
      if (output->producer() == nullptr) fail("{}", problem);
      fail(*output->producer(), "{}", problem);
    }
    return {};
  }

  Graph& graph_;
  const Batch& batch_;
  bool finds_more_inputs_;
  BatchFlow flow_;
  std::vector<Visit> steps_;
  size_t next_ = 0;
  /// The step whose choice decided where a value has the batch.
  std::unordered_map<const Value*, size_t> chosen_at_;
};

}  // namespace

BatchFlow follow_batch(Graph& graph, const Batch& batch, bool finds_more_inputs) {
  try {
    return PositionSearch(graph, batch, finds_more_inputs, false).run();
  } catch (const Error&) {
    if (batch.traced != 1) throw;
  }
  // Moving the batch costs nodes, so it is the last resort.
  return PositionSearch(graph, batch, finds_more_inputs, true).run();
}

}  // namespace onnx_rewrite::passes
