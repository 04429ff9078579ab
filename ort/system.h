/* All that differs between operating systems. Paths are narrow, as lonnx takes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* A caller's path as a narrow one, from malloc. NULL when memory runs out. The build defines
 * ORTCHAR_T, as wchar_t on Windows and as char elsewhere. */
char *ort_narrow_path(const ORTCHAR_T *path);

/* Opens a file for writing bytes. NULL leaves the cause in errno. */
FILE *ort_create_file(const char *path);

/* Nanoseconds since 1970. */
uint64_t ort_now(void);

/* Memory that is aligned to a cache line. Where the system allows, free takes it too, since
 * programs pass it what onnxruntime's default allocator gave them. */
void *ort_allocate(size_t bytes);
void ort_free(void *data);

/* One lock for the whole library, which is not recursive and is never held during a run. */
void ort_lock(void);
void ort_unlock(void);

/* Starts a thread that nobody waits for. */
bool ort_start_thread(void *(*work)(void *argument), void *argument);
