#include "compat/pass_selection.h"

#include <algorithm>

#include "compat/peer_passes.h"
#include "ir/error.h"
#include "rewrite/folding.h"

namespace onnx_rewrite {
namespace {

/// Where a peer uses one of our names, ours counts.
Strings own_names(const Strings& names, const passes::Catalog& catalog) {
  if (names.empty()) return {};
  const auto entries = catalog.entries();
  Strings own;
  for (const std::string& name : names) {
    const bool is_ours = std::ranges::count(entries, name, &passes::Catalog::Entry::name) > 0;
    std::ranges::copy(is_ours ? Strings{name} : translate_peer_passes({name}),
                      std::back_inserter(own));
  }
  return own;
}

bool may_exceed(const Node& node, const Options& options) {
  const Strings& operators = options.fold_limit_operators;
  if (!operators.empty() && std::ranges::count(operators, node.op_type) == 0) {
    return false;
  }
  return std::ranges::any_of(node.outputs(), [&](const Value* output) {
    if (output == nullptr) return false;
    const auto bytes = rewrite::bytes_if_folded(*output);
    return !bytes || *bytes > static_cast<double>(*options.fold_limit);
  });
}

}  // namespace

void select_passes(passes::Catalog& catalog, const Options& options) {
  const Strings only = own_names(options.passes, catalog);
  if (only.empty() && !options.passes.empty()) {
    fail("no pass or rule does what {:?} does", options.passes.front());
  }
  catalog.select(only, own_names(options.skip, catalog));
  if (!options.fold_limit) return;
  catalog.exempt("fold_constants",
                 [&options](const Node& node) { return may_exceed(node, options); });
}

}  // namespace onnx_rewrite
