#include "pipeline/file_check.h"

#include <algorithm>

#include "api/common.h"
#include "api/peer_options.h"
#include "ir/clone.h"

namespace onnx_rewrite {
namespace {

using schema::Check;

constexpr int kOpsetOfIntegerConstants = 9;
constexpr int kOpsetOfUnequalBranches = 11;

bool has_constants_besides_floats(const Model& model) {
  return std::ranges::any_of(model.graph->constants(), [](const Value* constant) {
    return constant->data && !constant->uses().empty() && !is_float(constant->data->type());
  });
}

bool fixes_sizes(const RewriteOptions& options) {
  return !options.input_shapes.empty() || !options.dims.empty();
}

bool has_old_if(const Model& model) {
  return std::ranges::any_of(all_nodes(model), [](const Node* node) {
    return node->is("If") && node->opset < kOpsetOfUnequalBranches;
  });
}

/// After the folds that a runtime makes when it loads the model.
schema::Validity validity_once_folded(Model model) {
  passes::Catalog catalog;
  catalog.select({"fold_constants", "fold_shapes", "inline_if", "remove_dead_code"}, {});
  const std::set<std::string> typed = names_with_value_info(model);
  passes::simplify(model, catalog);
  keep_value_info_of(model, typed);
  return schema::check_validity(io::without_weights(model, io::ConstantForm::Initializers));
}

std::string describe_failure(Check check, std::string_view cause) {
  if (check == Check::NodeInference) {
    return fmt::format("a runtime would not load the result: {}", cause);
  }
  return fmt::format("the input passes ONNX's {}, but the result would not: {}",
                     check == Check::StrictInference ? "strict inference" : "checker", cause);
}

}  // namespace

io::ReadBack FileCheck::read_back(RewriteResult& result) {
  const auto see_model = [this, &result](const Model& model) {
    result.after = figures_of(model, result.after.path);
    has_old_if_ = has_old_if(model);
    if (withdraws_rewrites()) failure_once_folded_ = new_failure_once_folded(model);
    if (constant_form(model) != io::ConstantForm::FloatNodes) return;
    result.warnings.push_back(fmt::format(
        "before opset {0} a Constant holds only floats, so the other constants stay initializers; "
        "--opset {0} makes them nodes too",
        kOpsetOfIntegerConstants));
  };
  return {options_.verify != VerifyLevel::None, see_model,
          [this, &result](const io::Source& file) { accept(file, result); }};
}

void FileCheck::accept(const io::Source& file, RewriteResult& result) {
  const schema::Validity validity = schema::check_validity(file);
  std::string failure = new_failure(validity);
  if (failure.empty()) failure = failure_once_folded_;
  if (!failure.empty()) {
    InvalidResult error(failure);
    if (fixes_sizes(options_)) error.notes.emplace_back("the requested shapes may be the cause");
    if (has_old_if_) {
      error.notes.push_back(fmt::format(
          "before opset {0}, the branches of an If must give equal shapes; try --opset {0}",
          kOpsetOfUnequalBranches));
    }
    throw InvalidResult(std::move(error));
  }
  result.file_checked = validity.is_complete && validity.failures.empty();
  const auto unranked = validity.failures.find(Check::Ranks);
  if (unranked != validity.failures.end() && !options_.outputs.empty()) {
    result.warnings.push_back(unranked->second +
                              ", which runtimes accept but ONNX's checker does not");
  }
}

std::string FileCheck::new_failure(const schema::Validity& validity) {
  for (const auto& [check, cause] : validity.failures) {
    // A new output may have no rank that could be declared.
    if (check == Check::Ranks && !options_.outputs.empty()) continue;
    if (!of_input_) of_input_ = schema::check_validity(input_);
    if (!of_input_->is_complete || of_input_->failures.contains(check)) continue;
    return describe_failure(check, cause);
  }
  return {};
}

std::string FileCheck::new_failure_once_folded(const Model& model) {
  const schema::Validity validity = validity_once_folded(clone(model));
  const auto failure = validity.failures.find(Check::NodeInference);
  if (failure == validity.failures.end()) return {};
  if (!of_folded_input_) {
    of_folded_input_ =
        validity_once_folded(io::load_model(input_, options_.initializer_inputs).model);
  }
  if (of_folded_input_->failures.contains(Check::NodeInference)) return {};
  return describe_failure(Check::NodeInference, failure->second);
}

bool FileCheck::try_next_remedy() {
  if (remedy_ == Remedy::None) {
    remedy_ = Remedy::Withdraw;
    return true;
  }
  if (!adds_value_info()) return false;
  remedy_ = Remedy::NoValueInfo;
  return true;
}

// A runtime may fold a size that was inferred wrongly, although no check fails. So the mends also
// run at once where a flag shows inference more than the input did.
void FileCheck::enable_mends(passes::Catalog& catalog) const {
  if (remedy_ == Remedy::None && !fixes_sizes(options_) && !options_.opset) return;
  for (const char* mend : {"sort_squeeze_axes", "trim_pool_padding"}) {
    if (std::ranges::count(options_.skip, mend) == 0) catalog.enable(mend);
  }
}

io::ConstantForm FileCheck::constant_form(const Model& model) const {
  if (!options_.constants_as_nodes) return io::ConstantForm::Initializers;
  const int opset = model.graph->opset();
  const bool is_too_old = remedy_ != Remedy::None && opset > 0 && opset < kOpsetOfIntegerConstants;
  return is_too_old && has_constants_besides_floats(model) ? io::ConstantForm::FloatNodes
                                                           : io::ConstantForm::Nodes;
}

std::string FileCheck::invalidity(const Model& model, const std::set<std::string>& typed_in_input) {
  Model as_written = clone(model);
  if (!adds_value_info()) keep_value_info_of(as_written, typed_in_input);
  const std::string failure =
      new_failure(schema::check_validity(io::without_weights(as_written, constant_form(model))));
  return failure.empty() ? new_failure_once_folded(as_written) : failure;
}

}  // namespace onnx_rewrite
