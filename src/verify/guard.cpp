// The loop of rewriting and verifying. To find the edit behind a fault, it bisects the journal by
// replaying prefixes, and probes first around the edits that touched the mismatched values. Each
// round adds a constraint and starts again from the original.

#include "verify/guard.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "ir/clone.h"
#include "ir/error.h"
#include "verify/compare/drift.h"
#include "verify/verifier.h"

namespace onnx_rewrite::verify {
namespace {

constexpr size_t kMaxBans = 8;
/// After this many searches for what amplifies, all that is ahead of the outputs is withdrawn.
constexpr size_t kMaxDriftSearches = 2;

/// The positions of the entries that had a hand in the mismatched values, in order.
std::vector<size_t> find_suspects(const Fault& fault, const Journal& journal, Id last_original) {
  std::unordered_set<Id> replaced;
  std::unordered_set<Id> added;
  std::vector<const Value*> cone;
  for (const Mismatch& mismatch : fault.mismatches) {
    replaced.insert(mismatch.original->id());
    cone.push_back(mismatch.rewritten);
  }
  while (!cone.empty()) {
    const Value* value = cone.back();
    cone.pop_back();
    if (value == nullptr || value->id() <= last_original) continue;
    if (value->is_constant()) added.insert(value->id());
    // Only a few steps back, or the cone would run through every fused layer before it.
    const Node* producer = value->producer();
    if (producer != nullptr && added.size() < 8 * fault.mismatches.size() &&
        added.insert(producer->id()).second) {
      cone.insert(cone.end(), producer->inputs().begin(), producer->inputs().end());
    }
  }

  std::vector<size_t> suspects;
  const auto is_added = [&](Id id) { return added.contains(id); };
  for (size_t index = 0; index < journal.size(); ++index) {
    const JournalEntry& entry = journal[index];
    bool is_suspect = std::ranges::any_of(entry.added_nodes, is_added) ||
                      std::ranges::any_of(entry.added_constants, is_added);
    for (const auto [from, to] : entry.replacements) {
      if (!replaced.contains(from)) continue;
      replaced.insert(to);
      is_suspect = true;
    }
    if (is_suspect) suspects.push_back(index);
  }
  return suspects;
}

class Guard {
 public:
  Guard(const Model& original, const Rewrite& rewrite, const Options& options)
      : original_(original), rewrite_(rewrite), options_(options), verifier_(original, options) {}

  Guarded run() {
    while (true) {
      Guarded result = {clone(original_)};
      result.journal = rewrite_(result.model, constraints_);
      Findings findings = verifier_.check(result.model, result.journal, constraints_.unequal_names);
      if (!findings.broken_names.empty()) {
        constraints_.unequal_names.merge(findings.broken_names);
        continue;
      }
      settle_withdrawals(result.journal);
      if (findings.drift && withdraw_ahead_of(*findings.drift, result)) continue;
      if (findings.fault && banned_.size() < kMaxBans &&
          ban_the_cause(*findings.fault, result.journal)) {
        continue;
      }
      result.report = std::move(findings.report);
      result.report.rejected = rejected_;
      result.report.withdrawn = withdrawn_;
      result.report.unequal_names.assign(constraints_.unequal_names.begin(),
                                         constraints_.unequal_names.end());
      return result;
    }
  }

 private:
  /// How often each rewrite rounded otherwise at the origins that are to be exact.
  std::map<std::string, size_t> inexact_edits(const Journal& journal) const {
    std::map<std::string, size_t> counts;
    for (const JournalEntry& entry : journal) {
      if (!entry.is_exact && constraints_.exact_origins.contains(entry.origin)) {
        ++counts[entry.rewrite];
      }
    }
    return counts;
  }

  /// False if that leaves every edit in place.
  bool withdraw_ahead_of(const std::vector<const Node*>& nodes, const Journal& journal,
                         std::string_view reason) {
    std::map<std::string, size_t> before = inexact_edits(journal);
    constraints_.exact_origins.merge(origins_up_to(original_, nodes));
    for (const auto& [rewrite, count] : inexact_edits(journal)) {
      if (count > before[rewrite]) pending_.push_back({rewrite, count, std::string(reason)});
    }
    return !pending_.empty();
  }

