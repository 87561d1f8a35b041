// Searches for input sizes at which a model runs, with shape-only runs as the test. Under each way
// of tying axes together it tries a ladder of multiples, then usual sizes, then hill climbing past
// the failing node, and last a scan and random mixtures. A budget of work bounds it.

#include "verify/inputs/size_search.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <set>
#include <utility>

namespace onnx_rewrite::verify {
namespace {

using Grouping = SizeSpace::Grouping;

constexpr int64_t kLargestUnit = 8192;
constexpr int64_t kLargestScanned = 1100;
constexpr size_t kMaxVariablesInSums = 5;
constexpr size_t kMaxVariablesToSolve = 12;
constexpr auto kUsualSizes =
    std::to_array<int64_t>({3,   4,   8,   16,  28,  32,  64,  77,  96,  112,  128,  192,  224,
                            256, 299, 320, 384, 416, 448, 512, 518, 640, 1024, 3000, 16000});
/// A search gives up once it has visited this many nodes, or worked out this many outcomes.
constexpr size_t kSearchVisits = 20'000'000;
constexpr size_t kSearchOutcomes = 150'000;
/// More elements than this are not worth paying for fewer axes of size 1.
constexpr double kAffordableElements = 1 << 27;

/// Each variable gets its own multiple of `unit`, and batches stay small.
Ints spread(const SizeSpace& space, int64_t unit, int64_t batch) {
  constexpr auto kSmall = std::to_array<int64_t>({5, 3, 7, 6, 9, 11, 10, 13});
  constexpr auto kFactors = std::to_array<int64_t>({2, 3, 5, 4});
  Ints point;
  size_t others = 0;
  int64_t batches = 0;
  for (const SizeSpace::Variable& variable : space.variables) {
    if (variable.is_batch) {
      point.push_back(batch == 1 ? 1 : batch + (2 * (batches++ % 4)));
    } else {
      point.push_back(unit == 1 ? kSmall.at(others % kSmall.size())
                                : unit * kFactors.at(others % kFactors.size()));
      ++others;
    }
  }
  return point;
}

Ints square(const SizeSpace& space, int64_t size, int64_t batch) {
  Ints point;
  for (const auto& variable : space.variables) point.push_back(variable.is_batch ? batch : size);
  return point;
}

std::vector<Ints> ladder(const SizeSpace& space, int64_t batch) {
  std::vector<Ints> points;
  for (int64_t unit = 1; unit <= kLargestUnit; unit *= unit == 1 ? 4 : 2) {
    points.push_back(spread(space, unit, batch));
  }
  return points;
}

/// For models that were traced at one size, whatever their inputs declare.
std::vector<Ints> usual_squares(const SizeSpace& space, int64_t batch) {
  std::vector<Ints> points;
  points.reserve(kUsualSizes.size());
  for (const int64_t size : kUsualSizes) points.push_back(square(space, size, batch));
  return points;
}

std::vector<Ints> all_squares(const SizeSpace& space, int64_t batch) {
  std::vector<Ints> points;
  for (int64_t size = 1; size <= kLargestScanned; ++size) {
    points.push_back(square(space, size, batch));
  }
  return points;
}

/// For inputs whose sizes are tied by a ratio, as those of a feature pyramid are.
std::vector<Ints> mixtures(const SizeSpace& space, int64_t /*batch*/) {
  constexpr auto kSizes = std::to_array<int64_t>({1, 2, 3, 4, 6, 8, 12, 16, 32, 64});
  std::mt19937_64 random(space.variables.size());
  std::vector<Ints> points(kLargestScanned, Ints(space.variables.size()));
  for (Ints& point : points) {
    for (int64_t& size : point) size = kSizes.at(random() % kSizes.size());
  }
  return points;
}

/// The size spaces, finest first. Each has fewer variables than the one before, but for the second.
std::vector<SizeSpace> spaces_of(const Model& model, const GivenInputs& given) {
  std::vector<SizeSpace> spaces = {{model, given, Grouping::ByFormula}};
  // A name may also claim what is not so.
  if (SizeSpace literal(model, given, Grouping::ByName);
      literal.variables.size() > spaces.back().variables.size()) {
    spaces.push_back(std::move(literal));
  }
  for (const Grouping grouping : {Grouping::ByNameOrPosition, Grouping::ByPosition}) {
    SizeSpace space(model, given, grouping);
    if (space.variables.size() < spaces.back().variables.size()) spaces.push_back(std::move(space));
  }
  return spaces;
}

/// An attention mask is as long as the cache and the new tokens together.
std::vector<SizeSpace> spaces_with_a_sum(const SizeSpace& named) {
  std::vector<size_t> lengths;
  for (size_t index = 0; index < named.variables.size(); ++index) {
    if (!named.variables[index].is_batch) lengths.push_back(index);
  }
  std::vector<SizeSpace> spaces;
  if (lengths.size() > kMaxVariablesInSums) return spaces;
  for (const size_t total : lengths) {
    for (const size_t a : lengths) {
      for (const size_t b : lengths) {
        if (a < b && a != total && b != total) {
          spaces.emplace_back(named).variables[total].sum = {a, b};
        }
      }
    }
  }
  return spaces;
}

/// `spaces`, with the sums after the first.
std::vector<SizeSpace> likely_spaces(const Model& model, const GivenInputs& given,
                                     const std::vector<SizeSpace>& spaces) {
  std::vector<SizeSpace> likely = spaces_with_a_sum({model, given, Grouping::ByNameOrPosition});
  likely.insert(likely.begin(), spaces.front());
  likely.insert(likely.end(), spaces.begin() + 1, spaces.end());
  return likely;
}

/// Variables that came out equal, and not as 1, are taken to be tied.
void tie_equal_variables(SizeSpace& space, Ints& point) {
  for (size_t index = point.size(); index-- > 0;) {
    const auto first = static_cast<size_t>(std::ranges::find(point, point[index]) - point.begin());
    if (first == index || point[index] == 1) continue;
    space.tie(first, index);
    point.erase(point.begin() + static_cast<ptrdiff_t>(index));
  }
}

class Search {
 public:
  Search(ShapeRunner& shape_runner, const GivenInputs& given)
      : shape_runner_(shape_runner),
        given_(given),
        runs_left_(std::max<size_t>(kSearchVisits / (shape_runner.node_count() + 100), 50)) {}

