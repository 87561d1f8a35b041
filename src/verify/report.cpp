#include "verify/report.h"

#include <fmt/format.h>

#include <algorithm>

namespace onnx_rewrite::verify {

Report of_stage(std::string_view stage, Report report) {
  for (std::string& reason : report.reasons) reason = fmt::format("{}: {}", stage, reason);
  return report;
}

void absorb(Report& whole, const Report& part) {
  if (whole.verdict == Verdict::Failed) return;
  whole.largest_error = std::max(whole.largest_error, part.largest_error);
  whole.output_error = std::max(whole.output_error, part.output_error);
  whole.remedies.insert(part.remedies.begin(), part.remedies.end());
  whole.compared_values += part.compared_values;
  whole.reasons.insert(whole.reasons.end(), part.reasons.begin(), part.reasons.end());
  whole.rejected.insert(whole.rejected.end(), part.rejected.begin(), part.rejected.end());
  whole.withdrawn.insert(whole.withdrawn.end(), part.withdrawn.begin(), part.withdrawn.end());
  if (!part.reasons.empty()) whole.verdict = Verdict::PartlyVerified;
}

}  // namespace onnx_rewrite::verify
