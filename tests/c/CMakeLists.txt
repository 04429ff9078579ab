# Each test_*.c is a program. The other files are what they share.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB shared CONFIGURE_DEPENDS *.c)
list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source} ${shared})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${name} PRIVATE lonnx_static)
    target_compile_options(${name} PRIVATE -Wno-missing-field-initializers)
    target_compile_definitions(${name} PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
    add_test(NAME ${name} COMMAND ${name})
endforeach()

foreach(name test_crafted_plans test_embedding)
    target_compile_definitions(${name} PRIVATE
        DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/digits_int8.onnx")
endforeach()
target_link_options(test_embedding PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)
