#pragma once

#include <vector>

#include "verify/inputs/size_space.h"
#include "verify/shapes/shape_run.h"

namespace onnx_rewrite::verify {

/// Where in its space of sizes a model runs, as far as shape-only runs can tell.
struct WorkingSizes {
  SizeSpace space;
  /// The best first: small, yet with no axis shrunk to 1 that need not be. The rest are for when a
  /// real run fails after all. If no size seems to work, these are plausible ones that don't.
  std::vector<Ints> points;
  bool found = false;
};

WorkingSizes find_working_sizes(const Model& model, ShapeRunner& shape_runner,
                                const GivenInputs& given);

/// Every likely way to tie the axes together under which the model seems to run. A constraint that
/// only a real run shows, such as an index into a mask, may leave just one of them.
std::vector<WorkingSizes> find_tied_sizes(const Model& model, ShapeRunner& shape_runner,
                                          const GivenInputs& given);

/// Points that differ from `base` in as many ways as they can at about its cost, the best first.
/// The model may not run at them.
std::vector<Ints> points_unlike(const SizeSpace& space, const Ints& base);

/// Up to `count` distinct points far and wide: ones, primes, and multiples of what `base` has.
std::vector<Ints> sweep_points(const SizeSpace& space, const Ints& base, size_t count,
                               uint64_t seed);

}  // namespace onnx_rewrite::verify
