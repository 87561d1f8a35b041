#include "passes/lower/target_fit.h"

#include <algorithm>
#include <set>

#include "api/problems.h"
#include "passes/opset/convert_opset.h"
#include "shape/infer.h"

namespace onnx_rewrite {
namespace {

using report::Problem;
using target::Need;

/// Resize took over from Upsample at 10, but says how it rounds only since 11.
constexpr int kOpsetOfResize = 11;
/// Most networks take this size on any axis.
constexpr int64_t kTrialSize = 224;

void copy_shared_constants(Model& model, const target::Target& target) {
  for (Node* node : nodes_in_use(model)) {
    for (const size_t index : target::shared_constants_of(target, *node)) {
      const Value& shared = *node->input(index);
      if (shared.uses().size() == 1) continue;
      node->set_input(index, &node->graph().add_constant(shared.name, *shared.data));
    }
  }
}

void drop_unused_imports(Model& model) {
  std::set<std::string> used = {""};
  bool calls_functions = false;
  for (const Node* node : nodes_in_use(model)) {
    used.insert(node->domain);
    calls_functions = calls_functions || model.function_called_by(*node) != nullptr;
  }
  if (calls_functions) return;
  model.functions = {};
  std::erase_if(model.graph->opsets(),
                [&](const auto& entry) { return !used.contains(entry.first); });
}

}  // namespace

TargetFit::TargetFit(const std::string& name_or_file) {
  if (!name_or_file.empty()) target_ = target::load_target(name_or_file);
}

RewriteOptions TargetFit::with_implied(RewriteOptions options) const {
  if (needs(Need::ConstantNodes)) options.constants_as_nodes = true;

  if (needs(Need::ValueInfo)) options.add_value_info = true;
  // The names of inputs and outputs change only on the user's own word.
  if (needs(Need::Identifiers) && options.rename_identifiers == Renaming::None) {
    options.rename_identifiers = Renaming::Internal;
  }
  return options;
}

std::optional<int> TargetFit::opset_for(const Model& model) const {
  const int own = model.graph->opset();
  if (!target_ || own == 0) return std::nullopt;
  const auto is_upsample = [](const Node* node) { return node->is("Upsample"); };
  const bool wants_resize = !target_->has("Upsample") && target_->has("Resize") &&
                            std::ranges::any_of(all_nodes(model), is_upsample);
  const int wanted = std::clamp(wants_resize ? std::max(own, kOpsetOfResize) : own,
                                target_->first_opset, target_->last_opset);
  return wanted != own ? std::optional(wanted) : std::nullopt;
}

void TargetFit::remember_nodes(const Model& loaded) {
  if (!target_) return;
  for (const Node* node : all_nodes(loaded)) {
    loaded_nodes_.emplace(node->origin, problem_at(*node, Problem::Kind::Target, {}));
  }
}

void TargetFit::finish(Model& model, const io::SaveOptions& form, RewriteResult& result) const {
  if (!target_) return;
  result.runtime = target_->runtime;
  if (target_->is_untested) result.warnings.push_back(untested_warning(*target_));
  copy_shared_constants(model, *target_);
  if (needs(Need::NoOtherImports)) drop_unused_imports(model);
  if (model.ir_version > target_->last_ir_version) {
    model.ir_version = std::max(target_->last_ir_version, passes::lowest_ir_version(model));
  }

  const Strings unequal = result.verification ? result.verification->unequal_names : Strings();
  shape::infer(model, {{unequal.begin(), unequal.end()}});
  const bool has_two_files = needs(Need::OneFile) && io::would_have_external_data(model, form);
  result.problems = find_unmet_needs(model, *target_, {form.constants, has_two_files});
  for (Problem& problem : result.problems) {
    if (problem.fix == target_flag(*target_)) problem.fix.reset();
  }
  std::set<std::pair<Id, std::string>> told;
  for (auto& [origin, problem] : find_refused_nodes(model, *target_)) {
    if (!told.emplace(origin, problem.message).second) continue;
    if (const auto loaded = loaded_nodes_.find(origin); loaded != loaded_nodes_.end()) {
      if (loaded->second.op_type != problem.op_type) {
        problem.message += fmt::format(", once this is rewritten into {}", problem.op_type);
      }
      problem.node = loaded->second.node;
      problem.op_type = loaded->second.op_type;
    }
    result.problems.push_back(std::move(problem));
  }
}

std::string untested_warning(const target::Target& target) {
  return fmt::format("the profile of {} comes from its documentation, and has not been tested",
                     target.runtime);
}

void suggest_static_shapes(const io::Source& source, RewriteOptions options, const Model& model,
                           report::Problems& problems) {
  std::string flags = "--target " + options.target;
  bool is_dynamic = false;
  for (const Value* input : model.graph->inputs()) {
    if (!input->declared.shape || options.rename_identifiers == Renaming::All) return;
    if (!is_static(input->declared)) {
      is_dynamic = true;
      flags += ' ' + shape_flag(*input);
    }
    std::vector<Axis>& shape = options.input_shapes[input->name] = *input->declared.shape;
    for (Axis& axis : shape) {
      if (!axis.is_static()) axis = {&axis == shape.data() ? 1 : kTrialSize};
    }
  }
  if (!is_dynamic || options.dynamic_batch) return;
  options.input_shapes.erase("");
  options.dims.clear();
  const auto left = dry_run(source, std::move(options));
  if (!left) return;
  for (Problem& problem : problems) {
    const bool is_open = problem.kind == Problem::Kind::Target && !problem.fix;
    if (is_open && !problem.op_type.empty()) problem.fix = left->fix_for(problem, flags);
  }
}

std::optional<RemainingRefusals> dry_run(const io::Source& source, RewriteOptions options) {
  options.verify = VerifyLevel::None;
  options.strict = false;
  options.external_data = false;
  options.dtype.reset();
  options.progress = {};
  try {
    io::EncodedModel unused;
    RemainingRefusals left;
    for (const Problem& problem : rewrite_in_memory(source, unused, options).problems) {
      if (problem.op_type.empty()) {
        left.of_the_model.push_back(problem);
      } else {
        left.nodes.emplace(std::pair(problem.node, problem.op_type), problem.fix);
      }
    }
    return left;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnx_rewrite
