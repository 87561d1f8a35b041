#pragma once

// A fuzzer's input may be refused with an Error. Any other exception, like a crash, is a fault.

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "ir/error.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace onnx_rewrite::fuzz {

template <typename Body>
int run(const uint8_t* data, size_t size, const Body& body) {
  try {
    body(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}

inline void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

}  // namespace onnx_rewrite::fuzz
