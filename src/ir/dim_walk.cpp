// What walks an expression: searching, substituting and printing.

#include <algorithm>

#include "ir/dim.h"

namespace onnx_rewrite {
namespace {

using Substitution = std::function<std::optional<Dim>(const Atom&)>;

Dim substitute_atom(const AtomPtr& atom, const Substitution& value_of) {
  if (atom->is_symbol()) return value_of(*atom).value_or(Dim(0, {{1, {atom}}}));
  Dim result = substitute(atom->operands[0], value_of);
  for (const Dim& operand : std::span(atom->operands).subspan(1)) {
    const Dim next = substitute(operand, value_of);
    if (atom->kind == Atom::Kind::Floor) {
      result = floor_div(result, next);
    } else {
      result = atom->kind == Atom::Kind::Min ? min(result, next) : max(result, next);
    }
  }
  return result;
}

std::string describe_atom(const Atom& atom) {
  if (atom.is_symbol()) {
    if (!atom.name.empty()) return atom.name;
    return "?" + std::to_string(atom.key >> 32U) + "." + std::to_string(atom.key & 0xffffffffU);
  }
  if (atom.kind == Atom::Kind::Floor) {
    const auto operand = [](const Dim& dim) {
      return dim.is_constant() || dim.as_atom() != nullptr ? describe(dim)
                                                           : "(" + describe(dim) + ")";
    };
    return "floor(" + operand(atom.operands[0]) + "/" + operand(atom.operands[1]) + ")";
  }
  std::string text = atom.kind == Atom::Kind::Min ? "min(" : "max(";
  for (const Dim& operand : atom.operands) text += describe(operand) + ",";
  text.back() = ')';
  return text;
}

}  // namespace

bool mentions(const Dim& dim, const std::function<bool(const Atom&)>& test) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& factor : term.factors) {
      if (factor->is_symbol() && test(*factor)) return true;
      for (const Dim& operand : factor->operands) {
        if (mentions(operand, test)) return true;
      }
    }
  }
  return false;
}

bool depends_only_on_inputs(const Dim& dim) {
  return !mentions(dim, [](const Atom& symbol) { return symbol.kind != Atom::Kind::InputSize; });
}

Dim substitute(const Dim& dim, const Substitution& value_of) {
  Dim total = dim.offset();
  for (const Term& term : dim.terms()) {
    Dim part = term.coefficient;
    for (const AtomPtr& factor : term.factors) part = part * substitute_atom(factor, value_of);
    total = total + part;
  }
  return total;
}

std::string describe(const Dim& dim) {
  std::string text;
  for (const Term& term : dim.terms()) {
    if (term.coefficient > 0 && !text.empty()) text += "+";
    if (term.coefficient == -1) {
      text += "-";
    } else if (term.coefficient != 1) {
      text += std::to_string(term.coefficient) + "*";
    }
    for (const AtomPtr& factor : term.factors) text += describe_atom(*factor) + "*";
    text.pop_back();
  }
  if (dim.offset() > 0 && !text.empty()) text += "+";
  if (dim.offset() != 0 || text.empty()) text += std::to_string(dim.offset());
  return text;
}

}  // namespace onnx_rewrite
