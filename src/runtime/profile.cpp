#include "runtime/profile.h"

#include <algorithm>

#include "schema/schema.h"
#include "support/error.h"

namespace onnx_rewrite::runtime {
namespace {

constexpr size_t kLineWidth = 100;

/// Nothing in it can end a comment or a quoted text.
std::string defused(std::string_view text) {
  std::string safe(text);
  std::ranges::replace(safe, '"', '\'');
  std::ranges::replace_if(safe, [](char c) { return c < ' ' || c > '~'; }, '?');
  return safe;
}

/// Breaks a long statement before its conditions.
std::string wrapped(std::string_view statement) {
  std::string text;
  size_t column = 0;
  while (!statement.empty()) {
    const size_t end = std::min(statement.find(" if ", 1), statement.find(" and ", 1));
    const std::string_view clause = statement.substr(0, end);
    if (column > 0 && column + clause.size() > kLineWidth) {
      text += "\n   ";
      column = 3;
    }
    text += clause;
    column += clause.size();
    statement.remove_prefix(clause.size());
  }
  return text;
}

}  // namespace

Profile Profile::of_target(const std::string& name_or_file) {
  Profile profile;
  profile.name_ = name_or_file;
  profile.head_ = target::read_target(name_or_file);
  if (!profile.head_.ends_with('\n')) profile.head_ += '\n';
  return profile;
}

Profile Profile::empty(const std::string& runtime, const Model& model) {
  Profile profile;
  profile.name_ = "<learned>";
  profile.head_ = fmt::format("format 2\nruntime \"{}\"\n\nruns all\n", defused(runtime));
  std::set<std::string> nonstandard;
  for (const Node* node : all_nodes(model)) {
    if (!node->domain.empty() && model.functions.called_by(*node) == nullptr) {
      profile.assumed_domains_.insert(node->domain);
    }
    if (node->domain.empty() && schema::find_operator(node->op_type, node->opset) == nullptr) {
      nonstandard.insert(defused(node->op_type));
    }
  }
  for (const std::string& name : nonstandard)
    profile.head_ += fmt::format("runs \"ai.onnx::{}\"\n", name);
  return profile;
}

bool Profile::has(std::string_view statement) const {
  return std::ranges::count(statements_, statement) > 0;
}

void Profile::add(std::string statement, std::string_view remark) {
  learned_ += fmt::format("\n# {}\n{}\n", defused(remark), wrapped(statement));
  statements_.push_back(std::move(statement));
}

bool Profile::drop_domain(const std::string& domain) {
  return assumed_domains_.erase(domain) > 0;
}

std::string Profile::text() const {
  std::string text = head_;
  for (const std::string& domain : assumed_domains_) {
    if (defused(domain) == domain) text += fmt::format("domains \"{}\"\n", domain);
  }
  return text + learned_;
}

target::Target Profile::target() const {
  target::Target target = target::parse_target(text(), name_);
  // Also those whose names cannot be quoted.
  target.domains.insert(assumed_domains_.begin(), assumed_domains_.end());
  return target;
}

}  // namespace onnx_rewrite::runtime
