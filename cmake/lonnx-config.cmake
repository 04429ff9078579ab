# Defines lonnx::lonnx, the shared library, and lonnx::lonnx_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/lonnx-targets.cmake)
