#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "rules/item.h"
#include "rules/rule.h"

namespace onnx_rewrite::rules {

/// Later entries hide earlier ones.
using Bindings = std::vector<std::pair<std::string_view, Item>>;

const Item* find_binding(const Bindings& bindings, std::string_view name);

/// Evaluates a rule's expressions. The nodes that they spell are built in `edit`.
class Interpreter {
 public:
  /// Without `folds`, operators over constants stay nodes.
  Interpreter(Bindings& bindings, Edit& edit, bool folds = true)
      : bindings_(bindings), edit_(edit), folds_(folds) {}

  /// Throws Error, with the place in the rule's file, if the expression makes no sense.
  Item evaluate(const Expression& expression);
  /// A number becomes a scalar of this type, and a list a vector. Null if that is not possible.
  Value* to_value(const Item& item, DataType scalar_type);

 private:
  Items evaluate_operands(const Expression& expression);
  Item call_function(const Expression& call);
  Item call_definition(const Expression& call);
  Item build_node(const Expression& call);

  Bindings& bindings_;
  Edit& edit_;
  bool folds_;
};

}  // namespace onnx_rewrite::rules
