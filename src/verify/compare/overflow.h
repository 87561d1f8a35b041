#pragma once

#include "ir/datum.h"
#include "ir/graph.h"
#include "verify/compare/tolerance.h"

namespace onnx_rewrite::verify {

/// Whether `rewritten` comes from an operator that guards against overflow, and its `actual`
/// elements differ only where the spelled-out form overflowed, underflowed or divided 0 by 0.
bool differs_only_by_overflow(const Value& rewritten, const Datum& expected, const Datum& actual,
                              const Tolerance& tolerance);

}  // namespace onnx_rewrite::verify
