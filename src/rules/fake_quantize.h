/* Fake quantization, which rounds float32 values to a grid and leaves them floats. A grid that fits
 * bytes becomes QuantizeLinear, Clip and DequantizeLinear, so its layers run on integers. */
#pragma once

#include "rules/rounding.h"

/* The numbers (code - zero) * scale, for the whole codes from low to high. Each part is float32,
 * and broadcasts as in NumPy. */
typedef struct lnx_grid {
    lnx_term *scale, *zero, *low, *high;
} lnx_grid;

/* Whether DequantizeLinear can make the grid's numbers from bytes of x's shape. */
bool lnx_grid_fits_bytes(lnx_grid grid, const lnx_term *x);

/* Returns the numbers for the codes round(clamp(position)). */
lnx_term *lnx_snap_to_grid(lnx_node_context *n, lnx_term *position, lnx_grid grid,
                           lnx_rounding mode);

/* Returns the numbers for the codes clamp(rint(x / scale) + zero). zero must be whole. */
lnx_term *lnx_fake_quantize(lnx_node_context *n, lnx_term *x, lnx_grid grid);
