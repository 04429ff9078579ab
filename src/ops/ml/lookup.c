/* Finds numbers or strings among constant keys. */
#include "ops/ml/lookup.h"

#include <math.h>
#include <string.h>

#include "ops/infer.h"

enum { X, KEYS, TABLE, VALUES };

/* A collision costs a mispredicted branch, so a table has at least this many slots for each key,
 * until it is as large as a typical first-level cache. A larger one has at least two. */
enum { SPARSE_SLOTS = 16, CACHED_SLOTS = 8192 };

/* Gives equal numbers, and all NaNs, equal bits. For a string it gives a hash. */
static uint64_t fingerprint(const lnx_tensor *x, size_t index)
{
    if (x->dtype == LNX_STRING) {
        lnx_string text = ((const lnx_string *)x->data)[index];
        return lnx_hash(text.data, text.size);
    }
    if (!lnx_dtype_in(x->dtype, LNX_FLOATS))
        return lnx_get_bits(x, index);
    double real = lnx_get_real(x, index);
    return isnan(real) ? UINT64_MAX : real == 0 ? 0 : lnx_get_bits(x, index);
}

static inline int64_t int64_at(const lnx_tensor *tensor, size_t index)
{
    int64_t value;
    memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
    return value;
}

/* Labels and the edges of n-grams are int64, which needs no fingerprint. */
static inline int32_t *int64_slot(const lnx_tensor *table, const lnx_tensor *keys, int64_t key)
{
    for (uint64_t probe = lnx_hash(&key, sizeof key);; probe++) {
        int32_t *slot = (int32_t *)table->data + (probe & (uint64_t)(table->dims[0] - 1));
        if (!*slot || int64_at(keys, (size_t)*slot - 1) == key)
            return slot;
    }
}

int32_t *lnx_table_slot(const lnx_tensor *table, const lnx_tensor *keys, const lnx_tensor *x,
                        size_t index)
{
    if (x->dtype == LNX_INT64)
        return int64_slot(table, keys, int64_at(x, index));
    uint64_t bits = fingerprint(x, index);
    for (uint64_t probe = x->dtype == LNX_STRING ? bits : lnx_hash(&bits, sizeof bits);; probe++) {
        int32_t *slot = (int32_t *)table->data + (probe & (uint64_t)(table->dims[0] - 1));
        if (!*slot || (x->dtype == LNX_STRING ? lnx_element_equal(x, index, keys, *slot - 1)
                                              : fingerprint(keys, *slot - 1) == bits))
            return slot;
    }
}

lnx_tensor lnx_new_table(lnx_builder *b, size_t count)
{
    if (count > INT32_MAX / 2)
        lnx_reject(b, LNX_UNSUPPORTED, "%zu keys are too many", count);
    size_t size = 1;
    while (size <= 2 * count || (size < CACHED_SLOTS && size < SPARSE_SLOTS * count))
        size *= 2;
    return (lnx_tensor){LNX_INT32, 1, {(int64_t)size}, lnx_builder_alloc(b, size, sizeof(int32_t))};
}

lnx_value *lnx_lookup(lnx_builder *b, lnx_attrs attrs, lnx_value *x, lnx_value *keys,
                      lnx_value *values)
{
    if (!lnx_is_constant(keys) || keys->type.rank != 1 ||
        !(keys->type.dtype == LNX_STRING || lnx_dtype_in(keys->type.dtype, LNX_SCALARS)))
        return lnx_reject(b, LNX_INVALID_MODEL, "it needs a list of numbers or strings to look in");
    size_t count = lnx_tensor_count(&keys->type);
    lnx_tensor table = lnx_new_table(b, count);
    for (size_t i = 0; table.data && i < count; i++)
        *lnx_table_slot(&table, &keys->type, &keys->type, i) = (int32_t)i + 1;
    return LNX_EMIT(b, &lnx_op_lookup, &attrs, x, keys, lnx_constant(b, &table), values);
}

