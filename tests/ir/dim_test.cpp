#include "ir/dim.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <random>

#include "ir/dim_equality.h"

namespace onnx_rewrite {
namespace {

constexpr size_t kPoints = 24;
constexpr std::array<Interval, 3> kSymbolBounds = {{{1, 1 << 30}, {0, 9}, {}}};

/// An expression beside its value, in plain integers, at each of some points.
struct Sample {
  Dim dim;
  std::array<int64_t, kPoints> values = {};
};

Dim symbol(size_t index) {
  return Dim(Atom{.kind = Atom::Kind::InputSize,
                  .key = index,
                  .name = std::string(1, "hkv"[index]),
                  .bounds = kSymbolBounds[index]});
}

int64_t floored(int64_t dividend, int64_t divisor) {
  return (dividend - (dividend % divisor + divisor) % divisor) / divisor;
}

class Sampler {
 public:
  explicit Sampler(uint64_t seed) : random_(seed) {
    for (size_t index = 0; index < symbols_.size(); ++index) {
      const int64_t low = std::max<int64_t>(kSymbolBounds[index].low, -20);
      const int64_t high = std::min<int64_t>(kSymbolBounds[index].high, 20);
      symbols_[index].dim = symbol(index);
      for (int64_t& value : symbols_[index].values) {
        value = between(0, 3) == 0 ? low : between(low, high);
      }
    }
  }

  Sample next(int depth) {
    if (depth == 0) return between(0, 2) == 0 ? constant(between(-6, 6)) : symbols_[between(0, 2)];
    const Sample a = next(depth - 1);
    const Sample b = next(static_cast<int>(between(0, depth - 1)));
    const Sample divisor =
        between(0, 2) > 0 || !provably_le(1, b.dim) ? constant(between(1, 6)) : b;
    switch (between(0, 7)) {
      case 0:
        return combine(a.dim + b.dim, a, b, std::plus<>());
      case 1:
        return combine(a.dim - b.dim, a, b, std::minus<>());
      case 2:
        return combine(a.dim * b.dim, a, b, std::multiplies<>());
      case 3:
        return combine(min(a.dim, b.dim), a, b, [](auto x, auto y) { return std::min(x, y); });
      case 4:
        return combine(max(a.dim, b.dim), a, b, [](auto x, auto y) { return std::max(x, y); });
      case 5:
        return combine(ceil_div(a.dim, divisor.dim), a, divisor,
                       [](auto x, auto y) { return -floored(-x, y); });
      default:
        return combine(floor_div(a.dim, divisor.dim), a, divisor, floored);
    }
  }

  Dim value_at(const Dim& dim, size_t point) const {
    return substitute(dim, [&](const Atom& atom) { return Dim(symbols_[atom.key].values[point]); });
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
  }

  static Sample constant(int64_t value) {
    Sample sample = {value};
    sample.values.fill(value);
    return sample;
  }

  static Sample combine(Dim dim, const Sample& a, const Sample& b,
                        const std::function<int64_t(int64_t, int64_t)>& operation) {
    Sample sample = {std::move(dim)};
    std::ranges::transform(a.values, b.values, sample.values.begin(), operation);
    return sample;
  }

  std::mt19937_64 random_;
  std::array<Sample, kSymbolBounds.size()> symbols_;
};

void check_claims(const Sampler& sampler, const Sample& a, const Sample& b) {
  const Interval range = bounds(a.dim);
  const Dim positive = known_positive(a.dim);
  const bool is_below = provably_le(a.dim, b.dim);
  const bool equals = provably_equal(a.dim, b.dim);
  const bool differs = provably_different(a.dim, b.dim);
  const std::optional<Dim> quotient = exact_quotient(a.dim, b.dim);
  INFO("a = ", describe(a.dim), ", b = ", describe(b.dim));
  REQUIRE(positive == a.dim);
  REQUIRE((!quotient || *quotient * b.dim == a.dim));
  for (size_t point = 0; point < kPoints; ++point) {
    const int64_t value = a.values[point];
    REQUIRE(sampler.value_at(a.dim, point) == value);
    REQUIRE((range.low <= value && value <= range.high));
    REQUIRE((value <= 0 || bounds(positive).low <= value));
    REQUIRE((!is_below || value <= b.values[point]));
    REQUIRE((!equals || value == b.values[point]));
    REQUIRE((!differs || value != b.values[point]));
  }
}

TEST_CASE("random size expressions agree with integer arithmetic") {
  constexpr int kSeeds = 4000;
  int checked = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    try {
      Sampler sampler(seed);
      const Sample a = sampler.next(1 + seed % 4);
      check_claims(sampler, a, sampler.next(seed % 3));
      ++checked;
    } catch (const TooComplex&) {
      continue;
    }
  }
  CHECK(checked > kSeeds * 0.99);
}

TEST_CASE("equal polynomials have one form") {
  for (int seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    Sampler sampler(seed);
    const Dim a = sampler.next(2).dim;
    const Dim b = sampler.next(1).dim;
    const Dim c = sampler.next(1).dim;
    REQUIRE(a * (b + c) == c * a + b * a);
    REQUIRE((a + b).hash() == (b + a).hash());
    REQUIRE(a + b - a == b);
    REQUIRE(floor_div(a * 3 + 2, 3) == a);
    REQUIRE((b == 0 || exact_quotient(a * b, b) == a));
  }
}

TEST_CASE("what exporters compute is decided") {
  const Dim h = symbol(0);
  const Dim k = symbol(1);
  CHECK(floor_div(floor_div(h, 2), 2) == floor_div(h, 4));
  CHECK(ceil_div(ceil_div(h, 2), 3) == ceil_div(h, 6));
  CHECK(bounds(h - 2 * floor_div(h, 2)) == Interval{0, 1});
  CHECK(min(h, h + k) == h);
  CHECK(max(h, k) == max(k, h));
  CHECK(provably_le(min(h, 512), h));
  CHECK_FALSE(provably_le(k, h));
  CHECK_FALSE(provably_different(2 * floor_div(h, 2), h));
  CHECK(describe(2 * floor_div(h + 1, 2) - 1) == "2*floor((h+1)/2)-1");
}

TEST_CASE("overflow is reported, and never wraps") {
  const Dim largest = std::numeric_limits<int64_t>::max();
  CHECK_THROWS_AS(largest + 1, TooComplex);
  CHECK_THROWS_AS(largest * symbol(0) * 2, TooComplex);
  CHECK_THROWS_AS(-Dim(std::numeric_limits<int64_t>::min()), TooComplex);
  CHECK_THROWS_AS(floor_div(symbol(0), 0), TooComplex);
  CHECK(min(symbol(0), largest) == symbol(0));
}

}  // namespace
}  // namespace onnx_rewrite
