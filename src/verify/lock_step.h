#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/datum.h"
#include "ir/error.h"
#include "verify/plan.h"

namespace onnx_rewrite::verify {

struct Mismatch {
  const Value* original;
  const Value* rewritten;
  std::string difference;
  bool may_be_rounding = false;
  /// They differ only where the original's arithmetic left the range of its type.
  bool is_overflow = false;
};

/// The original fails at this node of its main graph, or in one of its bodies.
class NodeFailure : public Error {
 public:
  NodeFailure(const Error& cause, const Node& culprit) : Error(cause), outermost(&culprit) {}

  const Node* outermost;
};

/// Why a check compared nothing.
struct Obstacle {
  std::string why;
  /// Other inputs may well get past it.
  bool lies_in_data = false;
};

/// Sees each result of a node, and may change it.
using Watcher = std::function<void(const Value&, Datum&)>;

struct RunSettings {
  uint64_t seed = 0;
  Tolerance tolerance = {};
  /// Also run the nodes that no comparison depends on.
  bool complete = false;
  /// Give costly unchanged nodes seeded results in place of running them. A rewrite may rely on
  /// what such a node really gives, so a mismatch then proves nothing.
  bool stub = false;
  /// Measure how much rounding moves the original's values, and allow for that.
  bool measure_noise = false;
  /// Checks of constants that have passed and are not made again, by their index.
  const std::vector<bool>* passed = nullptr;
  Watcher watcher = {};
};

/// What one run of the two graphs showed.
struct RunRecord {
  std::vector<Mismatch> mismatches;
  /// The checks that passed on meaningful data, by their index.
  std::vector<bool> passed;
  /// By the index of the check.
  std::map<size_t, Obstacle> obstacles;
  /// Doubts that no other run can dispel.
  std::set<std::string> doubts;
  std::set<const Plan*> entered;
  bool stubbed = false;
  /// The original's outputs, if the run computed them all. It takes no value from the other side.
  std::optional<Data> outputs;
  /// Why a complete run has no outputs.
  std::string missing_output;
  double largest_error = 0;
  /// Roughly, the elements that were read and written.
  int64_t work = 0;
};

/// Runs both main graphs side by side. Each pair of values is compared, and then both sides go on
/// from the original's. Throws Error if the original fails on these inputs.
RunRecord run_in_lock_step(Planner& planner, const Data& inputs, const RunSettings& settings);

/// Runs one model within the verifier's limits, with seeded results for random and unknown
/// operators. Throws Error if it fails, and Unsupported if an output is beyond those limits.
Data run_alone(const Model& model, const Data& inputs, uint64_t seed, const Watcher& watcher = {});
/// Throws likewise, but saves time by stubbing large products, which may be what makes it fail.
void expect_to_run(const Model& model, const Data& inputs, uint64_t seed);

}  // namespace onnx_rewrite::verify
