#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "ir/graph.h"

namespace onnx_rewrite::rewrite {

/// Finds identical constants while reading as little of large ones as it can.
class ConstantPool {
 public:
  /// The first constant seen that is identical to this one, which may be itself.
  Value& canonical(Value& constant);

 private:
  struct Bucket {
    Values members;
    /// Too many differ outside the sample, so they go by the hash of all their bytes.
    bool is_crowded = false;
  };

  Values& alike(const Value& constant);

  /// By root graph, then by hash.
  std::map<const Graph*, std::unordered_map<uint64_t, Bucket>> buckets_;
  std::unordered_map<const Value*, Value*> canonical_;
};

}  // namespace onnx_rewrite::rewrite