  /// The candidates at which the model seems to run, the best first.
  std::vector<Ints> rank(const SizeSpace& space, const std::vector<Ints>& candidates) {
    constexpr size_t kEnough = 14;
    std::vector<Ints> points;
    std::set<InputSizes> seen;
    size_t best = 0;
    int64_t fewest_unit_axes = 0;
    for (const Ints& point : candidates) {
      if (is_spent() || points.size() == kEnough) break;
      const auto [sizes, is_new] = seen.insert(space.sizes_at(point));
      if (!is_new) continue;
      --runs_left_;
      const ShapeRun shape_run = shape_runner_.run_shapes(*sizes, given_);
      if (!shape_run.runs()) continue;
      if (!points.empty() && shape_run.elements > kAffordableElements) break;
      if (points.empty() || shape_run.unit_axes < fewest_unit_axes) {
        best = points.size();
        fewest_unit_axes = shape_run.unit_axes;
      }
      points.push_back(point);
    }
    std::ranges::rotate(points, points.begin() + static_cast<ptrdiff_t>(best));
    return points;
  }

  /// Solves the graph's constraints one by one: it changes whichever variable gets the shape-only
  /// run past the node that fails, and goes on from there.
  std::optional<Ints> climb(const SizeSpace& space, Ints point) {
    ShapeRun best = shape_runner_.run_shapes(space.sizes_at(point), given_);
    while (!best.runs()) {
      if (!step_further(space, point, best)) return std::nullopt;
    }
    return point;
  }

 private:
  /// The other variables and their sums, what the failing node met, and the usual sizes.
  Ints guesses(const Ints& point, const ShapeRun& failed) const {
    Ints sizes = point;
    for (size_t a = 0; a < std::min(point.size(), kMaxVariablesInSums); ++a) {
      for (size_t b = 0; b < a; ++b) sizes.push_back(point[a] + point[b]);
    }
    for (const Value* operand : failed.failed_node->inputs()) {
      if (operand == nullptr) continue;
      const ConcreteShape& concrete = shape_runner_.memory().concrete(failed.tokens[operand->id()]);
      sizes.insert(sizes.end(), concrete.sizes.begin(), concrete.sizes.end());
    }
    sizes.insert(sizes.end(), kUsualSizes.begin(), kUsualSizes.end());
    sizes.push_back(1);
    std::erase(sizes, 0);
    return sizes;
  }

  bool step_further(const SizeSpace& space, Ints& point, ShapeRun& best) {
    for (const int64_t size : guesses(point, best)) {
      for (size_t variable = point.size(); variable-- > 0 && !is_spent();) {
        Ints next = point;
        if (std::exchange(next[variable], size) == size) continue;
        --runs_left_;
        ShapeRun shape_run = shape_runner_.run_shapes(space.sizes_at(next), given_);
        if (!shape_run.runs() && shape_run.progress <= best.progress) continue;
        point = std::move(next);
        best = std::move(shape_run);
        return true;
      }
    }
    return false;
  }

  bool is_spent() const { return runs_left_ == 0 || shape_runner_.memory().size() > last_outcome_; }

