/* Exact rounding of float32 values in standard operators, for the rules of quantizers. */
#pragma once

#include "rules/expansion.h"

typedef enum lnx_rounding {
    LNX_HALF_TO_EVEN,
    LNX_HALF_AWAY,
    LNX_HALF_TO_ZERO,
    LNX_HALF_UPWARD,
    LNX_UPWARD,
    LNX_DOWNWARD,
    LNX_AWAY,
    LNX_TO_ZERO
} lnx_rounding;

/* Rounds to whole numbers, which stay floats. */
lnx_term *lnx_apply_rounding(lnx_node_context *n, lnx_term *x, lnx_rounding mode);

/* Rounds ties to even, and saturates to an integer type of 8 to 32 bits. x may be float64 for a
 * type of 32 bits. */
lnx_term *lnx_apply_saturation(lnx_node_context *n, lnx_term *x, lnx_dtype dtype);

/* Returns 2^floor(log2(abs(x))) in float32, which is 0 for 0, and NaN for an infinity. x may be
 * float64. */
lnx_term *lnx_apply_binade(lnx_node_context *n, lnx_term *x);

/* Rounds to a float format with no limit on its size. epsilon is the gap between 1 and its next
 * number. */
lnx_term *lnx_apply_minifloat(lnx_node_context *n, lnx_term *x, lnx_term *least_normal,
                              lnx_term *epsilon, lnx_rounding mode);
