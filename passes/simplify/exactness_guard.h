#pragma once

#include <functional>
#include <map>
#include <set>
#include <string_view>

#include "passes/simplify/catalog.h"
#include "passes/simplify/rounding_hazards.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

/// Where edits must keep every bit, besides the size arithmetic, where they always must.
struct ExactnessOptions {
  bool everywhere = false;
  bool before_quantizers = true;
  /// There is a target, for which nodes may be lowered.
  bool lowers = false;
  /// At the nodes of these origins.
  std::set<Id> origins = {};
};

/// Vetoes inexact edits where a rounding matters. It goes in front of any veto that is set.
class ExactnessGuard {
 public:
  ExactnessGuard(rewrite::Rewriter& rewriter, const Catalog& catalog, ExactnessOptions options);
  ExactnessGuard(const ExactnessGuard&) = delete;
  ExactnessGuard& operator=(const ExactnessGuard&) = delete;
  ~ExactnessGuard() = default;

  /// Edits may have removed a Floor or a quantiser. True if that frees a node where one was vetoed.
  bool reconsider();
  /// Notes in the rewriter's journal, of which this is a copy, which edits were inexact.
  void mark_inexact_edits(Journal& journal) const;

 private:
  struct Declaration {
    rewrite::Exactness exactness;
    bool is_lowering;
  };

  std::string_view veto(rewrite::Edit& edit);
  std::string_view objection_at(const Node& node, Declaration declared) const;

  rewrite::Rewriter& rewriter_;
  ExactnessOptions options_;
  RoundingHazards hazards_;
  std::map<std::string, Declaration, std::less<>> declarations_;
  std::function<std::string_view(rewrite::Edit&)> next_veto_;
  /// The origins of the nodes at which an edit was vetoed.
  std::set<Id> vetoed_;
  /// Positions in the journal.
  std::vector<size_t> inexact_edits_;
};

}  // namespace onnx_rewrite::passes
