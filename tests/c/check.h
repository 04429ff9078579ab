/* What every C test shares. A failed check ends the program. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/common.h"

#define CHECK(condition, ...)                                               \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s: ", __FILE__, __LINE__, #condition); \
            fprintf(stderr, __VA_ARGS__);                                   \
            fputc('\n', stderr);                                            \
            exit(1);                                                        \
        }                                                                   \
    } while (0)

/* The same sequence in every run. Both bounds are included. */
int64_t random_int(int64_t low, int64_t high);
float random_real(float low, float high);

/* A number below the limit, from a sequence of the caller's own. */
size_t random_below(unsigned *seed, size_t limit);

static inline bool one_in(int64_t chances)
{
    return random_int(1, chances) == 1;
}

#define ONE_OF(...) \
    ((int64_t[]){   \
        __VA_ARGS__}[random_int(0, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t) - 1)])

/* A path in a temporary folder, and a file there with those bytes. The last 8 paths stay valid. */
const char *scratch_path(const char *name);
const char *scratch_file(const char *name, const void *data, size_t size);

/* The files in system/ define these. The folder is removed when the program ends. A stream is a
 * FIFO or a device. */
const char *make_scratch_folder(void);
const char *scratch_stream(void);
