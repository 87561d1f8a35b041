#include "io/external_data.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "io/context.h"
#include "io/file_error.h"
#include "io/mix_ups.h"

namespace onnx_rewrite::io {
namespace {

namespace fs = std::filesystem;

// Some models have a file for each tensor, which is more than a process may keep open.
constexpr size_t kMaxOpenFiles = 64;

/// The path with its folder resolved. A link in last place stays, as saving would replace it.
fs::path directory_entry_of(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path).parent_path(), ignored) / path.filename();
}

/// Records that a model reads a data file, for as long as any of its tensors does.
class Dependency {
 public:
  Dependency(fs::path model, const fs::path& data)
      : file(data), model_(std::move(model)), data_(directory_entry_of(data)) {
    const std::scoped_lock lock(registry().mutex);
    position_ = registry().all.insert(registry().all.end(), this);
  }
  Dependency(const Dependency&) = delete;
  Dependency& operator=(const Dependency&) = delete;
  ~Dependency() {
    const std::scoped_lock lock(registry().mutex);
    registry().all.erase(position_);
  }

  static std::optional<fs::path> find(const fs::path& data, const fs::path& except) {
    const std::scoped_lock lock(registry().mutex);
    for (const Dependency* entry : registry().all) {
      if (entry->data_ == data && entry->model_ != except) return entry->model_;
    }
    return std::nullopt;
  }

  InputFile file;

 private:
  struct Registry {
    std::mutex mutex;
    std::list<const Dependency*> all;
  };
  static Registry& registry() {
    static Registry instance;
    return instance;
  }

  fs::path model_;
  fs::path data_;
  std::list<const Dependency*>::iterator position_;
};

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

void refuse_lfs_pointer(const InputFile& file) {
  std::string start(std::min<uint64_t>(file.size(), kLfsPointerStart.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == kLfsPointerStart) fail_as_lfs_pointer();
}

}  // namespace

ExternalData::ExternalData(const fs::path& model) : model_(directory_entry_of(model)) {}

fs::path ExternalData::resolve(const std::string& location) const {
  if (location.empty() || location.find('\0') != std::string::npos) fail("it is not a file name");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") fail("it leaves the model's folder");

  fs::path path = model_.parent_path() / relative;
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  if (error) {
    FileError missing(path, error.value(), "cannot be read: " + error.message());
    missing.notes.push_back(fmt::format("the model's weights belong in {}", path.string()));
    throw FileError(std::move(missing));
  }
  // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
  const fs::path linked_model = fs::canonical(model_, error);
  if (!lies_in(target, model_.parent_path()) &&
      (error || !lies_in(target, linked_model.parent_path()))) {
    fail("it is a link that leaves the model's folder");
  }
  return path;
}

FileSlice ExternalData::find(const std::string& location, uint64_t offset,
                             std::optional<uint64_t> length) {
  const auto where = [&] { return fmt::format("external data \"{}\"", location); };
  return with_context(where, [&] {
    std::shared_ptr<const InputFile>& file = files_[location];
    if (!file) {
      const auto dependency = std::make_shared<Dependency>(model_, resolve(location));
      refuse_lfs_pointer(dependency->file);
      if (files_.size() > kMaxOpenFiles) dependency->file.release_descriptor();
      file = {dependency, &dependency->file};
    }
    if (offset > file->size() || length.value_or(0) > file->size() - offset) {
      fail("the file is too short: it has {} bytes, but {} are needed from offset {}", file->size(),
           length.value_or(0), offset);
    }
    return FileSlice{file, offset, length.value_or(file->size() - offset)};
  });
}

uint64_t ExternalData::total_bytes() const {
  uint64_t total = 0;
  for (const auto& [location, file] : files_) total += file->size();
  return total;
}

std::optional<fs::path> other_model_using(const fs::path& data, const fs::path& except) {
  return Dependency::find(directory_entry_of(data), directory_entry_of(except));
}

}  // namespace onnx_rewrite::io
