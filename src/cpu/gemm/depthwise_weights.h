/* Packs the weights of a depthwise convolution, as [vector][tap][lane] with 32 bits in each lane.
 *
 * Where a lane of inputs holds 4 rows of bytes, a tap serves a group of the window's rows. A weight
 * less its zero point may then not fit in int8, and is the sum of several pieces, each with taps of
 * its own. The packed format is the number of pieces less 1. */
#pragma once

#include "cpu/kernels/depthwise.h"
#include "cpu/kernels/kernels.h"
#include "runtime/executor.h"

typedef struct lnx_depthwise_layout {
    const lnx_depthwise_config *config;
    size_t pieces, row_groups;
    size_t taps;           /* [piece][row group][column] */
    size_t sums_at, bytes; /* Integer weights are followed by each channel's sum. */
} lnx_depthwise_layout;

lnx_depthwise_layout lnx_lay_out_depthwise(const lnx_kernels *kernels, const lnx_tensor *w,
                                           size_t format);

/* The last row of a group, whose lanes hold the others too. */
static inline size_t lnx_last_of_group(const lnx_depthwise_layout *l, size_t group, size_t rows)
{
    return lnx_min((group + 1) * l->config->lane_rows, rows) - 1;
}

/* These are the scan, packed_size and pack of the executor. */
bool lnx_depthwise_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format);
size_t lnx_depthwise_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format);
void lnx_depthwise_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                        lnx_packed *packed);
