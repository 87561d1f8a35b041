// LSTM, GRU and RNN: the loop over directions and time. One step is in recurrent_cell.cpp.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/families.h"
#include "ops/math/gemm.h"
#include "ops/nn/recurrent_cell.h"
#include "ops/operands.h"
#include "ops/quant/quantized_weights.h"
#include "ops/tensor/movement.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops::numeric {
namespace {

enum class Direction : uint8_t { Forward, Reverse, Both };

// Two activations of the recurrent operators are no operators themselves.
RealFunction affine(float alpha, float beta) {
  return {[=](double x) { return (alpha * x) + beta; }};
}

RealFunction scaled_tanh(float alpha, float beta) {
  return {[=](double x) { return alpha * std::tanh(beta * x); }};
}

constexpr RealOperator kAffine{"Affine", affine, {"alpha", 1}, {"beta", 0}};
constexpr RealOperator kScaledTanh{"ScaledTanh", scaled_tanh, {"alpha", 1}, {"beta", 1}};

Strings default_activations(CellKind kind) {
  if (kind == CellKind::Rnn) return {"Tanh"};
  return kind == CellKind::Gru ? Strings{"Sigmoid", "Tanh"} : Strings{"Sigmoid", "Tanh", "Tanh"};
}

/// The activations of each direction in turn.
std::vector<RealFunction> activations_of(const Node& node, CellKind kind, size_t directions) {
  const Strings defaults = default_activations(kind);
  const auto names = node.get<Strings>("activations", {});
  const size_t count = defaults.size() * directions;
  if (!names.empty() && names.size() < count) {
    fail(node, "it needs {} activations, but has {}", count, names.size());
  }
  // Only the functions that have a parameter take one from its list.
  auto alphas = node.get<Floats>("activation_alpha", {});
  auto betas = node.get<Floats>("activation_beta", {});
  const auto take = [](Floats& list, const RealOperator::Parameter& parameter) {
    if (parameter.name.empty() || list.empty()) return parameter.fallback;
    const float value = list.front();
    list.erase(list.begin());
    return value;
  };
  std::vector<RealFunction> functions;
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = names.empty() ? defaults[i % defaults.size()] : names[i];
    const RealOperator* op = find_real_operator(name);
    if (name == kAffine.op_type) op = &kAffine;
    if (name == kScaledTanh.op_type) op = &kScaledTanh;
    if (op == nullptr) fail(node, "unknown activation {:?}", name);
    functions.push_back(op->make(take(alphas, op->first), take(betas, op->second)));
  }
  return functions;
}

/// The operands and results of a run: checked, widened, and with time as their first axis.
struct Recurrence {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t directions = 0;
  Ints lengths;
  Tensor x;
  Tensor weights;
  Tensor recurrence;
  Tensor bias;
  Tensor peepholes;
  Tensor initial_hidden;
  Tensor initial_memory;
  Tensor y;
  Tensor last_hidden;
  Tensor last_memory;
};

Ints lengths_of(const Call& call, int64_t batch, int64_t steps) {
  if (!call.has(4)) return Ints(scratch_length(batch), steps);
  require_sizes(integer_input(call, 4), {batch}, "sequence_lens");
  Ints lengths = to_ints(call.tensor(4));
  for (const int64_t length : lengths) {
    if (length < 0 || length > steps) {
      fail(call.node, "sequence length {} is outside [0, {}]", length, steps);
    }
  }
  return lengths;
}

/// DynamicQuantizeLSTM has its weights transposed, in 8 bits, and their scales after all else.
bool is_quantized(const Node& node) {
  return node.domain == kMicrosoftDomain;
}

