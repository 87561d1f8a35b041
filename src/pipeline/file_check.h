#pragma once

#include <optional>
#include <set>
#include <string>

#include "pipeline/rewrite.h"
#include "io/read_back.h"
#include "ir/error.h"
#include "passes/simplify/catalog.h"
#include "schema/validity.h"

namespace onnx_rewrite {

/// The result fails one of ONNX's checks that the input passes.
class InvalidResult : public Error {
 public:
  using Error::Error;
};

/// Holds what is written to the checks that the input passes. A valid result costs one check. An
/// invalid one is not written: the caller starts again with the next remedy, while there is one.
class FileCheck {
 public:
  FileCheck(io::Source input, const RewriteOptions& options)
      : input_(std::move(input)), options_(options) {}

  /// It puts the file's figures into `result`, or throws InvalidResult.
  io::ReadBack read_back(RewriteResult& result);

  /// False if all remedies have been tried.
  bool try_next_remedy();
  bool withdraws_rewrites() const { return remedy_ >= Remedy::Withdraw; }
  bool adds_value_info() const { return options_.add_value_info && remedy_ < Remedy::NoValueInfo; }
  /// Enables the passes that spell a node so that ONNX's inference sizes it right.
  void enable_mends(passes::Catalog& catalog) const;
  io::ConstantForm constant_form(const Model& model) const;

  /// For verify::Options::invalidity.
  std::string invalidity(const Model& model, const std::set<std::string>& typed_in_input);

 private:
  /// Each includes those before it.
  enum class Remedy : uint8_t { None, Withdraw, NoValueInfo };

  /// Empty if the input fails every check that `validity` does.
  std::string new_failure(const schema::Validity& validity);
  /// Withdrawing a fold is no cure where a runtime makes that fold itself, and then fails.
  std::string new_failure_once_folded(const Model& model);
  void accept(const io::Source& file, RewriteResult& result);

  io::Source input_;
  const RewriteOptions& options_;
  Remedy remedy_ = Remedy::None;
  // What accept() needs to know of the model that was read back.
  bool has_old_if_ = false;
  std::string failure_once_folded_;
  // These are found out when they are first needed.
  std::optional<schema::Validity> of_input_;
  std::optional<schema::Validity> of_folded_input_;
};

}  // namespace onnx_rewrite
