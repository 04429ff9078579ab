/* What is known while importing of a value that may be a container, and of its items. */
#pragma once

#include "base/container.h"
#include "ir/builder.h"

typedef struct lnx_value_type {
    lnx_tensor tensor;
    /* NULL for a tensor. A map has two, for its keys and values. They hold no symbols. */
    const struct lnx_value_type *item;
} lnx_value_type;

lnx_value_type lnx_type_of(const lnx_value *value);

/* The form with unknown sizes for its symbols, which mean nothing outside their loop. */
lnx_value_type lnx_without_symbols(lnx_value_type type);

/* A container of count items, which may be LNX_UNKNOWN. */
lnx_value_type lnx_container_type(lnx_builder *b, lnx_dtype dtype, int64_t count,
                                  lnx_value_type item);
lnx_value_type lnx_map_type(lnx_builder *b, lnx_dtype keys, lnx_dtype values);

/* What is known of a value that is one or the other. Refuses different element types. */
lnx_value_type lnx_join_types(lnx_builder *b, lnx_value_type x, lnx_value_type y);

bool lnx_types_equal(const lnx_value_type *x, const lnx_value_type *y);

/* The form with nothing but its element types. */
lnx_value_type lnx_widest_type(lnx_builder *b, lnx_value_type type);

/* lnx_append, which sets every entry of outputs. NULL on failure. */
lnx_node *lnx_append_typed(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                           lnx_value *const *inputs, size_t input_count,
                           const lnx_value_type *types, lnx_value **outputs, size_t output_count);
