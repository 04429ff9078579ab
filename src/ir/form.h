/* What is known while importing of a value that may be a container, and of its items. */
#pragma once

#include "base/container.h"
#include "ir/builder.h"

typedef struct lnx_form {
    lnx_tensor type;
    /* NULL for a tensor. A map has two, for its keys and values. They hold no symbols. */
    const struct lnx_form *item;
} lnx_form;

lnx_form lnx_form_of(const lnx_value *value);

/* The form with unknown sizes for its symbols, which mean nothing outside their loop. */
lnx_form lnx_without_symbols(lnx_form form);

/* A container of count items, which may be LNX_UNKNOWN. */
lnx_form lnx_container_form(lnx_builder *b, lnx_dtype dtype, int64_t count, lnx_form item);
lnx_form lnx_map_form(lnx_builder *b, lnx_dtype keys, lnx_dtype values);

/* What is known of a value that is one or the other. Refuses different element types. */
lnx_form lnx_either_form(lnx_builder *b, lnx_form x, lnx_form y);

bool lnx_forms_equal(const lnx_form *x, const lnx_form *y);

/* The form with nothing but its element types. */
lnx_form lnx_widest_form(lnx_builder *b, lnx_form form);

/* lnx_append, which sets every entry of outputs. NULL on failure. */
lnx_node *lnx_append_formed(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                            lnx_value *const *inputs, size_t input_count, const lnx_form *forms,
                            lnx_value **outputs, size_t output_count);
