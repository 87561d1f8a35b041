#include "ops/nn/recurrent_cell.h"

#include <algorithm>
#include <utility>

namespace onnx_rewrite::ops::numeric {

template <typename T>
Cell<T>::Cell(const CellOptions& options, int64_t batch, Feedback feedback, const T* bias,
              const T* peepholes)
    : options_(options),
      batch_(batch),
      width_(gates_of(options.kind) * options.hidden),
      feedback_(std::move(feedback)),
      bias_(bias),
      peepholes_(peepholes),
      gates_(batch * width_),
      scratch_(width_) {}

template <typename T>
void Cell<T>::add_recurrence(const T* hidden, int64_t first_gate, int64_t gates) {
  feedback_(hidden, first_gate * options_.hidden, gates * options_.hidden, gates_.data());
}

template <typename T>
void Cell<T>::activate(size_t function, T* values, int64_t count, bool clips) {
  const T limit = options_.clip;
  for (int64_t i = 0; i < count; ++i) {
    scratch_[i] = clips ? std::clamp(values[i], -limit, limit) : values[i];
  }
  options_.activations[function](scratch_.data(), values, count);
}

template <typename T>
void Cell<T>::step(const T* inputs, T* hidden, T* memory) {
  for (int64_t sample = 0; sample < batch_; ++sample) {
    std::copy_n(bias_, width_, gates_.data() + (sample * width_));
  }
  if (options_.kind == CellKind::Gru) {
    step_gru(inputs, hidden);
    return;
  }
  add_recurrence(hidden, 0, gates_of(options_.kind));
  for (size_t i = 0; i < gates_.size(); ++i) gates_[i] += inputs[i];
  const int64_t size = options_.hidden;
  for (int64_t sample = 0; sample < batch_; ++sample) {
    T* gates = gates_.data() + (sample * width_);
    if (options_.kind == CellKind::Lstm) {
      step_lstm(gates, hidden + (sample * size), memory + (sample * size));
    } else {
      activate(0, gates, size);
      std::copy_n(gates, size, hidden + (sample * size));
    }
  }
}

// The gates are update, reset and candidate.
template <typename T>
void Cell<T>::step_gru(const T* inputs, T* hidden) {
  const int64_t size = options_.hidden;
  const bool resets_product = options_.linear_before_reset;
  add_recurrence(hidden, 0, resets_product ? 3 : 2);
  std::vector<T> reset_state(hidden, hidden + (batch_ * size));
  for (int64_t sample = 0; sample < batch_; ++sample) {
    T* gates = gates_.data() + (sample * width_);
    for (int64_t i = 0; i < 2 * size; ++i) gates[i] += inputs[(sample * width_) + i];
    activate(0, gates, 2 * size);
    T* target = resets_product ? gates + (2 * size) : reset_state.data() + (sample * size);
    for (int64_t i = 0; i < size; ++i) target[i] *= gates[size + i];
  }
  if (!resets_product) add_recurrence(reset_state.data(), 2, 1);
  for (int64_t sample = 0; sample < batch_; ++sample) {
    const T* update = gates_.data() + (sample * width_);
    T* candidate = gates_.data() + (sample * width_) + (2 * size);
    for (int64_t i = 0; i < size; ++i) candidate[i] += inputs[(sample * width_) + (2 * size) + i];
    activate(1, candidate, size);
    T* state = hidden + (sample * size);
    for (int64_t i = 0; i < size; ++i) {
      state[i] = ((1 - update[i]) * candidate[i]) + (update[i] * state[i]);
    }
  }
}

template <typename T>
void Cell<T>::step_lstm(T* gates, T* hidden, T* memory) {
  const int64_t size = options_.hidden;
  T* input = gates;
  T* output = gates + size;
  T* forget = gates + (2 * size);
  T* candidate = gates + (3 * size);
  // The peepholes come in the order of the gates.
  const auto open = [&](T* gate) {
    const T* peephole = peepholes_ + (gate - gates);
    for (int64_t i = 0; i < size; ++i) gate[i] += peephole[i] * memory[i];
    activate(0, gate, size);
  };
  open(input);
  open(forget);
  activate(1, candidate, size);
  for (int64_t i = 0; i < size; ++i) {
    const T kept = options_.couples_input_and_forget ? 1 - input[i] : forget[i];
    memory[i] = (kept * memory[i]) + (input[i] * candidate[i]);
  }
  open(output);
  // The standard could be read as clipping the memory too, but runtimes don't.
  std::copy_n(memory, size, hidden);
  activate(2, hidden, size, false);
  for (int64_t i = 0; i < size; ++i) hidden[i] *= output[i];
}

template class Cell<float>;
template class Cell<double>;

}  // namespace onnx_rewrite::ops::numeric
