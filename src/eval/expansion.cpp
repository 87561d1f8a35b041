#include "eval/expansion.h"

#include "ir/clone.h"
#include "ir/error.h"

namespace onnx_rewrite::eval {
namespace {

/// All that a body depends on, besides attributes.
std::string signature(const Node& call) {
  std::string key =
      fmt::format("{:?}{:?}{:?}{}", call.domain, call.op_type, call.overload, call.opset);
  // Subgraphs can't be compared, so such a call has a body to itself.
  if (!call.subgraphs().empty()) key += fmt::format("@{}", fmt::ptr(&call));
  for (const Value* input : call.inputs()) key += input != nullptr ? 'i' : '-';
  for (const Value* output : call.outputs()) key += output != nullptr ? 'o' : '_';
  return key;
}

std::unique_ptr<Graph> expand(const Function& function, const Node& call) {
  const Graph& body = *function.body;
  if (call.inputs().size() > body.inputs().size()) {
    fail(call, "it has {} inputs, but the function takes {}", call.inputs().size(),
         body.inputs().size());
  }
  auto graph = std::make_unique<Graph>(std::make_shared<Id>(0), body.opsets());
  Values arguments;
  for (const Value* input : call.inputs()) {
    Value& argument = graph->add_input(body.inputs()[arguments.size()]->name, {});
    arguments.push_back(input != nullptr ? &argument : nullptr);
  }
  const InlinedBody inlined =
      inline_body(body, *graph, arguments, attributes_of_call(call, function));
  for (Value* output : inlined.outputs) {
    if (output == nullptr) fail(call, "the function returns an input that the call omits");
    graph->add_output(*output, {output->name});
  }
  return graph;
}

}  // namespace

const Graph& Expansions::of_local_function(const Function& function, const Node& call) {
  std::string key = signature(call);
  const Graph* known = find(key, call);
  return known != nullptr ? *known : add(std::move(key), function, call);
}

const Graph* Expansions::find(const std::string& key, const Node& call) const {
  const bool is_own_key = !call.subgraphs().empty();
  for (auto [entry, end] = entries_.equal_range(key); entry != end; ++entry) {
    if (is_own_key || identical(entry->second.attributes, call.attributes)) {
      return entry->second.body.get();
    }
  }
  return nullptr;
}

const Graph& Expansions::add(std::string key, const Function& function, const Node& call) {
  return *entries_.emplace(std::move(key), Entry{call.attributes, expand(function, call)})
              ->second.body;
}

}  // namespace onnx_rewrite::eval
