#pragma once

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <filesystem>
#include <optional>

#include "pipeline/check.h"
#include "io/files_read.h"
#include "io/model_file.h"
#include "io/output_file.h"
#include "ir/attribute.h"
#include "ir/error.h"

// What the commands share in declaring and checking their flags.

namespace onnx_rewrite::app {

/// One value for each mention, so that the flag never swallows the paths.
inline CLI::Option* add_list(CLI::App& command, const char* flag, Strings& values,
                             const char* syntax, const char* help) {
  return command.add_option(flag, values, help)->option_text(syntax)->allow_extra_args(false);
}

inline void add_target(CLI::App& command, std::string& target, std::string_view purpose) {
  command
      .add_option("--target", target,
                  fmt::format("{}: {}", purpose, fmt::join(target_names(), ", ")))
      ->type_name("NAME|FILE");
}

/// For the commands that only look at a model.
inline void add_assumed_shapes(CLI::App& command, Strings& input_shapes, Strings& dims) {
  add_list(command, "--input-shape", input_shapes, "NAME:1,3,H,W",
           "Take an input to have this shape");
  add_list(command, "--dim", dims, "NAME=SIZE", "Fix every input axis of this name");
}

template <typename Options>
void add_seed_and_tolerances(CLI::App& command, Options& options) {
  command.add_option("--seed", options.seed, "Seed of the test inputs")->type_name("N");
  command.add_option("--rtol", options.rtol, "Relative tolerance for floats")->type_name("X");
  command.add_option("--atol", options.atol, "Absolute tolerance for floats")->type_name("X");
}

inline void add_threads(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "Default: the cores available")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
}

template <typename Map, typename Parse>
void parse_each(std::string_view flag, const Strings& arguments, Parse parse, Map& into) {
  for (const std::string& argument : arguments) {
    auto [name, value] = parse(flag, argument);
    if (!into.emplace(name, std::move(value)).second) {
      fail(R"({} is given twice for "{}")", flag, name);
    }
  }
}

inline void expect_tolerance(std::string_view flag, std::optional<double> value) {
  if (value && (!std::isfinite(*value) || *value < 0)) {
    fail("{} {}: expected a number of at least 0", flag, *value);
  }
}

/// Whether both lead to one file, which need not exist yet.
inline bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  const auto resolved = [](const std::filesystem::path& given) {
    std::error_code error;
    const auto canonical = std::filesystem::weakly_canonical(absolute(given), error);
    return error ? given : canonical;
  };
  return !a.empty() && !b.empty() && resolved(a) == resolved(b);
}

/// Throws Error if a report can't be written to `path`, or would replace one of `files`, of the
/// models that are read, of their weights, or of the files that are `written`.
inline void expect_place_for(std::string_view flag, const std::string& path, io::FilesRead files,
                             const Strings& models, const Strings& written = {}) {
  for (const Strings* group : {&models, &written}) {
    for (const std::string& other : *group) {
      if (is_same_file(path, other))
        fail("{} {}: the report would overwrite the model", flag, path);
    }
  }
  io::check_writable(path);
  // Only a model itself says where its weights are. A file that does not exist holds none.
  if (!std::filesystem::exists(path)) return;
  for (const std::string& model : models) files.add_model(model, io::load_model(model).data_files);
  files.expect_spared_by(path);
  files.expect_spared_by(std::filesystem::canonical(path));
}

}  // namespace onnx_rewrite::app