Recurrence prepare(const Call& call, const CellOptions& options, int64_t directions) {
  const DataType type = float_input(call, 0).type();
  const DataType wide = compute_type(type);
  const bool batch_first = flag(call.node, "layout");
  const auto time_first = [&](const Tensor& tensor) {
    return batch_first ? permute_axes(tensor, {1, 0, 2}) : tensor;
  };
  const auto input = [&](size_t index, std::string_view name, const Ints& sizes) {
    if (index > 2 && !call.has(index)) return Tensor::zeros(wide, sizes);
    require_sizes(typed_input(call, index, type), sizes, name);
    return widen(call.tensor(index));
  };
  require_rank(call.tensor(0), 3, "X");
  Recurrence run{.directions = directions, .x = time_first(widen(call.tensor(0)))};
  run.steps = run.x.sizes()[0];
  run.batch = run.x.sizes()[1];
  run.lengths = lengths_of(call, run.batch, run.steps);
  const int64_t hidden = options.hidden;
  const int64_t width = gates_of(options.kind) * hidden;
  if (is_quantized(call.node)) {
    typed_input(call, 0, DataType::Float);
    require_sizes(call.tensor(1), {directions, run.x.sizes()[2], width}, "W");
    require_sizes(call.tensor(2), {directions, hidden, width}, "R");
  } else {
    run.weights = input(1, "W", {directions, width, run.x.sizes()[2]});
    run.recurrence = input(2, "R", {directions, width, hidden});
  }
  run.bias = input(3, "B", {directions, 2 * width});
  run.peepholes = input(7, "P", {directions, 3 * hidden});
  const Ints state = {directions, run.batch, hidden};
  const Ints given_state = batch_first ? Ints{run.batch, directions, hidden} : state;
  run.initial_hidden = time_first(input(5, "initial_h", given_state));
  run.initial_memory = time_first(input(6, "initial_c", given_state));
  // What lies past the end of a sequence stays zero.
  run.y = Tensor::zeros(wide, {run.steps, directions, run.batch, hidden});
  run.last_hidden = Tensor::zeros(wide, state);
  run.last_memory = Tensor::zeros(wide, state);
  return run;
}

/// Adds the input's share to the gates of all steps, and gives the way to add the state's.
template <typename T>
Cell<T>::Feedback apply_weights(const Call& call, const Recurrence& run, int64_t direction,
                                Tensor& shares) {
  const int64_t rows = run.steps * run.batch;
  const int64_t batch = run.batch;
  T* share = mutable_elements<T>(shares);
  if constexpr (std::is_same_v<T, float>) {
    if (is_quantized(call.node)) {
      QuantizedWeights(call, 1, 8, direction).add_product(elements<T>(run.x), rows, share);
      // An LSTM asks for all its gates at once.
      return [batch, weights = QuantizedWeights(call, 2, 10, direction)](
                 const T* hidden, int64_t /*first*/, int64_t /*count*/, T* gates) {
        weights.add_product(hidden, batch, gates);
      };
    }
  }
  const int64_t width = shares.sizes().back();
  const auto transposed = [&](const Tensor& weights) {
    const int64_t depth = weights.sizes().back();
    return Matrix<T>{elements<T>(weights) + (direction * width * depth), depth, true};
  };
  const int64_t features = run.x.sizes().back();
  parallel_gemm<T>({rows, width, features}, {elements<T>(run.x), features}, transposed(run.weights),
                   share, true);
  const int64_t size = run.recurrence.sizes().back();
  return [=, weights = transposed(run.recurrence)](const T* hidden, int64_t first, int64_t count,
                                                   T* gates) {
    gemm<T>({batch, count, size}, {hidden, size}, weights.from(0, first), gates + first, width,
            true);
  };
}

