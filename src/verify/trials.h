#pragma once

#include <functional>
#include <string>
#include <vector>

#include "verify/options.h"
#include "verify/size_search.h"

namespace onnx_rewrite::verify {

/// One set of inputs.
struct Trial {
  InputSizes sizes;
  Draw draw = {};
  GivenInputs given = {};
  /// The name that axes of different sizes share here, against what the file declares.
  std::string broken_name = {};
};

/// Chooses the inputs on which a model is compared with another.
class Trials {
 public:
  /// `model` must outlive this.
  Trials(const Model& model, const Options& options);

  /// Throws Error if the model fails on these inputs.
  using Attempt = std::function<void(const Trial&, const Data& inputs)>;
  struct Outcome {
    /// The trials that the model took.
    std::vector<Trial> ran;
    /// Why it took none, or not the inputs that the user gave.
    std::string refusal;
    /// It took none, and not for want of something on our side.
    bool always_fails = false;
  };
  /// Attempts trials until the model has run at two sizes if it has dynamic axes, and with its
  /// defaults both kept and overridden.
  Outcome attempt_essential(const Attempt& attempt);
  /// Why the model refuses the trial; empty if it ran.
  std::string try_once(const Trial& trial, const Attempt& attempt);

  /// Other kinds of values at the same sizes, the most telling first.
  std::vector<Trial> with_other_values(const Trial& base) const;
  /// Sizes far and wide. The model may not run at them.
  std::vector<Trial> at_other_sizes() const;
  /// Sizes at which axes that seem tied together differ. The model may not run at them.
  std::vector<Trial> with_axes_apart() const;

  Sketch sketch(const Trial& trial) { return sketcher_.sketch(trial.sizes, trial.given); }
  SketchMemory& memory() { return memory_; }
  bool has_dynamic_axes() const { return !working_.space.variables.empty(); }

 private:
  bool attempt_first(const WorkingSizes& sizes, const GivenInputs& given, const Attempt& attempt,
                     Outcome& outcome);
  void attempt_second(const Attempt& attempt, Outcome& outcome);
  Trial trial_at(InputSizes sizes) const;

  const Model& model_;
  uint64_t seed_;
  GivenInputs given_;
  SketchMemory memory_;
  Sketcher sketcher_;
  WorkingSizes working_;
  /// Where the model last ran, or is most likely to.
  Ints base_;
  bool met_a_limit_ = false;
};

}  // namespace onnx_rewrite::verify
