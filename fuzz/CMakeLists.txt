# Each file is one fuzzer. Every build has their compile commands, for clang-tidy.
file(GLOB harnesses CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS harnesses)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE api)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()

target_sources(arguments_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/apps/onnx-rewrite/arguments.cpp)
target_sources(model_fuzzer PRIVATE mutate_message.cpp)
target_sources(pipeline_fuzzer PRIVATE mutate_message.cpp)
