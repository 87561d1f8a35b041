#pragma once

#include <optional>
#include <string>

#include "io/read_back.h"
#include "passes/stage.h"
#include "schema/validity.h"
#include "support/error.h"

namespace onnx_rewrite {

/// The result fails one of ONNX's checks that the input passes.
class InvalidResult : public Error {
 public:
  using Error::Error;
};

/// The stage for a job with `typed_results`.
passes::Proposed drop_added_value_info(passes::Job& job);

/// Holds what is written to the checks that the input passes. A valid result costs one check. An
/// invalid one is not written: the caller starts again with the next remedy, while there is one.
class FileCheck {
 public:
  /// With a `second` model, the checks are those that both pass.
  FileCheck(io::Source input, const Options& options, const io::Source* second = nullptr)
      : inputs_({std::move(input)}), options_(options) {
    if (second != nullptr) inputs_.push_back(*second);
  }

  /// Enables the passes that spell a node so that ONNX's inference sizes it right.
  void enable_inference_workarounds(passes::Catalog& catalog) const;
  /// Applies the remedies so far to a job that has yet to run, and attends to it from here on.
  void prepare(passes::Job& job);
  /// How to save the finished job. Saving then puts the file's figures into its result, or throws
  /// InvalidResult.
  io::SaveOptions finish();
  /// False if all remedies have been tried.
  bool try_next_remedy();

 private:
  /// Each remedy includes those before it.
  enum class Remedy : uint8_t { None, Withdraw, NoValueInfo };

  /// Empty if the input fails every check that `validity` does.
  std::string new_failure(const schema::Validity& validity);
  /// Withdrawing a fold is no cure where a runtime makes that fold itself, and then fails.
  std::string new_failure_once_folded(const Model& model);
  /// What any of the inputs fails.
  schema::Validity of_inputs(const std::function<schema::Validity(const io::Source&)>& check) const;
  bool adds_value_info() const;
  std::string invalidity(const Model& model);
  void accept(const io::Source& file);

  std::vector<io::Source> inputs_;
  const Options& options_;
  Remedy remedy_ = Remedy::None;
  passes::Job* job_ = nullptr;
  io::ReadBack read_back_;
  /// The failure of the model that was read back.
  std::string failure_once_folded_;
  // These are found out when they are first needed.
  std::optional<schema::Validity> of_input_;
  std::optional<schema::Validity> of_folded_input_;
};

}  // namespace onnx_rewrite
