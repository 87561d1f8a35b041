#pragma once

#include <optional>

#include "ir/model.h"
#include "report/rewrite_result.h"
#include "verify/options.h"

namespace onnx_rewrite::passes {

struct DtypeConversion {
  /// Not to be used if the verdict is Failed.
  Model model;
  report::Precision precision;
  /// Absent without `checking`.
  std::optional<verify::Report> report = std::nullopt;
};

/// Converts float32 to float16, or 16-bit floats to float32. With `checking`, both forms are run,
/// and the nodes that leave float16's range or lose their digits in it are kept in float32.
/// Sets the model's facts.
DtypeConversion convert_floats(Model& model, DataType to, bool converts_io,
                               const std::optional<verify::Options>& checking);

}  // namespace onnx_rewrite::passes