template <typename T>
void run_direction(const Call& call, Recurrence& run, const CellOptions& options, int64_t direction,
                   bool backwards) {
  const int64_t size = options.hidden;
  const int64_t width = gates_of(options.kind) * size;
  const auto part = [&](const Tensor& tensor) {
    return elements<T>(tensor) + (direction * tensor.count() / run.directions);
  };
  // The input's share in the gates doesn't depend on the state, so one product gives all of it.
  Tensor shares = Tensor::uninitialized(run.x.type(), {run.steps, run.batch, width});
  T* share = mutable_elements<T>(shares);
  for (int64_t at = 0; at < shares.count(); at += width)
    std::copy_n(part(run.bias), width, share + at);
  Cell<T> cell(options, run.batch, apply_weights<T>(call, run, direction, shares),
               part(run.bias) + width, part(run.peepholes));
  const int64_t state_size = run.batch * size;
  std::vector<T> hidden(part(run.initial_hidden), part(run.initial_hidden) + state_size);
  std::vector<T> memory(part(run.initial_memory), part(run.initial_memory) + state_size);
  std::vector<T> inputs(run.batch * width);
  for (int64_t step = 0; step < run.steps; ++step) {
    const auto time_of = [&](int64_t sample) {
      return backwards ? run.lengths[sample] - 1 - step : step;
    };
    for (int64_t sample = 0; sample < run.batch; ++sample) {
      if (step >= run.lengths[sample]) continue;
      std::copy_n(share + (((time_of(sample) * run.batch) + sample) * width), width,
                  inputs.data() + (sample * width));
    }
    cell.step(inputs.data(), hidden.data(), memory.data());
    for (int64_t sample = 0; sample < run.batch; ++sample) {
      const auto store = [&](const std::vector<T>& state, Tensor& into, int64_t slot) {
        std::copy_n(state.data() + (sample * size), size,
                    mutable_elements<T>(into) + (slot * state_size) + (sample * size));
      };
      if (step >= run.lengths[sample]) continue;
      store(hidden, run.y, (time_of(sample) * run.directions) + direction);
      store(hidden, run.last_hidden, direction);
      store(memory, run.last_memory, direction);
    }
  }
}

Data run_recurrent(const Call& call, CellKind kind) {
  const Node& node = call.node;
  const auto direction =
      option<Direction>(node, "direction", "forward", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == Direction::Both ? 2 : 1;
  const std::vector<RealFunction> activations = activations_of(node, kind, directions);
  require_rank(call.tensor(2), 3, "R");
  const CellOptions options{.kind = kind,
                            .hidden = call.tensor(2).sizes()[is_quantized(node) ? 1 : 2],
                            .clip = node.get<float>("clip", std::numeric_limits<float>::infinity()),
                            .linear_before_reset = flag(node, "linear_before_reset"),
                            .couples_input_and_forget = flag(node, "input_forget")};
  if (node.get<int64_t>("hidden_size", options.hidden) != options.hidden) {
    fail(node, "R is {}, which does not fit hidden_size", describe(call.tensor(2)));
  }
  if (std::isnan(options.clip) || options.clip <= 0) fail(node, "clip must be positive");

  Recurrence run = prepare(call, options, directions);
  const size_t each = activations.size() / directions;
  const int64_t grain = grain_for(run.y.count() * 16);
  parallel_for(run.y.count() > 0 ? directions : 0, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      CellOptions own = options;
      own.activations = std::span(activations).subspan(index * each, each);
      with_float_type(run.x.type(), [&]<typename T>(T) {
        run_direction<T>(call, run, own, index, index == 1 || direction == Direction::Reverse);
      });
    }
  });
  const auto output = [&](const Tensor& tensor, const std::vector<size_t>& batch_first) {
    return convert(flag(node, "layout") ? permute_axes(tensor, batch_first) : tensor,
                   call.tensor(0).type());
  };
  return {output(run.y, {2, 0, 1, 3}), output(run.last_hidden, {1, 0, 2}),
          output(run.last_memory, {1, 0, 2})};
}

}  // namespace

std::vector<OpDef> recurrent_kernels() {
  return {
      {"DynamicQuantizeLSTM", [](const Call& call) { return run_recurrent(call, CellKind::Lstm); },
       kMicrosoftDomain},
      {"GRU", [](const Call& call) { return run_recurrent(call, CellKind::Gru); }},
      {"LSTM", [](const Call& call) { return run_recurrent(call, CellKind::Lstm); }},
      {"RNN", [](const Call& call) { return run_recurrent(call, CellKind::Rnn); }},
  };
}

}  // namespace onnx_rewrite::ops::numeric
