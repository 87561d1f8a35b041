// Unrolling LSTM, GRU and RNN.

#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// More than any cell takes for one step.
constexpr int64_t kNodesPerStep = 24;

struct State {
  Value* hidden;
  /// Only an LSTM has it.
  Value* cell;
};

/// One direction of a recurrence, over matrices of [batch, hidden].
class Direction {
 public:
  Direction(Builder& build, const Node& node, const Ints& input, int64_t hidden, int64_t index)
      : build_(build), node_(node), batch_(input[1]), hidden_(hidden), index_(index) {
    const int64_t width = gates() * hidden;
    Value* rows = build.reshape(node.input(0), {input[0] * batch_, input[2]});
    projected_ = build.add("MatMul", {rows, build.swap_axes(own(1, {width, input[2]}), 0, 1)});
    recurrent_ = build.swap_axes(own(2, {width, hidden}), 0, 1);
    if (node.input(3) == nullptr) return;
    Value* biases = own(3, {2, width});
    projected_ = build.add("Add", {projected_, build.slice(biases, 0, 0, 1)});
    recurrent_bias_ = build.slice(biases, 0, 1, 2);
  }

  State initial() {
    const auto given_or_zeros = [&](size_t input) {
      if (node_.input(input) != nullptr) return own(input, {batch_, hidden_});
      const std::vector<double> zeros(static_cast<size_t>(batch_ * hidden_));
      return build_.table({batch_, hidden_}, zeros, DataType::Float);
    };
    return {given_or_zeros(5), node_.is("LSTM") ? given_or_zeros(6) : nullptr};
  }

  State step(int64_t time, const State& state) {
    Value* input = build_.slice(projected_, 0, time * batch_, (time + 1) * batch_);
    if (node_.is("GRU")) return {gru(input, state.hidden), nullptr};
    Value* sums = binary("Add", input, from_state(state.hidden, 0, gates()));
    if (node_.is("RNN")) return {unary("Tanh", sums), nullptr};
    // The gates are input, output, forget, and the candidate.
    Value* open = unary("Sigmoid", sums);
    Value* kept = binary("Mul", gate(open, 2), state.cell);
    Value* candidate = unary("Tanh", gate(sums, 3));
    Value* cell = binary("Add", kept, binary("Mul", gate(open, 0), candidate));
    Value* output = gate(open, 1);
    return {binary("Mul", output, unary("Tanh", cell)), cell};
  }

 private:
  int64_t gates() const {
    if (node_.is("RNN")) return 1;
    return node_.is("GRU") ? 3 : 4;
  }

  /// This direction's share of an input.
  Value* own(size_t input, const Dims& sizes) {
    return build_.reshape(build_.slice(node_.input(input), 0, index_, index_ + 1), sizes);
  }

  Value* unary(const char* op_type, Value* value) { return build_.add(op_type, {value}); }
  Value* binary(const char* op_type, Value* a, Value* b) { return build_.add(op_type, {a, b}); }
  Value* gate(Value* all, int64_t first, int64_t count = 1) {
    return build_.slice(all, 1, first * hidden_, (first + count) * hidden_);
  }

  /// What a state adds to some gates. The weights are cut once, so that the steps share them.
  Value* from_state(Value* hidden, int64_t first, int64_t count) {
    auto& [weight, bias] = parts_[first];
    if (weight == nullptr) {
      weight = gate(recurrent_, first, count);
      bias = recurrent_bias_ != nullptr ? gate(recurrent_bias_, first, count) : nullptr;
    }
    Value* product = binary("MatMul", hidden, weight);
    return bias != nullptr ? binary("Add", product, bias) : product;
  }

  // The gates are update, reset, and the candidate.
  Value* gru(Value* input, Value* hidden) {
    Value* sums = gate(input, 0, 2);
    Value* open = unary("Sigmoid", binary("Add", sums, from_state(hidden, 0, 2)));
    Value* reset = gate(open, 1);
    Value* recalled = node_.get<int64_t>("linear_before_reset", 0) != 0
                          ? binary("Mul", reset, from_state(hidden, 2, 1))
                          : from_state(binary("Mul", reset, hidden), 2, 1);
    Value* candidate = unary("Tanh", binary("Add", gate(input, 2), recalled));
    Value* update = gate(open, 0);
    return binary("Add", candidate, binary("Mul", update, binary("Sub", hidden, candidate)));
  }

  Builder& build_;
  const Node& node_;
  int64_t batch_;
  int64_t hidden_;
  int64_t index_;
  Value* projected_ = nullptr;
  Value* recurrent_ = nullptr;
  Value* recurrent_bias_ = nullptr;
  std::map<int64_t, std::pair<Value*, Value*>> parts_;
};

bool is_plain(const Node& node) {
  const Strings usual = node.is("RNN") ? Strings{"Tanh"} : Strings{"Sigmoid", "Tanh", "Tanh"};
  const size_t each = node.is("GRU") ? 2 : usual.size();
  const auto activations = node.get<Strings>("activations", {});
  for (size_t at = 0; at < activations.size(); ++at) {
    if (activations[at] != usual[at % each]) return false;
  }
  return find_attribute(node.attributes, "clip") == nullptr &&
         node.get<int64_t>("layout", 0) == 0 && node.get<int64_t>("input_forget", 0) == 0 &&
         node.input(4) == nullptr && node.input(7) == nullptr &&
         fact_of(node.input(0)).type == DataType::Float;
}

}  // namespace

Outcome unroll_recurrence(Node& node, Rewriter& rewriter) {
  const auto input = solid_sizes(node.input(0));
  const auto weights = solid_sizes(node.input(2));
  if (!input || !weights || input->size() != 3 || weights->size() != 3) {
    return declined("its sizes are not constant");
  }
  if (!is_plain(node)) return declined("it has lengths, peepholes or unusual attributes");
  const int64_t steps = (*input)[0];
  const int64_t batch = (*input)[1];
  const int64_t directions = (*weights)[0];
  const int64_t hidden = (*weights)[2];
  if (steps * directions > kMaxUnrolledNodes / kNodesPerStep || batch * hidden > kMaxTableSize) {
    return declined("it has too many steps");
  }

  Builder build(rewriter, node);
  Values history(static_cast<size_t>(steps * directions));
  Values last_hidden;
  Values last_cell;
  for (int64_t index = 0; index < directions; ++index) {
    Direction direction(build, node, *input, hidden, index);
    const bool is_reversed = index == 1 || node.get<std::string>("direction", "") == "reverse";
    State state = direction.initial();
    for (int64_t count = 0; count < steps; ++count) {
      const int64_t time = is_reversed ? steps - 1 - count : count;
      state = direction.step(time, state);
      history[time * directions + index] = state.hidden;
    }
    last_hidden.push_back(state.hidden);
    last_cell.push_back(state.cell);
  }
  Values results = {build.reshape(build.concat(history, 0), {steps, directions, batch, hidden}),
                    build.reshape(build.concat(last_hidden, 0), {directions, batch, hidden})};
  if (node.is("LSTM")) {
    results.push_back(build.reshape(build.concat(last_cell, 0), {directions, batch, hidden}));
  }
  return build.replace(results);
}

}  // namespace onnx_rewrite::passes::lowering
