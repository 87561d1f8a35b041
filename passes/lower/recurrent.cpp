// Unrolling LSTM, GRU and RNN.

#include "ir/dim_sign.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "passes/lower/recurrence.h"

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
  Direction(Builder& build, const Node& node, int64_t depth, int64_t hidden, int64_t index)
      : build_(build),
        node_(node),
        batch_((*fact_of(node.input(0)).dims)[1]),
        hidden_(hidden),
        index_(index) {
    const int64_t width = gates() * hidden;
    Value* rows = node.input(0);
    if (batch_.is_constant())
      rows = build.reshape(rows, {fact_of(rows).dims->front() * batch_, depth});
    projected_ = build.add("MatMul", {rows, build.swap_axes(own(1, {width, depth}), 0, 1)});
    recurrent_ = build.swap_axes(own(2, {width, hidden}), 0, 1);
    if (node.input(3) == nullptr) return;
    Value* biases = own(3, {2, width});
    projected_ = build.add("Add", {projected_, build.slice(biases, 0, 0, 1)});
    recurrent_bias_ = build.slice(biases, 0, 1, 2);
  }

  State initial() {
    const auto given_or_zeros = [&](size_t input) {
      if (node_.input(input) != nullptr) return own(input, {batch_, hidden_});
      // One row broadcasts to a dynamic batch.
      const int64_t rows = batch_.constant().value_or(1);
      const std::vector<double> zeros(static_cast<size_t>(rows * hidden_));
      return build_.table({rows, hidden_}, zeros, DataType::Float);
    };
    return {given_or_zeros(kInitialHidden),
            node_.is("LSTM") ? given_or_zeros(kInitialCell) : nullptr};
  }

  State step(int64_t time, const State& state) {
    const int64_t rows = batch_.offset();
    Value* input = batch_.is_constant()
                       ? build_.slice(projected_, 0, time * rows, (time + 1) * rows)
                       : build_.add("Gather", {projected_, build_.integer(time)});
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
    if (!as_constants(sizes))
      return build_.add("Gather", {node_.input(input), build_.integer(index_)});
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
  Dim batch_;
  int64_t hidden_;
  int64_t index_;
  Value* projected_ = nullptr;
  Value* recurrent_ = nullptr;
  Value* recurrent_bias_ = nullptr;
  std::map<int64_t, std::pair<Value*, Value*>> parts_;
};

bool is_plain(const Node& node) {
  return has_default_activations(node) && find_attribute(node.attributes, "clip") == nullptr &&
         node.get<int64_t>("layout", 0) == 0 && node.get<int64_t>("input_forget", 0) == 0 &&
         node.input(kPeepholes) == nullptr && fact_of(node.input(0)).type == DataType::Float;
}

/// Keeps each sample to its own steps. It does nothing for a recurrence without lengths.
class LengthMask {
 public:
  LengthMask(Builder& build, Value* lengths) : build_(build) {
    if (lengths == nullptr) return;
    lengths_ = build.cast(build.add("Reshape", {lengths, build.ints({-1, 1})}), DataType::Float);
  }

  /// `value` for the samples that have a step at this time, and `other` or zeros for the rest.
  Value* select(int64_t time, Value* value, Value* other = nullptr) {
    if (lengths_ == nullptr || value == nullptr) return value;
    Value*& is_real = masks_[time];
    if (is_real == nullptr) is_real = build_.add("Greater", {lengths_, number(time)});
    return build_.add("Where", {is_real, value, other != nullptr ? other : number(0)});
  }

 private:
  Value* number(int64_t value) {
    return build_.scalar(static_cast<double>(value), DataType::Float);
  }

  Builder& build_;
  Value* lengths_ = nullptr;
  std::map<int64_t, Value*> masks_;
};

}  // namespace

Outcome unroll_recurrence(Node& node, Rewriter& rewriter) {
  const Fact& input = fact_of(node.input(0));
  const auto weights = solid_sizes(node.input(1));
  const auto recurrent = solid_sizes(node.input(2));
  if (!input.has_rank() || input.rank() != 3 || !input.dims->front().is_constant() ||
      !all_positive(*input.dims) || !weights || weights->size() != 3 || !recurrent ||
      recurrent->size() != 3) {
    return declined("its sizes are not constant");
  }
  if (!is_plain(node)) return declined("it has peepholes or unusual attributes");
  const int64_t steps = input.dims->front().offset();
  const Dim batch = (*input.dims)[1];
  const int64_t directions = recurrent->front();
  const int64_t hidden = recurrent->back();
  if (steps > kMaxUnrolledNodes / kNodesPerStep / directions ||
      batch.constant().value_or(1) > kMaxTableSize / hidden) {
    return declined("it has too many steps");
  }

  Builder build(rewriter, node);
  // Inference does not know that the lengths and the initial states have the input's batch.
  if (!batch.is_constant()) build.allow_other_shapes();
  LengthMask mask(build, node.input(kLengths));
  Values history(static_cast<size_t>(steps * directions));
  Values last_hidden;
  Values last_cell;
  for (int64_t index = 0; index < directions; ++index) {
    Direction direction(build, node, weights->back(), hidden, index);
    const bool is_reversed = index == 1 || node.get<std::string>("direction", "") == "reverse";
    State state = direction.initial();
    for (int64_t count = 0; count < steps; ++count) {
      const int64_t time = is_reversed ? steps - 1 - count : count;
      const State next = direction.step(time, state);
      history[time * directions + index] = mask.select(time, next.hidden);
      state = {mask.select(time, next.hidden, state.hidden),
               mask.select(time, next.cell, state.cell)};
    }
    // A sample without steps ends in zeros, whatever its initial state.
    last_hidden.push_back(mask.select(0, state.hidden));
    last_cell.push_back(mask.select(0, state.cell));
  }
  const int64_t rows = batch.constant().value_or(-1);
  const auto stacked = [&](const Values& states, const Ints& sizes) {
    return build.add("Reshape", {build.concat(states, 0), build.ints(sizes)});
  };
  Values results = {stacked(history, {steps, directions, rows, hidden}),
                    stacked(last_hidden, {directions, rows, hidden})};
  if (node.is("LSTM")) results.push_back(stacked(last_cell, {directions, rows, hidden}));
  return build.replace(results);
}

}  // namespace onnx_rewrite::passes::lowering
