#pragma once

#include <filesystem>
#include <string_view>

#include "io/rope.h"
#include "support/interrupts.h"

namespace onnx_rewrite::io {

/// Throws Error, naming the file, if it plainly can't be written. For failing before long work.
void check_writable(const std::filesystem::path& path);

/// Replaces `path` only once the new file is complete. Throws Error, naming the file.
void write_file(const std::filesystem::path& path, const Rope& contents);
void write_file(const std::filesystem::path& path, std::string_view contents);

/// A complete file under a temporary name beside its destination, removed unless it is committed.
class StagedFile {
 public:
  /// `digests` gets the hashes of the deferred tensors.
  StagedFile(std::filesystem::path destination, const Rope& contents, Digests* digests = nullptr);
  /// Stages the contents of another staged file, without copying them if the file system allows.
  StagedFile(std::filesystem::path destination, const StagedFile& original);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const std::filesystem::path& temporary_path() const { return temporary_; }
  /// Gives the file its destination's name, in one step.
  void commit();
  /// Sets whether the file stays under its temporary name if it is never committed.
  void keep(bool kept) { kept_ = kept; }

 private:
  explicit StagedFile(std::filesystem::path destination);

  DeferredInterrupts interrupts_;
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  bool kept_ = false;
};

}  // namespace onnx_rewrite::io
