#include "passes/simplify/catalog.h"

#include <algorithm>

#include "ir/error.h"
#include "passes/lower/lowerings.h"
#include "passes/simplify/builtin_rules.h"
#include "passes/simplify/passes.h"

namespace onnx_rewrite::passes {

Catalog::Catalog() {
  const auto add_repair = [&](const char* name, const char* description) {
    add_in_front({{name, rewrite::Exactness::Exact, description}, Kind::Repair, true});
  };
  add_repair("lift_opset", "A model older than opset 7 is lifted to it.");
  add_repair("repair_invalid_nodes",
             "A node that no runtime loads is repaired, if it has one possible meaning.");
  add_repair("repair_split_sizes",
             "Split sizes that overshoot their axis are cut as torch.chunk would.");
  add_repair("free_sizes", "A length, height or width that tracing baked in is freed.");
  add_repair("free_batch",
             "A batch that tracing baked into a model with a dynamic batch is freed.");
  for (rewrite::Rewrite& pass : leading_passes())
    slots_.push_back({std::move(pass), Kind::Pass, true});
  for (const RuleFile& file : builtin_rule_files()) {
    for (rules::Rule& rule : rules::parse_rules(file.text, std::string(file.name))) {
      slots_.push_back({rules::as_rewrite(std::move(rule)), Kind::Rule, true});
    }
  }
  for (rewrite::Rewrite& pass : trailing_passes())
    slots_.push_back({std::move(pass), Kind::Pass, true});
  for (rewrite::Rewrite& pass : optional_passes())
    slots_.push_back({std::move(pass), Kind::Pass, false});
}

void Catalog::add_rule_file(const std::filesystem::path& path) {
  add_rules(rules::read_text_file(path, "rule"), path.string());
}

void Catalog::add_rules(std::string_view text, const std::string& file) {
  for (rules::Rule& rule : rules::parse_rules(text, file)) {
    rules::check_against_standard(rule);
    const auto same = std::ranges::find_if(
        slots_, [&](const Slot& slot) { return slot.rewrite.name == rule.name; });
    if (same - slots_.begin() < static_cast<ptrdiff_t>(added_)) {
      rules::fail_at(rule.location, fmt::format("there is already a rule \"{}\"", rule.name));
    }
    // A later release may bring a rule of the same name, which must not break the user's file.
    if (same != slots_.end()) slots_.erase(same);
    add_in_front({rules::as_rewrite(std::move(rule)), Kind::Rule, true});
  }
}

void Catalog::add_lowerings(const std::vector<rules::Rule>& own) {
  const auto append = [&](rewrite::Rewrite lowering) {
    const auto is_same = [&](const Slot& slot) { return slot.rewrite.name == lowering.name; };
    if (std::ranges::none_of(slots_, is_same)) {
      slots_.push_back({std::move(lowering), Kind::Lowering, true});
    }
  };
  for (const rules::Rule& rule : own) append(rules::as_rewrite(rule));
  for (rewrite::Rewrite& lowering : lowering::leading()) append(std::move(lowering));
  for (const RuleFile& file : builtin_lowering_files()) {
    for (rules::Rule& rule : rules::parse_rules(file.text, std::string(file.name))) {
      append(rules::as_rewrite(std::move(rule)));
    }
  }
  for (rewrite::Rewrite& lowering : lowering::trailing()) append(std::move(lowering));
}

void Catalog::add_in_front(Slot slot) {
  slots_.insert(slots_.begin() + static_cast<ptrdiff_t>(added_++), std::move(slot));
}

Catalog::Slot& Catalog::find(std::string_view name) {
  for (Slot& slot : slots_) {
    if (slot.rewrite.name == name) return slot;
  }
  fail("there is no pass or rule \"{}\"; --list-passes shows them all", name);
}

void Catalog::select(const Strings& only, const Strings& skipped) {
  if (!only.empty()) {
    for (Slot& slot : slots_) slot.is_enabled = slot.kind == Kind::Lowering;
  }
  for (const std::string& name : only) enable(name);
  for (const std::string& name : skipped) find(name).is_enabled = false;
}

void Catalog::enable(std::string_view name) {
  find(name).is_enabled = true;
}

bool Catalog::is_users(std::string_view name) const {
  return std::ranges::any_of(std::span(slots_).first(added_), [&](const Slot& slot) {
    return slot.kind == Kind::Rule && slot.rewrite.name == name;
  });
}

void Catalog::exempt(std::string_view name, std::function<bool(const Node&)> is_exempt) {
  auto& at_node = find(name).rewrite.at_node;
  at_node = [pass = std::move(at_node), is_exempt = std::move(is_exempt)](
                Node& node, rewrite::Rewriter& rewriter) {
    return is_exempt(node) ? rewrite::Outcome() : pass(node, rewriter);
  };
}

std::vector<Catalog::Entry> Catalog::entries() const {
  std::vector<Entry> entries;
  entries.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    entries.push_back({slot.rewrite.name, slot.rewrite.description, slot.kind, slot.on_by_default,
                       slot.rewrite.exactness});
  }
  return entries;
}

std::vector<const rewrite::Rewrite*> Catalog::enabled() const {
  return enabled(
      [](const Slot& slot) { return slot.rewrite.is_verifiable && slot.kind != Kind::Lowering; });
}

std::vector<const rewrite::Rewrite*> Catalog::lowerings() const {
  return enabled(
      [](const Slot& slot) { return slot.rewrite.is_verifiable && slot.kind == Kind::Lowering; });
}

std::vector<const rewrite::Rewrite*> Catalog::unverifiable() const {
  return enabled(
      [](const Slot& slot) { return !slot.rewrite.is_verifiable && slot.kind != Kind::Lowering; });
}

std::vector<const rewrite::Rewrite*> Catalog::unverifiable_lowerings() const {
  return enabled(
      [](const Slot& slot) { return !slot.rewrite.is_verifiable && slot.kind == Kind::Lowering; });
}

std::vector<const rewrite::Rewrite*> Catalog::enabled(bool (*is_wanted)(const Slot&)) const {
  std::vector<const rewrite::Rewrite*> rewrites;
  for (const Slot& slot : slots_) {
    if (slot.is_enabled && is_wanted(slot)) {
      rewrites.push_back(&slot.rewrite);
    }
  }
  return rewrites;
}

}  // namespace onnx_rewrite::passes
