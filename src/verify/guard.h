#pragma once

#include <functional>
#include <limits>
#include <set>
#include <string>

#include "ir/journal.h"
#include "ir/model.h"
#include "verify/options.h"
#include "verify/report.h"

namespace onnx_rewrite::verify {

struct Constraints {
  std::set<Ban> bans = {};
  /// Input axes that share one of these names may differ all the same.
  std::set<std::string> unequal_names = {};
  /// No edit at the nodes of these origins may round otherwise.
  std::set<Id> exact_origins = {};
  size_t max_edits = std::numeric_limits<size_t>::max();
  /// The edits were made before, and are only being searched for the wrong one.
  bool is_replay = false;
};

/// Edits the model. It must be deterministic, since a wrong edit is found by replaying a prefix.
using Rewrite = std::function<Journal(Model&, const Constraints&)>;

struct Guarded {
  /// Not to be used if the verdict is Failed.
  Model model;
  Journal journal;
  Report report;
};

/// Rewrites a clone of `original` and verifies it. On a mismatch the edit that caused it is banned
/// and all starts again, a bounded number of times. If the outputs drift, the inexact edits ahead
/// of the nodes that amplify their rounding are withdrawn.
Guarded rewrite_and_verify(const Model& original, const Rewrite& rewrite, const Options& options);

}  // namespace onnx_rewrite::verify
