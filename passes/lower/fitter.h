#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "rewrite/edit.h"
#include "target/target.h"

namespace onnx_rewrite::passes::lowering {

/// Fits a rewriter's edits to a target: it vetoes edits that add what the target refuses, and turns
/// lowerings into rewrites that fire only at refused nodes.
///
/// At such a node, a lowering whose result is accepted whole comes first. Failing that, the first
/// one that applies is taken, and its refused nodes are lowered in turn.
class Fitter {
 public:
  using Rewrites = std::vector<const rewrite::Rewrite*>;

  Fitter(const target::Target& target, rewrite::Rewriter& rewriter, const Rewrites& lowerings);
  Fitter(const Fitter&) = delete;
  Fitter& operator=(const Fitter&) = delete;

  /// The simplifications, followed by the lowerings.
  Rewrites after(Rewrites simplifications) const;

 private:
  enum class Mode : uint8_t { Simplifying, LoweringAtOnce, LoweringInSteps };
  /// The lowerings that led to a node, the latest last.
  using Ancestry = std::vector<const rewrite::Rewrite*>;

  rewrite::Outcome lower(const rewrite::Rewrite& lowering, Mode mode, Node& node);
  bool wants_lowering(Node& node);
  bool would_circle(const rewrite::Rewrite& lowering, const Node& node) const;
  /// Whether a simplification may add this node although the target refuses it.
  bool is_no_setback(const Node& added, rewrite::Edit& edit);
  bool adds_refused_nodes(rewrite::Edit& edit);
  std::string_view veto(rewrite::Edit& edit);

  const target::Target& target_;
  rewrite::Rewriter& rewriter_;
  std::vector<rewrite::Rewrite> guarded_;
  Mode mode_ = Mode::Simplifying;
  const rewrite::Rewrite* current_ = nullptr;
  std::unordered_map<Id, Ancestry> ancestries_;

  /// Every lowering asks about the same node in turn.
  struct Answer {
    Id node = 0;
    size_t edits = 0;
    bool is_refused = false;
  };
  Answer latest_;
};

}  // namespace onnx_rewrite::passes::lowering
