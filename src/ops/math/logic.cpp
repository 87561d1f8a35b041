#include <cstring>
#include <functional>
#include <string>

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"

namespace onnx_rewrite::ops::numeric {
namespace {

template <typename Comparison>
Tensor compare(const Node& node, const Tensor& a, const Tensor& b) {
  return with_compute_type(
      a.type(), [&]<typename T>(T) { return zip<T>(node, widen(a), widen(b), Comparison{}); });
}

// a > b is b < a, which halves the loops that we compile.
template <typename Comparison, bool swapped>
Data run_ordering(const Call& call) {
  const Tensor& a = number_input(call, 0);
  typed_input(call, 1, a.type());
  const Tensor b = second_operand(call);
  return {swapped ? compare<Comparison>(call.node, b, a) : compare<Comparison>(call.node, a, b)};
}

Data run_equal(const Call& call) {
  const Tensor& a = call.tensor(0);
  typed_input(call, 1, a.type());
  const Tensor b = second_operand(call);
  if (a.type() != DataType::String) return {compare<std::equal_to<>>(call.node, a, b)};
  const Broadcast broadcast(call.node, {a.sizes(), b.sizes()});
  Tensor result = Tensor::uninitialized(DataType::Bool, broadcast.sizes());
  for (int64_t i = 0; i < result.count(); ++i) {
    const Broadcast::PerOperand at = broadcast.locate(i);
    mutable_elements<bool>(result)[i] = a.strings()[at[0]] == b.strings()[at[1]];
  }
  return {result};
}

template <typename Connective>
Data run_connective(const Call& call) {
  const Tensor& a = typed_input(call, 0, DataType::Bool);
  typed_input(call, 1, DataType::Bool);
  return {zip<uint8_t>(call.node, a, second_operand(call),
                       [](uint8_t x, uint8_t y) -> bool { return Connective{}(x != 0, y != 0); })};
}

/// `T` is any type of the elements' width.
template <typename T>
void choose_elements(const Broadcast& broadcast, const uint8_t* condition, const T* yes,
                     const T* no, T* result) {
  broadcast.for_each([&](const Broadcast::Stretch& at) {
    for (int64_t i = 0; i < at.count; ++i) {
      result[at.output + i] = condition[at.start[0] + (i * at.step[0])] != 0
                                  ? yes[at.start[1] + (i * at.step[1])]
                                  : no[at.start[2] + (i * at.step[2])];
    }
  });
}

Data run_where(const Call& call) {
  const Tensor& mask = typed_input(call, 0, DataType::Bool);
  const Tensor& yes = call.tensor(1);
  const Tensor& no = typed_input(call, 2, yes.type());
  const Broadcast broadcast(call.node, {mask.sizes(), yes.sizes(), no.sizes()});
  const auto* condition = elements<uint8_t>(mask);
  if (yes.type() == DataType::String) {
    Strings strings(element_count(broadcast.sizes()));
    choose_elements(broadcast, condition, yes.strings().data(), no.strings().data(),
                    strings.data());
    return {Tensor::of_strings(broadcast.sizes(), std::move(strings))};
  }
  Tensor result = Tensor::uninitialized(yes.type(), broadcast.sizes());
  const auto choose_as = [&]<typename T>(T) -> Data {
    choose_elements(broadcast, condition, elements<T>(yes), elements<T>(no),
                    mutable_elements<T>(result));
    return {result};
  };
  switch (bits_of(yes.type())) {
    case 8:
      return choose_as(uint8_t{});
    case 16:
      return choose_as(uint16_t{});
    case 32:
      return choose_as(uint32_t{});
    case 64:
      return choose_as(std::array<uint32_t, 2>{});
    case 128:
      return choose_as(std::array<uint64_t, 2>{});
    default:
      fail(call.node, "{} is not a type that it takes", name_of(yes.type()));
  }
}

}  // namespace

std::vector<OpDef> logic_kernels() {
  return {
      {"And", run_connective<std::bit_and<>>},
      {"Equal", run_equal},
      {"Greater", run_ordering<std::less<>, true>},
      {"GreaterOrEqual", run_ordering<std::less_equal<>, true>},
      {"Less", run_ordering<std::less<>, false>},
      {"LessOrEqual", run_ordering<std::less_equal<>, false>},
      {"Or", run_connective<std::bit_or<>>},
      {"Where", run_where},
      {"Xor", run_connective<std::bit_xor<>>},
  };
}

}  // namespace onnx_rewrite::ops::numeric
