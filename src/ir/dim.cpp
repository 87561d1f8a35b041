// The canonical form and its ring arithmetic.

#include "ir/dim.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace onnx_rewrite {
namespace {

constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxDegree = 12;
constexpr int kMaxWeight = 160;

using Factors = std::vector<AtomPtr>;

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw TooComplex();
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw TooComplex();
  return result;
}

uint64_t mix(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return (mixed ^ (mixed >> 29U)) + seed;
}

std::strong_ordering compare_atoms(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return std::strong_ordering::equal;
  if (const auto order = a->kind <=> b->kind; std::is_neq(order)) return order;
  if (const auto order = a->key <=> b->key; std::is_neq(order)) return order;
  return a->operands <=> b->operands;
}

bool atom_less(const AtomPtr& a, const AtomPtr& b) {
  return std::is_lt(compare_atoms(a, b));
}

// By degree, then by atoms: an order that multiplication preserves, as long division needs.
std::strong_ordering compare_factors(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return a.size() <=> b.size();
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                compare_atoms);
}

std::vector<Term> terms_with_offset(const Dim& dim) {
  std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
  if (dim.offset() != 0) terms.insert(terms.begin(), {dim.offset(), {}});
  return terms;
}

Dim scaled(const Dim& dim, int64_t factor) {
  std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
  for (Term& term : terms) term.coefficient = checked_product(term.coefficient, factor);
  return {checked_product(dim.offset(), factor), std::move(terms)};
}

}  // namespace

Dim::Dim(int64_t offset, std::vector<Term> terms) : offset_(offset) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    return std::is_lt(compare_factors(a.factors, b.factors));
  });
  // Like terms add up in the first of them; the others are left with nothing.
  Term* first = nullptr;
  for (Term& term : terms) {
    if (term.factors.size() > kMaxDegree) throw TooComplex();
    if (term.factors.empty()) {
      offset_ = checked_sum(offset_, std::exchange(term.coefficient, 0));
    } else if (first != nullptr && std::is_eq(compare_factors(first->factors, term.factors))) {
      first->coefficient = checked_sum(first->coefficient, std::exchange(term.coefficient, 0));
    } else {
      first = &term;
    }
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (terms.size() > kMaxTerms) throw TooComplex();
  if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Dim::Dim(Atom atom) : offset_(0) {
  atom.hash = mix(static_cast<uint64_t>(atom.kind) + 1, atom.key);
  atom.weight = 1;
  for (const Dim& operand : atom.operands) {
    atom.hash = mix(atom.hash, operand.hash());
    for (const Term& term : operand.terms()) {
      for (const AtomPtr& factor : term.factors) atom.weight += factor->weight;
    }
  }
  if (atom.weight > kMaxWeight) throw TooComplex();
  const Term term = {1, {std::make_shared<const Atom>(std::move(atom))}};
  terms_ = std::make_shared<const std::vector<Term>>(1, term);
}

std::optional<int64_t> Dim::constant() const {
  return is_constant() ? std::optional(offset_) : std::nullopt;
}

std::span<const Term> Dim::terms() const {
  return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>();
}

const Atom* Dim::as_atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

uint64_t Dim::hash() const {
  uint64_t hash = mix(1, static_cast<uint64_t>(offset_));
  for (const Term& term : terms()) {
    hash = mix(hash, static_cast<uint64_t>(term.coefficient));
    for (const AtomPtr& factor : term.factors) hash = mix(hash, factor->hash);
  }
  return hash;
}

std::strong_ordering Dim::operator<=>(const Dim& other) const {
  if (offset_ != other.offset_ || terms_ == other.terms_) return offset_ <=> other.offset_;
  return std::lexicographical_compare_three_way(
      terms().begin(), terms().end(), other.terms().begin(), other.terms().end(),
      [](const Term& a, const Term& b) {
        const auto order = compare_factors(a.factors, b.factors);
        return std::is_neq(order) ? order : a.coefficient <=> b.coefficient;
      });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_sum(a.offset(), b.offset());
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  for (const Dim* side : {&a, &b}) std::ranges::copy(side->terms(), std::back_inserter(terms));
  return {checked_sum(a.offset(), b.offset()), std::move(terms)};
}

Dim operator-(const Dim& a) {
  return a * -1;
}

Dim operator-(const Dim& a, const Dim& b) {
  return a + -b;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_product(a.offset(), b.offset());
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.is_constant()) return scaled(b, a.offset());
  if (b.is_constant()) return scaled(a, b.offset());
  std::vector<Term> terms;
  const std::vector<Term> right_terms = terms_with_offset(b);
  for (const Term& left : terms_with_offset(a)) {
    for (const Term& right : right_terms) {
      Term& term = terms.emplace_back(checked_product(left.coefficient, right.coefficient));
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), atom_less);
    }
  }
  return {0, std::move(terms)};
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor) {
  if (divisor == 0) return std::nullopt;
  if (divisor == -1) return -dividend;
  if (dividend == divisor) return 1;
  if (dividend.is_constant() && divisor.is_constant()) {
    if (dividend.offset() % divisor.offset() != 0) return std::nullopt;
    return dividend.offset() / divisor.offset();
  }
  const Term lead = terms_with_offset(divisor).back();
  Dim quotient;
  Dim rest = dividend;
  while (rest != 0) {
    const Term top = terms_with_offset(rest).back();
    if (top.coefficient == std::numeric_limits<int64_t>::min()) throw TooComplex();
    if (top.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(top.factors, lead.factors, atom_less)) {
      return std::nullopt;
    }
    Term part = {top.coefficient / lead.coefficient, {}};
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(part.factors),
                                atom_less);
    const Dim step(0, {std::move(part)});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

std::optional<std::vector<int64_t>> as_constants(std::span<const Dim> dims) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.offset());
  }
  return values;
}

}  // namespace onnx_rewrite
