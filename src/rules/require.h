/* Checks for rules whose core operators would accept inputs that ONNX forbids. An lnx_require
 * function returns x, and names the subject in its error. What can be decided when the model is
 * opened is refused then, and adds no step to the run. */
#pragma once

#include "import/rule.h"

/* Returns a shape of count axes for lnx_require_shape that admits any sizes. */
lnx_value *lnx_any_sizes(lnx_builder *b, int count);

/* Requires x to have that shape, in which -1 admits any size. */
lnx_value *lnx_require_shape(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *shape);

lnx_value *lnx_require_like(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *like);

/* Requires x to be a vector as long as that axis of whole. A negative axis counts from the end. */
lnx_value *lnx_require_along(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *whole,
                             int axis);

/* Requires least <= x < end of every element. end has one element, or is NULL for no bound. */
lnx_value *lnx_require_range(lnx_builder *b, lnx_subject subject, lnx_value *x, float least,
                             lnx_value *end);

/* Applies a binary operator with unidirectional broadcasting: y may broadcast, but x may not. */
lnx_value *lnx_binary_onto(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, lnx_value *y);

/* Refuses a node with a later input that lacks an entry for each channel of the first. */
void lnx_check_per_channel(const lnx_node_context *n);
