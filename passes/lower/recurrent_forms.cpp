// Lowerings that keep an LSTM, GRU or RNN, in a form that more runtimes take.

#include <algorithm>

#include "ops/convert.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "passes/lower/recurrence.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// Whether every element of an integer tensor provably equals `size`.
bool holds_only(const Value* value, const Dim& size) {
  while (value != nullptr && is_integer(fact_of(value).type) &&
         bits_of(fact_of(value).type) >= 32) {
    const Fact& fact = fact_of(value);
    if (const Dims* contents = fact.integers()) {
      return std::ranges::count(*contents, size) == std::ssize(*contents);
    }
    if (size == fact.range.low && size == fact.range.high) return true;
    if (value->is_constant()) {
      return std::ranges::all_of(ops::to_ints(value->data->load()),
                                 [&](int64_t element) { return size == element; });
    }
    const Node* node = value->producer();
    const bool repeats =
        node != nullptr && is_any(*node, {"Cast", "Expand", "Reshape", "Squeeze", "Tile"});
    value = repeats ? node->input(0) : nullptr;
  }
  return false;
}

/// Tables of rows for a tensor of [steps, batch, width] that is held as [steps * batch, width].
class RowTables {
 public:
  RowTables(Builder& build, Value* sequence, Value* lengths) : build_(build), sequence_(sequence) {
    const Dims& dims = *fact_of(sequence).dims;
    // More runtimes compute with floats than with integers. The rows make one axis, so int32 holds
    // their number.
    const auto rows = (dims[0] * dims[1]).constant();
    type_ = rows && *rows <= kMaxTableSize ? DataType::Float : DataType::Int32;
    batch_ = build.cast(size_of(1), type_);
    times_ = laid_out(counting(0), {-1, 1});
    samples_ = laid_out(counting(1), {1, -1});
    lengths_ = laid_out(lengths, {1, -1});
    is_real_ = build.cast(build.add("Greater", {lengths_, times_}), type_);
    last_times_ = build.affine(lengths_, 1, -1);
  }

  /// [steps, batch]: each sample from its last step back to its first. The padding reads row 0.
  Value* reversing() { return indices(rows_at(time_of(true)), is_real_); }

  // These two are for a tensor with a row of zeros in front, which they give for the padding.
  /// [steps, 1, batch]
  Value* all_steps(bool is_reversed) {
    Value* table = indices(build_.affine(rows_at(time_of(is_reversed)), 1, 1), is_real_);
    return build_.add("Unsqueeze", {table}, {{"axes", Ints{1}}});
  }
  /// [1, batch]
  Value* last_step() {
    Value* has_steps =
        build_.cast(build_.add("Greater", {lengths_, build_.scalar(0, type_)}), type_);
    return indices(build_.affine(rows_at(last_times_), 1, 1), has_steps);
  }

 private:
  Value* size_of(int64_t axis) {
    if (const auto size = (*fact_of(sequence_).dims)[axis].constant()) return build_.integer(*size);
    return build_.add("Gather", {build_.add("Shape", {sequence_}), build_.integer(axis)});
  }
  Value* counting(int64_t axis) {
    return build_.add("Range", {build_.integer(0), size_of(axis), build_.integer(1)});
  }
  Value* laid_out(Value* list, const Ints& target) {
    return build_.cast(build_.add("Reshape", {list, build_.ints(target)}), type_);
  }
  Value* time_of(bool is_reversed) {
    return is_reversed ? build_.add("Sub", {last_times_, times_}) : times_;
  }
  Value* rows_at(Value* times) {
    return build_.add("Add", {build_.add("Mul", {times, batch_}), samples_});
  }
  Value* indices(Value* rows, Value* mask) {
    Value* masked = build_.add("Mul", {rows, mask});
    return is_float(type_) ? build_.whole_numbers(masked, DataType::Int32) : masked;
  }

  Builder& build_;
  Value* sequence_;
  DataType type_;
  Value* batch_;
  Value* times_;
  Value* samples_;
  Value* lengths_;
  Value* is_real_;
  Value* last_times_;
};

/// A copy of the node that runs one of its directions forwards over `sequence`, without lengths.
Value* run_forwards(Builder& build, const Node& node, Value* sequence, int64_t index,
                    int64_t directions) {
  Values inputs = node.inputs();
  inputs[kLengths] = nullptr;
  for (Value*& input : std::span(inputs).subspan(1)) {
    if (input != nullptr && directions > 1) input = build.slice(input, 0, index, index + 1);
  }
  inputs[0] = sequence;
  Attributes changes = {{"direction", OpaqueAttribute()}};
  if (const auto* all = node.find<Strings>("activations")) {
    const int64_t each = std::ssize(*all) / directions;
    changes.push_back(
        {"activations", Strings(all->begin() + index * each, all->begin() + (index + 1) * each)});
  }
  return build.add_like(node, inputs, changes).output();
}

}  // namespace

