#include "eval/support.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "eval/evaluator.h"
#include "ops/kernel.h"
#include "schema/catalog.h"
#include "schema/traits.h"

namespace onnx_rewrite::eval {

bool is_control_flow(const Node& node) {
  return schema::has_trait(node, schema::kControlFlow);
}

std::vector<OperatorSupport> operator_support() {
  using Means = OperatorSupport::Means;
  using Name = std::pair<std::string, std::string>;
  std::set<Name> kernels;
  for (const ops::OpDef& kernel : ops::all_kernels())
    kernels.emplace(kernel.domain, kernel.op_type);
  for (const std::string_view op_type : schema::operators_with(schema::kControlFlow)) {
    kernels.emplace("", op_type);
  }

  std::map<Name, std::map<Means, std::vector<int>>> versions;
  for (const Name& name : kernels) versions[name].try_emplace(Means::Kernel);
  for (const schema::OperatorVersion& version : schema::catalog()) {
    const Name name = {version.domain, version.op_type};
    versions[name][kernels.contains(name) ? Means::Kernel : Means::None].push_back(version.since);
  }
  std::vector<OperatorSupport> support;
  for (const auto& [name, by_means] : versions) {
    for (const auto& [means, opsets] : by_means) {
      support.push_back({name.first, name.second, opsets, means});
    }
  }
  return support;
}

}  // namespace onnx_rewrite::eval
