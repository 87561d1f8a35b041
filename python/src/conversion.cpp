#include "python/src/conversion.h"

#include <fmt/ranges.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <cstring>

#include "io/input_file.h"
#include "ir/error.h"

namespace onnx_rewrite::python {
namespace {

constexpr int kMaxThreads = 1024;

using Handles = std::vector<nb::handle>;
using HandlesByName = std::map<std::string, nb::handle>;

std::string_view view_of(nb::handle bytes) {
  const auto held = nb::cast<nb::bytes>(bytes);
  return {held.c_str(), held.size()};
}

Tensor tensor_from(nb::handle fields) {
  const auto type = static_cast<DataType>(nb::cast<int>(fields[0]));
  auto sizes = nb::cast<Ints>(fields[1]);
  const nb::object elements = fields[2];
  if (type == DataType::String) {
    Strings strings;
    for (const nb::handle text : elements) strings.emplace_back(view_of(text));
    return Tensor::of_strings(std::move(sizes), std::move(strings));
  }
  const std::string_view bytes = view_of(elements);
  io::expect_byte_count(type, sizes, bytes.size());
  Tensor tensor = Tensor::uninitialized(type, std::move(sizes));
  std::memcpy(tensor.mutable_bytes().data(), bytes.data(), bytes.size());
  return tensor;
}

Datum datum_from(nb::handle value) {
  if (value.is_none()) return Nothing{};
  if (!nb::isinstance<nb::list>(value)) return tensor_from(value);
  Sequence sequence;
  for (const nb::handle item : value) {
    sequence.items.push_back(tensor_from(item));
    sequence.element = sequence.items.front().type();
    if (sequence.items.back().type() != sequence.element) {
      fail("the tensors of a sequence differ in type");
    }
  }
  return sequence;
}

SampleData sample_from(nb::handle sample) {
  if (!nb::isinstance<nb::dict>(sample)) return path_from(sample);
  std::map<std::string, Tensor> arrays;
  for (const auto& [name, data] : nb::cast<nb::dict>(sample)) {
    if (!nb::isinstance<nb::str>(name)) throw nb::type_error("a sample's keys must be strings");
    arrays[nb::cast<std::string>(name)] = tensor_from(data);
  }
  return arrays;
}

nb::object tensor_to_python(const Tensor& deferred) {
  const Tensor tensor = deferred.load();
  const auto with_elements = [&](nb::handle elements) {
    return nb::make_tuple(static_cast<int>(tensor.type()), tensor.sizes(), elements);
  };
  if (tensor.type() != DataType::String) {
    return with_elements(nb::bytearray(tensor.bytes().data(), tensor.byte_size()));
  }
  nb::list strings;
  for (const std::string& text : tensor.strings()) {
    strings.append(nb::bytes(text.data(), text.size()));
  }
  return with_elements(strings);
}

class Reader {
 public:
  explicit Reader(nb::dict options) : options_(std::move(options)) {}

  /// Returns whether the option is given.
  template <typename T>
  bool read(const char* key, T& into, const char* expected) const {
    const nb::object value = options_.get(key, nb::none());
    if (value.is_none()) return false;
    if (!nb::try_cast(value, into)) reject(key, expected);
    return true;
  }

  void read(const char* key, bool& into) const {
    const nb::object value = options_.get(key, nb::none());
    if (!value.is_none()) into = static_cast<bool>(nb::bool_(value));
  }

  Strings names(const char* key) const {
    Strings names;
    read(key, names, "a list of strings");
    return names;
  }

  std::optional<int64_t> count(const char* key) const {
    int64_t number = 0;
    if (!read(key, number, "an integer")) return std::nullopt;
    if (number < 0) fail("{} is {}: expected a number of at least 0", key, number);
    return number;
  }

  /// The position of the option's value among the words.
  std::optional<size_t> choice(const char* key, const Strings& words) const {
    std::string word;
    if (!read(key, word, "a string")) return std::nullopt;
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) fail("{} is {:?}: expected one of {}", key, word, words);
    return found - words.begin();
  }

