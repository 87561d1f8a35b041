#include "ir/dim_equality.h"

#include <numeric>

namespace onnx_rewrite {
namespace {

constexpr int64_t kMaxPeriod = 256;

/// After how many steps of its one symbol the expression repeats but for a constant. Nothing unless
/// it is a sum of multiples of that symbol and of quotients by constants.
std::optional<int64_t> period_of(const Dim& dim, const Atom*& symbol) {
  int64_t period = 1;
  for (const Term& term : dim.terms()) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() != 1) return std::nullopt;
    if (atom.is_symbol()) {
      if (symbol != nullptr && (symbol->kind != atom.kind || symbol->key != atom.key))
        return std::nullopt;
      symbol = &atom;
      continue;
    }
    const auto divisor =
        atom.kind == Atom::Kind::Floor ? atom.operands[1].constant() : std::nullopt;
    if (!divisor || *divisor > kMaxPeriod) return std::nullopt;
    const auto inner = period_of(atom.operands[0], symbol);
    if (!inner) return std::nullopt;
    period = std::lcm(period, *inner * *divisor);
    if (period > kMaxPeriod) return std::nullopt;
  }
  return period;
}

bool is_always_zero(const Dim& dim) {
  const Atom* symbol = nullptr;
  const auto period = period_of(dim, symbol);
  if (!period) return bounds(dim) == Interval{0, 0};
  // One step past the period shows that the constant by which it repeats is 0 too.
  for (int64_t size = 0; size <= *period; ++size) {
    if (substitute(dim, [&](const Atom&) { return Dim(size); }) != 0) return false;
  }
  return true;
}

}  // namespace

bool provably_equal(const Dim& a, const Dim& b) {
  if (a == b) return true;
  if (a.is_constant() && b.is_constant()) return false;
  try {
    return is_always_zero(a - b);
  } catch (const TooComplex&) {
    return false;
  }
}

}  // namespace onnx_rewrite
