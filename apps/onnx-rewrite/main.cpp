#include "apps/onnx-rewrite/commands.h"

int main(int argc, char** argv) {
  return static_cast<int>(onnx_rewrite::app::run_program({argv + 1, argv + argc}));
}
