#include <algorithm>

#include "passes/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

constexpr int64_t kMaxTrips = 8;

bool is_true(const Value* condition) {
  return fact_of(condition).range == Interval{1, 1};
}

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
  const std::vector<Graph*> bodies = node.subgraphs();
  if (bodies.size() != 1 || node.inputs().size() < 2) return {};
  const Graph& body = *bodies.front();
  const size_t carried = node.inputs().size() - 2;
  if (body.inputs().size() != carried + 2 || body.outputs().size() != carried + 1) {
    return declined("it has scan outputs");
  }
  const Interval trips = fact_of(node.input(0)).range;
  if (trips.low != trips.high || trips.low > kMaxTrips) return declined("it may run many times");
  const Value* goes_on = body.outputs().front();
  if ((node.input(1) != nullptr && !is_true(node.input(1))) ||
      (goes_on != body.inputs()[1] && !is_true(goes_on))) {
    return declined("it may stop early");
  }
  if (trips.low > 1 && !carries_only_indices(node)) return declined("it would repeat its body");

  rewrite::Edit edit(rewriter, node);
  Values state(node.inputs().begin() + 2, node.inputs().end());
  for (int64_t trip = 0; trip < trips.low; ++trip) {
    Values arguments;
    for (const Tensor& given : {Tensor::scalar(trip), Tensor::scalar(true)}) {
      // ONNX Runtime gives these two the rank that the body declares.
      const auto& declared = body.inputs()[arguments.size()]->declared.shape;
      arguments.push_back(edit.constant(given.view_as(Ints(declared ? declared->size() : 0, 1))));
    }
    arguments.insert(arguments.end(), state.begin(), state.end());
    state = edit.inline_body(body, arguments);
    state.erase(state.begin());
  }
  return edit.replace(state);
}

}  // namespace onnx_rewrite::passes
