#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace onnx_rewrite {

class Graph;

using SizesByName = std::map<std::string, int64_t>;

/// The name of an axis that says how its size follows from others, such as "past + sequence".
class AxisFormula {
 public:
  /// Nothing unless `name` is arithmetic over some of `known`: + - * / //, parentheses, floor,
  /// ceiling, min and max.
  static std::optional<AxisFormula> read(const std::string& name,
                                         const std::set<std::string>& known);

  const std::set<std::string>& names() const { return names_; }
  /// Nothing if a name has no size, or the result is none.
  std::optional<int64_t> evaluate(const SizesByName& sizes) const;
  /// The text, with these sizes in place of their names.
  std::string with(const SizesByName& sizes) const;

 private:
  std::string text_;
  std::set<std::string> names_;
};

/// The meaningful names of the inputs' axes.
std::set<std::string> input_axis_names(const Graph& graph);

}  // namespace onnx_rewrite
