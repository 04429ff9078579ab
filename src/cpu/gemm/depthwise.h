/* Convolutions with one filter for each channel. */
#pragma once

#include "cpu/gemm/band.h"
#include "cpu/gemm/depthwise_weights.h"

/* A layer for given shapes. Its outputs are cut into patches: some lines of a strip. */
typedef struct lnx_depthwise {
    const lnx_job *job;
    lnx_depthwise_layout layout;
    lnx_geometry g;
    lnx_epilogue epilogue;
    bool is_float;
    size_t nr, panels;
    size_t element_bytes, pixel_bytes; /* From one element or pixel of the input to the next. */
    size_t strips, strip_pixels, max_lines; /* A band of max_lines is one patch for each phase. */
    size_t phases; /* A patch takes lines that lie so far apart, since those share input rows. */
    /* A row of the ring is a span of the input, or, where that would be mostly unused, a run of
     * pixels for each column of the window. */
    bool is_span;
    size_t run_pixels;
    lnx_depthwise_patch patch; /* What all patches have in common. */
    /* A worker's scratch, and the offsets of its parts. */
    size_t worker_bytes, params_at, sources_at, runs_at, offsets_at, rows_at, ring_at;
} lnx_depthwise;

lnx_status lnx_run_depthwise(const lnx_job *job);

/* A chain describes a layer, which returns the bytes of scratch that a worker needs. Each worker
 * then starts it, with the ring or the tensor that it writes, and computes bands. */
size_t lnx_describe_depthwise(lnx_depthwise *d, const lnx_job *job, lnx_link link);
void lnx_start_depthwise(const lnx_depthwise *d, char *scratch, void *result);
void lnx_depthwise_band(const lnx_depthwise *d, char *scratch, const lnx_band *band);
