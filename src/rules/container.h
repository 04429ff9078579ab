/* Emits operations on sequences, optionals and maps. A container remembers its items where they are
 * known, so reading one leaves nothing for the run, and an unread container is dead code. */
#pragma once

#include "import/rule.h"

/* Each insertion copies the known items, so beyond this round figure they are left to the run. */
enum { LNX_MAX_KNOWN_ITEMS = 1024 };

/* Emits one lnx_op_container node with that result. The last operand may be NULL. */
lnx_value *lnx_emit_container(lnx_builder *b, lnx_attrs attrs, lnx_value_type type,
                              lnx_value *const *operands, size_t count);

/* Refuses a value that is not that kind of container, or not a tensor if dtype is LNX_UNDEFINED.
 * Returns whether the builder is free of errors. */
bool lnx_expect_kind(lnx_builder *b, const lnx_value *value, lnx_dtype dtype);

lnx_value *lnx_empty_container(lnx_builder *b, lnx_dtype dtype, lnx_value_type item);
lnx_value *lnx_make_container(lnx_builder *b, lnx_dtype dtype, lnx_value *const *items,
                              size_t count);

/* These work at the end of the container if position is NULL. */
lnx_value *lnx_item_at(lnx_builder *b, lnx_value *container, lnx_value *position);
lnx_value *lnx_sequence_insert(lnx_builder *b, lnx_value *sequence, lnx_value *item,
                               lnx_value *position);
lnx_value *lnx_sequence_erase(lnx_builder *b, lnx_value *sequence, lnx_value *position);
