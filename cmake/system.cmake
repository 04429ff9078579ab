# What differs from system to system. It sets:
#   system_folders    the folders of src/os to build
#   system_kind       posix or windows, which names a file in each folder called system
#   path_char         the type of a character in the system's own paths
#   system_libraries  what the library links to
#   hide_static_libraries
#                     options that keep a shared library from exporting the static ones in it,
#                     where another library's symbols could otherwise replace them
#   processor         x86_64, aarch64 or the name of another

if(WIN32)
    set(system_folders windows)
    set(system_kind windows)
    set(path_char wchar_t)
    set(system_libraries "")
    # MinGW's own printf and strtod follow C99, where Microsoft's differ from version to version.
    add_compile_definitions(__USE_MINGW_ANSI_STDIO=1)
    # Programs need no DLL of the compiler's, and have as much stack as on Linux.
    add_link_options(-static)
    string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--stack,8388608")
    if(MSVC OR CMAKE_C_SIMULATE_ID STREQUAL MSVC)
        message(FATAL_ERROR "On Windows lonnx needs MinGW-w64's gcc, or a clang that targets MinGW-w64")
    elseif(CMAKE_C_COMPILER_ID STREQUAL GNU)
        # gcc spills vectors with aligned moves, to a stack that it aligns to only 16 bytes (its bug
        # 54412). The assembler's option needs binutils 2.38. gcc would also check formats against
        # Microsoft's printf.
        add_compile_options(-Wa,-muse-unaligned-vector-move -Wno-format)
        # Without optimization gcc would call MinGW's sqrt, which rounds twice.
        add_compile_definitions(sqrt=__builtin_sqrt)
    endif()
else()
    if(APPLE)
        set(system_folders posix macos)
    else()
        set(system_folders posix linux)
        set(hide_static_libraries LINKER:--exclude-libs,ALL)
    endif()
    set(system_kind posix)
    set(path_char char)
    find_package(Threads REQUIRED)
    set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
endif()

set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
    set(processor ${CMAKE_OSX_ARCHITECTURES})
endif()
if(processor MATCHES ";")
    message(FATAL_ERROR "Build for one processor at a time, and join the results with lipo")
endif()
string(TOLOWER "${processor}" processor)
string(REPLACE amd64 x86_64 processor "${processor}")
string(REPLACE arm64 aarch64 processor "${processor}")
