#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "api/input_data.h"
#include "diff/statement.h"
#include "io/tensor_file.h"
#include "ir/error.h"
#include "passes/simplify.h"
#include "report/rewrite_result.h"
#include "verify/guard.h"

// Steps that rewriting, diffing and inspecting share.

namespace onnx_rewrite {

inline report::ModelFigures figures_of(const Model& model, const std::filesystem::path& path) {
  report::ModelFigures figures = {path};
  for (const Node* node : all_nodes(model)) {
    if (node->is("Constant")) continue;
    ++figures.nodes;
    ++figures.operators[operator_of(*node)];
  }
  return figures;
}

inline verify::GivenInputs given_inputs(const Model& model,
                                        const std::map<std::string, Ints>& shapes,
                                        const std::map<std::string, InputData>& data) {
  verify::GivenInputs given = {shapes};
  for (const auto& [name, input] : data) {
    if (const auto* tensor = std::get_if<Tensor>(&input)) {
      given.data[name] = *tensor;
      continue;
    }
    const auto& file = std::get<std::filesystem::path>(input);
    const Datum datum = io::load_datum(file);
    if (!std::holds_alternative<Tensor>(datum)) fail("{} holds no tensor", file.string());
    given.data[name] = std::get<Tensor>(datum);
  }
  return verify::checked(model, given);
}

inline passes::SimplifyOptions simplify_options(const verify::Constraints& constraints) {
  return {.assumptions = {constraints.unequal_names},
          .bans = constraints.bans,
          .max_edits = constraints.max_edits};
}

}  // namespace onnx_rewrite