  std::string target() const {
    std::filesystem::path given;
    if (!read("target", given, "a name or a path")) return {};
    if (given.empty()) fail("target is empty");
    // A path object is never a name, and pathlib drops the "./" that would say so.
    return nb::isinstance<nb::str>(options_["target"]) ? given : "." / given;
  }

  std::map<std::string, Ints> sizes(const char* key) const {
    std::map<std::string, Ints> sizes;
    read(key, sizes, "a dict from names to lists of sizes");
    for (const auto& [name, shape] : sizes) element_count(shape);
    return sizes;
  }

  template <typename Options>
  void read_input_shapes(Options& options) const {
    constexpr const char* kExpected = "a dict from names to lists of sizes, names and None";
    std::map<std::string, Handles> shapes;
    read("input_shapes", shapes, kExpected);
    for (const auto& [name, axes] : shapes) {
      std::vector<Axis>& shape = options.input_shapes[name];
      for (const nb::handle given : axes) {
        Axis& axis = shape.emplace_back();
        if (!nb::try_cast(given, axis.name) && !nb::try_cast(given, axis.size)) {
          reject("input_shapes", kExpected);
        }
        if (axis.size.value_or(0) < -1) fail("input_shapes: {} is not a size", *axis.size);
      }
    }
    read("dims", options.dims, "a dict from names to sizes");
    for (const auto& [name, size] : options.dims) {
      if (size < 0) fail("dims: {} is not a size", size);
    }
  }

  template <typename Options>
  void read_seed_and_threads(Options& options) const {
    read("seed", options.seed, "an integer of at least 0");
    const int64_t threads = count("threads").value_or(0);
    if (threads > kMaxThreads) fail("threads is {}: expected at most {}", threads, kMaxThreads);
    options.threads = static_cast<int>(threads);
  }

  template <typename Options>
  void read_testing(Options& options) const {
    read_seed_and_threads(options);
    options.test.shapes = sizes("test_shapes");
    HandlesByName inputs;
    read("test_inputs", inputs, "a dict from names to arrays");
    for (const auto& [name, data] : inputs) {
      options.test.inputs[name] =
          nb::isinstance<nb::tuple>(data) ? InputData(tensor_from(data)) : path_from(data);
    }
    read("test_ranges", options.test.ranges, "a dict from names to pairs of numbers");
    Handles samples;
    read("test_data", samples, "paths, or dicts from names to arrays");
    for (const nb::handle sample : samples) options.test.samples.push_back(sample_from(sample));
    read("only_test_data", options.test.is_all);
    options.rtol = tolerance("rtol");
    options.atol = tolerance("atol");
  }

 private:
  [[noreturn]] static void reject(const char* key, const char* expected) {
    throw nb::type_error(fmt::format("{} must be {}", key, expected).c_str());
  }

  std::optional<double> tolerance(const char* key) const {
    double value = 0;
    if (!read(key, value, "a number")) return std::nullopt;
    if (!std::isfinite(value) || value < 0) {
      fail("{} is {}: expected a number of at least 0", key, value);
    }
    return value;
  }

  nb::dict options_;
};

void read_surgery(const Reader& reader, RewriteOptions& options) {
  for (const std::string& text : reader.names("inputs")) {
    options.inputs.push_back(parse_cut_point(text));
  }
  for (const std::string& text : reader.names("outputs")) {
    options.outputs.push_back(parse_cut_point(text));
  }
  options.drop_outputs = reader.names("drop_outputs");
  reader.read("opset", options.opset, "an integer");
  if (const auto dtype = reader.choice("dtype", {"fp16", "fp32"})) {
    options.dtype = *dtype == 0 ? DataType::Float16 : DataType::Float;
  }
  reader.read("convert_io", options.convert_io);
}

void read_output(const Reader& reader, RewriteOptions& options) {
  options.constants_as_nodes = reader.choice("constants", {"initializers", "nodes"}) == 1U;
  if (const auto renaming = reader.choice("rename_identifiers", {"internal", "all"})) {
    options.rename_identifiers = *renaming == 0 ? Renaming::Internal : Renaming::All;
  }
  reader.read("external_data", options.external_data);
  if (const auto bytes = reader.count("external_data_above")) options.external_data_above = *bytes;
  reader.read("add_value_info", options.add_value_info);
}

}  // namespace

