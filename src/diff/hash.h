#pragma once

#include <xxhash.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace onnx_rewrite::diff {

using Hash = uint64_t;

inline Hash hash_of(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

/// Depends on the order of the parts. Sums of such hashes stand for unordered collections.
template <typename... Parts>
Hash mix(Parts... parts) {
  const std::array<Hash, sizeof...(Parts)> words = {static_cast<Hash>(parts)...};
  return XXH3_64bits(words.data(), sizeof words);
}

}  // namespace onnx_rewrite::diff
