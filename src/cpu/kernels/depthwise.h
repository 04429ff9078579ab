/* The kernels of depthwise convolutions.
 *
 * They take a patch of outputs one panel of channels at a time. Its input rows pass through a ring
 * in the first-level cache, where every pixel is as wide as a panel and every channel has a 32-bit
 * lane. A lane holds a float, or, if the set has a dot product of 4 bytes, the bytes of its own row
 * and of the 3 rows that entered before, with its own lowest. */
#pragma once

#include "cpu/kernels/gemm.h"

enum {
    LNX_MAX_STRIP = 32,      /* The outputs in a line of a patch. */
    LNX_MAX_SLIDE_PIXELS = 8 /* A tile may read the ring as if a line had this many. */
};

/* Pixels of an input row that are copied side by side. The offsets are in bytes. */
typedef struct lnx_pixel_run {
    size_t from, to, count;
} lnx_pixel_run;

typedef struct lnx_depthwise_patch {
    size_t lines, pixels;
    size_t row, row_step; /* The first output's index in the result, and that of the next line's. */

    /* The input rows in the order in which they enter the ring, with NULL for padding. The first
     * line needs window_rows of them, and each later line advance more. */
    const char *const *sources;
    size_t window_rows, advance;
    const lnx_pixel_run *runs;
    size_t run_count, source_step; /* The step is the bytes between two pixels of a run. */
    const char *source_end;        /* Whole vectors may be read up to here. */
    const char *padding;           /* LNX_MAX_NR inputs. */
    char *ring;                    /* The caller fills the pixels that no run covers. */
    size_t row_bytes;

    /* A kernel row is width adjacent pixels of the ring, and width is 1, 3, 5 or 7. The next output
     * finds its own step pixels further, and step is 1 or 2. */
    const size_t *offsets; /* Where each starts in the ring, for the first output. */
    const char **rows;     /* Room for as many pointers. */
    size_t kernel_rows, width, step;
    size_t block; /* The kernel rows whose sum is taken apart, and then added to the rest. */

    /* A panel takes a few bytes of each pixel, which the hardware's prefetcher does not follow. */
    bool prefetches_inputs, prefetches_results;
} lnx_depthwise_patch;

/* Computes the channels that params describes, from that channel on. Their weights are
 * [vector][kernel row][width][lane], with 32 bits in each lane. */
typedef void lnx_depthwise_fn(const lnx_depthwise_patch *patch, size_t channel, const char *weights,
                              const lnx_epilogue_params *params);

typedef struct lnx_depthwise_config {
    size_t vectors;   /* Those of a panel. */
    size_t lane_rows; /* The rows in a lane: 4 of bytes, or 1 if inputs and weights are floats. */
    lnx_depthwise_fn *convolve;
} lnx_depthwise_config;
