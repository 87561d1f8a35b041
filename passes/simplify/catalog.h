#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/driver.h"
#include "rules/rule.h"

namespace onnx_rewrite::passes {

/// Every pass and rule that `simplify` may use, and which of them it does.
class Catalog {
 public:
  /// A lowering is used only at nodes that a target refuses. A repair is a stage of its own, which
  /// is here to be listed and selected.
  enum class Kind : uint8_t { Pass, Rule, Lowering, Repair };

  struct Entry {
    std::string name;
    std::string description;
    Kind kind;
    bool on_by_default;
    rewrite::Exactness exactness;
  };

  /// Starts with the built-in passes and rules.
  Catalog();

  /// The new rules are tried before the built-in ones. Throws Error with file, line and column.
  void add_rule_file(const std::filesystem::path& path);
  void add_rules(std::string_view text, const std::string& file);

  /// Adds a target's own lowerings and then the built-in ones, but for those of the same names.
  void add_lowerings(const std::vector<rules::Rule>& own = {});

  /// Enables `only` alone, unless it is empty, and disables `skipped`. Lowerings stay enabled
  /// unless they are skipped. Throws on an unknown name.
  void select(const Strings& only, const Strings& skipped);
  void enable(std::string_view name);
  /// Whether it is a rule that add_rules() brought.
  bool is_users(std::string_view name) const;
  /// Keeps a pass that works at single nodes away from some of them.
  void exempt(std::string_view name, std::function<bool(const Node&)> is_exempt);

  std::vector<Entry> entries() const;
  /// In the order in which they are tried.
  std::vector<const rewrite::Rewrite*> enabled() const;
  std::vector<const rewrite::Rewrite*> lowerings() const;
  // Those two leave out the rules that the verifier cannot judge.
  std::vector<const rewrite::Rewrite*> unverifiable() const;
  std::vector<const rewrite::Rewrite*> unverifiable_lowerings() const;

 private:
  struct Slot {
    rewrite::Rewrite rewrite;
    Kind kind;
    bool on_by_default;
    bool is_enabled = on_by_default;
  };

  Slot& find(std::string_view name);
  void add_in_front(Slot slot);
  std::vector<const rewrite::Rewrite*> enabled(bool (*is_wanted)(const Slot&)) const;

  std::vector<Slot> slots_;
  size_t added_ = 0;
};

}  // namespace onnx_rewrite::passes
