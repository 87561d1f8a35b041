#pragma once

#include <CLI/CLI.hpp>

#include "api/input_data.h"
#include "apps/onnx-rewrite/arguments.h"
#include "apps/onnx-rewrite/flags.h"

namespace onnx_rewrite::app {

/// The flags that say what a model is run on.
class TestDataFlags {
 public:
  void define(CLI::App& command) {
    add_list(command, "--test-shape", shapes_, "NAME:1,3,64,64",
             "Also run with an input at this shape; * in NAME is any text");
    add_list(command, "--test-range", ranges_, "NAME:LO,HI", "Generate an input's values there");
    add_list(command, "--test-input", inputs_, "NAME:FILE",
             "Also run with an input from a .npy or .pb file");
    add_list(command, "--test-data", samples_, "PATH",
             "Also run on the samples of an .npz file, or of a folder of them");
    command.add_flag("--only-test-data", is_all_, "Generate no inputs");
  }

  TestData parsed() const {
    TestData data = {.is_all = is_all_};
    parse_each("--test-shape", shapes_, parse_sizes, data.shapes);
    parse_each("--test-range", ranges_, parse_range, data.ranges);
    parse_each("--test-input", inputs_, parse_named_file, data.inputs);
    for (const std::string& path : samples_) data.samples.emplace_back(std::filesystem::path(path));
    if (is_all_ && samples_.empty() && inputs_.empty()) {
      fail("--only-test-data needs --test-data or --test-input");
    }
    return data;
  }

 private:
  Strings shapes_;
  Strings ranges_;
  Strings inputs_;
  Strings samples_;
  bool is_all_ = false;
};

}  // namespace onnx_rewrite::app
