/* How the layers of a chain hand on their results. */
#pragma once

#include "base/common.h"

/* Whether a layer's input and result pass through rings of lines, and so have no memory. */
typedef struct lnx_link {
    bool reads_ring, writes_ring;
} lnx_link;

/* Some whole lines of one image of a layer's result. */
typedef struct lnx_band {
    size_t image, first, end;
    size_t row; /* The index of its first pixel in the result, or in the ring that it goes to. */
    /* If the layer reads a ring, input line y is line (y - origin) % capacity of this buffer. */
    const char *buffer;
    size_t origin, capacity;
} lnx_band;