Outcome recurrence_without_defaults(Node& node, Rewriter& rewriter) {
  const Fact& sequence = fact_of(node.input(0));
  const size_t time_axis = node.get<int64_t>("layout", 0) != 0 ? 1 : 0;
  Values inputs = node.inputs();
  if (sequence.has_rank() && sequence.rank() == 3 &&
      holds_only(node.input(kLengths), (*sequence.dims)[time_axis])) {
    inputs[kLengths] = nullptr;
  }
  Attributes changes;
  if (node.find<Strings>("activations") != nullptr && has_default_activations(node)) {
    changes.push_back({"activations", OpaqueAttribute()});
  }
  if (changes.empty() && inputs == node.inputs()) return {};
  Builder build(rewriter, node);
  return build.replace(build.add_like(node, inputs, changes).outputs());
}

Outcome recurrence_with_time_first(Node& node, Rewriter& rewriter) {
  if (node.get<int64_t>("layout", 0) == 0) return {};
  Builder build(rewriter, node);
  const Ints swapped = {1, 0, 2};
  Values inputs = node.inputs();
  for (const size_t index : {size_t{0}, kInitialHidden, kInitialCell}) {
    if (node.input(index) != nullptr) inputs[index] = build.transpose(inputs[index], swapped);
  }
  Values results = build.add_like(node, inputs, {{"layout", OpaqueAttribute()}}).outputs();
  for (Value*& result : results) {
    result = build.transpose(result, result->index() == 0 ? Ints{2, 0, 1, 3} : swapped);
  }
  return build.replace(results);
}

Outcome recurrence_with_initial_state(Node& node, Rewriter& rewriter) {
  const auto recurrent = solid_sizes(node.input(2));
  if (node.get<int64_t>("layout", 0) != 0 || !recurrent || recurrent->size() != 3) return {};
  const Ints sizes = {recurrent->front(), 1, recurrent->back()};
  if (element_count(sizes) > kMaxTableSize) return {};
  Builder build(rewriter, node);
  Value* zeros = build.table(sizes, std::vector<double>(static_cast<size_t>(element_count(sizes))),
                             fact_of(node.input(0)).type);
  Value* batch = build.add("Gather", {build.add("Shape", {node.input(0)}), build.ints({1})});
  Value* state = build.add("Expand", {zeros, build.concat({batch, build.ints({1})}, 0)});
  Values inputs = node.inputs();
  inputs.resize(std::max(inputs.size(), (node.is("LSTM") ? kInitialCell : kInitialHidden) + 1));
  for (size_t index = kInitialHidden; index < std::min(inputs.size(), kPeepholes); ++index) {
    if (inputs[index] == nullptr) inputs[index] = state;
  }
  if (inputs == node.inputs()) return {};
  return build.replace(build.add_like(node, inputs).outputs());
}

// A step depends only on earlier ones, so the padding cannot reach a sample's real steps. Running
// backwards is running forwards over each sample reversed.
Outcome recurrence_without_lengths(Node& node, Rewriter& rewriter) {
  if (node.input(kLengths) == nullptr || node.get<int64_t>("layout", 0) != 0) return {};
  const Fact& sequence = fact_of(node.input(0));
  const auto weights = solid_sizes(node.input(1));
  const auto recurrent = solid_sizes(node.input(2));
  if (!sequence.has_rank() || sequence.rank() != 3 || !weights || weights->size() != 3 ||
      !recurrent || recurrent->size() != 3 || recurrent->back() > kMaxTableSize) {
    return declined("its sizes are not known");
  }
  if (node.output(2) != nullptr && !node.output(2)->uses().empty()) {
    return declined("its last cell state is read");
  }
  const auto direction = node.get<std::string>("direction", "forward");
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  if (directions > 1 && (node.find<Floats>("activation_alpha") != nullptr ||
                         node.find<Floats>("activation_beta") != nullptr)) {
    return declined("its activations have parameters");
  }

  Builder build(rewriter, node);
  RowTables tables(build, node.input(0), node.input(kLengths));
  const auto as_rows = [&](Value* value, int64_t width) {
    return build.add("Reshape", {value, build.ints({-1, width})});
  };
  const int64_t hidden = recurrent->back();
  Value* zeros =
      build.table({1, hidden}, std::vector<double>(static_cast<size_t>(hidden)), sequence.type);
  Values all_steps;
  Values last_steps;
  for (int64_t index = 0; index < directions; ++index) {
    const bool is_reversed = index == 1 || direction == "reverse";
    Value* input = node.input(0);
    if (is_reversed) {
      input = build.add("Gather", {as_rows(input, weights->back()), tables.reversing()});
    }
    Value* states = run_forwards(build, node, input, index, directions);
    Value* rows = build.concat({zeros, as_rows(states, hidden)}, 0);
    all_steps.push_back(build.add("Gather", {rows, tables.all_steps(is_reversed)}));
    last_steps.push_back(build.add("Gather", {rows, tables.last_step()}));
  }
  // Inference does not know that there is a length for each sample.
  if (!sequence.static_sizes()) build.allow_other_shapes();
  return build.replace({build.concat(all_steps, 1), build.concat(last_steps, 0)});
}

}  // namespace onnx_rewrite::passes::lowering
