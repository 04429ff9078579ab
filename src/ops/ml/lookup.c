/* Finds numbers or strings among constant keys. */
#include "ops/ml/lookup.h"

#include "base/hash.h"
#include "ops/infer.h"
#include "ops/tensor/order.h"

enum { X, KEYS, TABLE, VALUES };

/* A collision costs a mispredicted branch, so a table has at least this many slots for each key,
 * until it is as large as a typical first-level cache. A larger one has at least two. */
enum { SPARSE_SLOTS = 16, CACHED_SLOTS = 8192 };

/* A table with its keys. As a local copy, it can stay in registers. */
typedef struct dictionary {
    int32_t *slots;
    uint64_t mask;
    const void *keys;
} dictionary;

static dictionary dictionary_of(const lnx_tensor *table, const lnx_tensor *keys)
{
    return (dictionary){table->data, (uint64_t)table->dims[0] - 1, keys->data};
}

/* Gives equal numbers, and all NaNs, equal bits. The functions that call it are inlined for int64
 * and float32, where it becomes a load. */
static inline __attribute__((always_inline)) uint64_t fingerprint(const void *data, lnx_dtype dtype,
                                                                  size_t index)
{
    if (dtype == LNX_INT64)
        return lnx_top_bits(data, index, sizeof(int64_t));
    if (dtype != LNX_FLOAT32)
        return lnx_order_key(&(lnx_tensor){.dtype = dtype, .data = (void *)data}, index);
    const uint64_t bits = lnx_top_bits(data, index, sizeof(float)) >> 32, size = bits & INT32_MAX;
    return size > 0x7F800000 ? UINT64_MAX : size ? bits : 0;
}

/* A small integer, as most labels are, starts at the slot of its own number, where it meets no
 * other. Those slots form runs, so the next ones are a step apart that the hash gives. */
static inline __attribute__((always_inline)) int32_t *slot_of_number(dictionary d, lnx_dtype dtype,
                                                                     uint64_t key)
{
    const uint64_t hash = lnx_hash_word(key);
    for (uint64_t probe = key <= d.mask ? key : hash;; probe += hash >> 32 | 1) {
        int32_t *slot = d.slots + (probe & d.mask);
        if (!*slot || fingerprint(d.keys, dtype, (size_t)*slot - 1) == key)
            return slot;
    }
}

static int32_t *slot_of_string(dictionary d, lnx_string text)
{
    for (uint64_t probe = lnx_hash(text.data, text.size);; probe++) {
        int32_t *slot = d.slots + (probe & d.mask);
        if (!*slot)
            return slot;
        const lnx_string key = ((const lnx_string *)d.keys)[*slot - 1];
        if (key.size == text.size && (!key.size || memcmp(key.data, text.data, key.size) == 0))
            return slot;
    }
}

static inline __attribute__((always_inline)) int32_t *slot_of(dictionary d, lnx_dtype dtype,
                                                              const void *x, size_t index)
{
    if (dtype == LNX_STRING)
        return slot_of_string(d, ((const lnx_string *)x)[index]);
    return slot_of_number(d, dtype, fingerprint(x, dtype, index));
}

int32_t *lnx_table_slot(const lnx_tensor *table, const lnx_tensor *keys, const lnx_tensor *x,
                        size_t index)
{
    return slot_of(dictionary_of(table, keys), x->dtype, x->data, index);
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

/* Counts the n-grams that begin with the first token and take every stride-th one. Gives how many
 * tokens it has read. */
static inline size_t count_ngrams(const lnx_call *call, const dictionary *d, size_t first,
                                  size_t end, size_t stride, float *counts)
{
    size_t length = 1;
    int64_t edge = -1;
    for (size_t at = first; at < end; at += stride, length++) {
        const int64_t key = lnx_ngram_key(edge, lnx_get_int64(call->in[X], at));
        edge = *slot_of_number(*d, LNX_INT64, (uint64_t)key) - 1;
        if (edge < 0)
            break;
        int64_t column = lnx_get_int64(call->in[VALUES], (size_t)edge);
        if (column >= 0 && (length > 1 || stride == 1))
            counts[column]++;
    }
    return length;
}

static lnx_status evaluate_ngrams(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X];
    const dictionary d = dictionary_of(call->in[TABLE], call->in[KEYS]);
    const size_t length = x->rank ? (size_t)x->dims[x->rank - 1] : 1, count = lnx_tensor_count(x);
    const size_t widest = lnx_min((size_t)call->attrs->lookup.max_skip + 1, length);
    float *counts = call->out[0]->data;
    for (size_t row = 0; row < count; row += length, counts += call->attrs->lookup.columns)
        for (size_t i = row; i < row + length; i++)
            for (size_t stride = 1; stride <= widest; stride++)
                LNX_TRY(
                    lnx_count_work(call, count_ngrams(call, &d, i, row + length, stride, counts)));
    return LNX_OK;
}

/* Sets the positions of count elements among the keys, or else the number of keys. */
static inline __attribute__((always_inline)) lnx_status find_positions(const lnx_call *call,
                                                                       lnx_dtype dtype,
                                                                       size_t first, size_t count,
                                                                       int64_t *restrict positions)
{
    const dictionary d = dictionary_of(call->in[TABLE], call->in[KEYS]);
    const void *x = call->in[X]->data;
    const int64_t keys = call->in[KEYS]->dims[0];
    const bool must_find = call->attrs->lookup.must_find;
    LNX_TRY(lnx_count_work(call, count));
    for (size_t i = 0; i < count; i++) {
        if (dtype == LNX_STRING)
            LNX_TRY(lnx_count_work(call, lnx_element_work(call->in[X], first + i)));
        const int32_t slot = *slot_of(d, dtype, x, first + i);
        if (must_find && !slot)
            return lnx_refuse(call, "element %zu is in no known category", first + i);
        positions[i] = slot ? slot - 1 : keys;
    }
    return LNX_OK;
}

static lnx_status evaluate_lookup(const lnx_call *call)
{
    enum { BATCH = 512 }; /* A round figure, for the stack. */
    const lnx_tensor *y = call->out[0];
    const int kind = call->attrs->kind;
    const lnx_dtype dtype = call->in[X]->dtype;
    const size_t keys = (size_t)call->in[KEYS]->dims[0], all = lnx_tensor_count(call->in[X]);
    if (kind != LNX_FIND)
        lnx_clear_bytes(call, y->data, lnx_tensor_bytes(y));
    if (kind == LNX_FIND_NGRAMS)
        return evaluate_ngrams(call);
    for (size_t first = 0; first < all; first += BATCH) {
        const size_t count = lnx_min(all - first, BATCH);
        int64_t room[BATCH], *positions = kind == LNX_FIND ? (int64_t *)y->data + first : room;
        LNX_TRY(dtype == LNX_INT64     ? find_positions(call, LNX_INT64, first, count, positions)
                : dtype == LNX_FLOAT32 ? find_positions(call, LNX_FLOAT32, first, count, positions)
                                       : find_positions(call, dtype, first, count, positions));
        for (size_t i = 0; kind != LNX_FIND && i < count; i++) {
            const size_t position = (size_t)positions[i];
            if (position < keys && kind == LNX_FIND_ONE_HOT)
                ((float *)y->data)[(first + i) * keys + position] = 1;
            else if (position < keys)
                lnx_copy_elements(y, position, call->in[VALUES], first + i, 1);
        }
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
