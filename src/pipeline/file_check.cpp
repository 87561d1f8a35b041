#include "pipeline/file_check.h"

#include <algorithm>

#include "io/text_formats.h"
#include "ir/clone.h"
#include "passes/simplify/simplify.h"

namespace onnx_rewrite {
namespace {

using schema::Check;

constexpr int kOpsetOfUnequalBranches = 11;

std::set<std::string> names_with_value_info(const Model& model) {
  std::set<std::string> names;
  for (const Node* node : all_nodes(model)) {
    for (const Value* output : node->outputs()) {
      if (output != nullptr && output->declared.kind != TypeKind::Unknown)
        names.insert(output->name);
    }
  }
  return names;
}

void keep_value_info_of(Model& model, const std::set<std::string>& names) {
  for (const Node* node : all_nodes(model)) {
    for (Value* output : node->outputs()) {
      if (output != nullptr && !names.contains(output->name)) output->declared = {};
    }
  }
}

bool fixes_sizes(const Options& options) {
  return !options.input_shapes.empty() || !options.dims.empty() || !options.input_values.empty();
}

bool has_old_if(const Model& model) {
  return std::ranges::any_of(all_nodes(model), [](const Node* node) {
    return node->is("If") && node->opset < kOpsetOfUnequalBranches;
  });
}

/// The model's validity after the folds that a runtime makes when it loads the model.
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

passes::Proposed drop_added_value_info(passes::Job& job) {
  keep_value_info_of(job.model, job.typed_results.value_or(std::set<std::string>()));
  return {};
}

void FileCheck::prepare(passes::Job& job) {
  job_ = &job;
  job.avoids_invalid_constants = remedy_ != Remedy::None;
  if (!adds_value_info()) job.typed_results = names_with_value_info(job.model);
  if (remedy_ >= Remedy::Withdraw) job.invalidity = std::bind_front(&FileCheck::invalidity, this);
}

io::SaveOptions FileCheck::finish() {
  io::SaveOptions how = job_->save_options();
  if (how.constants == io::ConstantForm::FloatNodes) {
    job_->result.warnings.push_back(fmt::format(
        "before opset {} a Constant holds only floats, so the other constants stay initializers; "
        "{} makes them nodes too",
        io::kOpsetOfIntegerConstants,
        report::flags_of({{"opset", std::to_string(io::kOpsetOfIntegerConstants)}})));
  }
  const auto see_model = [this](const Model& model) {
    job_->result.after = report::figures_of(model, job_->result.after.path);
    if (remedy_ >= Remedy::Withdraw) failure_once_folded_ = new_failure_once_folded(model);
  };
  read_back_ = {job_->verifies(), see_model, std::bind_front(&FileCheck::accept, this)};
  how.read_back = &read_back_;
  return how;
}

void FileCheck::accept(const io::Source& file) {
  report::RewriteResult& result = job_->result;
  const schema::Validity validity = schema::check_validity(file);
  std::string failure = new_failure(validity);
  if (failure.empty()) failure = failure_once_folded_;
  if (!failure.empty()) {
    InvalidResult error(failure);
    if (fixes_sizes(options_)) error.notes.emplace_back("the requested shapes may be the cause");
    if (has_old_if(job_->model)) {
      error.notes.push_back(
          fmt::format("before opset {}, the branches of an If must give equal shapes",
                      kOpsetOfUnequalBranches));
      error.fix = Fix{{"opset", std::to_string(kOpsetOfUnequalBranches)}};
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
  if (job_->has_foreign_operators) return {};
  for (const auto& [check, cause] : validity.failures) {
    // A new output may have no rank that could be declared.
    if (check == Check::Ranks && !options_.outputs.empty()) continue;
    if (!of_input_) {
      of_input_ = of_inputs(
          [](const io::Source& input) { return schema::check_validity(io::as_binary(input)); });
    }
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
    of_folded_input_ = of_inputs([&](const io::Source& input) {
      return validity_once_folded(io::load_model(input, options_.initializer_inputs).model);
    });
  }
  if (of_folded_input_->failures.contains(Check::NodeInference)) return {};
  return describe_failure(Check::NodeInference, failure->second);
}

schema::Validity FileCheck::of_inputs(
    const std::function<schema::Validity(const io::Source&)>& check) const {
  schema::Validity all;
  for (const io::Source& input : inputs_) {
    schema::Validity own = check(input);
    all.failures.merge(own.failures);
    all.is_complete = all.is_complete && own.is_complete;
  }
  return all;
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

// A runtime may fold a size that was inferred wrongly, although no check fails. So the workarounds
// also run at once where a flag shows inference more than the input did.
void FileCheck::enable_inference_workarounds(passes::Catalog& catalog) const {
  if (remedy_ == Remedy::None && !fixes_sizes(options_) && !options_.opset) return;
  for (const char* workaround : {"sort_squeeze_axes", "trim_pool_padding"}) {
    if (std::ranges::count(options_.skip, workaround) == 0) catalog.enable(workaround);
  }
}

bool FileCheck::adds_value_info() const {
  const bool is_wanted = !options_.no_value_info || job_->target_needs(target::Need::ValueInfo);
  return is_wanted && remedy_ < Remedy::NoValueInfo;
}

std::string FileCheck::invalidity(const Model& model) {
  Model as_written = clone(model);
  if (job_->typed_results) keep_value_info_of(as_written, *job_->typed_results);
  const std::string failure = new_failure(
      schema::check_validity(io::without_weights(as_written, job_->save_options().constants)));
  return failure.empty() ? new_failure_once_folded(as_written) : failure;
}

}  // namespace onnx_rewrite
