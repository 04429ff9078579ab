/* Emits operations on containers. Where the items are known, nothing is left for the run. */
#pragma once

#include "import/rule.h"
#include "ir/value_type.h"

/* Refuses a value of any other kind, or a container if dtype is LNX_UNDEFINED. Gives whether the
 * builder is sound. */
bool lnx_expect(lnx_builder *b, const lnx_value *value, lnx_dtype dtype);

lnx_value *lnx_empty_container(lnx_builder *b, lnx_dtype dtype, lnx_value_type item);
lnx_value *lnx_make_container(lnx_builder *b, lnx_dtype dtype, lnx_value *const *items,
                              size_t count);

/* Without a position, these work at the end. */
lnx_value *lnx_item_at(lnx_builder *b, lnx_value *container, lnx_value *position);
lnx_value *lnx_insert(lnx_builder *b, lnx_value *sequence, lnx_value *item, lnx_value *position);

/* The size of one axis, as a scalar. Along axis 0 of a container, that counts its items. */
lnx_value *lnx_length_along(lnx_builder *b, lnx_value *x, int64_t axis);
