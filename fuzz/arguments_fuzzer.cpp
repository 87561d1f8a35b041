#include "fuzz/harness.h"
#include "options/arguments.h"

using namespace onnx_rewrite;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::run(data, size, [](std::string_view text) {
    for (const Axis& axis : parse_shape("--input-shape", text).value) {
      fuzz::expect(axis.size ? *axis.size >= 0 : !axis.name.empty(), "an axis says nothing");
    }
    const Ints sizes = parse_sizes("--test-shape", text).value;
    fuzz::expect(element_count(sizes) >= 0, "a shape has a negative number of elements");
  });
  return fuzz::run(data, size, [](std::string_view text) {
    const auto [name, value] = parse_dim("--dim", text);
    fuzz::expect(!name.empty() && value >= 0, "a size lacks its name or is negative");
  });
}
