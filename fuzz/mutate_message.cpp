// Mutates one field of a protobuf message, at any depth, and keeps the lengths around it right.
// Changing bytes blindly would seldom get past the walker.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr uint64_t kVarint = 0;
constexpr uint64_t kDelimited = 2;
constexpr uint64_t kFixed32 = 5;
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr auto kEdges = std::to_array<int64_t>(
    {0, 0, 1, -1, -2, -5, 65, 1LL << 31, 1LL << 32, 1LL << 62, kLargest, -kLargest - 1});

struct Field {
  uint64_t tag = 0;
  uint64_t number = 0;
  std::string payload;
};

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

void append_varint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

/// Empty unless the bytes read as a message.
std::vector<Field> fields_of(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes).value_or(0);
    const uint64_t type = tag % 8;
    if (tag < 8 || (type != kVarint && type != kDelimited && type != kFixed32)) return {};
    const auto number = type == kFixed32 ? 4 : take_varint(bytes);
    if (!number || (type != kVarint && *number > bytes.size())) return {};
    fields.push_back({tag, *number, std::string(bytes.substr(0, type == kVarint ? 0 : *number))});
    bytes.remove_prefix(fields.back().payload.size());
  }
  return fields;
}

std::string encoded(const std::vector<Field>& fields) {
  std::string bytes;
  for (const Field& field : fields) {
    append_varint(bytes, field.tag);
    if (field.tag % 8 == kVarint) append_varint(bytes, field.number);
    if (field.tag % 8 == kDelimited) append_varint(bytes, field.payload.size());
    bytes += field.payload;
  }
  return bytes;
}

uint64_t other_number(std::minstd_rand& random) {
  return random() % 2 == 0 ? kEdges[random() % kEdges.size()] : random() % 26;
}

std::string mutated_bytes(std::string bytes, std::minstd_rand& random) {
  const size_t size = bytes.size();
  if (size > 0 && size % 8 == 0 && random() % 2 == 0) {
    const uint64_t element = other_number(random);
    return bytes.replace(random() % (size / 8) * 8, 8, reinterpret_cast<const char*>(&element), 8);
  }
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

std::string mutated(const std::string& bytes, std::minstd_rand& random) {
  std::vector<Field> fields = fields_of(bytes);
  if (fields.empty() || random() % 32 == 0) return mutated_bytes(bytes, random);
  // Of two fields the longer is taken, since it has more in it to change.
  const auto any = [&] {
    return fields.begin() + static_cast<ptrdiff_t>(random() % fields.size());
  };
  const auto field =
      std::ranges::max({any(), any()}, {}, [](auto at) { return at->payload.size(); });
  const auto choice = random() % 24;
  if (choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(any(), Field(*field));
  } else if (choice == 2 && field->tag % 8 == kDelimited) {
    field->payload = random() % 2 == 0 ? any()->payload : "";
  } else if (field->tag % 8 == kVarint) {
    field->number = other_number(random);
  } else {
    field->payload = mutated(field->payload, random);
    if (field->tag % 8 == kFixed32) field->payload.resize(4);
  }
  return encoded(fields);
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string bytes = mutated({data, data + size}, random);
  if (bytes.size() > max_size) return size;
  std::ranges::copy(bytes, data);
  return bytes.size();
}
