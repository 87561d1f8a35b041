#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"

namespace onnx_rewrite::verify {

enum class Verdict : uint8_t { Verified, PartlyVerified, Failed };

/// What the user can supply to close a gap.
enum class Remedy : uint8_t { Data, Range, Shape };

/// A rewrite that changed the model's behaviour, and was left out.
struct Rejection {
  std::string rewrite;
  /// Where it fired.
  std::string node;
  std::string difference;
  /// It was wrong more than once, so it was left out of the whole model.
  bool everywhere = false;
};

/// A rewrite that is right in itself, but was left out for what it did to this model.
struct Withdrawal {
  std::string rewrite;
  /// How many of its edits were withdrawn.
  size_t count = 1;
  std::string reason = {};
};

struct Report {
  Verdict verdict = Verdict::Verified;
  /// What was not covered, or what failed.
  std::vector<std::string> reasons = {};
  /// The original itself failed on every input that was tried; `reasons` says how.
  bool original_fails = false;
  /// The node at which it first did.
  NodeLabel failing_node = {};
  /// The largest error over all compared tensors, each relative to its largest magnitude.
  double largest_error = 0;
  size_t compared_values = 0;
  /// The same over the outputs, with each model run on its own. Absent if they were not.
  std::optional<double> output_error = std::nullopt;
  std::set<Remedy> remedies = {};
  /// The input shapes of each run.
  std::vector<std::string> runs = {};
  /// At how many sizes the shape arithmetic was compared.
  size_t swept_sizes = 0;
  std::vector<Rejection> rejected = {};
  std::vector<Withdrawal> withdrawn = {};
  /// Names of input axes that turned out not to mean equal sizes.
  std::vector<std::string> unequal_names = {};
};

/// The report with its reasons put down to `stage`.
Report of_stage(std::string_view stage, Report report);
/// Adds what the check of another stage found to `whole`, unless that has failed.
void absorb(Report& whole, const Report& part);

}  // namespace onnx_rewrite::verify
