/* What the parts of attention's executor share.
 *
 * A row is one query of one head. The rows that read one head of K and V are numbered query by
 * query, and are taken in blocks. A block's keys are taken in segments, each with a softmax of its
 * own, and the segments' results are then merged. */
#pragma once

#include "cpu/kernels/attention.h"
#include "cpu/parallel.h"
#include "ops/nn/attention.h"

enum { LNX_MAX_ATTENTION_ROWS = 48 };

typedef struct lnx_attention_job {
    const lnx_call *call;
    const lnx_kernels *kernels;
    lnx_attention a;
} lnx_attention_job;

typedef struct lnx_query_row {
    size_t head, query;
    const float *mask; /* At the first key that is read, or NULL. */
    lnx_keys seen;     /* Counted from the first key that is read, as are all ranges below. */
} lnx_query_row;

typedef struct lnx_query_block {
    size_t batch, kv_head, count;
    lnx_keys read;
    lnx_query_row rows[LNX_MAX_ATTENTION_ROWS];
} lnx_query_block;

/* The results of a block's segments, which lie stride floats apart. In each, a row has the greatest
 * of its logits, the total of its weights, and its weighted sums of values. */
typedef struct lnx_segment_results {
    float *greatest, *totals, *sums;
    size_t stride;
} lnx_segment_results;

/* Whether some keys at either end of those that are read may have no weight for the block. */
bool lnx_may_skip_keys(const lnx_attention_job *t, const lnx_query_block *b);

/* A range outside which the block's weights are all exactly 0, given that no score is NaN or above
 * the bound in size. It is not empty. */
lnx_keys lnx_keys_with_weight(const lnx_attention_job *t, const lnx_query_block *b, float bound);

/* Turns the scores of a segment's keys into weights, and sets its greatest and totals. The scores'
 * rows lie stride apart. */
void lnx_weigh_segment(const lnx_attention_job *t, const lnx_query_block *b, lnx_keys keys,
                       float *scores, size_t stride, lnx_segment_results results);

/* Writes the block's result from that of count segments. factors has room for count + 1 floats. */
void lnx_merge_segments(const lnx_attention_job *t, const lnx_query_block *b,
                        lnx_segment_results results, size_t count, float *factors);
