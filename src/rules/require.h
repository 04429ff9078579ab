/* Checks for rules whose operators would compute something from inputs that make no sense. Each
 * gives x back. What can be seen when the model is opened is refused then, and costs no step. */
#pragma once

#include "import/rule.h"

/* A list of that many times -1. */
lnx_value *lnx_any_sizes(lnx_builder *b, int count);

/* In the list, -1 admits any size. */
lnx_value *lnx_require_shape(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *shape);

lnx_value *lnx_require_like(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *like);

/* A vector with an entry for each index of an axis. A negative axis counts from the end. */
lnx_value *lnx_require_along(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *whole,
                             int axis);

/* Elements from least up to, but without, end. That has one element, or is NULL. */
lnx_value *lnx_require_range(lnx_builder *b, lnx_subject subject, lnx_value *x, float least,
                             lnx_value *end);

/* A binary operator whose second operand may stretch, but whose first may not. */
lnx_value *lnx_binary_onto(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, lnx_value *y);
