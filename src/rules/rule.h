#pragma once

// Text rules, as docs/reference/rules.md defines them.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/driver.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::rules {

using rewrite::declined;
using rewrite::Edit;
using rewrite::Exactness;
using rewrite::Outcome;
using rewrite::Rewrite;
using rewrite::Rewriter;

struct Location {
  std::shared_ptr<const std::string> file;
  int line = 0;
  int column = 0;
};

/// Throws Error as "FILE:LINE:COLUMN: message".
[[noreturn]] void fail_at(const Location& location, std::string_view message);

/// An operator that an `external` statement declares.
struct External {
  std::string domain;
  std::string op_type;
  /// The version at which its domain is imported, if a rule brings it into a model.
  int version = 1;

  /// As operator_of spells it.
  std::string full_name() const { return domain.empty() ? op_type : domain + "." + op_type; }
};

struct NamedExpression;
struct Definition;

struct Expression {
  enum class Kind : uint8_t {
    Integer,
    Real,
    Text,
    Name,
    List,
    /// A function, or an infix or prefix operation that `text` spells.
    Function,
    /// A named expression.
    Defined,
    /// An operator of ONNX, or an external one.
    Operator,
    /// A node like the one that the pattern bound to `text`.
    Like,
    /// `text: operand`
    Binding,
  };

  Kind kind = Kind::Name;
  Location location = {};
  std::string text = {};
  int64_t integer = 0;
  double real = 0;
  std::vector<Expression> operands;
  std::vector<NamedExpression> attributes;
  /// As an operand: `list...` stands for its items.
  bool spread = false;
  std::optional<External> external = std::nullopt;
  std::shared_ptr<const Definition> definition = nullptr;
};

struct NamedExpression {
  std::string name;
  Expression value;
};

/// `define name(parameters) = body`. The body sees its parameters and no other names.
struct Definition {
  Strings parameters;
  Expression body;
  /// The number of its parts, with those of the definitions that it uses.
  size_t size = 0;
};

struct Pattern {
  enum class Kind : uint8_t { Capture, Literal, Operator, Choice };

  Kind kind = Kind::Capture;
  Location location = {};
  /// What the matched value is bound to, if anything.
  std::string name = {};
  bool must_be_constant = false;
  bool is_optional = false;
  bool is_variadic = false;

  double literal = 0;
  bool is_approximate = false;

  /// As operator_of spells them.
  Strings op_types = {};
  std::vector<External> externals = {};
  /// A name captures the attribute; anything else must equal it.
  std::vector<NamedExpression> attributes = {};
  bool allows_other_attributes = false;
  bool allows_other_operands = false;
  /// The node may outlive the rewrite, for other users.
  bool is_shared = false;
  size_t output = 0;
  /// An operator's inputs, or a choice's alternatives.
  std::vector<Pattern> operands;
};

/// `let name = value`, or `if value` where there is no name.
struct Clause {
  std::string name;
  Expression value;
  /// Why the rule declines if this condition fails.
  std::string reason = {};
  /// `unless value`: it holds where the value is false or unknown. Only limits have such steps.
  bool is_negated = false;
};

struct ExampleInput {
  std::string name;
  Type type;
  bool is_constant = false;
  std::optional<Expression> values = std::nullopt;
};

struct Example {
  Location location;
  bool fires = false;
  int opset = 0;
  std::vector<ExampleInput> inputs = {};
  Expression graph = {};
  /// For one that fires, the operators that are left, in order.
  Strings result = {};
};

struct Rule {
  std::string name;
  std::string description;
  Location location;
  bool is_late = false;
  /// Absent if the rule does not say, and it is then taken to be inexact.
  std::optional<Exactness> exactness = std::nullopt;
  Pattern pattern = {};
  std::vector<Clause> steps = {};
  Expression replacement = {};
  std::vector<Example> examples = {};
};

/// All of a rule or target file. Throws Error if it can't be read.
std::string read_text_file(const std::filesystem::path& path, std::string_view kind_of_file);
/// Throws Error with the file, line and column of the first mistake in syntax or in names.
std::vector<Rule> parse_rules(std::string_view text, const std::string& file);
/// Throws likewise if the standard has no such operator or attribute, in any opset.
void check_against_standard(const Rule& rule);
void expect_standard_operator(const std::string& op_type, const Location& location);

/// Whether the evaluator runs every external operator that the rule reads or writes.
bool is_verifiable(const Rule& rule);

/// In a limit, this stands for every operator of the default domain.
constexpr std::string_view kAnyOperator = "Any";

/// The operators at which a pattern may match.
Strings roots_of(const Pattern& pattern);
Rewrite as_rewrite(Rule rule);
/// Whether the pattern and the steps of a limit hold at this node. Nothing is edited.
bool matches(const Rule& limit, Node& node, Rewriter& rewriter);

/// A model of the example's graph. Constants without values get fixed, positive, unequal ones.
Model build_example(const Example& example);

}  // namespace onnx_rewrite::rules
