#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Not for direct use. Only C types cross into the library, which has a C++ runtime of its own, so
// any compiler and standard library can use this header.
extern "C" {
struct OnnxRewriteField {
  const char* key;
  const char* value;
  std::size_t size;
};

__attribute__((visibility("default"))) void onnx_rewrite_call(
    const OnnxRewriteField* request, std::size_t count,
    void (*reply)(void* context, OnnxRewriteField field), void* context);
}

// NOLINTNEXTLINE(modernize-concat-nested-namespaces): that would need C++20.
namespace onnx_rewrite {
inline namespace v1 {

/// Each is the command's flag of that name.
struct Options {
  /// The text of rule files. Messages call them rules[0], rules[1] and so on.
  std::vector<std::string> rules = {};
  std::vector<std::string> passes = {};
  std::vector<std::string> skip = {};
  /// Sizes for the inputs' axes of these names.
  std::map<std::string, std::int64_t> dims = {};
  /// The name of a built-in target, or a file; empty for none.
  std::string target = {};
  bool strict = false;
  /// Zero for the cores that the process may use.
  int threads = 0;
};

struct Result {
  std::size_t nodes_before = 0;
  std::size_t nodes_after = 0;
  /// How often each pass or rule fired.
  std::map<std::string, std::size_t> rewrites = {};
  /// False if the model is only partly verified.
  bool verified = false;
  /// The whole report, as --json writes it.
  std::string json = {};
};

/// Bad input, or a result that fails verification or misses the target. Nothing was written.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Repairs, simplifies, verifies and saves a model; `input` may be `output`. Throws Failure.
inline Result rewrite_model(const std::filesystem::path& input, const std::filesystem::path& output,
                            const Options& options = {}) {
  using Fields = std::vector<std::pair<std::string, std::string>>;
  Fields fields = {{"input", input.string()},
                   {"output", output.string()},
                   {"target", options.target},
                   {"threads", std::to_string(options.threads)}};
  if (options.strict) fields.emplace_back("strict", "");
  for (const std::string& text : options.rules) fields.emplace_back("rules", text);
  for (const std::string& name : options.passes) fields.emplace_back("pass", name);
  for (const std::string& name : options.skip) fields.emplace_back("skip", name);
  for (const auto& [name, size] : options.dims) {
    fields.emplace_back("dim", std::to_string(size) + ' ' + name);
  }

  std::vector<OnnxRewriteField> request;
  for (const auto& [key, value] : fields) {
    request.push_back({key.c_str(), value.data(), value.size()});
  }
  Fields replies;
  const auto collect = [](void* into, OnnxRewriteField field) noexcept {
    static_cast<Fields*>(into)->emplace_back(field.key, std::string_view(field.value, field.size));
  };
  onnx_rewrite_call(request.data(), request.size(), collect, &replies);

  Result result;
  for (const auto& [key, value] : replies) {
    if (key == "failure") throw Failure(value);
    if (key == "nodes_before") result.nodes_before = std::stoull(value);
    if (key == "nodes_after") result.nodes_after = std::stoull(value);
    if (key == "rewrite") result.rewrites[value.substr(value.find(' ') + 1)] = std::stoull(value);
    if (key == "verified") result.verified = true;
    if (key == "json") result.json = value;
  }
  return result;
}

}  // namespace v1
}  // namespace onnx_rewrite
