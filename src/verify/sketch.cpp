#include "verify/sketch.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/order.h"
#include "ops/convert.h"
#include "verify/outline_rules.h"
#include "verify/signature.h"

namespace onnx_rewrite::verify {
namespace {

/// The kind of a node that has a body, or whose attributes are not known.
constexpr uint32_t kNotPlain = ~uint32_t{0};
constexpr int kMaxDepth = 16;
constexpr int64_t kUnitAxesOfUnknown = 8;

}  // namespace

SketchMemory::SketchMemory() : outlines_(2) {}

Token SketchMemory::token_for(Outline outline) {
  std::string key(1, static_cast<char>(outline.type));
  append_bytes<int64_t>(key, outline.sizes);
  if (outline.data) append_bytes(key, outline.data->bytes());
  const auto [entry, is_new] = tokens_.try_emplace(std::move(key), outlines_.size());
  if (is_new) outlines_.push_back(std::move(outline));
  return entry->second;
}

uint32_t SketchMemory::kind_of(const Node& node) {
  std::string key = signature_of(node);
  for (const Value* output : node.outputs()) key += output != nullptr ? '+' : '-';
  return kinds_.try_emplace(std::move(key), kinds_.size()).first->second;
}

const SketchMemory::Outcome& SketchMemory::apply(const Node& node, uint32_t kind,
                                                 std::span<const Token> inputs) {
  key_.assign(reinterpret_cast<const char*>(&kind), sizeof kind);
  key_.append(reinterpret_cast<const char*>(inputs.data()), inputs.size_bytes());
  const auto [entry, is_new] = outcomes_.try_emplace(key_);
  Outcome& outcome = entry->second;
  if (!is_new) return outcome;

  std::vector<Outline> operands;
  for (const Token input : inputs) operands.push_back(outlines_[input]);
  try {
    for (std::optional<Outline>& result : outline_results(node, operands)) {
      if (result) {
        outcome.elements += static_cast<double>(element_count(result->sizes));
        outcome.unit_axes += std::ranges::count_if(result->sizes, [](int64_t n) { return n <= 1; });
      }
      outcome.results.push_back(result ? token_for(std::move(*result)) : kUnknown);
    }
  } catch (const Error&) {
    outcome.fails = true;
  }
  return outcome;
}

Sketcher::Sketcher(const Model& model, SketchMemory& memory)
    : model_(model), memory_(memory), constants_(*model.last_id + 1, kUnknown) {
  for (const Graph* root : model.roots()) {
    for (const Value* constant : root->constants()) {
      if (constant->data)
        constants_[constant->id()] = memory.token_for(outline_of(*constant->data));
    }
  }
  constants_[0] = SketchMemory::kOmitted;
  program_of(*model.graph);
}

Sketcher::Program& Sketcher::program_of(const Graph& graph) {
  const auto [entry, is_new] = programs_.try_emplace(&graph);
  Program& program = entry->second;
  if (!is_new) return program;
  for (const Node* node : topological_order(graph)) {
    const bool is_plain = node->subgraphs().empty() && !node->has_attribute_reference() &&
                          model_.function_called_by(*node) == nullptr;
    program.instructions.push_back({node, is_plain ? memory_.kind_of(*node) : kNotPlain,
                                    static_cast<uint32_t>(node->inputs().size()),
                                    static_cast<uint32_t>(node->outputs().size())});
    for (const Values* values : {&node->inputs(), &node->outputs()}) {
      for (const Value* value : *values) program.operands.push_back(value ? value->id() : 0);
    }
  }
  program.latest_inputs.resize(program.operands.size());
  node_count_ += program.instructions.size();
  return program;
}

Sketch Sketcher::sketch(const InputSizes& sizes, const GivenInputs& given) {
  Sketch sketch = {constants_};
  for (size_t index = 0; index < sizes.size(); ++index) {
    const Value& input = *model_.graph->inputs()[index];
    Token& token = sketch.tokens[input.id()];
    if (const auto found = given.data.find(input.name); found != given.data.end()) {
      token = memory_.token_for(outline_of(found->second));
    } else if (input.data && input.data->sizes() == sizes[index]) {
      token = memory_.token_for(outline_of(*input.data));
    } else if (input.declared.kind == TypeKind::Tensor) {
      token = memory_.token_for({input.declared.element, sizes[index]});
    }
  }
  run(*model_.graph, sketch, 0);
  return sketch;
}

void Sketcher::run(const Graph& graph, Sketch& sketch, int depth) {
  Program& program = program_of(graph);
  auto operand = program.operands.begin();
  std::vector<Token> inputs;
  std::vector<Token> results;
  for (Instruction& instruction : program.instructions) {
    const Node& node = *instruction.node;
    const auto latest_inputs = program.latest_inputs.begin() + (operand - program.operands.begin());
    inputs.resize(instruction.inputs);
    for (Token& input : inputs) input = sketch.tokens[*operand++];
    results.clear();
    if (instruction.kind == kNotPlain) {
      results = run_body(node, inputs, sketch, depth + 1);
    } else if (std::ranges::find(inputs, kUnknown) == inputs.end()) {
      if (instruction.latest == nullptr ||
          !std::equal(inputs.begin(), inputs.end(), latest_inputs)) {
        instruction.latest = &memory_.apply(node, instruction.kind, inputs);
        std::ranges::copy(inputs, latest_inputs);
      }
      const SketchMemory::Outcome& outcome = *instruction.latest;
      if (outcome.fails) {
        sketch.failure = describe(node) + ": its operands do not fit";
        sketch.failed_node = &node;
      }
      sketch.elements += outcome.elements;
      sketch.unit_axes += outcome.unit_axes;
      results = outcome.results;
    }
    if (!sketch.runs()) return;
    ++sketch.progress;

    results.resize(instruction.outputs, kUnknown);
    for (const Token result : results) {
      const Id output = *operand++;
      if (output == 0) continue;
      sketch.tokens[output] = result;
      if (result == kUnknown) {
        sketch.complete = false;
        sketch.unit_axes += kUnitAxesOfUnknown;
      }
    }
  }
}

std::vector<Token> Sketcher::run_body(const Node& node, const std::vector<Token>& inputs,
                                      Sketch& sketch, int depth) {
  const Graph* body = nullptr;
  if (const Function* function = model_.function_called_by(node)) {
    body = function->body.get();
    for (size_t index = 0; index < body->inputs().size(); ++index) {
      sketch.tokens[body->inputs()[index]->id()] =
          index < inputs.size() ? inputs[index] : SketchMemory::kOmitted;
    }
  } else if (node.is("If") && !inputs.empty() && !node.has_attribute_reference()) {
    const std::optional<Tensor>& condition = memory_.outline(inputs[0]).data;
    if (condition && condition->count() == 1) {
      const bool holds = ops::to_ints(*condition).front() != 0;
      body = node.get<Subgraph>(holds ? "then_branch" : "else_branch").get();
    }
  }
  std::vector<Token> results;
  if (body == nullptr || depth > kMaxDepth) return results;
  run(*body, sketch, depth);
  for (const Value* output : body->outputs()) results.push_back(sketch.tokens[output->id()]);
  return results;
}

}  // namespace onnx_rewrite::verify
