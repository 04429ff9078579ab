/* The sizes and strides of an attention call that the shape function accepted. */
#pragma once

#include "ops/infer.h"

/* Whether K and V may have that type beside a float32 Q. */
static inline bool lnx_is_narrow_cache(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT16 || dtype == LNX_INT8;
}

/* Strides in elements, and 0 along a broadcast axis. A row is a query's, or a key's in K and V. */
typedef struct lnx_attention_strides {
    size_t batch, head, row, column;
} lnx_attention_strides;

typedef struct lnx_attention {
    size_t batch, heads, queries, keys, depth, value_depth;
    size_t heads_per_kv;                   /* Head h reads head h / heads_per_kv of K and V. */
    lnx_attention_strides q, k, v, result; /* Their column strides are 1. */
    lnx_attention_strides mask, kept, first, end;
} lnx_attention;

lnx_attention lnx_call_attention(const lnx_call *call);

/* The strides of an operand that is the start of a larger dense tensor along some axis. */
lnx_attention_strides lnx_strides_within(const lnx_call *call, size_t operand,
                                         const lnx_tensor *storage);

/* The keys from first up to end. */
typedef struct lnx_keys {
    size_t first, end;
} lnx_keys;

/* The keys that one batch entry reads: the least range that holds those of all its queries. */
lnx_keys lnx_keys_read(const lnx_call *call, const lnx_attention *a, size_t batch);

/* The keys that a query sees, counted from the first that is read. */
lnx_keys lnx_keys_seen(const lnx_call *call, const lnx_attention *a, lnx_keys read, size_t batch,
                       size_t query);

/* Whether the attributes turn this query's weights into zeros, given that they are NaN. */
bool lnx_zeroes_weights(const lnx_call *call, const lnx_attention *a, size_t batch, size_t head,
                        size_t query);

/* The first element of a row. */
static inline size_t lnx_attention_row(const lnx_attention_strides *strides, size_t batch,
                                       size_t head, size_t row)
{
    return batch * strides->batch + head * strides->head + row * strides->row;
}
