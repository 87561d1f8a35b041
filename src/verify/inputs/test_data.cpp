#include "verify/inputs/test_data.h"

#include <algorithm>

#include "support/context.h"
#include "io/npz_file.h"
#include "io/tensor_file.h"
#include "ir/error.h"

namespace onnx_rewrite {
namespace {

namespace fs = std::filesystem;
using Arrays = std::map<std::string, Tensor>;

Tensor tensor_of(const InputData& input) {
  if (const auto* tensor = std::get_if<Tensor>(&input)) return *tensor;
  const auto& file = std::get<fs::path>(input);
  const Datum datum = io::load_datum(file);
  if (!std::holds_alternative<Tensor>(datum)) fail("{} holds no tensor", file.string());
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

void expect_whole(const Model& model, const verify::GivenInputs& sample,
                  const verify::GivenInputs& common) {
  for (const Value* input : model.graph->inputs()) {
    if (!input->data && !sample.data.contains(input->name) && !common.data.contains(input->name)) {
      fail(R"(there is no data for input "{}", and none may be generated)", input->name);
    }
  }
}

}  // namespace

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

void load_test_data(const Model& model, const TestData& data, verify::Options& options) {
  verify::GivenInputs given = {data.shapes};
  for (const auto& [name, input] : data.inputs) given.data[name] = tensor_of(input);
  options.given = verify::checked(model, given);
  for (const auto& [name, ends] : data.ranges) options.ranges[name] = {ends.first, ends.second};
  options.ranges = verify::checked_ranges(model, options.ranges);
  options.only_given = data.is_all;

  const auto add = [&](const Arrays& arrays) {
    options.samples.push_back(verify::checked(model, {.data = arrays}));
    if (data.is_all) expect_whole(model, options.samples.back(), options.given);
  };
  for (const SampleData& source : data.samples) {
    if (const auto* arrays = std::get_if<Arrays>(&source)) {
      add(*arrays);
      continue;
    }
    for (const fs::path& file : sample_files(std::get<fs::path>(source))) {
      const Arrays arrays = io::load_npz(file);
      in_file(file, [&] { std::ranges::for_each(samples_in(model, arrays), add); });
    }
  }
  if (!data.is_all || !options.samples.empty()) return;
  if (options.given.data.empty()) fail("only test data is to be used, but none is given");
  expect_whole(model, {}, options.given);
}

}  // namespace onnx_rewrite
