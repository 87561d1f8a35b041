#pragma once

#include <functional>
#include <optional>

#include "pipeline/rewrite.h"
#include "ir/model.h"
#include "verify/options.h"

namespace onnx_rewrite {

/// The stages that give a model another interface, opset or element type, each with its own check.
class Surgeon {
 public:
  using VerifyOptions = std::function<verify::Options(const Model&)>;

  Surgeon(const RewriteOptions& options, VerifyOptions verify_options, RewriteResult& result);

  /// Cuts the graph as the options ask, and declares the input shapes that they give, each for an
  /// input from before or after the cut.
  void cut_and_declare_shapes(Model& model);

  // If their check fails, these two leave the model alone and make the result's verdict Failed.

  /// Throws passes::OpsetError if a node has no form at that opset. Before that, `simplify` gets a
  /// chance to remove such nodes. False if the check fails.
  bool convert_opset(Model& model, int opset, const std::function<void(Model&)>& simplify = {});
  /// As the options ask.
  void convert_dtype(Model& model);

  /// The last stage. Settles the IR version of a converted model, and adds to the result's verdict
  /// what the checks left uncovered.
  void finish(Model& model);

 private:
  bool convert_opset_and_check(Model& model, int opset);
  bool accept(std::string_view what, verify::Report report);
  void announce(std::string_view activity) const;

  const RewriteOptions& options_;
  VerifyOptions verify_options_;
  RewriteResult& result_;
  std::vector<verify::Report> checks_;
  bool has_new_opset_ = false;
};

}  // namespace onnx_rewrite