static lnx_status infer_lookup(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X];
    lnx_tensor *y = call->out[0];
    int64_t count = call->in[KEYS]->dims[0];
    LNX_TRY(lnx_check_dtype(call, x, call->in[KEYS]->dtype));
    int kind = call->attrs->kind;
    lnx_set_type(y, kind == LNX_FIND ? LNX_INT64 : LNX_FLOAT32, x);
    if (kind == LNX_FIND_ONE_HOT && x->rank >= 0) {
        if (x->rank == LNX_MAX_RANK)
            return lnx_refuse(call, "rank %d is above the limit of %d", x->rank + 1, LNX_MAX_RANK);
        y->dims[y->rank++] = count;
    } else if (kind == LNX_FIND_SCATTER) {
        lnx_set_type(y, call->in[VALUES]->dtype, &(lnx_tensor){.rank = 2, .dims = {1, count}});
    } else if (kind == LNX_FIND_NGRAMS && x->rank >= 0) {
        if (x->rank > 2)
            return lnx_refuse(call, "it needs rank 1 or 2, but the input is %s", LNX_TYPE(x));
        y->rank += x->rank == 0;
        y->dims[y->rank - 1] = call->attrs->lookup.columns;
    }
    return LNX_OK;
}

/* The position of an element among the keys, or -1. */
static int64_t find(const lnx_call *call, const lnx_tensor *x, size_t index)
{
    return *lnx_table_slot(call->in[TABLE], call->in[KEYS], x, index) - 1;
}

/* Counts the n-grams that begin with the first token and take every stride-th one. */
static lnx_status count_ngrams(const lnx_call *call, size_t first, size_t end, size_t stride,
                               float *counts)
{
    int64_t edge = -1;
    for (size_t at = first, length = 1; at < end; at += stride, length++) {
        LNX_TRY(lnx_count_work(call, 1));
        int64_t key = lnx_ngram_key(edge, lnx_get_int(call->in[X], at));
        edge = *int64_slot(call->in[TABLE], call->in[KEYS], key) - 1;
        if (edge < 0)
            break;
        int64_t column = lnx_get_int(call->in[VALUES], (size_t)edge);
        if (column >= 0 && (length > 1 || stride == 1))
            counts[column]++;
    }
    return LNX_OK;
}

static lnx_status evaluate_ngrams(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X];
    size_t length = x->rank ? (size_t)x->dims[x->rank - 1] : 1;
    size_t widest = lnx_min((size_t)call->attrs->lookup.max_skip + 1, length);
    for (size_t i = 0, count = lnx_tensor_count(x); length && i < count; i++) {
        size_t row = i / length;
        for (size_t stride = 1; stride <= widest; stride++)
            LNX_TRY(count_ngrams(call, i, (row + 1) * length, stride,
                                 (float *)call->out[0]->data +
                                     row * (size_t)call->attrs->lookup.columns));
    }
    return LNX_OK;
}

static lnx_status evaluate_lookup(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X], *y = call->out[0];
    int kind = call->attrs->kind;
    int64_t keys = call->in[KEYS]->dims[0];
    lnx_clear_bytes(call, y->data, lnx_tensor_bytes(y));
    if (kind == LNX_FIND_NGRAMS)
        return evaluate_ngrams(call);
    for (size_t i = 0, count = lnx_tensor_count(x); i < count; i++) {
        LNX_TRY(lnx_count_work(call, lnx_element_work(x, i)));
        int64_t position = find(call, x, i);
        if (position < 0 && call->attrs->lookup.must_find)
            return lnx_refuse(call, "element %zu is in no known category", i);
        if (kind == LNX_FIND)
            ((int64_t *)y->data)[i] = position < 0 ? keys : position;
        else if (position >= 0 && kind == LNX_FIND_ONE_HOT)
            ((float *)y->data)[i * (size_t)keys + (size_t)position] = 1;
        else if (position >= 0)
            lnx_copy_elements(y, (size_t)position, call->in[VALUES], i, 1);
    }
    return LNX_OK;
}

/* (x, keys, table, [values]), with the constants of ops/ml/lookup.h. The result is:
 *     find      each element's position among the keys, or else their count
 *     one_hot   the same, as a 1 along a new axis
 *     scatter   a row with each of the values at its element's position
 *     ngrams    each row's counts, in that many columns. values has a column for each key, and up
 *               to max_skip tokens may be skipped at a time.
 * With must_find, an element that is no key is refused. */
const lnx_op lnx_op_lookup = LNX_OP(
    lookup, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_UNSTORABLE,
    .required = 3, .optional = 1, .results = 1, LNX_KINDS(LNX_LOOKUP_KINDS),
    LNX_ATTRS(LNX_INT_ATTR(lookup, columns, 0, INT32_MAX),
              LNX_INT_ATTR(lookup, max_skip, 0, INT32_MAX), LNX_ATTR(FLAG, lookup, must_find)),
    .infer = infer_lookup, .evaluate = evaluate_lookup);
