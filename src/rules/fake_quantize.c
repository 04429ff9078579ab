#include "rules/fake_quantize.h"

#include <math.h>

#include "base/element.h"

/* How a grid's codes are held. */
typedef struct storage {
    lnx_dtype dtype; /* LNX_UNDEFINED if they do not fit bytes. */
    int axis;        /* The axis that the scale and the zero point run along, or -1. */
    double shift;    /* What is subtracted from the codes and from the zero point. */
} storage;

typedef struct range {
    double min, max;
} range;

/* Widens the range to the elements. Returns false unless they are constant whole numbers. */
static bool cover(range *r, const lnx_term *term)
{
    const lnx_tensor *type = lnx_term_type(term);
    if (!lnx_is_constant(term->value))
        return false;
    for (size_t i = 0, count = lnx_tensor_count(type); i < count; i++) {
        double number = lnx_get_real(type, i);
        if (number != floor(number))
            return false;
        *r = (range){fmin(r->min, number), fmax(r->max, number)};
    }
    return true;
}

/* Whether the parameter broadcasts to x, and varies along no other axis than *axis. */
static bool follows_axis(const lnx_term *parameter, const lnx_tensor *x, int *axis)
{
    const lnx_tensor *type = lnx_term_type(parameter);
    if (!lnx_shape_known(type) || (type->rank && type->rank > x->rank))
        return false;
    for (int i = 0, at = x->rank - type->rank; i < type->rank; i++, at++) {
        if (type->dims[i] == 1)
            continue;
        if (type->dims[i] != x->dims[at] || (*axis >= 0 && *axis != at))
            return false;
        *axis = at;
    }
    return true;
}

/* The kernels are fastest on weights whose zero point is 0, so a shift is taken if it fits. */
static storage choose_storage(lnx_grid grid, const lnx_term *like)
{
    const lnx_tensor *x = lnx_term_type(like);
    storage s = {LNX_UNDEFINED, .axis = -1};
    range zeros = {INFINITY, -INFINITY}, all = zeros;
    if (!follows_axis(grid.low, x, &s.axis) || !follows_axis(grid.high, x, &s.axis) ||
        s.axis >= 0 || !follows_axis(grid.scale, x, &s.axis) ||
        !follows_axis(grid.zero, x, &s.axis) || !cover(&zeros, grid.zero) ||
        !cover(&all, grid.zero) || !cover(&all, grid.low) || !cover(&all, grid.high))
        return s;
    if (zeros.min == zeros.max && -zeros.min >= INT8_MIN && -zeros.min <= INT8_MAX &&
        all.min - zeros.min >= INT8_MIN && all.max - zeros.min <= INT8_MAX)
        s.shift = zeros.min;
    if (s.shift == 0 && all.min >= 0 && all.max <= UINT8_MAX)
        s.dtype = LNX_UINT8;
    else if (all.min - s.shift >= INT8_MIN && all.max - s.shift <= INT8_MAX)
        s.dtype = LNX_INT8;
    return s;
}

bool lnx_grid_fits_bytes(lnx_grid grid, const lnx_term *x)
{
    return choose_storage(grid, x).dtype != LNX_UNDEFINED;
}

/* Shapes a scale or a zero point as QuantizeLinear takes it. */
static lnx_term *as_operand(lnx_node_context *n, lnx_term *parameter, const lnx_term *x, int axis)
{
    if (axis < 0)
        return lnx_term_as_scalar(n, parameter);
    return APPLY("Expand", APPLY("Reshape", parameter, INTS(-1)),
                 INTS(lnx_term_type(x)->dims[axis]));
}

/* x is a position among the codes, or else a real number that is yet to be divided by the scale. */
static lnx_term *through_bytes(lnx_node_context *n, lnx_term *x, bool is_position, lnx_grid grid,
                               storage s)
{
    const lnx_onnx_attribute *along = LNX_WITH(LNX_INT("axis", s.axis));
    lnx_term *zero = lnx_apply_cast(n, lnx_apply_scalar(n, "Sub", grid.zero, s.shift), s.dtype);
    lnx_term *scale = as_operand(n, grid.scale, x, s.axis), *codes;
    zero = as_operand(n, zero, x, s.axis);
    along = s.axis < 0 ? NULL : along;
    if (is_position)
        codes = APPLY("QuantizeLinear", x, FLOAT(1), lnx_term_scalar(n, s.dtype, -s.shift));
    else
        codes = LNX_APPLY(n, "QuantizeLinear", along, x, scale, zero);
    double low = lnx_term_number(grid.low) - s.shift, high = lnx_term_number(grid.high) - s.shift;
    if (high - low < UINT8_MAX)
        codes = APPLY("Clip", codes, lnx_term_scalar(n, s.dtype, low),
                      lnx_term_scalar(n, s.dtype, high));
    return LNX_APPLY(n, "DequantizeLinear", along, codes, scale, zero);
}

static lnx_term *to_reals(lnx_node_context *n, lnx_term *codes, lnx_grid grid)
{
    return APPLY("Mul", APPLY("Sub", codes, grid.zero), grid.scale);
}

lnx_term *lnx_snap_to_grid(lnx_node_context *n, lnx_term *position, lnx_grid grid,
                           lnx_rounding mode)
{
    storage s = choose_storage(grid, position);
    if (!s.dtype) {
        position = lnx_apply_bounds(n, position, grid.low, grid.high);
        return to_reals(n, lnx_apply_rounding(n, position, mode), grid);
    }
    if (mode != LNX_HALF_TO_EVEN)
        position = lnx_apply_rounding(n, position, mode);
    return through_bytes(n, position, true, grid, s);
}

lnx_term *lnx_fake_quantize(lnx_node_context *n, lnx_term *x, lnx_grid grid)
{
    storage s = choose_storage(grid, x);
    if (s.dtype)
        return through_bytes(n, x, false, grid, s);
    lnx_term *codes = lnx_apply_offset(n, APPLY("Round", APPLY("Div", x, grid.scale)), grid.zero);
    return to_reals(n, lnx_apply_bounds(n, codes, grid.low, grid.high), grid);
}
