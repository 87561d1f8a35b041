#pragma once

#include <filesystem>

#include "support/interrupts.h"

namespace onnx_rewrite {

/// A new folder under TMPDIR that only its owner can enter. It is removed with all that it holds,
/// even after an interrupt.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// It is absolute.
  const std::filesystem::path& path() const { return path_; }

 private:
  DeferredInterrupts interrupts_;
  std::filesystem::path path_;
};

}  // namespace onnx_rewrite
