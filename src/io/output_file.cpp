#include "io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <utility>

#include "ir/error.h"

namespace onnx_rewrite::io {
namespace {

namespace fs = std::filesystem;

// Bounds the wait between an interrupt and its effect.
constexpr size_t kMaxWriteBytes = size_t{16} << 20;

/// `cause` takes the place of the system's words for `code`.
[[noreturn]] void fail_to_write(const fs::path& path, int code, std::string cause = {}) {
  if (cause.empty()) cause = std::generic_category().message(code);
  throw FileError(path, code, fmt::format("{}: cannot be written: {}", path.string(), cause));
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return folder_of(path) / fmt::format("onnx-rewrite-{:08x}{:08x}.tmp", random(), random());
}

/// A file that did not exist before. Errors name the destination, which is what the user knows.
class NewFile {
 public:
  NewFile(const fs::path& path, fs::path destination)
      : destination_(std::move(destination)),
        descriptor_(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail_to_write(destination_, errno);
    struct stat old = {};
    if (::stat(destination_.c_str(), &old) == 0) ::fchmod(descriptor_, old.st_mode & 0777);
  }
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  /// Only a hint, which makes writing faster; a lack of space shows when the bytes come. A file
  /// that replaces another gets none, or ext4 would not start to flush it before the renaming.
  void reserve([[maybe_unused]] uint64_t size) const {
#ifdef __linux__
    if (::access(destination_.c_str(), F_OK) == 0) return;
    ::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
#endif
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      DeferredInterrupts::check();
      const std::string_view part = bytes.substr(0, kMaxWriteBytes);
      const ssize_t count = ::write(descriptor_, part.data(), part.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail_to_write(destination_, errno);
      bytes.remove_prefix(static_cast<size_t>(count));
    }
  }

  /// A network file system may report a full disk only now.
  void close() {
    if (::close(std::exchange(descriptor_, -1)) != 0) {
      fail_to_write(destination_, errno);
    }
  }

 private:
  fs::path destination_;
  int descriptor_;
};

}  // namespace

void check_writable(const fs::path& path) {
  if (path.empty()) fail("the output's name is empty");
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) fail_to_write(path, EISDIR, "it is a directory");
  if (fs::exists(status)) {
    // Renaming would replace the device itself, or a link such as /dev/stdout.
    if (!fs::is_regular_file(status) || fs::canonical(folder_of(path), error) == "/dev") {
      fail_to_write(path, EINVAL, "it is not a regular file");
    }
    if (::access(path.c_str(), W_OK) != 0) fail_to_write(path, errno);
  } else if (error != std::errc::no_such_file_or_directory) {
    fail_to_write(path, error.value());
  }
  if (::access(folder_of(path).c_str(), W_OK | X_OK) != 0) {
    fail_to_write(path, errno, errno == ENOENT ? "its folder does not exist" : "");
  }
}

void write_file(const fs::path& path, const Rope& contents) {
  StagedFile(path, contents).commit();
}

void write_file(const fs::path& path, std::string_view contents) {
  write_file(path, Rope(std::string(contents)));
}

StagedFile::StagedFile(fs::path destination)
    : destination_(std::move(destination)), temporary_(temporary_beside(destination_)) {
  check_writable(destination_);
}

// Both of these delegate, so that the destructor runs if they throw.
StagedFile::StagedFile(fs::path destination, const Rope& contents, Digests* digests)
    : StagedFile(std::move(destination)) {
  NewFile file(temporary_, destination_);
  file.reserve(contents.size());
  contents.stream([&](std::string_view bytes) { file.write(bytes); }, digests);
  file.close();
}

StagedFile::StagedFile(fs::path destination, const StagedFile& original)
    : StagedFile(std::move(destination)) {
  std::error_code error;
  fs::create_hard_link(original.temporary_, temporary_, error);
  if (error) fs::copy_file(original.temporary_, temporary_, error);
  if (error) fail_to_write(destination_, error.value());
}

StagedFile::~StagedFile() {
  if (!kept_) ::unlink(temporary_.c_str());
}

void StagedFile::commit() {
  if (::rename(temporary_.c_str(), destination_.c_str()) != 0) {
    fail_to_write(destination_, errno);
  }
}

}  // namespace onnx_rewrite::io
