/* The hash tables of the lookup operator. A table is a constant int32 vector whose size is a power
 * of two. Each slot holds 0, or 1 more than the position of a key. */
#pragma once

#include "ops/emit.h"

/* The slot that holds element index of x, or else the free one where it would go. */
int32_t *lnx_table_slot(const lnx_tensor *table, const lnx_tensor *keys, const lnx_tensor *x,
                        size_t index);

/* An empty table with room for that many keys, in the module's memory. Its data is NULL on
 * failure. */
lnx_tensor lnx_new_table(lnx_builder *b, size_t count);

/* Emits a lookup among constant keys, of which the last wins if some are equal. */
lnx_value *lnx_lookup(lnx_builder *b, lnx_attrs attrs, lnx_value *x, lnx_value *keys,
                      lnx_value *values);

/* N-grams form a tree. This is the key of the edge that adds a token after another edge, or after
 * -1 at the root. */
static inline int64_t lnx_ngram_key(int64_t edge, int64_t token)
{
    return (edge + 1) << 32 | token;
}
