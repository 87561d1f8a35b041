// A search through the graph. Where the batch may go several ways, the likeliest is taken; a node
// that it then can't pass sends the search back to the choices that put it there.

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "ir/order.h"
#include "passes/repairs/batch_lanes.h"
#include "passes/repairs/batch_routes.h"

namespace onnx_rewrite::passes {
namespace {

/// The search ends after this many visits for each step.
constexpr size_t kMaxEffort = 200;
constexpr size_t kNoChoice = std::numeric_limits<size_t>::max();

using Choices = std::set<size_t>;

struct Step {
  enum class Kind : uint8_t { Input, LoopState, Node, Output };

  Kind kind;
  /// The sink, for an input or an output.
  Node* node;
  /// Of the input, the output, or the Loop's operand.
  size_t index = 0;

  std::vector<Route> routes = {};
  size_t taken = 0;
  /// The earlier choices that share the blame if none of the routes works.
  Choices blame = {};
};

bool draws_random_numbers(const Node& node) {
  if (node.is("Dropout") && node.input(2) != nullptr) {
    const auto& trains = fact_of(node.input(2)).value;
    return !trains || !identical(*trains, Tensor::zeros(DataType::Bool, trains->sizes()));
  }
  return node.op_type.starts_with("Random") || node.is("Bernoulli") || node.is("Multinomial");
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

class Search {
 public:
  Search(Graph& graph, const Batch& batch, bool finds_more_inputs, bool may_move)
      : graph_(graph),
        batch_(batch),
        finds_more_inputs_(finds_more_inputs),
        flow_{batch.traced, may_move} {
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      steps_.push_back({Step::Kind::Input, &graph.sink(), index});
    }
    add_steps(graph);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      steps_.push_back({Step::Kind::Output, &graph.sink(), index});
    }
  }

  BatchFlow run() {
    size_t furthest = 0;
    std::string obstacle;
    for (size_t effort = 0; next_ < steps_.size(); ++effort) {
      Step& step = steps_[next_];
      step.blame = choices_behind(step);
      try {
        step.routes = routes_of(step);
        step.taken = 0;
        take_route();
      } catch (const Error& error) {
        if (next_ > furthest || obstacle.empty()) obstacle = error.what();
        furthest = std::max(furthest, next_);
        if (effort > kMaxEffort * steps_.size() || !go_back(step.blame)) throw Error(obstacle);
      }
    }
    for (const Step& step : steps_) flow_.routes.emplace_back(step.node, step.routes[step.taken]);
    return std::move(flow_);
  }

 private:
  void add_steps(const Graph& graph) {
    for (Node* node : topological_order(graph)) {
      for (size_t index = 2; node->is("Loop") && index < node->inputs().size(); ++index) {
        steps_.push_back({Step::Kind::LoopState, node, index});
      }
      for (const Graph* body : node->subgraphs()) add_steps(*body);
      steps_.push_back({Step::Kind::Node, node});
    }
  }

  static Values read_by(const Step& step) {
    if (step.kind == Step::Kind::Input) return {};
    if (step.kind != Step::Kind::Node) return {step.node->input(step.index)};
    Values values = values_read_by(*step.node);
    for (const Graph* body : step.node->subgraphs()) {
      values.insert(values.end(), body->inputs().begin(), body->inputs().end());
      values.insert(values.end(), body->outputs().begin(), body->outputs().end());
    }
    return values;
  }

  Values written_by(const Step& step) const {
    if (step.kind == Step::Kind::Input) return {graph_.inputs()[step.index]};
    if (step.kind == Step::Kind::LoopState) return {body_of(*step.node).inputs()[step.index]};
    return step.kind == Step::Kind::Node ? step.node->outputs() : Values();
  }

  Choices choices_behind(const Step& step) const {
    Choices choices;
    for (const Value* value : read_by(step)) {
      const auto found = chosen_at_.find(value);
      if (found != chosen_at_.end()) choices.insert(found->second);
    }
    return choices;
  }

