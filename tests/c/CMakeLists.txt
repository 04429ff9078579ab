# Each test_*.c is a program. The other files are what they and the fuzzers share.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB shared CONFIGURE_DEPENDS *.c)
list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
# These need Linux's own calls, fork, and a linker with --wrap.
if(NOT "linux" IN_LIST system_folders)
    list(FILTER tests EXCLUDE REGEX "/test_(cgroups|stopping).c$")
endif()
if(WIN32)
    list(FILTER tests EXCLUDE REGEX "/test_fork.c$")
endif()
if(APPLE OR (WIN32 AND CMAKE_C_COMPILER_ID STREQUAL Clang))
    list(FILTER tests EXCLUDE REGEX "/test_(allocations|embedding).c$")
endif()

add_library(test_support STATIC ${shared} system/${system_kind}.c)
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

include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdlib.h has_glibc)
target_compile_definitions(test_math PRIVATE HAS_EXACT_LIBM=$<BOOL:${has_glibc}>)

# The linker sends a test's calls of each NAME to its __wrap_NAME.
function(wrap test)
    if(TARGET ${test})
        list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
        target_link_options(${test} PRIVATE ${ARGN})
    endif()
endfunction()
wrap(test_embedding malloc calloc realloc lnx_aligned_alloc lnx_pages_map)
wrap(test_stopping lnx_is_cancelled lnx_check_cancelled)
wrap(test_allocations lnx_arena_alloc lnx_arena_copy lnx_arena_format lnx_pages_map lnx_pages_reserve
     lnx_pages_unmap lnx_descriptor_map lnx_descriptor_unmap)

if(TARGET test_allocations)
    if(has_glibc)
        target_sources(test_allocations PRIVATE shortage/shortage.c shortage/replaced_heap.c)
    else()
        target_sources(test_allocations PRIVATE shortage/shortage.c shortage/wrapped_heap.c)
        wrap(test_allocations malloc calloc realloc free lnx_aligned_alloc lnx_aligned_free)
    endif()
    target_compile_options(test_allocations PRIVATE -fno-builtin)
endif()
