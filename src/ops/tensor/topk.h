/* What the reference evaluator and the executor of topk share: a heap selection for each line. */
#pragma once

#include "ops/infer.h"

typedef struct lnx_ranked {
    uint64_t key; /* A greater key is better. */
    size_t visit; /* The position in the order of reading. An earlier one wins a tie. */
} lnx_ranked;

/* Sets both results for the lines from first up to end. The heap has room for k entries. */
void lnx_rank_lines(const lnx_call *call, size_t first, size_t end, lnx_ranked *heap);