std::filesystem::path path_from(nb::handle path) {
  std::filesystem::path result;
  if (!nb::try_cast(path, result)) throw nb::value_error("expected a path without null bytes");
  return result;
}

io::Source source_from(nb::handle source) {
  if (!nb::isinstance<nb::tuple>(source)) return path_from(source);
  const std::filesystem::path name = path_from(source[0]);
  std::vector<std::string_view> pieces;
  for (const nb::handle piece : source[1]) pieces.push_back(view_of(piece));
  const nb::gil_scoped_release release;
  return {name, pieces};
}

RewriteOptions rewrite_options_from(const nb::dict& options) {
  const Reader reader(options);
  RewriteOptions result = {.passes = reader.names("passes"), .skip = reader.names("skip")};
  result.target = reader.target();
  reader.read("rules", result.rule_files, "a list of paths");
  reader.read("exact", result.exact);
  reader.read("inline_functions", result.inline_functions);
  reader.read("dynamic_batch", result.dynamic_batch);
  result.max_fold_growth = reader.count("max_fold_growth");
  if (const auto bytes = reader.count("fold_limit")) {
    result.fold_limit = {*bytes, reader.names("fold_limit_operators")};
  }
  if (const auto wish = reader.choice("initializer_inputs", {"auto", "constant", "overridable"})) {
    result.initializer_inputs = static_cast<io::InitializerInputs>(*wish);
  }
  if (const auto level = reader.choice("verify", {"none", "default", "full"})) {
    result.verify = static_cast<VerifyLevel>(*level);
  }
  reader.read("strict", result.strict);
  reader.read_input_shapes(result);
  reader.read_testing(result);
  read_surgery(reader, result);
  read_output(reader, result);
  return result;
}

DiffOptions diff_options_from(const nb::dict& options) {
  const Reader reader(options);
  DiffOptions result;
  reader.read("normalize", result.normalize);
  reader.read("run", result.run);
  reader.read_testing(result);
  return result;
}

CheckOptions check_options_from(const nb::dict& options) {
  const Reader reader(options);
  CheckOptions result = {.target = reader.target()};
  reader.read_input_shapes(result);
  return result;
}

InspectOptions inspect_options_from(const nb::dict& options) {
  const Reader reader(options);
  InspectOptions result;
  reader.read("graph", result.graph);
  reader.read_input_shapes(result);
  return result;
}

RunOptions run_options_from(const nb::dict& options) {
  const Reader reader(options);
  RunOptions result = {.dump = reader.names("dump")};
  for (const auto& [name, value] : nb::cast<nb::dict>(options["inputs"])) {
    if (!nb::isinstance<nb::str>(name)) throw nb::type_error("the keys of inputs must be strings");
    result.input_data.emplace_back(nb::cast<std::string>(name), datum_from(value));
  }
  for (const auto& sizes : reader.sizes("test_shapes")) result.input_sizes.emplace_back(sizes);
  reader.read("draw_missing", result.draw_missing);
  reader.read_seed_and_threads(result);
  return result;
}

nb::object to_python(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return tensor_to_python(*tensor);
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (sequence == nullptr) return nb::none();
  nb::list items;
  for (const Tensor& item : sequence->items) items.append(tensor_to_python(item));
  return items;
}

nb::object to_python(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

nb::bytes to_python(const io::Rope& rope) {
  auto bytes = nb::steal<nb::bytes>(
      PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(rope.size())));
  if (!bytes.is_valid()) throw nb::python_error();
  char* end = PyBytes_AsString(bytes.ptr());
  {
    const nb::gil_scoped_release release;
    rope.stream([&](std::string_view part) { end = std::ranges::copy(part, end).out; });
  }
  return bytes;
}

}  // namespace onnx_rewrite::python
