#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace onnx_rewrite {

/// Both ends are included. An end at the limit of int64_t means that there is none.
struct Interval {
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

  int64_t low = -kUnbounded;
  int64_t high = kUnbounded;

  bool operator==(const Interval&) const = default;
};

/// An expression overflowed or grew too large to reason about. Treat its value as unknown.
class TooComplex : public std::runtime_error {
 public:
  TooComplex() : std::runtime_error("a size expression is too complex") {}
};

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

/// A coefficient times a sorted, non-empty list of atoms.
struct Term {
  int64_t coefficient;
  std::vector<AtomPtr> factors;
};

/// An integer expression in canonical form: a polynomial over symbols, floored quotients, minima
/// and maxima. `==` proves equality; `!=` proves nothing. Arithmetic may throw TooComplex.
class Dim {
 public:
  Dim(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  Dim(int64_t offset, std::vector<Term> terms);
  explicit Dim(Atom atom);

  bool is_constant() const { return terms_ == nullptr; }
  std::optional<int64_t> constant() const;
  /// The constant term.
  int64_t offset() const { return offset_; }
  std::span<const Term> terms() const;
  /// Null unless the expression is exactly one atom.
  const Atom* as_atom() const;

  uint64_t hash() const;
  std::strong_ordering operator<=>(const Dim& other) const;
  bool operator==(const Dim& other) const { return std::is_eq(*this <=> other); }

 private:
  int64_t offset_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Dims = std::vector<Dim>;

struct Atom {
  enum class Kind : uint8_t {
    /// A dynamic axis of one of the model's inputs.
    InputSize,
    /// A size that we can't express in those.
    UnknownSize,
    /// An element of an integer tensor.
    UnknownElement,
    Floor,
    Min,
    Max,
  };

  Kind kind;
  /// Tells symbols apart.
  uint64_t key = 0;
  /// An InputSize's dim_param, if that is meaningful.
  std::string name = {};
  /// Numerator and positive denominator, or the sorted arguments of Min and Max.
  Dims operands = {};
  /// No part of the atom's identity, so a copy may carry what one path of the graph has learned.
  Interval bounds = {};
  // Set by Dim's constructor.
  uint64_t hash = 0;
  int weight = 1;

  bool is_symbol() const { return operands.empty(); }
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);
/// The polynomial `q` with `q * divisor == dividend`, if there is one.
std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor);

/// The divisor must be positive.
Dim floor_div(const Dim& dividend, const Dim& divisor);
Dim ceil_div(const Dim& dividend, const Dim& divisor);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

Interval bounds(const Dim& dim);
bool provably_le(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);
/// The same expression, remembering where it can that it is positive.
Dim known_positive(const Dim& dim);

/// Whether any symbol in the expression passes the test.
bool mentions(const Dim& dim, const std::function<bool(const Atom&)>& test);
/// Whether the expression is a function of the sizes of the model's inputs.
bool depends_only_on_inputs(const Dim& dim);
/// Replaces each symbol for which `value_of` gives something.
Dim substitute(const Dim& dim, const std::function<std::optional<Dim>(const Atom&)>& value_of);
/// "2*floor((height+1)/2)+1"
std::string describe(const Dim& dim);

/// Nothing unless all are constant.
std::optional<std::vector<int64_t>> as_constants(std::span<const Dim> dims);

}  // namespace onnx_rewrite
