#pragma once

#include "diff/difference.h"
#include "report/diff_result.h"
#include "verify/options.h"

namespace onnx_rewrite {

/// Runs two aligned models on the same inputs. It uses both up: their interfaces are edited.
report::Behaviour compare_behaviour(Model& a, Model& b, const diff::Interfaces& partners,
                                    const diff::Correspondence& correspondence,
                                    const verify::Options& options);

}  // namespace onnx_rewrite
