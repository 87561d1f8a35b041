#pragma once

#include <cstdint>
#include <functional>

namespace onnx_rewrite {

/// For the work of the calling thread. Zero, the default, means the cores that the process may use.
void set_thread_count(int threads);
int thread_count();

/// A grain for items that each cost about as much as `cost` additions.
constexpr int64_t grain_for(int64_t cost) {
  constexpr int64_t kCostOfTask = int64_t{1} << 15;
  return cost >= kCostOfTask ? 1 : kCostOfTask / (cost > 1 ? cost : 1);
}

namespace detail {
void run_ranges(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);
}  // namespace detail

/// Calls `body(begin, end)` on [0, grain), [grain, 2 * grain) and so on up to `count`, in any
/// order. The ranges never depend on the number of threads. An exception reaches the caller.
template <typename Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  detail::run_ranges(count, grain, std::cref(body));
}

}  // namespace onnx_rewrite
