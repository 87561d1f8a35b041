cmake_minimum_required(VERSION 3.16)
project(own-rule LANGUAGES CXX)

find_package(onnx-rewrite 0.1 REQUIRED)

add_executable(own-rule main.cpp)
target_link_libraries(own-rule PRIVATE onnx-rewrite::onnx-rewrite)
