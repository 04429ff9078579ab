if(WIN32) # There the stable ABI is a library of its own, which CMake knows from 3.26.
    set(interface SABIModule)
    set(suffix .pyd)
    add_compile_definitions(MS_WIN64=) # Python's headers only define it for Microsoft's compiler.
else()
    set(interface Module)
    set(suffix .abi3.so)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.${interface})

file(GLOB extension_sources CONFIGURE_DEPENDS src/*.c)
add_library(lonnx_python MODULE ${extension_sources} src/system/${system_kind}.c)
target_compile_definitions(lonnx_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(lonnx_python PRIVATE lonnx_static Python::${interface})
# Hides the library's symbols, so that another liblonnx in the process cannot replace them.
target_link_options(lonnx_python PRIVATE ${hide_static_libraries})
set_target_properties(lonnx_python PROPERTIES
    OUTPUT_NAME _core PREFIX "" SUFFIX ${suffix} C_VISIBILITY_PRESET hidden)

install(TARGETS lonnx_python LIBRARY DESTINATION lonnx COMPONENT python EXCLUDE_FROM_ALL)

if(SKBUILD)
    install(TARGETS lonnx RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
    # Makes the build tree's python folder importable.
    set(package ${CMAKE_CURRENT_BINARY_DIR}/lonnx)
    set_target_properties(lonnx_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
    file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lonnx
        lonnx/*.py lonnx/*PKG-INFO lonnx/*.txt)
    file(REMOVE_RECURSE ${package}/_stand_in) # A link to metadata that has gone would hide the rest.
    foreach(module ${modules})
        get_filename_component(folder ${package}/${module} DIRECTORY)
        file(MAKE_DIRECTORY ${folder})
        file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lonnx/${module} ${package}/${module} SYMBOLIC COPY_ON_ERROR)
    endforeach()
endif()
