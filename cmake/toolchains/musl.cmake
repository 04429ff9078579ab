# Builds for musl on a machine that has glibc.
set(CMAKE_C_COMPILER musl-gcc)
