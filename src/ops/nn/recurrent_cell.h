#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ops/math/unary.h"

namespace onnx_rewrite::ops::numeric {

enum class CellKind : uint8_t { Rnn, Gru, Lstm };

/// What the attributes say of one direction of a recurrent operator.
struct CellOptions {
  CellKind kind;
  int64_t hidden;
  /// f, g and h of the standard's equations, as many as the kind has.
  std::span<const RealFunction> activations;
  float clip;
  bool linear_before_reset;
  bool couples_input_and_forget;
};

constexpr int64_t gates_of(CellKind kind) {
  if (kind == CellKind::Rnn) return 1;
  return kind == CellKind::Gru ? 3 : 4;
}

/// One direction's step from state to state, for a whole batch. For float and double.
template <typename T>
class Cell {
 public:
  /// Adds the share of the batch's hidden states to `count` columns of its gates, from `first` on.
  using Feedback = std::function<void(const T* hidden, int64_t first, int64_t count, T* gates)>;

  /// `bias` is that of the recurrence; `peepholes` matters only to an LSTM.
  Cell(const CellOptions& options, int64_t batch, Feedback feedback, const T* bias,
       const T* peepholes);

  /// `inputs` has a row of gates for each sample: the input's share in them, with its bias.
  void step(const T* inputs, T* hidden, T* memory);

 private:
  void add_recurrence(const T* hidden, int64_t first_gate, int64_t gates);
  void activate(size_t function, T* values, int64_t count, bool clips = true);
  void step_gru(const T* inputs, T* hidden);
  void step_lstm(T* gates, T* hidden, T* memory);

  CellOptions options_;
  int64_t batch_;
  int64_t width_;
  Feedback feedback_;
  const T* bias_;
  const T* peepholes_;
  std::vector<T> gates_;
  std::vector<T> scratch_;
};

}  // namespace onnx_rewrite::ops::numeric
