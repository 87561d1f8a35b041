#pragma once

#include <filesystem>

namespace onnx_rewrite {

/// While it lives, no other run renames a model with its data in the folder of `file`. The folder
/// itself is locked, so no lock file can be left behind. Does nothing where that is not possible.
class FolderLock {
 public:
  /// Throws Error if the folder stays locked for a minute.
  explicit FolderLock(const std::filesystem::path& file);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  explicit FolderLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace onnx_rewrite
