#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "verify/lock_step.h"
#include "verify/report.h"

namespace onnx_rewrite::verify {

/// What several runs have shown between them.
class Coverage {
 public:
  explicit Coverage(const Planner& planner) : planner_(planner), passed_(planner.checks().size()) {}

  void add(const RunRecord& run);

  /// By the index of the check.
  const std::vector<bool>& passed() const { return passed_; }
  /// What no run has reached, and why; each reason once.
  std::vector<std::string> gaps() const;
  /// What the user could supply to close them.
  std::set<Remedy> remedies() const;
  /// Whether other values might close a gap.
  bool wants_other_values() const;

 private:
  std::vector<const Graph*> unentered_bodies() const;

  const Planner& planner_;
  std::vector<bool> passed_;
  std::map<size_t, Obstacle> obstacles_;
  std::set<std::string> doubts_;
  std::set<const Graph*> entered_;
};

}  // namespace onnx_rewrite::verify
