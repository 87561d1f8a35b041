#include "verify/coverage.h"

#include <algorithm>

#include "ir/error.h"

namespace onnx_rewrite::verify {
namespace {

std::string describe_body(const Graph& body) {
  const Node* owner = body.owner();
  if (owner == nullptr) return "the body of a function";
  for (const Attribute& attribute : owner->attributes) {
    const auto* graph = std::get_if<Subgraph>(&attribute.value);
    if (graph != nullptr && graph->get() == &body) {
      return fmt::format("the {} of {}", attribute.name, describe(*owner));
    }
  }
  return "a body of " + describe(*owner);
}

}  // namespace

void Coverage::add(const RunRecord& run) {
  for (size_t index = 0; index < passed_.size(); ++index) {
    if (run.passed[index]) passed_[index] = true;
  }
  obstacles_.insert(run.obstacles.begin(), run.obstacles.end());
  std::erase_if(obstacles_, [&](const auto& entry) { return passed_[entry.first]; });
  doubts_.insert(run.doubts.begin(), run.doubts.end());
  for (const Plan* plan : run.entered) entered_.insert(plan->rewritten);
}

std::vector<const Graph*> Coverage::unentered_bodies() const {
  std::vector<const Graph*> bodies;
  for (const Plan& plan : planner_.plans()) {
    if (plan.rewritten == nullptr) continue;
    if (!entered_.contains(plan.rewritten)) {
      if (plan.has_checks) bodies.push_back(plan.rewritten);
      continue;
    }
    // The bodies of a new node have nothing to be paired with, so they count only if they ran.
    for (const PlanStep& step : plan.steps) {
      if (step.kind != PlanStep::Kind::RunRewritten) continue;
      for (const Graph* body : step.node->subgraphs()) {
        if (!entered_.contains(body)) bodies.push_back(body);
      }
    }
  }
  return bodies;
}

std::vector<std::string> Coverage::gaps() const {
  std::vector<std::string> gaps(doubts_.begin(), doubts_.end());
  for (const Graph* body : unentered_bodies()) {
    gaps.push_back(describe_body(*body) + " was rewritten, but no input that was tried runs it");
  }
  std::map<std::string, std::vector<size_t>> checks_by_reason;
  for (const auto& [index, obstacle] : obstacles_) checks_by_reason[obstacle.why].push_back(index);
  for (const auto& [why, checks] : checks_by_reason) {
    const std::string& name = planner_.checks()[checks.front()].original->name;
    gaps.push_back(checks.size() == 1 ? fmt::format(R"("{}" was not compared: {})", name, why)
                                      : fmt::format(R"("{}" and {} more were not compared: {})",
                                                    name, checks.size() - 1, why));
  }
  return gaps;
}

std::set<Remedy> Coverage::remedies() const {
  std::set<Remedy> remedies;
  if (wants_other_values()) remedies = {Remedy::Data, Remedy::Range};
  const auto is_a_limit = [](const auto& entry) { return !entry.second.lies_in_data; };
  if (doubts_.empty() && std::ranges::any_of(obstacles_, is_a_limit)) {
    remedies.insert({Remedy::Data, Remedy::Shape});
  }
  return remedies;
}

bool Coverage::wants_other_values() const {
  const auto lies_in_data = [](const auto& entry) { return entry.second.lies_in_data; };
  return std::ranges::any_of(obstacles_, lies_in_data) || !unentered_bodies().empty();
}

}  // namespace onnx_rewrite::verify
