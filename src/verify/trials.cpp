#include "verify/trials.h"

#include <algorithm>
#include <random>
#include <set>

#include "ir/error.h"

namespace onnx_rewrite::verify {
namespace {

constexpr size_t kSweptSizes = 300;
constexpr size_t kSmallMixtures = 100;
constexpr size_t kMaxFailedSizes = 8;
constexpr size_t kMaxVariablesTakenApart = 8;

template <typename Predicate>
bool has_input(const Model& model, Predicate predicate) {
  return std::ranges::any_of(model.graph->inputs(), predicate);
}

bool has_default(const Value* input) {
  return input->data.has_value();
}

bool is_discrete(const Value* input) {
  return !is_float(input->declared.element);
}

bool is_switch(const Value* input) {
  return input->declared.element == DataType::Bool || input->declared.kind == TypeKind::Optional;
}

/// The draws to fall back on, each safer and less telling than the one before.
std::vector<Draw> cautious_draws(const Model& model, Draw draw) {
  std::vector<Draw> draws = {draw};
  if (has_input(model, is_switch)) {
    draws.push_back(draw);
    draws.back().flags = ~draw.flags;
  }
  if (has_input(model, is_discrete)) {
    draw.integers = Draw::Integers::ZeroOrOne;
    draws.push_back(draw);
  }
  draw.integers = Draw::Integers::One;
  draw.floats = Draw::Floats::Positive;
  draws.push_back(draw);
  return draws;
}

/// Proper subsets of `count` things: all of a few, and single ones and prefixes of many.
std::vector<std::vector<size_t>> subsets_of(size_t count) {
  std::vector<std::vector<size_t>> subsets;
  if (count <= 4) {
    for (unsigned bits = 1; bits + 1 < (1U << count); ++bits) {
      subsets.emplace_back();
      for (size_t index = 0; index < count; ++index) {
        if (((bits >> index) & 1U) != 0) subsets.back().push_back(index);
      }
    }
    return subsets;
  }
  std::vector<size_t> prefix;
  for (size_t index = 0; index < 4; ++index) {
    prefix.push_back(index);
    subsets.push_back({index});
    if (index > 0) subsets.push_back(prefix);
  }
  return subsets;
}

}  // namespace

Trials::Trials(const Model& model, const Options& options)
    : model_(model),
      seed_(options.seed),
      given_(checked(model, options.given)),
      sketcher_(model, memory_),
      working_(find_working_sizes(model, sketcher_, {})),
      base_(working_.points.front()) {}

Trial Trials::trial_at(InputSizes sizes) const {
  return {std::move(sizes), {.seed = seed_}};
}

std::string Trials::try_once(const Trial& trial, const Attempt& attempt) {
  try {
    attempt(trial, draw_inputs(model_, trial.sizes, trial.given, trial.draw));
    return {};
  } catch (const Error& error) {
    met_a_limit_ = met_a_limit_ || dynamic_cast<const Unsupported*>(&error) != nullptr;
    return fmt::format("at {}: {}", describe(model_, trial.sizes), error.what());
  }
}

Trials::Outcome Trials::attempt_essential(const Attempt& attempt) {
  Outcome outcome;
  if (!given_.sizes.empty() &&
      !attempt_first(find_working_sizes(model_, sketcher_, given_), given_, attempt, outcome)) {
    outcome.refusal = "the original does not run on the given inputs " + outcome.refusal;
  }
  const std::string refusal_of_given = outcome.refusal;
  if (outcome.ran.empty() || has_dynamic_axes() || !given_.data.empty()) {
    if (attempt_first(working_, {}, attempt, outcome)) attempt_second(attempt, outcome);
  }
  if (!refusal_of_given.empty() || !outcome.ran.empty()) {
    outcome.refusal = refusal_of_given;
  } else {
    outcome.refusal =
        (met_a_limit_ ? "the original could not be run " : "the original does not run ") +
        outcome.refusal;
  }
  outcome.always_fails = outcome.ran.empty() && !met_a_limit_;
  return outcome;
}

bool Trials::attempt_first(const WorkingSizes& sizes, const GivenInputs& given,
                           const Attempt& attempt, Outcome& outcome) {
  std::set<InputSizes> tried;
  outcome.refusal.clear();
  for (const Ints& point : sizes.points) {
    Trial trial = {sizes.space.sizes_at(point), {}, given};
    if (tried.size() == kMaxFailedSizes || !tried.insert(trial.sizes).second) continue;
    for (const Draw& draw : cautious_draws(model_, {.seed = seed_})) {
      trial.draw = draw;
      const std::string refusal = try_once(trial, attempt);
      if (refusal.empty()) {
        if (&sizes == &working_) base_ = point;
        outcome.ran.push_back(trial);
        outcome.refusal.clear();
        return true;
      }
      if (outcome.refusal.empty()) outcome.refusal = refusal;
      if (!sizes.found) break;
    }
  }
  return false;
}

void Trials::attempt_second(const Attempt& attempt, Outcome& outcome) {
  std::vector<Ints> points = points_unlike(working_.space, base_);
  std::erase_if(points, [&](const Ints& point) {
    return working_.found && !sketcher_.sketch(working_.space.sizes_at(point)).runs();
  });
  points.resize(std::min(points.size(), kMaxFailedSizes));
  const bool has_defaults = has_input(model_, has_default);
  if (has_defaults || has_input(model_, is_switch)) points.push_back(base_);

  Trial trial = outcome.ran.back();
  trial.draw.seed = seed_ + 1;
  trial.draw.flags = ~trial.draw.flags;
  for (const Ints& point : points) {
    trial.sizes = working_.space.sizes_at(point);
    for (const auto defaults :
         {Draw::Defaults::OverrideAll, Draw::Defaults::OverrideFloats, Draw::Defaults::Keep}) {
      trial.draw.defaults = defaults;
      if (try_once(trial, attempt).empty()) {
        outcome.ran.push_back(trial);
        return;
      }
      if (!has_defaults) break;
    }
  }
}

std::vector<Trial> Trials::with_other_values(const Trial& base) const {
  using enum Draw::Floats;
  std::vector<Trial> trials;
  std::mt19937_64 random(seed_);
  const auto add = [&](Draw::Floats floats, double amplitude) {
    Draw& draw = trials.emplace_back(base).draw;
    draw.seed = random();
    draw.floats = floats;
    draw.amplitude = amplitude;
    // Counting reaches every combination of the first few switches.
    draw.flags = (random() << 3U) | (trials.size() & 7U);
    draw.defaults = static_cast<Draw::Defaults>(trials.size() % 3);
  };
  add(Positive, 1);
  add(Normal, 8);
  // An epsilon matters only beside small values.
  add(Normal, 1e-3);
  add(Halves, 2);
  add(Normal, 2);
  add(Halves, 1);
  add(Positive, 0.3);
  add(Normal, 1);
  return trials;
}

std::vector<Trial> Trials::at_other_sizes() const {
  std::vector<Trial> trials;
  if (!has_dynamic_axes()) return trials;
  for (const Ints& point : sweep_points(working_.space, base_, kSweptSizes, seed_)) {
    trials.push_back(trial_at(working_.space.sizes_at(point)));
  }
  // Only among small sizes do unrelated axes happen to fit together.
  const SizeSpace finest(model_, {}, SizeSpace::Grouping::ByName);
  std::mt19937_64 random(seed_);
  std::set<InputSizes> seen;
  for (size_t count = 0; count < kSmallMixtures && finest.variables.size() > 1; ++count) {
    Ints point(finest.variables.size());
    for (int64_t& size : point) size = 1 + static_cast<int64_t>(random() % 4);
    if (const auto [sizes, is_new] = seen.insert(finest.sizes_at(point)); is_new) {
      trials.push_back(trial_at(*sizes));
    }
  }
  return trials;
}

std::vector<Trial> Trials::with_axes_apart() const {
  const SizeSpace& space = working_.space;
  const auto name_at = [&](const SizeSpace::Place& place) -> std::string {
    const auto& shape = model_.graph->inputs()[place.input]->declared.shape;
    return shape && (*shape)[place.axis].has_meaningful_name() ? (*shape)[place.axis].name : "";
  };
  std::vector<Trial> trials;
  for (size_t variable = 0; variable < std::min(space.variables.size(), kMaxVariablesTakenApart);
       ++variable) {
    std::vector<SizeSpace::Place> places = space.places;
    std::erase_if(places, [&](const auto& place) { return place.variable != variable; });
    for (const std::vector<size_t>& subset : subsets_of(places.size())) {
      for (const int64_t size : {2 * base_[variable], int64_t{1}}) {
        Trial trial = trial_at(space.sizes_at(base_));
        for (const size_t index : subset)
          trial.sizes[places[index].input][places[index].axis] = size;
        std::map<std::string, int64_t> size_of;
        for (const SizeSpace::Place& place : places) {
          const int64_t own = trial.sizes[place.input][place.axis];
          const std::string name = name_at(place);
          if (!name.empty() && size_of.emplace(name, own).first->second != own) {
            trial.broken_name = name;
          }
        }
        trials.push_back(std::move(trial));
      }
    }
  }
  return trials;
}

}  // namespace onnx_rewrite::verify
