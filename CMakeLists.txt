cmake_minimum_required(VERSION 3.18)

file(STRINGS include/lonnx/lonnx.h version_line REGEX "define LNX_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(lonnx VERSION ${version} LANGUAGES C)

option(LONNX_TESTS "Build the C tests, and fail on a warning" OFF)
option(LONNX_PYTHON "Build the Python package into the build tree" OFF)
option(LONNX_STATIC "Link the command statically, as musl allows" OFF)
set(LONNX_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")
set(LONNX_BEST_ISA "" CACHE STRING "Build no instruction set above this one, named as in LONNX_ISA")
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# A fused multiply-add that the source does not ask for would make results depend on the CPU.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
                    $<$<BOOL:${LONNX_TESTS}>:-Werror>)
set(optimize_loops -O3)
# This build type compiles as fast as it can, to check that a port builds and starts.
if(CMAKE_BUILD_TYPE STREQUAL Quick)
    set(optimize_loops "")
    add_compile_options(-O0 -Dalways_inline=unused)
endif()
if(LONNX_SANITIZE)
    set(optimize_loops -O1)
    set(CMAKE_C_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
    add_compile_options(-fsanitize=${LONNX_SANITIZE} -fno-sanitize-recover=all)
    add_compile_definitions(LNX_SANITIZED)
    add_link_options(-fsanitize=${LONNX_SANITIZE})
endif()
include(cmake/system.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/os/[^/]+/[^/]+$")
# The rest of the library sees only ISO C, so a call to the system elsewhere does not compile.
foreach(folder ${system_folders})
    file(GLOB system_sources CONFIGURE_DEPENDS src/os/${folder}/*.c)
    set_source_files_properties(${system_sources} PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)
    list(APPEND sources ${system_sources})
endforeach()
# Their loops are left to the vectorizer.
set_source_files_properties(src/cpu/kernels/pack.c src/cpu/rope.c
    PROPERTIES COMPILE_OPTIONS "${optimize_loops}")

# These run only while a model is opened, examined or rewritten, so they are built for size.
if(NOT LONNX_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL Quick)
    file(GLOB_RECURSE front_end src/rules/*.c src/import/*.c src/export/*.c src/plugin/*.c src/tools/*.c
         src/quantize/*.c src/onnx/edit.c)
    list(FILTER front_end EXCLUDE REGEX "/src/quantize/(blocks|gram|trial|int8/(calibrate|filters|rounding))\\.c$")
    set_source_files_properties(${front_end} PROPERTIES COMPILE_OPTIONS -Os)
    # Rules call no code of the user's, so nothing unwinds through them. Windows always needs the tables.
    if(NOT WIN32)
        file(GLOB_RECURSE rules src/rules/*.c)
        set_property(SOURCE ${rules} APPEND PROPERTY COMPILE_OPTIONS -fno-asynchronous-unwind-tables)
    endif()
endif()

# An instruction set's folder is built only for the processors that match, with the flags that follow.
list(FILTER sources EXCLUDE REGEX "/src/cpu/kernels/[^/]+/[^/]+$")
macro(add_instruction_set name processors)
    if(processor MATCHES "${processors}" AND NOT LONNX_BEST_ISA IN_LIST instruction_sets)
        list(APPEND instruction_sets ${name})
        file(GLOB kernels CONFIGURE_DEPENDS src/cpu/kernels/${name}/*.c)
        set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${optimize_loops};${ARGN}")
        list(APPEND sources ${kernels})
        # Its loops read elements of any type by their width, and vectorize only if floats cannot trap.
        set_property(SOURCE src/cpu/kernels/${name}/typed.c APPEND PROPERTY COMPILE_OPTIONS
                     -fno-strict-aliasing -fno-trapping-math)
    endif()
endmacro()
add_instruction_set(portable .*)
# Few processors lack a better set, so this one's vector code is not unrolled further.
set_source_files_properties(src/cpu/kernels/portable/kernels.c PROPERTIES COMPILE_OPTIONS "")
add_instruction_set(avx2 x86_64 -mavx2 -mfma -mf16c)
add_instruction_set(avxvnni x86_64 -mavx2 -mfma -mf16c -mavxvnni)
add_instruction_set(avx512 x86_64 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
if(NOT arm_baseline)
    set(arm_baseline armv8.2-a)
endif()
add_instruction_set(neon aarch64)
add_instruction_set(dotprod aarch64 -march=${arm_baseline}+dotprod)
add_instruction_set(i8mm aarch64 -march=${arm_baseline}+i8mm)
if(LONNX_BEST_ISA AND NOT LONNX_BEST_ISA IN_LIST instruction_sets)
    message(FATAL_ERROR "LONNX_BEST_ISA must be one of ${instruction_sets}")
endif()
list(JOIN instruction_sets ") X(" rows)
file(CONFIGURE OUTPUT generated/instruction_sets.h CONTENT "#define INSTRUCTION_SETS X(${rows})\n")

# A compiled file's plan is only used by a build of the same sources.
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS include/*.h src/*.[ch])
add_custom_command(OUTPUT generated/build_id.h DEPENDS ${hashed} cmake/build_id.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${PROJECT_BINARY_DIR}/generated/build_id.h
            -DTARGET=${CMAKE_SYSTEM_NAME}-${processor}-${CMAKE_SIZEOF_VOID_P} -P cmake/build_id.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_library(lonnx_objects OBJECT ${sources} generated/build_id.h)
target_include_directories(lonnx_objects PRIVATE include src ${PROJECT_BINARY_DIR}/generated)
add_library(lonnx_static STATIC $<TARGET_OBJECTS:lonnx_objects>)
add_library(lonnx_shared SHARED $<TARGET_OBJECTS:lonnx_objects>)
foreach(library lonnx_static lonnx_shared)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME lonnx)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PUBLIC ${system_libraries})
endforeach()
set_target_properties(lonnx_shared PROPERTIES VERSION ${version} SOVERSION ${PROJECT_VERSION_MAJOR})

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(lonnx ${command_sources} cli/system/${system_kind}.c)
target_link_libraries(lonnx PRIVATE lonnx_static)
target_link_options(lonnx PRIVATE $<$<BOOL:${LONNX_STATIC}>:-static>)
set_source_files_properties(cli/system/posix.c PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)

add_executable(classify examples/digits/classify.c)
target_link_libraries(classify PRIVATE lonnx_static)
target_compile_definitions(classify PRIVATE _GNU_SOURCE)
if(WIN32)
    target_link_options(lonnx PRIVATE -municode)
    # Linking the command also writes an import library, which must not replace the DLL's.
    set_target_properties(lonnx PROPERTIES ARCHIVE_OUTPUT_NAME lonnx_command)
    target_link_libraries(classify PRIVATE pthread) # For clock_gettime.
endif()

foreach(plugin running_max swish)
    add_library(${plugin} MODULE examples/plugin/${plugin}.c)
    set_target_properties(${plugin} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY plugins)
    target_include_directories(${plugin} PRIVATE include)
endforeach()

include(GNUInstallDirs)
install(TARGETS lonnx lonnx_static lonnx_shared COMPONENT library)
install(DIRECTORY include/lonnx TYPE INCLUDE COMPONENT library)

add_subdirectory(ort)
if(SKBUILD OR LONNX_PYTHON)
    add_subdirectory(python)
endif()
if(LONNX_TESTS)
    add_library(peak MODULE bench/peak.c)
    enable_testing()
    add_subdirectory(tests/c)
    add_subdirectory(tests/ort)
    add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
endif()
include(cmake/install.cmake)
