#include "io/source.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "io/input_file.h"
#include "support/error.h"

namespace onnx_rewrite::io {
namespace {

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
  return true;
}

}  // namespace

// An anonymous file, so that its weights are deferred and mapped like those of any other.
Source::Source(std::filesystem::path name, std::span<const std::string_view> pieces)
    : path(std::move(name)) {
  const int descriptor = ::memfd_create("onnx-rewrite", MFD_CLOEXEC);
  bool is_whole = descriptor >= 0;
  for (const std::string_view piece : pieces) is_whole = is_whole && write_all(descriptor, piece);
  if (!is_whole) {
    const int code = errno;
    if (descriptor >= 0) ::close(descriptor);
    throw FileError(path, code, path.string() + ": cannot be held in memory");
  }
  memory = std::make_shared<InputFile>(path, descriptor);
}

}  // namespace onnx_rewrite::io
