#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "diff/statement.h"

namespace onnx_rewrite::report {

/// The edits of one rewrite that look alike, as the first of them was made.
struct EditGroup {
  std::string rewrite;
  std::string description;
  diff::Excerpt before = {};
  diff::Excerpt after = {};
  /// For each edit, the names of what it removed or replaced.
  std::vector<Strings> places = {};
};

/// What became of one node of the input, and of the nodes that took its place.
struct Explanation {
  struct Event {
    enum class Kind : uint8_t {
      /// The rewrite took the node away.
      Removed,
      /// It changed the node in place, or what the node reads.
      Reconnected,
      Declined,
    };

    Kind kind;
    std::string rewrite;
    /// The node at which the rewrite was tried; empty if it works on a whole graph.
    std::string at;
    /// The operators that took its place, the node as it then was, or the reason.
    std::string detail = {};

    bool operator==(const Event&) const = default;
  };

  /// As it was asked for.
  std::string name;
  std::string before;
  std::vector<Event> events = {};
  /// The nodes of the output that descend from it.
  Strings after = {};
};

/// Safe to print on a terminal.
std::string to_text(const Explanation& explanation);

}  // namespace onnx_rewrite::report
