#pragma once

#include <limits>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "report/history.h"
#include "rewrite/driver.h"

namespace onnx_rewrite::passes {

/// Watches one simplification. The journal holds only ids and an erased node forgets its inputs, so
/// this keeps the text of every node as it last was.
class Recorder {
 public:
  /// `explained` are names of nodes or of their results. Throws Error if one names nothing.
  Recorder(const Model& model, const Strings& explained);

  void observe(const rewrite::Attempt& attempt);

  /// The most frequent first, and those of constants alone last.
  std::vector<report::EditGroup> edits() const;
  /// For once the simplification is over, with the model as it is then.
  std::vector<report::Explanation> explanations(const Model& model) const;

 private:
  struct Shadow {
    const Node* node;
    diff::Statement statement;
  };
  struct Subject {
    report::Explanation explanation;
    /// The node, and those that took its place.
    std::set<Id> nodes;
  };
  /// One edit, and the ids of the nodes that it touched.
  struct RecordedEdit {
    report::EditGroup group;
    std::set<Id> removed;
    std::set<Id> reconnected;
    std::vector<const Node*> added;
  };

  void remember(const Node& node);
  void follow(const Model& model, const std::string& name);
  RecordedEdit replay(const JournalEntry& entry, const rewrite::Attempt& attempt);
  void reconnect_readers(const Replacement& replacement, RecordedEdit& step);
  void note_edit(Subject& subject, const RecordedEdit& step, const rewrite::Attempt& attempt) const;
  static void note_refusal(Subject& subject, const rewrite::Attempt& attempt);

  std::unordered_map<Id, Shadow> shadows_;
  /// By value, the nodes that have read it.
  std::unordered_map<Id, std::set<Id>> readers_;
  /// Sinks have no ids of their own, and get ones that no node has.
  Id last_sink_id_ = std::numeric_limits<Id>::max();
  std::vector<Subject> subjects_;
  std::vector<report::EditGroup> groups_;
  std::map<std::tuple<std::string, uint64_t, uint64_t>, size_t> group_of_;
};

}  // namespace onnx_rewrite::passes
