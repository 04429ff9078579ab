/* The caches of GroupQueryAttention: plain, quantized and sliding.
 *
 * Each sequence has its own length, and its new keys go right after its old ones. A cache grows to
 * total_sequence_length, unless it has room to spare. */
#include "rules/microsoft/group_query.h"

/* ---- Quantized caches: int8, or pairs of 4 bits with an offset of 8, the first one low ---- */

static bool has_nibbles(lnx_node_context *n)
{
    const bool is_packed = lnx_attr_int(n, "kv_cache_bit_width") == 4;
    lnx_term *past = n->arguments[PAST_K];
    if (past && lnx_term_dtype(past) != (is_packed ? LNX_UINT8 : LNX_INT8))
        lnx_unsupported(n->b, "a quantized cache must be int8, or uint8 for 4 bits");
    return is_packed;
}

/* Returns the scale of K or V as [Hkv, 1, D], or NULL if the cache is not quantized. */
static lnx_term *cache_scale(lnx_node_context *n, const lnx_group_query *a, int which)
{
    const char *type = which == K ? "k_quant_type" : "v_quant_type";
    lnx_term *scale = n->arguments[K_SCALE + which - K];
    if (!lnx_attr(n, type) || !lnx_attr_choice(n, type, "NONE PER_TENSOR PER_CHANNEL"))
        return NULL;
    if (!scale) {
        lnx_invalid(n->b, "%s needs a scale", type);
        return NULL;
    }
    const int64_t heads = lnx_attr_count(n, "kv_num_heads");
    lnx_term *count = APPLY("Mul", lnx_term_size(n, a->qkv[which], 3), INTS(heads));
    return APPLY("Reshape", APPLY("Expand", APPLY("Reshape", scale, INTS(-1)), count),
                 INTS(heads, 1, -1));
}

/* Repeats a scale for each head of Q in its group. */
static lnx_term *scale_by_query_head(lnx_node_context *n, lnx_term *scale)
{
    const int heads = lnx_attr_count(n, "num_heads");
    lnx_term *all = lnx_term_iota(n, lnx_term_scalar(n, LNX_INT64, heads));
    const size_t group = lnx_max(heads / lnx_attr_count(n, "kv_num_heads"), 1);
    return APPLY("Gather", scale, lnx_apply_scalar(n, "Div", all, (double)group));
}

static lnx_term *quantize_rows(lnx_node_context *n, lnx_term *x, lnx_term *scale)
{
    const float limit = has_nibbles(n) ? 8 : 128;
    x = APPLY("Round", APPLY("Div", lnx_apply_cast(n, x, LNX_FLOAT32), scale));
    x = APPLY("Clip", x, FLOAT(-limit), FLOAT(limit - 1));
    if (!has_nibbles(n))
        return lnx_apply_cast(n, x, LNX_INT8);
    lnx_term *low = APPLY("Slice", x, INTS(0), INTS(INT64_MAX), INTS(3), INTS(2));
    lnx_term *high = APPLY("Slice", x, INTS(1), INTS(INT64_MAX), INTS(3), INTS(2));
    x = APPLY("Add", low, APPLY("Mul", high, FLOAT(16)));
    return lnx_apply_cast(n, APPLY("Add", x, FLOAT(8 + 8 * 16)), LNX_UINT8);
}

/* Returns the cache's integers as floats. */
static lnx_term *integers_of(lnx_node_context *n, lnx_term *cache)
{
    lnx_term *x = lnx_apply_cast(n, cache, LNX_FLOAT32);
    if (!has_nibbles(n))
        return x;
    lnx_term *high = APPLY("Floor", APPLY("Mul", x, FLOAT(1.0 / 16)));
    lnx_term *low = APPLY("Sub", x, APPLY("Mul", high, FLOAT(16)));
    x = APPLY_ALONG("Concat", 4, APPLY("Unsqueeze", low, INTS(4)),
                    APPLY("Unsqueeze", high, INTS(4)));
    return APPLY("Sub", APPLY("Reshape", x, INTS(0, 0, 0, -1)), FLOAT(8));
}

/* ---- Writing ---- */

/* Writes the rows to a cache that is at least length rows long. A run needs no Pad for that. */
static lnx_term *write_rows(lnx_node_context *n, lnx_term *cache, lnx_term *rows, lnx_term *starts,
                            lnx_term *length)
{
    starts = APPLY("Reshape", starts, INTS(-1));
    length = APPLY("Reshape", length, INTS(1));
    if (!lnx_is_export(n))
        return lnx_term_of(n, LNX_EMIT(n->b, &lnx_op_cache_update, &(lnx_attrs){.axis = 2},
                                       cache->value, rows->value, starts->value, length->value));
    lnx_term *capacity = lnx_term_size(n, cache, 2);
    lnx_term *growth = APPLY("Sub", APPLY("Max", length, capacity), capacity);
    return APPLY_ALONG("TensorScatter", 2, pad_axis(n, cache, 2, 0, growth), rows, starts);
}

