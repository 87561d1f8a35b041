#include "io/input_file.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <system_error>

#include "ir/error.h"

namespace onnx_rewrite::io {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

// Below this size, copying is cheaper than mapping and unmapping.
constexpr uint64_t kMinMappedBytes = uint64_t{64} << 10;
constexpr uint64_t kReleaseBytes = uint64_t{4} << 20;

// Without O_NONBLOCK, opening a pipe would wait for its writer.
constexpr int kOpenFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;

int open_to_read(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), kOpenFlags);
  if (descriptor >= 0) return descriptor;
  const int code = errno;
  throw FileError(path, code, "cannot be read: " + last_system_error());
}

class SliceSource final : public TensorSource {
 public:
  SliceSource(FileSlice slice, size_t alignment)
      : slice_(std::move(slice)), alignment_(alignment) {}

  Bytes load() const override {
    if (slice_.size >= kMinMappedBytes && slice_.offset % alignment_ == 0) {
      return slice_.file->map(slice_.offset, slice_.size);
    }
    Bytes bytes(static_cast<std::byte*>(::operator new(slice_.size)),
                [](std::byte* buffer) { ::operator delete(buffer); });
    read(0, {bytes.get(), slice_.size});
    return bytes;
  }

  void read(size_t offset, std::span<std::byte> into) const override {
    slice_.file->read(slice_.offset + offset, into);
  }

  bool reads_parts() const override { return true; }

 private:
  FileSlice slice_;
  size_t alignment_;
};

}  // namespace

/// The file's own descriptor, or one that is open for a single access.
class InputFile::Access {
 public:
  explicit Access(const InputFile& file) : descriptor_(file.descriptor_) {
    if (descriptor_ >= 0) return;
    if (!file.is_at(file.path_)) fail("{} was replaced while in use", file.path_.string());
    descriptor_ = reopened_.emplace(file.path_).descriptor_;
  }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
  std::optional<InputFile> reopened_;
};

InputFile::InputFile(const std::filesystem::path& path) : InputFile(path, open_to_read(path)) {}

InputFile::InputFile(std::filesystem::path path, int descriptor)
    : path_(std::move(path)), descriptor_(descriptor) {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    release_descriptor();
    if (S_ISDIR(status.st_mode)) throw FileError(path_, EISDIR, "it is a directory, not a file");
    fail("it is not a regular file");
  }
  size_ = static_cast<uint64_t>(status.st_size);
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

InputFile::~InputFile() {
  release_descriptor();
}

void InputFile::release_descriptor() {
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = -1;
}

bool InputFile::is_at(const std::filesystem::path& path) const {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

void InputFile::read(uint64_t offset, std::span<std::byte> into) const {
  const Access access(*this);
  while (!into.empty()) {
    const ssize_t count =
        ::pread(access.descriptor(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read {}: {}", path_.string(), last_system_error());
    if (count == 0) fail("{} was cut short while in use", path_.string());
    offset += static_cast<uint64_t>(count);
    into = into.subspan(static_cast<size_t>(count));
  }
}

Bytes InputFile::map(uint64_t offset, size_t size) const {
  const Access access(*this);
  const size_t lead = offset % static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
  const size_t length = lead + size;
  void* start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, access.descriptor(),
                       static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) fail("cannot map {}: {}", path_.string(), last_system_error());
  return {static_cast<std::byte*>(start) + lead,
          [start, length](std::byte* /*bytes*/) { ::munmap(start, length); }};
}

void expect_byte_count(DataType type, const Ints& sizes, uint64_t bytes) {
  const size_t needed = byte_count(type, element_count(sizes));
  if (bytes != needed) {
    fail("{}[{}] needs {} bytes of data, but has {}", name_of(type), fmt::join(sizes, ","), needed,
         bytes);
  }
}

Tensor tensor_in_file(DataType type, Ints sizes, FileSlice slice) {
  expect_byte_count(type, sizes, slice.size);
  auto source = std::make_shared<SliceSource>(std::move(slice), byte_count(type, 1));
  return Tensor::deferred(type, std::move(sizes), std::move(source));
}

MappedFile::MappedFile(const Source& source)
    : file_(source.memory ? source.memory : std::make_shared<InputFile>(source.path)) {
  if (file_->size() == 0) fail("the file is empty");
  bytes_ = file_->map(0, file_->size());
}

std::string_view MappedFile::contents() const {
  return {reinterpret_cast<const char*>(bytes_.get()), file_->size()};
}

FileSlice MappedFile::slice_of(std::string_view part) const {
  const auto offset = static_cast<uint64_t>(part.data() - contents().data());
  // Reading a tensor's header may map megabytes around it, so the pages behind are given back as
  // the parser moves on. They return if anything reads them again.
  const uint64_t passed = (offset + part.size()) / kReleaseBytes * kReleaseBytes;
  if (passed > offset) ::madvise(bytes_.get(), passed, MADV_DONTNEED);
  return {file_, offset, part.size()};
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

}  // namespace onnx_rewrite::io
