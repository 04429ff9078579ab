# Each test_*.c is a program. The other files are what they and the fuzzers share.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB shared CONFIGURE_DEPENDS *.c)
list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
add_library(test_support STATIC ${shared})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC lonnx_static)
target_compile_options(test_support PUBLIC -Wno-missing-field-initializers)
target_compile_definitions(test_support PUBLIC _GNU_SOURCE EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
    DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/digits_int8.onnx")

foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()

target_link_options(test_embedding PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)
target_sources(test_allocations PRIVATE shortage/shortage.c)
target_compile_options(test_allocations PRIVATE -fno-builtin)
target_link_options(test_allocations PRIVATE LINKER:--wrap=mmap,--wrap=munmap
    LINKER:--wrap=lnx_arena_alloc,--wrap=lnx_arena_copy,--wrap=lnx_arena_format)
target_link_options(test_stopping PRIVATE LINKER:--wrap=lnx_is_cancelled,--wrap=lnx_check_cancelled)
