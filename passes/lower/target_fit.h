#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "pipeline/rewrite.h"
#include "io/model_file.h"
#include "target/target.h"

namespace onnx_rewrite {

/// What a target asks of a rewrite, besides the lowering of nodes. Without a target, it asks
/// nothing.
class TargetFit {
 public:
  explicit TargetFit(const std::string& name_or_file);

  /// Null without one.
  const target::Target* target() const { return target_ ? &*target_ : nullptr; }
  RewriteOptions with_implied(RewriteOptions options) const;
  bool allows_external_data() const { return !needs(target::Need::OneFile); }
  /// Nothing if the model's own will do.
  std::optional<int> opset_for(const Model& model) const;

  /// So that problems can name the nodes that the user knows.
  void remember_nodes(const Model& loaded);
  /// Settles the imports and the IR version, and adds to the result what the target still refuses.
  void finish(Model& model, const io::SaveOptions& form, RewriteResult& result) const;

 private:
  bool needs(target::Need need) const { return target_ && target_->needs.contains(need); }

  std::optional<target::Target> target_;
  std::unordered_map<Id, report::Problem> loaded_nodes_;
};

std::string untested_warning(const target::Target& target);

/// What a rewrite would leave refused.
struct RemainingRefusals {
  /// By name and operator, each with the further flags that would remove it.
  std::map<std::pair<std::string, std::string>, std::optional<std::string>> nodes;
  report::Problems of_the_model;

  /// What removes a problem of a node, given the flags of the dry run.
  std::optional<std::string> fix_for(const report::Problem& problem, std::string flags) const {
    const auto left = nodes.find({problem.node, problem.op_type});
    return left != nodes.end() ? left->second : std::move(flags);
  }
};

/// Nothing if the rewrite would fail. It verifies nothing.
std::optional<RemainingRefusals> dry_run(const io::Source& source, RewriteOptions options);

/// Finds out by a trial which of a target's problems go away once the inputs of `model` have static
/// shapes, and gives those that fix.
void suggest_static_shapes(const io::Source& source, RewriteOptions options, const Model& model,
                           report::Problems& problems);

}  // namespace onnx_rewrite
