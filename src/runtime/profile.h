#pragma once

#include <set>
#include <string>
#include <string_view>

#include "ir/model.h"
#include "target/target.h"

namespace onnx_rewrite::runtime {

/// A target file that grows by what a runtime is found to get wrong. Rewrites use the very text
/// that is saved, so that --target with that file gives the same model.
class Profile {
 public:
  /// Starts from a built-in target or a file.
  static Profile of_target(const std::string& name_or_file);
  /// Starts from a runtime that is assumed to run all of this model.
  static Profile empty(const std::string& runtime, const Model& model);

  bool has(std::string_view statement) const;
  /// `remark` becomes a comment, whatever it holds.
  void add(std::string statement, std::string_view remark);
  /// False unless the domain was only assumed to be there.
  bool drop_domain(const std::string& domain);

  std::string text() const;
  target::Target target() const;

 private:
  std::string name_;
  std::string head_;
  std::set<std::string> assumed_domains_;
  Strings statements_;
  std::string learned_;
};

}  // namespace onnx_rewrite::runtime
