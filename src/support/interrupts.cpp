#include "support/interrupts.h"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "support/error.h"

namespace onnx_rewrite {
namespace {

// Blocking them would not do: another thread would take the signal and end the process.
constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};

std::atomic<int> waiting_signal = 0;
std::mutex handlers_mutex;
int holders = 0;
std::array<struct sigaction, kSignals.size()> previous_handlers;

void record(int signal) {
  if (signal != SIGXFSZ) waiting_signal = signal;
}

}  // namespace

DeferredInterrupts::DeferredInterrupts() {
  const std::scoped_lock lock(handlers_mutex);
  if (holders++ > 0) return;
  struct sigaction recording = {};
  recording.sa_handler = record;
  recording.sa_flags = SA_RESTART;
  for (size_t index = 0; index < kSignals.size(); ++index) {
    ::sigaction(kSignals[index], nullptr, &previous_handlers[index]);
    if (previous_handlers[index].sa_handler == SIG_IGN) continue;
    ::sigaction(kSignals[index], &recording, nullptr);
  }
}

DeferredInterrupts::~DeferredInterrupts() {
  const std::scoped_lock lock(handlers_mutex);
  if (--holders > 0) return;
  for (size_t index = 0; index < kSignals.size(); ++index) {
    ::sigaction(kSignals[index], &previous_handlers[index], nullptr);
  }
  if (const int signal = waiting_signal.exchange(0)) std::raise(signal);
}

void DeferredInterrupts::check() {
  if (waiting_signal != 0) fail("interrupted");
}

}  // namespace onnx_rewrite
