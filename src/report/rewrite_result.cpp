#include "report/rewrite_result.h"

namespace onnx_rewrite::report {

ModelFigures figures_of(const Model& model, const std::filesystem::path& path) {
  ModelFigures figures = {path};
  for (const Node* node : all_nodes(model)) {
    if (node->is("Constant")) continue;
    ++figures.nodes;
    ++figures.operators[operator_of(*node)];
  }
  return figures;
}

}  // namespace onnx_rewrite::report
