// The target parser, and what a target then says of a few nodes.

#include "fuzz/harness.h"
#include "io/model_file.h"
#include "ir/clone.h"
#include "shape/infer.h"
#include "target/target.h"

using namespace onnx_rewrite;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Model kModel = io::parse_model_text(R"(<ir_version: 8, opset_import: ["": 18]>
    g (float[N,1,4,4] x, int64[2] i) => (float[?,?] y)
    <float[1,1,1,1] w = {2}, float[4] s = {1, 1, 2, 2}, int64[2] axes = {0, 1}, float[1] b = {1}> {
      c = Conv(x, w)  r = Resize(c, , s)  p = MaxPool<kernel_shape = [2, 2]>(r)  f = Flatten(p)
      m = Gemm<transB = 1>(f, f, b)  u = Unsqueeze(m, axes)  e = Softmax(u)  a = Add(e, u)
      t = ReduceMean<keepdims = 0>(a, axes)  k = Gather(t, i)  y = Reshape(k, i) })");
  return fuzz::run(data, size, [](std::string_view text) {
    const target::Target parsed = target::parse_target(text, "fuzzed.target");
    Model model = clone(kModel);
    shape::infer(model);
    rewrite::Rewriter rewriter(model, {});
    for (Node* node : model.graph->nodes()) target::refusals_of(parsed, *node, rewriter);
  });
}
