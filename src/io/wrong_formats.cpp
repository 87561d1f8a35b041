#include "io/wrong_formats.h"

#include <array>

#include "support/error.h"

namespace onnx_rewrite::io {
namespace {

using namespace std::string_view_literals;

struct Format {
  size_t offset;
  std::string_view magic;
  /// Text that must also occur near the start.
  std::string_view marker;
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view kExportFromTorch = "load it in PyTorch and call torch.onnx.export";
constexpr std::string_view kExport = "export it to ONNX from the framework that made it";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kDownloadAgain = "the download may have returned a page about the file";

constexpr auto kFormats = std::to_array<Format>({
    {0, "PK\x03\x04", ".pkl", "a PyTorch checkpoint", kExportFromTorch},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "", "a PyTorch checkpoint", kExportFromTorch},
    {0, "PK\x03\x04", "", "a zip archive, perhaps a PyTorch checkpoint", kUnpack},
    {0, "\x80\x02", "", "a Python pickle, perhaps a PyTorch checkpoint", kExport},
    {0, "\x80\x03", "", "a Python pickle, perhaps a PyTorch checkpoint", kExport},
    {0, "\x80\x04", "", "a Python pickle, perhaps a PyTorch checkpoint", kExport},
    {0, "\x80\x05", "", "a Python pickle, perhaps a PyTorch checkpoint", kExport},
    {4, "ORTM", "", "in ONNX Runtime's .ort format", "use the .onnx file that it was made from"},
    {4, "TFL3", "", "a TensorFlow Lite model", "convert it with tf2onnx"},
    {0, "GGUF", "", "a GGUF file", kExport},
    {0, "\x89HDF", "", "an HDF5 file", kExport},
    {5, "\0\0\0{\""sv, "", "a safetensors file", kExport},
    {0, "\x93NUMPY", "", "a NumPy array", "give the model first, and arrays as test inputs"},
    {0, "\x1f\x8b", "", "a gzip archive", kUnpack},
    {0, "", "<html", "a web page", kDownloadAgain},
    {0, "", "<!DOCTYPE html", "a web page", kDownloadAgain},
});

}  // namespace

void fail_as_lfs_pointer() {
  fail_with_note("it is a Git LFS pointer, not the file itself", "fetch it with `git lfs pull`");
}

void refuse_known_format(std::string_view contents) {
  const std::string_view start = contents.substr(0, 512);
  if (start.starts_with(kLfsPointerStart)) fail_as_lfs_pointer();
  for (const Format& format : kFormats) {
    if (start.size() >= format.offset && start.substr(format.offset).starts_with(format.magic) &&
        start.find(format.marker) != std::string_view::npos) {
      fail_with_note(fmt::format("it is {}, not an ONNX model", format.name),
                     std::string(format.advice));
    }
  }
}

}  // namespace onnx_rewrite::io