  /// Operands that agree can only move together, so the earliest of their choices stands for all.
  size_t deciding_choice(const Step& step) const {
    size_t earliest = kNoChoice;
    for (const Value* value : read_by(step)) {
      if (flow_.place_of(value) == nullptr) continue;
      const auto found = chosen_at_.find(value);
      if (found == chosen_at_.end()) return kNoChoice;
      earliest = std::min(earliest, found->second);
    }
    return step.routes.front().results.empty() ? kNoChoice : earliest;
  }

  void take_route() {
    const Step& step = steps_[next_];
    const size_t choice = step.routes.size() > 1 ? next_ : deciding_choice(step);
    for (const Value* value : written_by(step)) {
      flow_.places.erase(value);
      chosen_at_.erase(value);
      if (value != nullptr && choice != kNoChoice) chosen_at_[value] = choice;
    }
    for (const auto& [value, place] : step.routes[step.taken].results) flow_.places[value] = place;
    ++next_;
  }

  /// Takes the next route at the latest of these choices that has one left.
  bool go_back(Choices blame) {
    while (!blame.empty()) {
      next_ = blame.extract(std::prev(blame.end())).value();
      Step& step = steps_[next_];
      step.blame.merge(blame);
      if (++step.taken < step.routes.size()) {
        take_route();
        return true;
      }
      blame = step.blame;
    }
    return false;
  }

  std::vector<Route> routes_of(const Step& step) const {
    Node& node = *step.node;
    if (step.kind == Step::Kind::Input) return input_routes(step.index);
    if (step.kind == Step::Kind::LoopState) return state_routes(node, step.index);
    if (step.kind == Step::Kind::Output) return {output_route(step.index)};
    if (draws_random_numbers(node)) fail(node, "its random numbers depend on the batch");
    const auto has_batch = [&](const Value* value) { return flow_.place_of(value) != nullptr; };
    if (std::ranges::none_of(read_by(step), has_batch)) return {Route()};
    if (node.is("If")) return {if_route(node)};
    if (node.is("Loop")) return {loop_route(node)};
    try {
      return routes_through(node, flow_);
    } catch (const TooComplex&) {
      fail(node, "its sizes are too complex to follow");
    }
  }

  std::vector<Place> axes_like_the_batch(const Value* value) const {
    std::vector<Place> places;
    const Fact& fact = fact_of(value);
    for (size_t axis = 0; fact.has_rank() && axis < fact.dims->size(); ++axis) {
      if ((*fact.dims)[axis] == flow_.traced) places.push_back({axis});
    }
    return fact.kind == TypeKind::Tensor ? places : std::vector<Place>();
  }

  std::vector<Route> input_routes(size_t index) const {
    Value* input = graph_.inputs()[index];
    if (batch_.axes.contains(index)) return {{{{input, {batch_.axes.at(index)}}}}};
    if (!finds_more_inputs_ || input->data) return {Route()};
    std::vector<Route> routes;
    for (const Place& place : axes_like_the_batch(input)) routes.push_back({{{input, place}}});
    // A later axis is the batch only if the graph demands it, as for the state of an RNN.
    const bool leads = !routes.empty() && routes[0].results[0].second.axis == 0;
    const bool is_state = std::ranges::any_of(
        input->uses(), [](const Use& use) { return use.index >= 5 && is_recurrent(*use.node); });
    routes.insert(leads || is_state ? routes.end() : routes.begin(), Route());
    return routes;
  }

  /// A state that starts out the same for all samples may come to differ.
  std::vector<Route> state_routes(Node& loop, size_t index) const {
    Value* state = body_of(loop).inputs()[index];
    if (const Place* place = flow_.place_of(loop.input(index))) {
      if (!fact_of(state).has_rank()) fail(loop, "the rank of its state is unknown");
      return {{{{state, *place}}}};
    }
    std::vector<Route> routes = {Route()};
    for (const Place& place : axes_like_the_batch(state)) {
      try {
        routes.push_back(
            {{{state, place}}, {copy_for_each_sample(loop, index, place, flow_.traced)}});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then it is no route
      }
    }
    return routes;
  }