/* ---- Sliding caches, which hold the latest tokens from row 0 on ---- */

/* The tokens that a cache has dropped by each length. It drops the fewest multiples of its slack,
 * the rows beyond the window and one more, that let the rest fit. */
static lnx_term *dropped_tokens(lnx_node_context *n, lnx_term *lengths, lnx_term *capacity)
{
    const int64_t window = lnx_clamp(lnx_attr_int(n, "local_window_size"), 0, INT32_MAX);
    if (!window)
        lnx_invalid(n->b, "sliding_window_cache needs a local_window_size");
    lnx_term *spare = lnx_term_in_range(n, LNX_A_SIZE, capacity, (float)window, NULL);
    spare = lnx_apply_scalar(n, "Sub", spare, (double)window);
    lnx_term *slack = lnx_apply_scalar(n, "Add", spare, 1);
    lnx_term *excess = lnx_apply_scalar(n, "Max", APPLY("Sub", lengths, capacity), 0);
    return APPLY("Mul", APPLY("Div", APPLY("Add", excess, spare), slack), slack);
}

/* Returns count indices from each of first [B, 1] on, as [B, count]. None is above the last. */
static lnx_term *indices_from(lnx_node_context *n, lnx_term *first, lnx_term *count, lnx_term *end)
{
    return APPLY("Min", APPLY("Add", first, lnx_term_iota(n, count)),
                 lnx_apply_scalar(n, "Sub", end, 1));
}

/* Picks the indices [B, count] of an axis of x [B or 1, ., ., .], by batch entry. */
static lnx_term *pick_by_entry(lnx_node_context *n, lnx_term *x, int axis, lnx_term *indices)
{
    lnx_term *batch = APPLY("Gather", APPLY("Shape", indices), INTS(0));
    x = APPLY("Expand", x, APPLY_ALONG("Concat", 0, batch, INTS(1, 1, 1)));
    x = LNX_APPLY(n, "GatherND", LNX_WITH(LNX_INT("batch_dims", 1)), lnx_move_axis(n, x, axis, 1),
                  APPLY("Unsqueeze", indices, INTS(2)));
    return lnx_move_axis(n, x, 1, axis);
}

/* Makes the positions count from the first row of a copy of the cache that has room for the new
 * tokens. Returns the rows of that copy which the cache keeps. */
static lnx_term *slide(lnx_node_context *n, lnx_group_query *a)
{
    lnx_term *capacity = lnx_term_size(n, n->arguments[PAST_K], 2);
    lnx_term *before = dropped_tokens(n, a->starts, capacity);
    lnx_term *dropped = APPLY("Sub", dropped_tokens(n, a->lengths, capacity), before);
    a->starts = APPLY("Sub", a->starts, before);
    a->lengths = APPLY("Sub", a->lengths, before);
    a->total = APPLY("Add", capacity, lnx_term_size(n, a->qkv[Q], 2));
    if (a->bias)
        a->bias = pick_by_entry(n, a->bias, 3,
                                indices_from(n, before, a->total, lnx_term_size(n, a->bias, 3)));
    return indices_from(n, dropped, capacity, a->total);
}

void lnx_update_grouped_caches(lnx_node_context *n, lnx_group_query *a)
{
    const bool has_past = n->arguments[PAST_K] && n->arguments[PAST_V];
    lnx_term *kept = has_past && lnx_attr_flag(n, "sliding_window_cache") ? slide(n, a) : NULL;
    lnx_term *scales[] = {[K] = cache_scale(n, a, K), [V] = cache_scale(n, a, V)};
    if (!scales[K] != !scales[V])
        lnx_unsupported(n->b, "keys and values must be quantized together");
    for (int i = K; i <= V; i++) {
        lnx_term *x = scales[i] ? quantize_rows(n, a->qkv[i], scales[i]) : a->qkv[i];
        if (has_past)
            x = write_rows(n, n->arguments[PAST_K + i - K], x, a->starts, a->total);
        n->results[i] = kept ? pick_by_entry(n, x, 2, kept) : x;
        a->qkv[i] = scales[i] ? integers_of(n, x) : x;
    }
    if (!scales[K] || !scales[V])
        return;
    a->qkv[Q] =
        APPLY("Mul", lnx_apply_cast(n, a->qkv[Q], LNX_FLOAT32), scale_by_query_head(n, scales[K]));
    a->v_scale = scale_by_query_head(n, scales[V]);
}
