/* What the reference evaluator and the executor of topk share: a heap selection for each line. */
#pragma once

#include "ops/infer.h"
#include "ops/tensor/order.h"

/* Sets both results for the lines from first up to end. The heap has room for k entries. */
void lnx_rank_lines(const lnx_call *call, size_t first, size_t end, lnx_ranked *heap);