  /// Makes a body give its output at `place`.
  void expect_output(const Graph& body, size_t index, const Place& place, Route& route) const {
    const Place* own = flow_.place_of(body.outputs()[index]);
    if (own == nullptr) {
      route.copies.push_back(copy_for_each_sample(body.sink(), index, place, flow_.traced));
    } else if (*own != place) {
      fail(*body.owner(), "the samples lie on different axes on different paths through it");
    }
  }

  static void add_result(const Node& node, size_t index, const Place& place, Route& route) {
    Value* result = node.output(index);
    if (result == nullptr) return;
    if (!fact_of(result).has_rank()) fail(node, "the rank of its result is unknown");
    route.results.emplace_back(result, place);
  }

  Route if_route(const Node& node) const {
    if (flow_.place_of(node.input(0)) != nullptr) fail(node, "samples may take different branches");
    Route route;
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      const Place* place = nullptr;
      for (const Graph* branch : node.subgraphs()) {
        if (branch->outputs().size() <= index) fail(node, "a branch lacks an output");
        if (place == nullptr) place = flow_.place_of(branch->outputs()[index]);
      }
      if (place == nullptr) continue;
      for (const Graph* branch : node.subgraphs()) expect_output(*branch, index, *place, route);
      add_result(node, index, *place, route);
    }
    return route;
  }

  Route loop_route(const Node& node) const {
    const Graph& body = body_of(node);
    for (const Value* control : {node.input(0), node.input(1), body.outputs()[0]}) {
      if (flow_.place_of(control) != nullptr) fail(node, "samples may stop at different trips");
    }
    Route route;
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      const Place* given = flow_.place_of(body.outputs()[index + 1]);
      if (index + 2 >= body.inputs().size()) {
        if (given != nullptr) add_result(node, index, {given->axis + 1, given->outer}, route);
      } else if (const Place* state = flow_.place_of(body.inputs()[index + 2])) {
        expect_output(body, index + 1, *state, route);
        add_result(node, index, *state, route);
      } else if (given != nullptr) {
        fail(node, "its state {} has no axis for the samples", index);
      }
    }
    return route;
  }

  /// Callers must be able to cut an output into its samples.
  Route output_route(size_t index) const {
    const Value* output = graph_.outputs()[index];
    const Port& port = graph_.ports()[index];
    const auto [input, axis] = *batch_.axes.begin();
    const std::string& name = graph_.inputs()[input]->declared.shape->at(axis).name;
    std::optional<size_t> declared;
    for (size_t own = 0; port.type.shape && own < port.type.shape->size(); ++own) {
      const Axis& candidate = (*port.type.shape)[own];
      if (!declared && candidate.has_meaningful_name() && candidate.name == name) declared = own;
    }

    const Place* place = flow_.place_of(output);
    if (place == nullptr) {
      if (!declared) return {};
      return {.copies = {copy_for_each_sample(graph_.sink(), index, {*declared}, flow_.traced)}};
    }
    const bool is_whole_axis = fact_of(output).dims->at(place->axis) == flow_.traced;
    if (place->outer != 1 || (place->axis != 0 && !is_whole_axis) ||
        declared.value_or(place->axis) != place->axis) {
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
  std::vector<Step> steps_;
  size_t next_ = 0;
  /// The step whose choice decided where a value has the batch.
  std::unordered_map<const Value*, size_t> chosen_at_;
};

}  // namespace

BatchFlow follow_batch(Graph& graph, const Batch& batch, bool finds_more_inputs) {
  try {
    return Search(graph, batch, finds_more_inputs, false).run();
  } catch (const Error&) {
    if (batch.traced != 1) throw;
  }
  // Moving the batch costs nodes, so it is the last resort.
  return Search(graph, batch, finds_more_inputs, true).run();
}

}  // namespace onnx_rewrite::passes
