#include "options/test_data.h"

#include <algorithm>

#include "io/npz_file.h"
#include "io/tensor_file.h"
#include "ir/error.h"
#include "target/target.h"

namespace onnx_rewrite {
namespace {

namespace fs = std::filesystem;
using Arrays = std::map<std::string, Tensor>;

Tensor tensor_of(const InputData& input) {
  const auto* file = std::get_if<fs::path>(&input);
  const Datum datum = file != nullptr ? io::load_datum(*file) : std::get<Datum>(input);
  if (!std::holds_alternative<Tensor>(datum)) {
    fail("{} holds no tensor", file != nullptr ? file->string() : "a test input");
  }
  return std::get<Tensor>(datum);
}

/// The input that an array's name stands for; empty if there is none.
std::string input_for(const Model& model, const std::string& key) {
  size_t position = 0;
  std::string by_position;
  for (const Value* input : model.graph->inputs()) {
    if (input->name == key) return key;
    // That is what NumPy calls arrays that were saved without a name.
    if (!input->data && key == fmt::format("arr_{}", position++)) by_position = input->name;
  }
  return by_position;
}

/// A file is one sample, or several if its arrays are named SAMPLE/INPUT.
std::vector<Arrays> samples_in(const Model& model, const Arrays& arrays) {
  if (arrays.empty()) fail("it holds no arrays");
  std::map<std::string, Arrays> by_label;
  for (const auto& [key, tensor] : arrays) {
    const size_t slash = key.find('/');
    if (const std::string input = input_for(model, key); !input.empty()) {
      by_label[""].emplace(input, tensor);
    } else if (slash != std::string::npos && !input_for(model, key.substr(slash + 1)).empty()) {
      by_label[key.substr(0, slash)].emplace(input_for(model, key.substr(slash + 1)), tensor);
    } else {
      by_label[""].emplace(key, tensor);
    }
  }
  // Beside labelled arrays, the others serve every sample.
  const Arrays common = by_label[""];
  if (by_label.size() > 1) by_label.erase("");
  std::vector<Arrays> samples;
  for (auto& [label, sample] : by_label) {
    sample.insert(common.begin(), common.end());
    samples.push_back(std::move(sample));
  }
  return samples;
}

/// The .npz files in a folder, sorted; any other path is one such file.
std::vector<fs::path> sample_files(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    // macOS leaves a hidden "._" file beside each one that it copies.
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (entry.path().extension() == ".npz" && !is_hidden) files.push_back(entry.path());
  }
  if (error) fail("{}: {}", path.string(), error.message());
  if (files.empty()) fail("{}: this folder has no .npz file", path.string());
  std::ranges::sort(files);
  return files;
}

void expect_whole(const Model& model, const verify::GivenInputs& sample,
                  const verify::GivenInputs& common) {
  for (const Value* input : model.graph->inputs()) {
    if (!input->data && !sample.data.contains(input->name) && !common.data.contains(input->name)) {
      fail(R"(there is no data for input "{}", and none may be generated)", input->name);
    }
  }
}

}  // namespace

verify::Options verify_options(const Model& model, const Options& options) {
  verify::Options how = {.seed = options.seed,
                         .tolerance = {options.rtol, options.atol},
                         .given = {options.test_shapes},
                         .only_given = options.only_test_data,
                         .free_running = options.verify == VerifyLevel::Full,
                         .progress = options.progress};
  for (const auto& [name, input] : options.test_inputs) how.given.data[name] = tensor_of(input);
  how.given = verify::checked(model, how.given);
  for (const auto& [name, ends] : options.test_ranges) how.ranges[name] = {ends.first, ends.second};
  how.ranges = verify::checked_ranges(model, how.ranges);

  const auto add = [&](const Arrays& arrays) {
    how.samples.push_back(verify::checked(model, {.data = arrays}));
    if (how.only_given) expect_whole(model, how.samples.back(), how.given);
  };
  for (const Sample& source : options.test_data) {
    if (const auto* arrays = std::get_if<Arrays>(&source)) {
      add(*arrays);
      continue;
    }
    for (const fs::path& file : sample_files(std::get<fs::path>(source))) {
      const Arrays arrays = io::load_npz(file);
      in_file(file, [&] { std::ranges::for_each(samples_in(model, arrays), add); });
    }
  }
  if (how.only_given && how.samples.empty()) {
    if (how.given.data.empty()) fail("only test data is to be used, but none is given");
    expect_whole(model, {}, how.given);
  }
  return how;
}

io::FilesRead files_read_for(const Options& options) {
  io::FilesRead files;
  for (const auto& [name, data] : options.test_inputs) {
    if (const auto* file = std::get_if<fs::path>(&data)) files.add(*file, "a test input");
  }
  for (const Sample& sample : options.test_data) {
    const auto* path = std::get_if<fs::path>(&sample);
    if (path == nullptr) continue;
    for (const fs::path& file : sample_files(*path)) files.add(file, "test data");
  }
  for (const auto& [name, value] : options.input_values) {
    const auto* text = std::get_if<std::string>(&value);
    if (text != nullptr && names_tensor_file(*text)) files.add(*text, "an input's value");
  }
  for (const fs::path& file : options.rules) files.add(file, "rules");
  if (std::ranges::count(target::builtin_target_names(), options.target) == 0) {
    files.add(options.target, "the target");
  }
  return files;
}

}  // namespace onnx_rewrite