  ShapeRunner& shape_runner_;
  const GivenInputs& given_;
  size_t runs_left_;
  size_t last_outcome_ =
      shape_runner_.memory().size() + kSearchOutcomes + shape_runner_.node_count();
};

}  // namespace

WorkingSizes find_working_sizes(const Model& model, ShapeRunner& shape_runner,
                                const GivenInputs& given) {
  std::vector<SizeSpace> spaces = spaces_of(model, given);
  Search search(shape_runner, given);
  std::optional<WorkingSizes> found;
  const auto look_at = [&](const std::vector<SizeSpace>& among, auto candidates) {
    for (const int64_t batch : {2, 1}) {
      for (const SizeSpace& space : among) {
        if (found) return;
        std::vector<Ints> points = search.rank(space, candidates(space, batch));
        if (!points.empty()) found = {space, std::move(points), true};
      }
    }
  };

  look_at(likely_spaces(model, given, spaces), ladder);
  look_at(spaces, usual_squares);

  for (SizeSpace space : spaces) {
    if (found || space.variables.size() > kMaxVariablesToSolve) continue;
    if (std::optional<Ints> point = search.climb(space, spread(space, 1, 2))) {
      tie_equal_variables(space, *point);
      found = {std::move(space), {std::move(*point)}, true};
    }
  }

  if (SizeSpace equal(model, given, Grouping::AllEqual);
      equal.variables.size() < spaces.back().variables.size()) {
    look_at({spaces.emplace_back(std::move(equal))}, ladder);
  }
  look_at(spaces, all_squares);
  look_at(spaces, mixtures);
  if (found) return std::move(*found);
  const SizeSpace& space = spaces.front();
  return {space, {spread(space, 32, 1), square(space, 224, 1), spread(space, 1, 2)}, false};
}

std::vector<WorkingSizes> find_tied_sizes(const Model& model, ShapeRunner& shape_runner,
                                          const GivenInputs& given) {
  const std::vector<SizeSpace> likely = likely_spaces(model, given, spaces_of(model, given));
  Search search(shape_runner, given);
  std::vector<WorkingSizes> found;
  for (const SizeSpace& space : std::span(likely).subspan(1)) {
    std::vector<Ints> points = search.rank(space, ladder(space, 2));
    if (!points.empty()) found.push_back({space, {std::move(points.front())}, true});
  }
  return found;
}

std::vector<Ints> points_unlike(const SizeSpace& space, const Ints& base) {
  const auto shifted = [&](int64_t batch, auto change) {
    Ints point = base;
    int64_t others = 0;
    for (size_t index = 0; index < point.size(); ++index) {
      point[index] = space.variables[index].is_batch ? batch : change(point[index], others++);
    }
    return point;
  };
  std::vector<Ints> points;
  for (const int64_t batch : {1, 3, 2}) {
    // Odd sizes show faults of padding and rounding, where the model takes them.
    points.push_back(shifted(batch, [](int64_t n, int64_t i) { return (n | 1) + 2 + (4 * i); }));
    points.push_back(shifted(batch, [](int64_t n, int64_t i) { return n + (n / (i % 2 + 2)); }));
    points.push_back(shifted(batch, [](int64_t n, int64_t) { return 2 * n; }));
    points.push_back(shifted(batch, [](int64_t n, int64_t) { return n; }));
  }
  std::erase(points, base);
  return points;
}

std::vector<Ints> sweep_points(const SizeSpace& space, const Ints& base, size_t count,
                               uint64_t seed) {
  constexpr auto kPrimes = std::to_array<int64_t>(
      {2, 3, 7, 13, 17, 23, 31, 47, 61, 97, 127, 131, 199, 251, 257, 509, 521, 1031, 4099});
  std::vector<Ints> points;
  std::set<InputSizes> seen;
  const auto add = [&](const Ints& point) {
    if (seen.insert(space.sizes_at(point)).second) points.push_back(point);
  };
  add(Ints(base.size(), 1));
  int64_t unit = 0;
  for (size_t index = 0; index < base.size(); ++index) {
    if (!space.variables[index].is_batch) unit = std::gcd(unit, base[index]);
    Ints point = base;
    point[index] = 1;
    add(point);
  }

  std::mt19937_64 random(seed);
  const auto up_to = [&](int64_t high) { return 1 + static_cast<int64_t>(random() % high); };
  for (size_t attempt = 0; attempt < 4 * count && points.size() < count; ++attempt) {
    Ints point = base;
    for (size_t index = 0; index < point.size(); ++index) {
      const bool is_small = space.variables[index].is_batch && base.size() > 1;
      const std::array<int64_t, 5> choices = {up_to(16), kPrimes.at(random() % kPrimes.size()),
                                              std::max<int64_t>(unit, 1) * up_to(20),
                                              up_to(std::max<int64_t>(512, 4 * base[index])),
                                              attempt % 2 == 0 ? base[index] : point[0]};
      point[index] = is_small ? up_to(8) : choices.at(attempt % choices.size());
    }
    add(point);
  }
  points.resize(std::min(points.size(), count));
  return points;
}

}  // namespace onnx_rewrite::verify
