add_library(library SHARED onnx_rewrite.cpp)
target_link_libraries(library PRIVATE pipeline)
target_precompile_headers(library REUSE_FROM support)
target_compile_features(library INTERFACE cxx_std_17)
target_include_directories(library INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
set_target_properties(library PROPERTIES
  OUTPUT_NAME onnx-rewrite EXPORT_NAME onnx-rewrite SOVERSION 1)

# Users build the example against an installation; this is for editors and clang-tidy.
add_executable(own-rule EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/own_rule/main.cpp)
target_link_libraries(own-rule PRIVATE library)
