# Cross-compiles with the clang and the system headers of PyPI's ziglang. ZIG is its program, and
# ZIG_TARGET is aarch64-macos, x86_64-macos or x86_64-windows.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${ZIG_TARGET})
if(ZIG_TARGET MATCHES windows)
    set(CMAKE_SYSTEM_NAME Windows)
    set(CMAKE_CROSSCOMPILING_EMULATOR wine)
else()
    set(CMAKE_SYSTEM_NAME Darwin)
    set(CMAKE_INSTALL_NAME_TOOL false) # CMake insists on one, but only installing would run it.
    set(CMAKE_MODULE_LINKER_FLAGS_INIT -shared) # zig does not know -bundle.
endif()

set(CMAKE_C_COMPILER ${ZIG} cc -target ${ZIG_TARGET})
set(arm_baseline apple_m1) # zig takes the name of a processor for -march.
set(CMAKE_C_FLAGS_INIT "-g0 -fno-sanitize=undefined") # zig adds both by default.
set(CMAKE_C_ARCHIVE_CREATE "${ZIG} ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
