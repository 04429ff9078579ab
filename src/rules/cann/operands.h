/* What the rules of CANN's and torch_npu's operators share. */
#pragma once

#include "rules/expansion.h"

/* Returns an optional input, or NULL. torch_npu leaves one out by passing an empty constant. */
lnx_term *lnx_cann_optional(lnx_node_context *n, size_t input);
/* The same in float32. */
lnx_term *lnx_cann_floats(lnx_node_context *n, size_t input);

/* Reads a type in the numbering of CANN's graph engine. allowed names those that it may be, as
 * lnx_dtype_name does, with spaces between them. */
lnx_dtype lnx_cann_type(lnx_node_context *n, const char *attribute, const char *allowed);

/* Refuses an input that is not int8, as 4-bit values packed in int32 are not. */
void lnx_cann_require_int8(lnx_node_context *n, size_t input);
