/* The selection of topk, a line along the axis at a time. */
#pragma once

#include "ops/infer.h"

typedef struct lnx_ranked {
    uint64_t key; /* Greater is better. */
    size_t visit; /* Earlier wins a tie. */
} lnx_ranked;

/* Sets both results for the lines from first up to end. The heap has room for k entries. */
void lnx_rank_lines(const lnx_call *call, size_t first, size_t end, lnx_ranked *heap);
