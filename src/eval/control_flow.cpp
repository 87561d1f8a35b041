// If, Loop, Scan and SequenceMap.

#include <algorithm>
#include <limits>
#include <utility>

#include "eval/budget.h"
#include "eval/evaluator.h"
#include "eval/node_error.h"
#include "ir/error.h"
#include "ops/kernel.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::eval {
namespace {

using Tensors = std::vector<Tensor>;

Tensor resident_tensor(const Datum& datum, std::string_view role) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  if (tensor == nullptr) fail("{} must be a tensor", role);
  return tensor->load();
}

const Graph& body_of(const Node& node, size_t inputs, size_t least_outputs) {
  const Graph& body = *node.get<Subgraph>("body");
  if (body.inputs().size() != inputs || body.outputs().size() < least_outputs) {
    fail("its body has {} inputs and {} outputs, but needs {} and at least {}",
         body.inputs().size(), body.outputs().size(), inputs, least_outputs);
  }
  return body;
}

DataType declared_element(const Graph& body, size_t output) {
  const DataType type = body.ports()[output].type.element;
  return type != DataType::Undefined ? type : body.outputs()[output]->declared.element;
}

/// Gathers what a body gives on each trip, for its outputs from `first` on.
class Collector {
 public:
  Collector(const Node& node, const Graph& body, size_t first)
      : node_(node), body_(body), first_(first), columns_(body.outputs().size() - first) {}

  size_t size() const { return columns_.size(); }
  Tensors& column(size_t index) { return columns_[index]; }

  /// Takes its share off the end of `outputs`, and counts the trip.
  void collect(Data& outputs, Budget& budget) {
    for (size_t index = 0; index < size(); ++index) {
      const Datum& output = outputs.at(first_ + index);
      columns_[index].push_back(resident_tensor(output, "a scan output"));
      held_ += footprint(output);
    }
    outputs.resize(first_);
    size_t carried = 0;
    for (const Datum& output : outputs) carried += footprint(output);
    budget.check_held(node_, held_ + carried);
    budget.spend(node_, outputs);
  }

  /// With no trip, only the body's declaration can tell the type and the other sizes.
  Tensor stacked(size_t index, int64_t axis = 0) const {
    if (!columns_[index].empty()) return ops::stack(columns_[index], axis);
    const DataType type = declared_element(body_, first_ + index);
    if (type == DataType::Undefined) {
      unsupported(node_, "it made no trip, and its body declares no type for a scan output");
    }
    Ints sizes;
    if (const auto& shape = body_.ports()[first_ + index].type.shape) {
      for (const Axis& each : *shape) sizes.push_back(std::max<int64_t>(each.size.value_or(0), 0));
    } else {
      axis = 0;
    }
    const size_t place = ops::resolve_axis(axis, std::ssize(sizes) + 1);
    sizes.insert(sizes.begin() + static_cast<ptrdiff_t>(place), 0);
    return ops::CellWriter(type, sizes).finish();
  }

 private:
  const Node& node_;
  const Graph& body_;
  size_t first_;
  std::vector<Tensors> columns_;
  size_t held_ = 0;
};

Data run_if(const ops::Call& call, const BodyRunner& run_body) {
  const bool condition = ops::single_bool(call.tensor(0).load(), "the condition");
  return run_body(*call.node.get<Subgraph>(condition ? "then_branch" : "else_branch"), {});
}

Data run_loop(const ops::Call& call, const BodyRunner& run_body, Budget& budget) {
  // The state is the body's condition, followed by the carried values.
  Data state = {call.has(1) ? call.inputs[1] : Tensor::scalar(true)};
  if (call.inputs.size() > 2) state.insert(state.end(), call.inputs.begin() + 2, call.inputs.end());
  const Graph& body = body_of(call.node, state.size() + 1, state.size());
  const int64_t trips = call.has(0) ? ops::single_integer(call.tensor(0), "the trip count")
                                    : std::numeric_limits<int64_t>::max();
  const auto goes_on = [&] {
    return ops::single_bool(resident_tensor(state.front(), "the condition"), "the condition");
  };

  Collector scans(call.node, body, state.size());
  for (int64_t trip = 0; trip < trips && goes_on(); ++trip) {
    state.insert(state.begin(), Tensor::scalar(trip));
    state = run_body(body, std::move(state));
    scans.collect(state, budget);
  }
  state.erase(state.begin());
  for (size_t index = 0; index < scans.size(); ++index) state.emplace_back(scans.stacked(index));
  return state;
}

