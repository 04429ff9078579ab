/* A value's whole type: a tensor's, or a container's with those of its items. */
#pragma once

#include "base/container.h"
#include "ir/builder.h"

typedef struct lnx_value_type {
    lnx_tensor tensor;
    /* The items' type, without symbols: NULL for a tensor, and two for a map's keys and values. */
    const struct lnx_value_type *item;
} lnx_value_type;

lnx_value_type lnx_type_of(const lnx_value *value);

/* The type with unknown sizes for its symbols, which mean nothing outside their loop. */
lnx_value_type lnx_without_symbols(lnx_value_type type);

/* A container of count items, which may be LNX_UNKNOWN. */
lnx_value_type lnx_container_type(lnx_builder *b, lnx_dtype dtype, int64_t count,
                                  lnx_value_type item);
lnx_value_type lnx_map_type(lnx_builder *b, lnx_dtype keys, lnx_dtype values);

/* The narrowest type that covers both. Refuses different element types. */
lnx_value_type lnx_join_types(lnx_builder *b, lnx_value_type x, lnx_value_type y);

bool lnx_types_equal(const lnx_value_type *x, const lnx_value_type *y);

/* The type with its element types alone, and no ranks or counts. */
lnx_value_type lnx_widest_type(lnx_builder *b, lnx_value_type type);

/* lnx_append for results that may be containers. Sets every entry of outputs, even on failure. */
lnx_node *lnx_append_typed(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                           lnx_value *const *inputs, size_t input_count,
                           const lnx_value_type *types, lnx_value **outputs, size_t output_count);
