// The rule parser, and the matcher and the interpreter on each rule's own examples.

#include <algorithm>
#include <array>

#include "fuzz/harness.h"
#include "rules/rule.h"

using namespace onnx_rewrite;

namespace {

bool is_small(const rules::ExampleInput& input) {
  double elements = 1;
  for (const Axis& axis : input.type.shape.value_or(std::vector<Axis>())) {
    elements *= static_cast<double>(axis.size.value_or(1));
  }
  return elements <= 4096;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::run(data, size, [](std::string_view text) {
    for (const rules::Rule& rule : rules::parse_rules(text, "fuzzed.rules")) {
      rules::check_against_standard(rule);
      const rewrite::Rewrite applied = rules::as_rewrite(rule);
      for (const rules::Example& example : rule.examples) {
        if (!std::ranges::all_of(example.inputs, is_small)) continue;
        Model model = rules::build_example(example);
        rewrite::Rewriter rewriter(model, {});
        rewrite::run_to_fixed_point(rewriter, std::array{&applied}, {}, {});
      }
    }
  });
}
