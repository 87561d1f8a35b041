#pragma once

#include <functional>
#include <string>
#include <vector>

#include "verify/inputs/size_search.h"
#include "verify/options.h"
#include "verify/report.h"

namespace onnx_rewrite::verify {

/// One set of inputs.
struct Trial {
  InputSizes sizes;
  Draw draw = {};
  /// What the user has settled, or the setting of the model's switches.
  GivenInputs given = {};
  bool is_users = false;
  /// The name that axes of different sizes share here, against what the file declares.
  std::string broken_name = {};
};

/// The user's samples, each completed by what is given for all of them.
std::vector<GivenInputs> samples_of(const Model& model, const Options& options);

/// Chooses the inputs on which a model is compared with another.
class Trials {
 public:
  /// `model` must outlive this. Throws Error if what the user gave does not suit it.
  Trials(const Model& model, const Options& options);

  /// Throws Error if the model fails on these inputs.
  using Attempt = std::function<void(const Trial&, const Data& inputs)>;
  struct Summary {
    /// The trials that the model took.
    std::vector<Trial> ran;
    /// Why it took none, or not the inputs that the user gave.
    std::string refusal;
    /// It took none, and neither our limits nor the values that we drew are to blame.
    bool always_fails = false;
    NodeLabel failing_node = {};
    /// What would get past the refusal.
    std::set<Remedy> remedies = {};
  };
  /// Attempts the user's samples. Then, for each setting of the switches, attempts trials until the
  /// model has run at two sizes if it has dynamic axes, and with its defaults kept and overridden.
  Summary attempt_essential(const Attempt& attempt);
  /// Why the model refuses the trial; empty if it ran.
  std::string try_once(const Trial& trial, const Attempt& attempt);

  /// Other kinds of values at the same sizes, the most telling first.
  std::vector<Trial> with_other_values(const Trial& base) const;
  /// Sizes far and wide, the edge cases first. The model may not run at them.
  std::vector<Trial> at_other_sizes();
  /// Sizes at which axes that seem tied together differ. The model may not run at them.
  std::vector<Trial> with_axes_apart() const;
  /// Sizes at which the model runs with the switches as `trial` has them.
  InputSizes usual_sizes(const Trial& trial) const;

  ShapeRun run_shapes(const Trial& trial) {
    return shape_runner_.run_shapes(trial.sizes, trial.given);
  }
  ShapeCache& memory() { return memory_; }
  bool has_dynamic_axes() const;

 private:
  /// Some inputs settled, and the sizes that suit the rest.
  struct Setting {
    GivenInputs given;
    WorkingSizes working;
    /// Where the model last ran, or is most likely to.
    Ints base = working.points.front();
    bool is_users = false;
  };

  Setting setting_for(GivenInputs given);
  std::string attempt_first(Setting& setting, const Attempt& attempt, Summary& outcome);
  std::string attempt_points(Setting& setting, const Attempt& attempt, Summary& outcome);
  void attempt_second(const Setting& setting, const Attempt& attempt, Summary& outcome);
  void add_empty_axes(const Setting& setting, std::vector<Trial>& trials);
  void add_other_sizes(const Setting& setting, std::vector<Trial>& trials) const;
  void add_axes_apart(const Setting& setting, std::vector<Trial>& trials) const;
  Trial trial_at(const Setting& setting, InputSizes sizes) const;

  const Model& model_;
  Draw draw_;
  std::vector<GivenInputs> samples_;
  ShapeCache memory_;
  ShapeRunner shape_runner_;
  /// One for each setting of the switches; none if nothing may be generated.
  std::vector<Setting> settings_;
  NodeLabel first_failing_node_;
  bool met_a_limit_ = false;
  bool failed_on_values_ = false;
};

}  // namespace onnx_rewrite::verify
