#include "passes/stage.h"

#include <algorithm>

#include "options/test_data.h"
#include "shape/infer.h"
#include "support/error.h"

namespace onnx_rewrite::passes {
namespace {

io::ConstantForm constant_form_of(const Job& job) {
  const bool as_nodes = job.options.constants == ConstantStorage::Nodes ||
                        job.target_needs(target::Need::ConstantNodes);
  if (!as_nodes) return io::ConstantForm::Initializers;
  const int opset = job.model.graph->opset();
  const auto is_no_float = [](const Value* constant) {
    return constant->data && !constant->uses().empty() && !is_float(constant->data->type());
  };
  const bool is_too_old =
      job.avoids_invalid_constants && opset > 0 && opset < io::kOpsetOfIntegerConstants;
  return is_too_old && std::ranges::any_of(job.model.graph->constants(), is_no_float)
             ? io::ConstantForm::FloatNodes
             : io::ConstantForm::Nodes;
}

}  // namespace

bool Job::runs(std::string_view name) const {
  return std::ranges::count(catalog.enabled(), name, &rewrite::Rewrite::name) > 0;
}

bool Job::target_needs(target::Need need) const {
  return target != nullptr && target->needs.contains(need);
}

bool Job::may_write() const {
  if (!result.problems.empty()) return false;
  if (!result.verification) return true;
  const verify::Verdict verdict = result.verification->verdict;
  return verdict == verify::Verdict::Verified ||
         (verdict == verify::Verdict::PartlyVerified && !options.strict);
}

verify::Options Job::early_verify_options(const Model& tested) const {
  try {
    return verify_options(tested, options);
  } catch (const Error&) {
    // If they don't suit the result either, the main verification says so.
    return {.seed = options.seed,
            .tolerance = {options.rtol, options.atol},
            .progress = options.progress};
  }
}

io::SaveOptions Job::save_options() const {
  const bool stays_external = had_external_data && !target_needs(target::Need::OneFile);
  io::SaveOptions how = {constant_form_of(*this), options.external_data || stays_external};
  if (options.external_data_above) how.external_data_above = *options.external_data_above;
  return how;
}

void Job::infer_facts() {
  if (!std::exchange(has_facts, true)) shape::infer(model);
}

}  // namespace onnx_rewrite::passes
