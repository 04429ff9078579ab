# A project of its own, which finds an installed lonnx.
cmake_minimum_required(VERSION 3.18)
project(predict LANGUAGES C)

find_package(lonnx 0.1 REQUIRED)
add_executable(predict predict.c)
target_link_libraries(predict PRIVATE lonnx::lonnx)
