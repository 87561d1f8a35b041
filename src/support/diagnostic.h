#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnx_rewrite {

/// Names a node for the user. It is empty where no node is to blame.
struct NodeLabel {
  /// The node's name, or else its first result's.
  std::string name = {};
  std::string op_type = {};
  /// Its Id in the model; zero if the model has not been built.
  uint32_t id = 0;

  explicit operator bool() const { return !op_type.empty(); }
};

/// One option with its value. `option` is its name in options.def; only `report` spells flags.
struct Setting {
  std::string option;
  std::string value = {};

  auto operator<=>(const Setting&) const = default;
};

/// The options with which a rewrite removes a problem. With none, a plain rewrite does.
using Fix = std::vector<Setting>;

/// Something that is wrong with a model or a request: a finding of `check`, or the cause of an
/// Error.
struct Diagnostic {
  enum class Kind : uint8_t { Structure, Shape, Batch, Target };

  Kind kind = Kind::Structure;
  std::string message = {};
  NodeLabel node = {};
  /// Absent if no rewrite removes it.
  std::optional<Fix> fix = std::nullopt;
  /// Background and advice, a line each.
  std::vector<std::string> notes = {};
};

using Diagnostics = std::vector<Diagnostic>;

}  // namespace onnx_rewrite
