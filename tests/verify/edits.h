#pragma once

#include <string>
#include <vector>

#include "ir/model.h"
#include "verify/guard.h"

namespace onnx_rewrite::testing {

/// Replaces the value named `target`, in any scope. `code` is nodes in ONNX's text syntax, which
/// read the model's values by name and define `r`; or it is the name of one value.
struct Edit {
  std::string target;
  std::string code;
  std::string rewrite = "edit";
};

/// At opset 18, unless the text has its own header.
Model model_of(const std::string& text);
Value& value_named(const Model& model, const std::string& name);

/// Makes the edits in order, as far as the constraints allow.
verify::Rewrite rewrite_by(std::vector<Edit> edits);
verify::Report verify_edits(const std::string& text, std::vector<Edit> edits,
                            const verify::Options& options = {});

}  // namespace onnx_rewrite::testing
