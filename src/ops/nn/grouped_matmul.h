/* What grouped_matmul's evaluator and executor share. Its definition has the contract. */
#pragma once

#include "ops/quant/lowbit.h"

enum {
    LNX_GROUPED_X,
    LNX_GROUPED_W,
    LNX_GROUPED_INDICES,
    LNX_GROUPED_SCALE,
    LNX_GROUPED_ZERO,
    LNX_GROUPED_OPERANDS
};

/* The sizes of the matrices, and the strides within one. */
typedef struct lnx_groups {
    size_t count, columns, depth;
    size_t column_stride, row_stride;
} lnx_groups;

lnx_groups lnx_find_groups(const lnx_attrs *attrs, const lnx_tensor *w);

/* Reads one of the indices, and refuses it if it is out of range. */
lnx_status lnx_chosen_group(const lnx_call *call, size_t position, size_t *group);
