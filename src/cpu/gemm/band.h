/* The unit in which the layers of a chain hand on their results. */
#pragma once

#include "base/common.h"

/* Some whole lines of one image of a layer's result, and where the lines of its input are. */
typedef struct lnx_band {
    size_t first, end;
    size_t row; /* The index in the result of the band's first pixel. */
    /* Input line y is line (y - origin) % capacity of the buffer. */
    const char *buffer;
    size_t origin, capacity;
} lnx_band;
