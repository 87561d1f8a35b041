#include "io/npz_file.h"

#include <miniz.h>

#include <memory>

#include "io/input_file.h"
#include "io/npy_format.h"
#include "ir/error.h"

namespace onnx_rewrite::io {
namespace {

constexpr std::string_view kSuffix = ".npy";

Tensor read_array(mz_zip_archive& archive, mz_uint index) {
  size_t size = 0;
  const std::unique_ptr<void, decltype(&mz_free)> contents(
      mz_zip_reader_extract_to_heap(&archive, index, &size, 0), mz_free);
  if (!contents) fail("{}", mz_zip_get_error_string(mz_zip_get_last_error(&archive)));
  return parse_npy({static_cast<const char*>(contents.get()), size});
}

std::map<std::string, Tensor> parse_npz(std::string_view contents) {
  if (contents.starts_with(kNpyMagic)) fail("it is a .npy file of one array, not an .npz");
  mz_zip_archive archive = {};
  if (mz_zip_reader_init_mem(&archive, contents.data(), contents.size(), 0) == MZ_FALSE) {
    fail("it is not a NumPy .npz file, or it is damaged");
  }
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> open(&archive,
                                                                           mz_zip_reader_end);
  std::map<std::string, Tensor> arrays;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&archive); ++index) {
    std::string name(mz_zip_reader_get_filename(&archive, index, nullptr, 0), '\0');
    mz_zip_reader_get_filename(&archive, index, name.data(), static_cast<mz_uint>(name.size()));
    name.resize(std::char_traits<char>::length(name.c_str()));
    if (!name.ends_with(kSuffix)) fail(R"(its member "{}" is no array)", name);
    name.resize(name.size() - kSuffix.size());
    try {
      arrays[name] = read_array(archive, index);
    } catch (const Error& error) {
      fail(R"(array "{}": {})", name, error.what());
    }
  }
  return arrays;
}

}  // namespace

std::map<std::string, Tensor> load_npz(const std::filesystem::path& path) {
  return in_file(path, [&] { return parse_npz(MappedFile(path).contents()); });
}

}  // namespace onnx_rewrite::io
