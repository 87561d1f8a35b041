#include "rewrite/constant_pool.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "ir/tensor_parts.h"
#include "rewrite/folding.h"

namespace onnx_rewrite::rewrite {
namespace {

constexpr size_t kCrowd = 4;

uint64_t hash_of_all(const Tensor& tensor, uint64_t hash) {
  for_each_part(tensor, [&](const Tensor& part) {
    hash = XXH3_64bits_withSeed(part.bytes().data(), part.byte_size(), hash);
  });
  return hash;
}

void drop_erased(Values& constants) {
  std::erase_if(constants, [](const Value* value) { return !value->data; });
}

}  // namespace

Values& ConstantPool::alike(const Value& constant) {
  const uint64_t sample = fingerprint(*constant.data);
  auto& buckets = buckets_[&constant.graph()];
  const auto by_all_bytes = [&](const Value& value) -> Values& {
    return buckets[hash_of_all(*value.data, sample)].members;
  };
  Bucket& bucket = buckets[sample];
  drop_erased(bucket.members);
  if (bucket.members.size() >= kCrowd && constant.data->type() != DataType::String) {
    bucket.is_crowded = true;
    for (Value* value : std::exchange(bucket.members, {})) by_all_bytes(*value).push_back(value);
  }
  if (!bucket.is_crowded) return bucket.members;
  Values& members = by_all_bytes(constant);
  drop_erased(members);
  return members;
}

Value& ConstantPool::canonical(Value& constant) {
  Value*& known = canonical_[&constant];
  if (known != nullptr && known->data) return *known;

  Values& members = alike(constant);
  const auto duplicate = std::ranges::find_if(
      members, [&](const Value* value) { return identical(*value->data, *constant.data); });
  known = duplicate != members.end() ? *duplicate : members.emplace_back(&constant);
  return *known;
}

}  // namespace onnx_rewrite::rewrite
