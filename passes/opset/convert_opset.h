#pragma once

#include <cstdint>

#include "ir/error.h"
#include "ir/journal.h"
#include "ir/model.h"
#include "shape/infer.h"

namespace onnx_rewrite::passes {

/// Runtimes do not load anything older.
constexpr int kOldestOpset = 7;

inline bool has_legacy_opset(const Model& model) {
  return model.graph->opset() > 0 && model.graph->opset() < kOldestOpset;
}

/// Some nodes have no form at the wanted opset.
class OpsetError : public Unsupported {
 public:
  OpsetError(int opset, Strings lines);

  /// A line for each such node, which names it and says why.
  Strings obstacles;
};

/// A clone of the model whose standard operators, in subgraphs and functions too, are those of
/// `opset`. A function whose body can't be converted for all its calls at once is inlined.
/// `journal` learns which values were replaced. Throws OpsetError, or Error for an unknown opset.
Model convert_opset(const Model& model, int opset, const shape::Assumptions& assumptions = {},
                    Journal* journal = nullptr);

/// The first versions that have an element type.
struct Arrival {
  int opset;
  int64_t ir_version;
};
Arrival arrival_of(DataType type);

/// The oldest IR version that has the model's opsets, types and features.
int64_t lowest_ir_version(const Model& model);

}  // namespace onnx_rewrite::passes
