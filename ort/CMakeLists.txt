# onnxruntime's C API on lonnx. It holds all of lonnx, so that one file replaces a bundled library.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(lonnx_onnxruntime SHARED ${sources} system/${system_kind}.c)
target_link_libraries(lonnx_onnxruntime PRIVATE lonnx_static)
target_compile_definitions(lonnx_onnxruntime PRIVATE ORTCHAR_T=${path_char})
# The table of functions gives them their parameters.
target_compile_options(lonnx_onnxruntime PRIVATE -Wno-unused-parameter)
# lonnx's own functions are hidden, since the process may have another build of them.
target_link_options(lonnx_onnxruntime PRIVATE ${hide_static_libraries})
set_target_properties(lonnx_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/onnxruntime
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/onnxruntime)
if(WIN32)
    set_target_properties(lonnx_onnxruntime PROPERTIES PREFIX "")
endif()

# It has a folder of its own, so that installing lonnx changes no other program.
install(TARGETS lonnx_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR}/lonnx)
