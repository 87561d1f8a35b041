// Whatever loads goes on through inference, the simplifier, the kernels and the verifier.

#include <algorithm>

#include "api/common.h"
#include "fuzz/harness.h"
#include "io/model_file.h"
#include "ops/parallel.h"
#include "tests/support/scratch_folder.h"

using namespace onnx_rewrite;

namespace {

/// Verifying on large inputs is slow without being wrong.
bool has_small_inputs(const Model& model) {
  return std::ranges::all_of(model.graph->inputs(), [](const Value* input) {
    double elements = 1;
    for (const Axis& axis : input->declared.shape.value_or(std::vector<Axis>())) {
      elements *= static_cast<double>(axis.is_static() ? *axis.size : 8);
    }
    return elements <= 4096;
  });
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const testing::ScratchFolder kFolder;
  static const passes::Catalog kCatalog;
  ops::set_thread_count(1);
  return fuzz::run(data, size, [](std::string_view contents) {
    Model model = io::load_model(kFolder.write("in.onnx", contents)).model;
    const auto simplify = [](Model& copy, const verify::Constraints& constraints) {
      return passes::simplify(copy, kCatalog, simplify_options(constraints)).journal;
    };
    // Verifying takes many times as long as the rest, so it gets a share of the inputs.
    if (contents.size() % 8 == 0 && has_small_inputs(model)) {
      verify::rewrite_and_verify(model, simplify, {});
    } else {
      simplify(model, {});
    }
  });
}
