#include "fuzz/harness.h"
#include "io/npy_format.h"

using namespace onnx_rewrite;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::run(data, size, [](std::string_view contents) {
    const Tensor tensor = io::parse_npy(contents);
    std::string written;
    io::encode_npy(tensor).stream([&](std::string_view bytes) { written += bytes; });
    fuzz::expect(identical(io::parse_npy(written), tensor), "a round trip changed the array");
  });
}
