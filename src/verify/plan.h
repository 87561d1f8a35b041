#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <unordered_set>
#include <vector>

#include "ir/model.h"
#include "verify/compare/compare.h"
#include "verify/pairing.h"

namespace onnx_rewrite::verify {

enum class Side : uint8_t { Original, Rewritten };

/// A claim that two values hold the same data.
struct Check {
  const Value* original;
  const Value* rewritten;
  Strictness strictness = Strictness::Local;
  /// No input affects either value, so one comparison settles it.
  bool is_constant = false;
  /// The rewritten value comes from a new node, and goes on with the original's data.
  bool may_adopt = false;
  /// Even floats must be equal: see size_floats.h.
  bool is_exact = false;

  Tolerance within(const Tolerance& usual) const { return is_exact ? Tolerance{0, 0} : usual; }
};

struct PlanStep {
  enum class Kind : uint8_t { RunOriginal, RunRewritten, RunShared, Compare };

  Kind kind;
  /// For RunShared, the original's node; `counterpart` is the same node in the rewritten graph.
  const Node* node = nullptr;
  const Node* counterpart = nullptr;
  /// For Compare, the index in Planner::checks().
  size_t check = 0;
  /// Whether any comparison depends on this step.
  bool matters = false;
  /// It is shared, and stands for nothing that the original computes in another way.
  bool may_stub = false;
  /// The values that no later step reads.
  std::vector<std::pair<Side, Id>> frees = {};
};

/// The order in which a graph and its rewritten form run together, or one of them alone.
struct Plan {
  /// Either may be null.
  const Graph* original = nullptr;
  const Graph* rewritten = nullptr;
  std::vector<PlanStep> steps;
  /// Whether it compares anything, in its bodies included.
  bool has_checks = false;
};

/// Makes plans and keeps them. A node is run once for both sides only where the graphs themselves
/// show it unchanged, and each pair of values that this relies on is compared.
class Planner {
 public:
  Planner(const Model& original, const Model& rewritten, const Journal& journal);

  /// Throws Error if a graph has a cycle.
  const Plan& plan(const Graph* original, const Graph* rewritten);

  const Model& model(Side side) const { return side == Side::Original ? original_ : rewritten_; }
  const std::vector<Check>& checks() const { return checks_; }
  /// In the order of their creation.
  const std::deque<Plan>& plans() const { return plans_; }

 private:
  class Builder;

  const Model& original_;
  const Model& rewritten_;
  Pairing pairing_;
  std::vector<bool> size_floats_;
  std::vector<Check> checks_;
  std::deque<Plan> plans_;
  std::map<std::pair<const Graph*, const Graph*>, const Plan*> plan_of_;
  /// Pairs that need no further check in a nested graph, as two ids in one number.
  std::unordered_set<uint64_t> settled_;
};

}  // namespace onnx_rewrite::verify