/// One list of Scan's, which is all zeros by default.
Ints scan_flags(const Node& node, std::string_view name, size_t count) {
  auto flags = node.get<Ints>(name, Ints(count, 0));
  if (flags.size() != count) fail("{} has {} elements, but needs {}", name, flags.size(), count);
  return flags;
}

size_t count_states(const Node& node, size_t operands) {
  const auto scanned = node.get<int64_t>("num_scan_inputs");
  if (scanned < 1 || std::cmp_greater(scanned, operands)) {
    fail("num_scan_inputs is {}, but it has {} operands", scanned, operands);
  }
  return operands - scanned;
}

Data run_scan(const ops::Call& call, std::span<const Datum> operands, const BodyRunner& run_body,
              Budget& budget) {
  const Node& node = call.node;
  const size_t states = count_states(node, operands.size());
  const size_t scanned = operands.size() - states;
  const Graph& body = body_of(node, operands.size(), states);
  const Ints backwards =
      scan_flags(node, node.opset < 9 ? "directions" : "scan_input_directions", scanned);
  Tensors inputs;
  std::vector<size_t> axes;
  for (const int64_t axis : scan_flags(node, "scan_input_axes", scanned)) {
    inputs.push_back(resident_tensor(operands[states + inputs.size()], "a scan input"));
    axes.push_back(ops::resolve_axis(axis, inputs.back().rank()));
    if (inputs.back().sizes()[axes.back()] != inputs.front().sizes()[axes.front()]) {
      fail("{} and {} differ in length", describe(inputs.front()), describe(inputs.back()));
    }
  }

  Data state(operands.begin(), operands.begin() + static_cast<ptrdiff_t>(states));
  Collector scans(node, body, states);
  const int64_t trips = inputs.front().sizes()[axes.front()];
  for (int64_t trip = 0; trip < trips; ++trip) {
    for (size_t index = 0; index < scanned; ++index) {
      const int64_t position = backwards[index] != 0 ? trips - 1 - trip : trip;
      state.emplace_back(ops::select_position(inputs[index], axes[index], position));
    }
    state = run_body(body, std::move(state));
    scans.collect(state, budget);
  }
  const Ints prepends = scan_flags(node, "scan_output_directions", scans.size());
  const Ints output_axes = scan_flags(node, "scan_output_axes", scans.size());
  for (size_t index = 0; index < scans.size(); ++index) {
    if (prepends[index] != 0) std::ranges::reverse(scans.column(index));
    state.emplace_back(scans.stacked(index, output_axes[index]));
  }
  return state;
}

Tensor pad_steps(const Tensor& steps, int64_t length) {
  Ints sizes = steps.sizes();
  sizes.front() = length;
  const auto source_of = [&](size_t axis, int64_t at) {
    return at < steps.sizes()[axis] ? at : -1;
  };
  return ops::remap_axes(steps, sizes, source_of, ops::zero_of(steps.type()));
}

