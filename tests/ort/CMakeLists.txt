# tests/python/test_ort_library.py runs it. The C++ files need onnxruntime's headers, and that
# test compiles them. lonnx only lends it threads and a loader.
add_executable(ort_tour tour.c)
target_include_directories(ort_tour PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(ort_tour PRIVATE ORTCHAR_T=${path_char})
target_link_libraries(ort_tour PRIVATE lonnx_static)
