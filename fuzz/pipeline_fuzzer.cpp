// Whatever loads goes on through inference, the simplifier, the kernels, the lowerings, the
// conversion of opsets and the verifier.

#include <algorithm>

#include "fuzz/harness.h"
#include "io/model_file.h"
#include "ir/clone.h"
#include "passes/opset/convert_opset.h"
#include "passes/simplify/stages.h"
#include "support/parallel.h"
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

void fit_wonnx_or_opencv(Model model, bool is_wonnx) {
  static const target::Target kWonnx = target::load_target("wonnx");
  static const target::Target kOpenCv = target::load_target("opencv");
  static const passes::Catalog kCatalog = [] {
    passes::Catalog catalog;
    catalog.add_lowerings();
    return catalog;
  }();
  passes::simplify(model, kCatalog, {.target = is_wonnx ? &kWonnx : &kOpenCv});
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const testing::ScratchFolder kFolder;
  static const passes::Catalog kCatalog;
  set_thread_count(1);
  return fuzz::run(data, size, [](std::string_view contents) {
    const Model model = io::load_model(kFolder.write("in.onnx", contents)).model;
    const auto simplify = [](Model& copy, const verify::Constraints& constraints) {
      return passes::simplify(copy, kCatalog, passes::simplify_options(constraints)).journal;
    };
    // Verifying takes many times as long as the rest, so it gets a share of the inputs.
    if (contents.size() % 8 == 0 && has_small_inputs(model)) {
      verify::rewrite_and_verify(model, simplify, {});
    } else {
      fit_wonnx_or_opencv(clone(model), contents.size() % 2 == 1);
    }
    passes::convert_opset(model, passes::kOldestOpset + static_cast<int>(contents.size() % 17));
  });
}
