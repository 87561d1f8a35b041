#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite::eval {

/// The order in which one graph runs, and a numbered slot for each value that it touches.
class Plan {
 public:
  explicit Plan(const Graph& graph);

  /// The slot of omitted inputs, which always holds Nothing.
  static constexpr size_t kEmptySlot = 0;

  struct Read {
    size_t slot;
    /// The datum may be moved out, which spares a long sequence a copy.
    bool is_last = false;
  };

  struct Step {
    const Node* node = nullptr;
    std::vector<Read> inputs = {};
    /// kEmptySlot for an omitted output.
    std::vector<size_t> outputs = {};
    /// The slots that nothing reads after this step.
    std::vector<size_t> expiring = {};
  };

  size_t slot_count() const { return slots.size() + 1; }

  std::unordered_map<const Value*, size_t> slots;
  /// The constants and outer values, which are fetched before the first step.
  std::vector<std::pair<const Value*, size_t>> imports;
  std::vector<size_t> inputs;
  std::vector<Step> steps;
  std::vector<Read> outputs;

 private:
  void mark_last_reads();
};

}  // namespace onnx_rewrite::eval