  bool withdraw_ahead_of(const Fault& drift, const Guarded& result) {
    if (std::ranges::all_of(result.journal, &JournalEntry::is_exact)) return false;
    if (options_.progress) options_.progress("looking for the node that amplifies rounding");
    std::vector<const Node*> nodes;
    try {
      if (drift_searches_++ < kMaxDriftSearches) {
        nodes = find_amplifiers(original_, result.model, result.journal, drift.trial);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the result fails, for any of them
    }
    const auto reason = [&](const std::string& subject) {
      return fmt::format("{} amplifies the rounding {}", subject, drift.description);
    };
    if (!nodes.empty() && withdraw_ahead_of(nodes, result.journal, reason(describe(*nodes[0])))) {
      return true;
    }
    return withdraw_ahead_of({&original_.graph->sink()}, result.journal, reason("the model"));
  }

  /// Of the edits that were to go, those that did. A lowering stays, since the target needs it.
  void settle_withdrawals(const Journal& journal) {
    std::map<std::string, size_t> left = inexact_edits(journal);
    for (Withdrawal& withdrawal : std::exchange(pending_, {})) {
      withdrawal.count -= std::min(withdrawal.count, left[withdrawal.rewrite]);
      if (withdrawal.count > 0) withdrawn_.push_back(std::move(withdrawal));
    }
  }

  /// How the model differs after its first `count` edits, if it does.
  std::optional<std::string> difference_after(size_t count, const Fault& fault) {
    Constraints constraints = constraints_;
    constraints.max_edits = count;
    constraints.is_replay = true;
    Model model = clone(original_);
    const Journal journal = rewrite_(model, constraints);
    const std::optional<Fault> again = verifier_.recheck(fault, model, journal);
    if (options_.progress) options_.progress("looking for the rewrite that is wrong");
    return again ? std::optional(again->description) : std::nullopt;
  }

  /// The edit before which the models agree and after which they differ, with that difference.
  std::optional<std::pair<size_t, std::string>> bisect(const Fault& fault, size_t edits,
                                                       const std::vector<size_t>& suspects) {
    std::set<size_t> likely;
    for (const size_t suspect : suspects) likely.insert({suspect, suspect + 1});
    size_t good = 0;
    size_t bad = edits;
    std::string difference = fault.description;
    while (bad - good > 1) {
      const std::vector<size_t> between(likely.upper_bound(good), likely.lower_bound(bad));
      const size_t probe = between.empty() ? (good + bad) / 2 : between[between.size() / 2];
      if (auto found = difference_after(probe, fault)) {
        bad = probe;
        difference = std::move(*found);
      } else {
        good = probe;
      }
    }
    // A change that the journal omits can't be banned.
    if (edits == 0 || (good == 0 && difference_after(0, fault))) return std::nullopt;
    return std::pair(good, difference);
  }

  bool ban_the_cause(const Fault& fault, const Journal& journal) {
    const std::vector<size_t> suspects = find_suspects(fault, journal, *original_.last_id);
    const auto cause = bisect(fault, journal.size(), suspects);
    if (!cause) return false;
    const JournalEntry& guilty = journal[cause->first];
    const bool again = banned_.contains(guilty.rewrite);
    banned_.insert(guilty.rewrite);
    if (fault.shows_a_wrong_rewrite()) {
      rejected_.push_back({guilty.rewrite, describe_origin(guilty.origin), cause->second, again});
    } else {
      const auto everywhere = std::ranges::count(journal, guilty.rewrite, &JournalEntry::rewrite);
      const char* why = fault.method == Fault::Method::Validity
                            ? "it makes the file invalid:"
                            : "it gives a number where the original overflows";
      withdrawn_.push_back({guilty.rewrite, again ? static_cast<size_t>(everywhere) : 1,
                            fmt::format("{} {}", why, cause->second)});
    }

    const size_t bans_before = constraints_.bans.size();
    constraints_.bans.insert({guilty.rewrite, guilty.origin});
    if (again) {
      constraints_.bans.insert({guilty.rewrite, 0});
      for (const Node* node : all_nodes(original_)) {
        constraints_.bans.insert({guilty.rewrite, node->origin});
      }
      for (const JournalEntry& entry : journal)
        constraints_.bans.insert({guilty.rewrite, entry.origin});
    }
    return constraints_.bans.size() > bans_before;
  }

  std::string describe_origin(Id origin) const {
    std::string description = "a constant";
    for (const Node* node : all_nodes(original_)) {
      if (node->id() == origin) return describe(*node);
      if (node->origin == origin) description = describe(*node);
    }
    return description;
  }

  const Model& original_;
  const Rewrite& rewrite_;
  const Options& options_;
  Verifier verifier_;
  Constraints constraints_;
  /// The rewrite of each ban so far.
  std::multiset<std::string> banned_;
  std::vector<Rejection> rejected_;
  std::vector<Withdrawal> withdrawn_;
  std::vector<Withdrawal> pending_;
  size_t drift_searches_ = 0;
};

}  // namespace

Guarded rewrite_and_verify(const Model& original, const Rewrite& rewrite, const Options& options) {
  return Guard(original, rewrite, options).run();
}

}  // namespace onnx_rewrite::verify
