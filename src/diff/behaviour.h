#pragma once

#include "diff/difference.h"
#include "verify/options.h"
#include "verify/report.h"

namespace onnx_rewrite::diff {

struct OutputComparison {
  std::string name;
  /// The largest error over the first model's largest magnitude; the worst of all runs.
  double error = 0;
  /// Empty if the output matches.
  std::string difference = {};
};

/// The earliest pair of aligned values from which a difference runs through to an output.
struct Divergence {
  std::string before;
  std::string after;
  /// The producer in the first model.
  std::string node;
  std::string op;
  double error = 0;
  std::string difference = {};
};

struct Behaviour {
  /// The input shapes of each run.
  Strings runs = {};
  std::vector<OutputComparison> outputs = {};
  std::optional<Divergence> divergence = std::nullopt;
  /// How the second model fails to stand in for the first, other than by its outputs' values.
  Strings failures = {};
  /// Why the runs settle nothing.
  Strings doubts = {};
  /// What may dispel the last of them.
  std::set<verify::Remedy> remedies = {};
};

/// Runs two aligned models on the same inputs. It uses both up: their interfaces are edited.
Behaviour compare_behaviour(Model& a, Model& b, const Interfaces& partners,
                            const Correspondence& correspondence, const verify::Options& options);

}  // namespace onnx_rewrite::diff
