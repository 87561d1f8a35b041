#include "api/file_check.h"

#include <algorithm>

#include "api/common.h"
#include "api/peer_options.h"
#include "ir/clone.h"

namespace onnx_rewrite {
namespace {

using schema::Check;

constexpr int kOpsetOfIntegerConstants = 9;
constexpr int kOpsetOfUnequalBranches = 11;

std::string_view name_of(Check check) {
  return check == Check::Checker || check == Check::Ranks ? "checker" : "shape inference";
}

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

}  // namespace

io::ReadBack FileCheck::read_back(RewriteResult& result) {
  const auto see_model = [this, &result](const Model& model) {
    result.after = figures_of(model, result.after.path);
    has_old_if_ = has_old_if(model);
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
  if (const std::string failure = new_failure(validity); !failure.empty()) {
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
    return fmt::format("the input passes ONNX's {}, but the result would not: {}", name_of(check),
                       cause);
  }
  return {};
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
  return new_failure(schema::check_validity(io::without_weights(as_written, constant_form(model))));
}

}  // namespace onnx_rewrite
