// Turns journal entries into before-and-after excerpts, and groups those that look alike. For
// --explain, it also follows a node through its replacements, and notes each refusal on the way.

#include "passes/simplify/recorder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/clone.h"
#include "ir/error.h"
#include "shape/infer.h"

namespace onnx_rewrite::passes {
namespace {

using diff::Mark;
using diff::Statement;
using Event = report::Explanation::Event;

/// How many readers of a replaced value are shown.
constexpr size_t kMaxReaders = 3;

Statement marked(Statement statement, Mark mark) {
  statement.mark = mark;
  return statement;
}

/// Producers before readers. Ids won't do, since a new node may feed an older one.
diff::Excerpt in_order(const diff::Excerpt& excerpt) {
  std::unordered_map<Id, size_t> definers;
  for (size_t index = 0; index < excerpt.size(); ++index) {
    for (const diff::Mention& output : excerpt[index].outputs) definers[output.id] = index;
  }
  definers.erase(0);
  diff::Excerpt sorted;
  std::vector<size_t> inputs_seen(excerpt.size());
  std::vector<size_t> stack;
  for (size_t index = excerpt.size(); index-- > 0;) stack.push_back(index);
  while (!stack.empty()) {
    const Statement& statement = excerpt[stack.back()];
    const size_t next = inputs_seen[stack.back()]++;
    if (next == statement.inputs.size()) sorted.push_back(statement);
    if (next >= statement.inputs.size()) {
      stack.pop_back();
    } else if (const auto found = definers.find(statement.inputs[next].id);
               found != definers.end()) {
      stack.push_back(found->second);
    }
  }
  return sorted;
}

/// Of a graph's outputs, only the one that is concerned.
Statement as_reader(const Statement& statement, bool is_sink, Id value) {
  if (!is_sink) return statement;
  const auto found = std::ranges::find(statement.inputs, value, &diff::Mention::id);
  if (found == statement.inputs.end()) return {.op = "output"};
  return {.op = "output", .inputs = {*found}};
}

std::string place_of(const Node* node) {
  if (node == nullptr) return {};
  return fmt::format("{} ({})", diff::quoted_if_odd(diff::name_of(*node)), operator_of(*node));
}

}  // namespace

Recorder::Recorder(const Model& model, const Strings& explained) {
  for (Graph* root : model.roots()) {
    for_each_graph(*root, [&](const Graph& graph) { remember(graph.sink()); });
  }
  for (const Node* node : all_nodes(model)) remember(*node);
  // Facts on the model itself could change what the rewrites do.
  Model inferred = clone(model);
  shape::infer(inferred);
  for (const Node* node : all_nodes(inferred)) {
    shadows_.at(node->id()).statement = diff::statement_of(*node);
  }
  for (const std::string& name : explained) follow(model, name);
}

void Recorder::remember(const Node& node) {
  const Id id = node.is_sink() ? --last_sink_id_ : node.id();
  shadows_[id] = {&node, diff::statement_of(node)};
  for (const Value* input : node.inputs()) {
    if (input != nullptr) readers_[input->id()].insert(id);
  }
}

void Recorder::follow(const Model& model, const std::string& name) {
  const auto is_named = [&](const Value* value) { return value && value->name == name; };
  const std::vector<Node*> nodes = all_nodes(model);
  const bool by_node = std::ranges::count(nodes, name, &Node::name) > 0 && !name.empty();
  const size_t before = subjects_.size();
  // Names need not be unique, least of all across subgraphs.
  for (const Node* node : nodes) {
    if (by_node ? node->name != name : std::ranges::none_of(node->outputs(), is_named)) continue;
    subjects_.push_back({{name, describe(shadows_.at(node->id()).statement)}, {node->id()}});
  }
  if (subjects_.size() > before) return;
  Error error(fmt::format("there is no node or result named {:?} to explain", name));
  error.notes = {"Constant nodes are read as values, and are not rewritten",
                 "`inspect --graph` lists the results"};
  throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

void Recorder::observe(const rewrite::Attempt& attempt) {
  if (attempt.edits.empty()) {
    for (Subject& subject : subjects_) note_refusal(subject, attempt);
  }
  for (const JournalEntry& entry : attempt.edits) {
    RecordedEdit step = replay(entry, attempt);
    for (Subject& subject : subjects_) note_edit(subject, step, attempt);
    report::EditGroup& group = step.group;
    const auto [known, is_new] = group_of_.try_emplace(
        {group.rewrite, diff::pattern_of(group.before), diff::pattern_of(group.after)},
        groups_.size());
    if (is_new) {
      groups_.push_back(std::move(group));
    } else {
      groups_[known->second].places.push_back(std::move(group.places.front()));
    }
  }
}

Recorder::RecordedEdit Recorder::replay(const JournalEntry& entry,
                                        const rewrite::Attempt& attempt) {
  RecordedEdit step = {{entry.rewrite, attempt.rewrite.description}};
  report::EditGroup& group = step.group;
  Strings& names = group.places.emplace_back();
  for (const Id id : entry.removed_nodes) {
    const auto shadow = shadows_.extract(id);
    if (shadow.empty()) continue;
    step.removed.insert(id);
    group.before.push_back(marked(shadow.mapped().statement, Mark::Removed));
    names.push_back(group.before.back().name);
  }
  group.before = in_order(group.before);
  for (const Node* node : attempt.added_nodes) {
    if (node->erased() || std::ranges::count(entry.added_nodes, node->id()) == 0) continue;
    remember(*node);
    for (Graph* body : node->subgraphs()) {
      for_each_graph(*body, [&](const Graph& graph) {
        remember(graph.sink());
        for (const Node* inner : graph.nodes()) remember(*inner);
      });
    }
    step.added.push_back(node);
    group.after.push_back(diff::statement_of(*node, Mark::Added));
  }
  for (const Replacement& replacement : entry.replacements) reconnect_readers(replacement, step);

  const bool is_in_place = entry.replacements.empty() && entry.removed_nodes.empty();
  if (is_in_place && attempt.node != nullptr && shadows_.contains(attempt.node->id())) {
    group.before = {marked(shadows_.at(attempt.node->id()).statement, Mark::Changed)};
    group.after = {diff::statement_of(*attempt.node, Mark::Changed)};
    remember(*attempt.node);
    step.reconnected.insert(attempt.node->id());
  }
  if (names.empty() && !group.before.empty()) names.push_back(group.before.front().name);
  return step;
}

void Recorder::reconnect_readers(const Replacement& replacement, RecordedEdit& step) {
  const auto readers = readers_.extract(replacement.from);
  if (readers.empty()) return;
  for (const Id id : readers.mapped()) {
    const auto found = shadows_.find(id);
    if (found == shadows_.end() || found->second.node->erased()) continue;
    auto& [node, statement] = found->second;
    const bool is_shown =
        step.reconnected.insert(id).second && step.reconnected.size() <= kMaxReaders;
    if (is_shown)
      step.group.before.push_back(as_reader(statement, node->is_sink(), replacement.from));
    for (size_t slot = 0; slot < statement.inputs.size(); ++slot) {
      if (statement.inputs[slot].id != replacement.from || node->input(slot) == nullptr) continue;
      statement.inputs[slot] = diff::mention_of(node->input(slot));
      readers_[node->input(slot)->id()].insert(id);
    }
    if (is_shown) step.group.after.push_back(as_reader(statement, node->is_sink(), replacement.to));
  }
}

void Recorder::note_edit(Subject& subject, const RecordedEdit& step,
                         const rewrite::Attempt& attempt) const {
  const auto follows = [&](Id id) { return subject.nodes.contains(id); };
  Event event = {Event::Kind::Removed, step.group.rewrite, place_of(attempt.node)};
  if (std::ranges::any_of(step.removed, follows)) {
    Strings made;
    for (const Node* node : step.added) {
      subject.nodes.insert(node->id());
      made.push_back(operator_of(*node));
    }
    event.detail = fmt::format("{}", fmt::join(made, ", "));
  } else if (const auto found = std::ranges::find_if(step.reconnected, follows);
             found != step.reconnected.end()) {
    event.kind = Event::Kind::Reconnected;
    event.detail = describe(shadows_.at(*found).statement);
  } else {
    return;
  }
  // What a rewrite said before it fired after all is of no interest.
  std::erase_if(subject.explanation.events, [&](const Event& old) {
    return old.kind == Event::Kind::Declined && old.rewrite == event.rewrite && old.at == event.at;
  });
  subject.explanation.events.push_back(std::move(event));
}

void Recorder::note_refusal(Subject& subject, const rewrite::Attempt& attempt) {
  if (attempt.node == nullptr || attempt.reason.empty()) return;
  const auto is_followed = [&](const Value* value) {
    return value && value->producer() && subject.nodes.contains(value->producer()->id());
  };
  // A pattern is tried at its last node, so one that takes in this node is tried at a reader.
  const bool may_take_it_in =
      !attempt.rewrite.roots.empty() && std::ranges::any_of(attempt.node->inputs(), is_followed);
  if (!subject.nodes.contains(attempt.node->id()) && !may_take_it_in) return;
  const Event event = {Event::Kind::Declined, attempt.rewrite.name, place_of(attempt.node),
                       std::string(attempt.reason)};
  std::vector<Event>& events = subject.explanation.events;
  if (std::ranges::count(events, event) == 0) events.push_back(event);
}

std::vector<report::EditGroup> Recorder::edits() const {
  std::vector<report::EditGroup> groups = groups_;
  std::ranges::stable_sort(groups, std::greater(), [](const report::EditGroup& group) {
    const auto is_edited = [](const Statement& node) { return node.mark != Mark::Context; };
    return std::pair(std::ranges::any_of(group.before, is_edited), group.places.size());
  });
  return groups;
}

std::vector<report::Explanation> Recorder::explanations(const Model& model) const {
  std::vector<report::Explanation> all;
  for (const Subject& subject : subjects_) {
    report::Explanation& explanation = all.emplace_back(subject.explanation);
    for (const Node* node : all_nodes(model)) {
      if (subject.nodes.contains(node->id())) {
        explanation.after.push_back(describe(diff::statement_of(*node)));
      }
    }
  }
  return all;
}

}  // namespace onnx_rewrite::passes
