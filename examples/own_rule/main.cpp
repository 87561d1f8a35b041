// Rewrites a model with one rule more than onnx-rewrite has.

#include <onnx_rewrite.h>

#include <exception>
#include <iostream>

constexpr const char* kRule = R"(
format 1

# For a runtime that has no Relu.
rule relu_as_max:
    Relu(x)
    => Max(x, 0)
)";

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: own-rule IN OUT\n";
    return 2;
  }
  try {
    onnx_rewrite::Options options;
    options.rules.emplace_back(kRule);
    const onnx_rewrite::Result result = onnx_rewrite::rewrite_model(argv[1], argv[2], options);

    std::cout << result.nodes_before << " -> " << result.nodes_after << " nodes, "
              << (result.verified ? "verified" : "partly verified") << '\n';
    for (const auto& [name, count] : result.rewrites) std::cout << name << ' ' << count << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
