# Builds with the usual gcc for PROCESSOR, against the older glibc in the folder SYSROOT.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PROCESSOR SYSROOT)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${PROCESSOR})
set(CMAKE_C_COMPILER ${PROCESSOR}-linux-gnu-gcc)
# Debian's gcc would look in its own folders before the sysroot's.
set(CMAKE_C_FLAGS_INIT "--sysroot=${SYSROOT} -isystem ${SYSROOT}/usr/include -B${SYSROOT}/usr/lib64")
