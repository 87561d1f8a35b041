#pragma once

#include <cstdint>
#include <limits>
#include <set>

#include "ir/journal.h"
#include "passes/simplify/catalog.h"
#include "passes/simplify/exactness_guard.h"
#include "shape/infer.h"
#include "target/target.h"

namespace onnx_rewrite::passes {

/// For the bans and the limits, see rewrite::Options.
struct SimplifyOptions {
  shape::Assumptions assumptions = {};
  std::set<Ban> bans = {};
  size_t max_edits = std::numeric_limits<size_t>::max();
  int64_t max_fold_growth = rewrite::Options().max_fold_growth;
  rewrite::Observer observer = {};
  /// No rewrite adds what this refuses, and what it refuses is lowered where that is possible.
  const target::Target* target = nullptr;
  /// In place of a target: no built-in rewrite introduces a form that this refuses.
  const target::Target* vetoes = nullptr;
  ExactnessOptions exactness = {};
};

struct Simplified {
  Journal journal;
  Strings warnings;
};

/// Runs the enabled rewrites to a fixed point, and brings value_info and output types up to date.
/// The same model and options always give the same edits in the same order.
Simplified simplify(Model& model, const Catalog& catalog, const SimplifyOptions& options = {});

}  // namespace onnx_rewrite::passes
