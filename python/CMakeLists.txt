find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB extension_sources CONFIGURE_DEPENDS src/*.c)
add_library(lonnx_python MODULE ${extension_sources})
target_compile_definitions(lonnx_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(lonnx_python PRIVATE lonnx_static Python::Module)
# Hides the library's symbols, so that another liblonnx in the process cannot replace them.
target_link_options(lonnx_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(lonnx_python PROPERTIES
    OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so C_VISIBILITY_PRESET hidden)

install(TARGETS lonnx_python LIBRARY DESTINATION lonnx COMPONENT python EXCLUDE_FROM_ALL)

if(SKBUILD)
    install(TARGETS lonnx RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
    # Makes the build tree's python folder importable.
    set(package ${CMAKE_CURRENT_BINARY_DIR}/lonnx)
    set_target_properties(lonnx_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
    file(MAKE_DIRECTORY ${package})
    file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lonnx lonnx/*.py)
    foreach(module ${modules})
        file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lonnx/${module} ${package}/${module} SYMBOLIC)
    endforeach()
endif()
