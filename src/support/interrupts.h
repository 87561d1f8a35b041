#pragma once

namespace onnx_rewrite {

/// While one of these lives, SIGINT, SIGTERM, SIGHUP and SIGQUIT wait, so that temporary files can
/// be removed first. The signal is raised again when the last one goes. Exceeding the limit on file
/// size becomes an ordinary write error.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts();

  /// Throws Error if a signal is waiting.
  static void check();
};

}  // namespace onnx_rewrite
