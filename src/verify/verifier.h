#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/journal.h"
#include "verify/inputs/trials.h"
#include "verify/lock_step.h"
#include "verify/report.h"

namespace onnx_rewrite::verify {

/// Inputs on which the two models differ, and how that was seen.
struct Fault {
  enum class Method : uint8_t { Structure, Validity, ShapeRun, LockStep, FreeRun };

  Method method;
  Trial trial;
  /// The first difference, for a message.
  std::string description;
  /// These point into the models.
  std::vector<Mismatch> mismatches = {};

  /// Otherwise the edit behind it is right in itself, and only unfit for this model.
  bool shows_a_wrong_rewrite() const {
    return method != Method::Validity &&
           (mismatches.empty() || !std::ranges::all_of(mismatches, &Mismatch::is_overflow));
  }
};

struct Findings {
  Report report;
  std::optional<Fault> fault = std::nullopt;
  /// Each value is right, but the models drift apart when each runs on its own.
  std::optional<Fault> drift = std::nullopt;
  /// The rewrites took axes of these names for equal, but the original runs with them unequal.
  std::set<std::string> broken_names = {};
};

/// Compares rewritten forms of one model with it. Each must be an edited clone of it.
class Verifier {
 public:
  Verifier(const Model& original, Options options);

  /// `unequal_names` are those that the rewrites did not rely on.
  Findings check(const Model& rewritten, const Journal& journal,
                 const std::set<std::string>& unequal_names = {});
  /// Looks at another rewritten form in the way that showed `fault`, and no other.
  std::optional<Fault> recheck(const Fault& fault, const Model& rewritten, const Journal& journal);

 private:
  class Session;

  const Model& original_;
  Options options_;
  Trials trials_;
};

}  // namespace onnx_rewrite::verify