/// The first version of Scan has a batch axis, and scans each sample to its own length.
Data run_batched_scan(const ops::Call& call, const BodyRunner& run_body, Budget& budget) {
  Tensors operands;
  for (size_t index = 1; index < call.inputs.size(); ++index) {
    operands.push_back(call.tensor(index).load());
  }
  const size_t states = count_states(call.node, operands.size());
  ops::require_min_rank(operands.back(), 2, "a scan input");
  const int64_t batches = operands.back().sizes()[0];
  const int64_t steps = operands.back().sizes()[1];
  if (batches == 0) unsupported(call.node, "its batch is empty");
  const Ints lengths = call.has(0) ? ops::integer_list(call.tensor(0), "sequence_lens")
                                   : Ints(ops::scratch_length(batches), steps);
  if (std::ssize(lengths) != batches) fail("{} lengths do not fit the batch", lengths.size());

  std::vector<Tensors> results(call.node.outputs().size());
  for (int64_t batch = 0; batch < batches; ++batch) {
    if (lengths[batch] < 0 || lengths[batch] > steps) {
      fail("length {} is outside [0, {}]", lengths[batch], steps);
    }
    Data sample;
    for (const Tensor& operand : operands) {
      const bool is_state = sample.size() < states;
      ops::require_min_rank(operand, is_state ? 1 : 2, "an input");
      if (operand.sizes()[0] != batches || (!is_state && operand.sizes()[1] != steps)) {
        fail("{} does not fit {}", describe(operand), describe(operands.back()));
      }
      const Tensor part = ops::select_position(operand, 0, batch);
      sample.emplace_back(is_state ? part : ops::slice_axis(part, 0, 0, lengths[batch]));
    }
    budget.spend(call.node);
    const Data outputs = run_scan(call, sample, run_body, budget);
    for (size_t index = 0; index < std::min(results.size(), outputs.size()); ++index) {
      const Tensor output = resident_tensor(outputs[index], "an output");
      results[index].push_back(index < states ? output : pad_steps(output, steps));
    }
  }
  Data outputs;
  for (const Tensors& samples : results) outputs.emplace_back(ops::stack(samples, 0));
  return outputs;
}

Data run_sequence_map(const ops::Call& call, const BodyRunner& run_body, Budget& budget) {
  const size_t length = call.sequence(0).items.size();
  const Graph& body = body_of(call.node, call.inputs.size(), 0);
  for (const Datum& input : call.inputs) {
    const auto* sequence = std::get_if<Sequence>(&input);
    if (sequence != nullptr && sequence->items.size() != length) {
      fail("its sequences have {} and {} tensors", length, sequence->items.size());
    }
  }
  Collector mapped(call.node, body, 0);
  for (size_t at = 0; at < length; ++at) {
    Data arguments;
    for (const Datum& input : call.inputs) {
      const auto* sequence = std::get_if<Sequence>(&input);
      arguments.push_back(sequence != nullptr ? sequence->items[at] : input);
    }
    Data outputs = run_body(body, std::move(arguments));
    mapped.collect(outputs, budget);
  }
  Data results;
  for (size_t index = 0; index < mapped.size(); ++index) {
    Tensors& items = mapped.column(index);
    const DataType element = items.empty() ? declared_element(body, index) : items.front().type();
    results.emplace_back(Sequence{element, std::move(items)});
  }
  return results;
}

Data dispatch(const ops::Call& call, const BodyRunner& run_body) {
  const Node& node = call.node;
  Budget budget;
  if (node.is("If")) return run_if(call, run_body);
  if (node.is("Loop")) return run_loop(call, run_body, budget);
  if (node.is("SequenceMap")) return run_sequence_map(call, run_body, budget);
  if (!node.is("Scan")) unsupported(node, "the operator is not control flow");
  return node.opset < 9 ? run_batched_scan(call, run_body, budget)
                        : run_scan(call, call.inputs, run_body, budget);
}

}  // namespace

Data run_control_flow(const Node& node, std::span<const Datum> inputs, const BodyRunner& run_body) {
  // What the caller's own runner throws for its own control flow must reach it unchanged.
  try {
    Data results = dispatch({node, inputs}, run_body);
    if (results.size() < node.outputs().size()) {
      fail("it has {} outputs, but its body gives {}", node.outputs().size(), results.size());
    }
    results.resize(node.outputs().size());
    return results;
  } catch (const Error&) {
    rethrow_naming(node);
  }
}

}  // namespace onnx_rewrite::eval
