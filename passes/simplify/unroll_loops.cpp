#include <algorithm>

#include "passes/simplify/loops.h"
#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

constexpr int64_t kMaxTrips = 8;

/// Unrolled, such work is mostly decided by the counter and folds away. Work on real data would
/// only be repeated.
bool carries_only_indices(const Node& loop) {
  return std::all_of(loop.inputs().begin() + 2, loop.inputs().end(),
                     [](const Value* value) {
                       const Fact& fact = fact_of(value);
                       const Node* producer = value != nullptr ? value->producer() : nullptr;
                       const bool is_new_list =
                           producer != nullptr && producer->is("SequenceEmpty");
                       return is_new_list || (is_integer(fact.type) && value->is_constant());
                     }) &&
         std::ranges::all_of(captured_values(loop), [](const Value* value) {
           return fact_of(value).contents.has_value();
         });
}

}  // namespace

Outcome unroll_loops(Node& node, Rewriter& rewriter) {
  const auto trips = fixed_trip_count(node);
  if (!trips) return declined("its number of trips is not fixed");
  if (node.subgraphs().front()->outputs().size() >= node.inputs().size()) {
    return declined("it has scan outputs");
  }
  if (*trips > kMaxTrips) return declined("it may run many times");
  if (*trips > 1 && !carries_only_indices(node)) return declined("it would repeat its body");
  rewrite::Edit edit(rewriter, node);
  return edit.replace(unroll(edit, node, *trips));
}

}  // namespace onnx_rewrite::passes
