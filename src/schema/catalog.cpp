#include "schema/catalog.h"

#include <onnx/defs/schema.h>

#include <algorithm>

namespace onnx_rewrite::schema {

std::vector<OperatorVersion> catalog() {
  std::vector<OperatorVersion> versions;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    if (schema.deprecated()) continue;
    versions.push_back({schema.domain(), schema.Name(), schema.since_version(),
                        schema.HasFunction() || schema.HasContextDependentFunction()});
  }
  const OperatorVersion windowed = {"", "Attention", kWindowedAttentionOpset, true};
  if (std::ranges::count(versions, windowed) == 0) versions.push_back(windowed);
  std::ranges::sort(versions);
  return versions;
}

}  // namespace onnx_rewrite::schema
