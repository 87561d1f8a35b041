// What depends on the order of integers: bounds, floored division, minima and maxima.

#include <algorithm>
#include <numeric>

#include "ir/dim.h"

namespace onnx_rewrite {
namespace {

constexpr int64_t kUnbounded = Interval::kUnbounded;
/// How many quotients, minima and maxima one question may look into.
constexpr int kMaxOpenings = 5;

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

int64_t floored(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

Interval sum(Interval a, Interval b) {
  const bool no_low = a.low <= -kUnbounded || b.low <= -kUnbounded;
  const bool no_high = a.high == kUnbounded || b.high == kUnbounded;
  return {no_low ? -kUnbounded : saturate(__int128{a.low} + b.low),
          no_high ? kUnbounded : saturate(__int128{a.high} + b.high)};
}

Interval times(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({saturate(__int128{a.low} * b.low), saturate(__int128{a.low} * b.high),
                   saturate(__int128{a.high} * b.low), saturate(__int128{a.high} * b.high)});
  return {low, high};
}

Interval floored(Interval range, int64_t divisor) {
  return {range.low <= -kUnbounded ? -kUnbounded : floored(range.low, divisor),
          range.high == kUnbounded ? kUnbounded : floored(range.high, divisor)};
}

Interval plain_bounds(const Dim& dim) {
  Interval total = {dim.offset(), dim.offset()};
  for (const Term& term : dim.terms()) {
    Interval range = {term.coefficient, term.coefficient};
    for (const AtomPtr& factor : term.factors) range = times(range, factor->bounds);
    total = sum(total, range);
  }
  return total;
}

/// The outermost term that is a multiple of a minimum, a maximum or a quotient by a constant.
const Term* term_to_open(const Dim& dim) {
  const Term* best = nullptr;
  for (const Term& term : dim.terms()) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() != 1 || atom.is_symbol()) continue;
    if (atom.kind == Atom::Kind::Floor && !atom.operands[1].is_constant()) continue;
    if (best == nullptr || atom.weight > best->factors[0]->weight) best = &term;
  }
  return best;
}

Interval bounds_within(const Dim& dim, int openings);

// Adding up the terms' own bounds misses that `h - 2*floor(h/2)` is 0 or 1. Opening the atom
// lets its operands cancel against the rest.
Interval bounds_by_opening(const Dim& dim, const Term& term, int openings) {
  const Atom& atom = *term.factors[0];
  const int64_t weight = term.coefficient;
  const Dim rest = dim - Dim(0, {term});
  if (atom.kind == Atom::Kind::Floor) {
    const int64_t divisor = atom.operands[1].offset();
    const Interval scaled = bounds_within(rest * divisor + atom.operands[0] * weight, openings);
    const Interval with_remainder = sum(scaled, times({weight, weight}, {1 - divisor, 0}));
    return {floored(sum(with_remainder, {divisor - 1, divisor - 1}), divisor).low,
            floored(with_remainder, divisor).high};
  }
  const bool takes_least = (atom.kind == Atom::Kind::Min) == (weight > 0);
  std::optional<Interval> result;
  for (const Dim& operand : atom.operands) {
    const Interval one = bounds_within(rest + operand * weight, openings);
    const Interval other = result.value_or(one);
    result = takes_least ? Interval{std::min(one.low, other.low), std::min(one.high, other.high)}
                         : Interval{std::max(one.low, other.low), std::max(one.high, other.high)};
  }
  return *result;
}

Interval bounds_within(const Dim& dim, int openings) {
  const Interval plain = plain_bounds(dim);
  const Term* term = dim.terms().size() > 1 && openings > 0 ? term_to_open(dim) : nullptr;
  if (term == nullptr) return plain;
  try {
    const Interval opened = bounds_by_opening(dim, *term, openings - 1);
    return {std::max(plain.low, opened.low), std::min(plain.high, opened.high)};
  } catch (const TooComplex&) {
    return plain;
  }
}

Dim floor_div_by_constant(const Dim& dividend, int64_t divisor) {
  // Whole multiples of the divisor move out, which leaves every coefficient in [0, divisor).
  std::vector<Term> whole_terms;
  std::vector<Term> rest_terms;
  int64_t common = divisor;
  const auto remainder = [&](int64_t value) { return (value % divisor + divisor) % divisor; };
  for (const Term& term : dividend.terms()) {
    whole_terms.push_back({floored(term.coefficient, divisor), term.factors});
    rest_terms.push_back({remainder(term.coefficient), term.factors});
    common = std::gcd(common, rest_terms.back().coefficient);
  }
  const Dim whole(floored(dividend.offset(), divisor), std::move(whole_terms));
  for (Term& term : rest_terms) term.coefficient /= common;
  const Dim rest(remainder(dividend.offset()) / common, std::move(rest_terms));
  const int64_t reduced = divisor / common;

  const Interval range = floored(bounds(rest), reduced);
  if (range.low == range.high) return whole + range.low;

  // floor((floor(a/b) + c)/d) is floor((a + b*c)/(b*d)), so a chain of strides stays one atom.
  const Term* inner = term_to_open(rest);
  if (inner != nullptr && inner->coefficient == 1 && inner->factors[0]->kind == Atom::Kind::Floor) {
    const Dims& operands = inner->factors[0]->operands;
    const Dim others = rest - Dim(0, {*inner});
    const Dim merged = floor_div(operands[0] + operands[1] * others, operands[1] * reduced);
    return whole + (range.low > 0 ? known_positive(merged) : merged);
  }
  return whole + Dim(Atom{.kind = Atom::Kind::Floor, .operands = {rest, reduced}, .bounds = range});
}

Dim extremum(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Atom::Kind::Min;
  const auto beats = [&](const Dim& x, const Dim& y) {
    return is_min ? provably_le(x, y) : provably_le(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;

  Dims kept;
  for (const Dim& side : {a, b}) {
    const Atom* atom = side.as_atom();
    for (const Dim& operand : atom != nullptr && atom->kind == kind ? atom->operands : Dims{side}) {
      if (std::ranges::any_of(kept, [&](const Dim& old) { return beats(old, operand); })) continue;
      std::erase_if(kept, [&](const Dim& old) { return beats(operand, old); });
      kept.push_back(operand);
    }
  }
  if (kept.size() == 1) return kept[0];
  std::ranges::sort(kept);
  const Interval x = bounds(a);
  const Interval y = bounds(b);
  const Interval range = is_min ? Interval{std::min(x.low, y.low), std::min(x.high, y.high)}
                                : Interval{std::max(x.low, y.low), std::max(x.high, y.high)};
  return Dim(Atom{.kind = kind, .operands = std::move(kept), .bounds = range});
}

}  // namespace

Interval bounds(const Dim& dim) {
  return bounds_within(dim, kMaxOpenings);
}

bool provably_le(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.offset() <= b.offset();
  // Constants stay out of the subtraction, since Slice's bounds would overflow it.
  if (a.is_constant()) return a.offset() <= bounds(b).low;
  if (b.is_constant()) return bounds(a).high <= b.offset();
  try {
    return a == b || bounds(b - a).low >= 0;
  } catch (const TooComplex&) {
    return false;
  }
}

bool provably_different(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a != b;
  try {
    const Interval gap = bounds(b - a);
    return gap.low > 0 || gap.high < 0;
  } catch (const TooComplex&) {
    return false;
  }
}

Dim known_positive(const Dim& dim) {
  if (dim.terms().size() != 1 || dim.terms()[0].coefficient <= 0 || bounds(dim).low > 0) return dim;
  Term term = dim.terms()[0];
  const int64_t least = floored((Dim(term.coefficient) - dim.offset()).offset(), term.coefficient);
  const bool alone = term.factors.size() == 1;
  if (!alone && least < 1) return dim;
  for (AtomPtr& factor : term.factors) {
    if (!alone && factor->bounds.low < 0) return dim;
    Atom tighter = *factor;
    tighter.bounds.low = std::max(tighter.bounds.low, alone ? least : 1);
    if (tighter.bounds.low > tighter.bounds.high) return dim;
    factor = std::make_shared<const Atom>(std::move(tighter));
  }
  return {dim.offset(), {std::move(term)}};
}

Dim floor_div(const Dim& dividend, const Dim& divisor) {
  if (divisor.is_constant()) {
    if (divisor.offset() <= 0 || divisor.offset() > kUnbounded / 2) throw TooComplex();
    if (dividend.is_constant()) return floored(dividend.offset(), divisor.offset());
    return floor_div_by_constant(dividend, divisor.offset());
  }
  if (auto exact = exact_quotient(dividend, divisor)) return *exact;

  // Shared factors cancel, so that `batch*n / (batch*k)` does not depend on the batch.
  if (divisor.offset() == 0) {
    for (const AtomPtr& factor : divisor.terms()[0].factors) {
      if (factor->bounds.low < 0) continue;
      const Dim shared(0, {{1, {factor}}});
      const auto top = exact_quotient(dividend, shared);
      const auto bottom = exact_quotient(divisor, shared);
      if (top && bottom) return floor_div(*top, *bottom);
    }
  }
  const Interval top = bounds(dividend);
  return Dim(Atom{.kind = Atom::Kind::Floor,
                  .operands = {dividend, divisor},
                  .bounds = {std::min<int64_t>(top.low, 0), std::max<int64_t>(top.high, 0)}});
}

Dim ceil_div(const Dim& dividend, const Dim& divisor) {
  return floor_div(dividend + divisor - 1, divisor);
}

Dim min(const Dim& a, const Dim& b) {
  return extremum(Atom::Kind::Min, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  return extremum(Atom::Kind::Max, a, b);
}

}  // namespace onnx_rewrite
