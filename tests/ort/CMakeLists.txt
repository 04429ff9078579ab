# tests/python/test_ort_library.py runs it. The C++ files need onnxruntime's headers, and that
# test compiles them.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    add_executable(ort_tour tour.c)
    target_include_directories(ort_tour PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
    target_compile_definitions(ort_tour PRIVATE _GNU_SOURCE)
    target_link_libraries(ort_tour PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endif()
