#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <optional>
#include <string>

#include "apps/onnx-rewrite/commands.h"
#include "options/options.h"

namespace onnx_rewrite::app {

/// The flags of onnxsim and onnxslim, which docs/guide/migrating.md lists.
class PeerFlags {
 public:
  /// Call after the command's own flags are defined. This object must stay in place for as long as
  /// `command` is used.
  void define(CLI::App& command);
  /// Adds to what the command's own flags ask for. Throws Error if they contradict each other.
  void apply(Options& options) const;

  /// Whether one of onnxslim's flags is given, where OUT may be left out.
  bool allows_no_output() const;
  bool inspects() const { return inspect_; }
  /// Describes each model that is named.
  void inspect(Strings models) const;

 private:
  void define_onnxsim_flags(CLI::App& command);
  void define_onnxslim_flags(CLI::App& command);
  bool has(const char* flag) const;
  bool asks_for_check() const;
  Strings skipped() const;
  void apply_shapes_and_data(Options& options) const;

  const CLI::App* command_ = nullptr;
  Strings after_output_;
  Strings overwritten_shapes_;
  Strings input_shapes_;
  Strings test_shapes_;
  Strings test_files_;
  Strings check_inputs_;
  Strings skipped_optimizers_;
  Strings skipped_groups_;
  Strings skipped_patterns_;
  Strings unused_outputs_;
  Strings providers_;
  std::string large_tensor_;
  std::string external_data_threshold_;
  std::string target_opset_;
  std::string input_fill_;
  std::string rtol_;
  std::string atol_;
  int64_t size_threshold_ = 0;
  bool inspect_ = false;
};

/// onnxsim's --input-shape takes several shapes, and ours one: this repeats the flag for each.
Strings with_one_shape_per_flag(const Strings& arguments);

}  // namespace onnx_rewrite::app
