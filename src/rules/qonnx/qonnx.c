/* QONNX, as Brevitas and QKeras write it for FINN and hls4ml. Its operators take and give floats,
 * and their parameters are inputs that broadcast as in NumPy. */
#include <math.h>

#include "base/elementary.h"
#include "import/attributes.h"
#include "rules/fake_quantize.h"

enum { X, SCALE, ZERO, WIDTH };

static lnx_rounding read_rounding(lnx_node_context *n)
{
    static const char names[] = "ROUND HALF_EVEN CEIL FLOOR UP DOWN HALF_UP HALF_DOWN";
    static const lnx_rounding modes[] = {LNX_HALF_TO_EVEN, LNX_HALF_TO_EVEN, LNX_UPWARD,
                                         LNX_DOWNWARD,     LNX_AWAY,         LNX_TO_ZERO,
                                         LNX_HALF_AWAY,    LNX_HALF_TO_ZERO};
    lnx_string given = lnx_attr_string(n, "rounding_mode");
    char upper[sizeof names];
    size_t size = lnx_min(given.size, sizeof upper);
    for (size_t i = 0; i < size; i++) {
        char c = given.data[i];
        upper[i] = (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
    }
    int found = lnx_find_word(names, (lnx_string){upper, size});
    return modes[found < 0 ? lnx_attr_choice(n, "rounding_mode", names) : found];
}

static lnx_term *power_of_two(lnx_node_context *n, lnx_term *exponent)
{
    return APPLY("Pow", lnx_term_scalar(n, lnx_term_dtype(exponent), 2), exponent);
}

static lnx_term *read_width(lnx_node_context *n, size_t input, double least)
{
    lnx_term *width = lnx_term_parameter(n, input);
    if (!lnx_is_constant(n->in[input]))
        lnx_unsupported(n->b, "input %zu is a bit width, and must be a constant", input);
    else if (!lnx_term_is_zero(APPLY("Not", APPLY("GreaterOrEqual", width, FLOAT(least)))))
        lnx_invalid(n->b, "input %zu is a bit width, and must be at least %g", input, least);
    return width;
}

/* The grid of integers of that many bits. */
static lnx_grid integer_grid(lnx_node_context *n, lnx_term *scale, lnx_term *zero, lnx_term *width)
{
    bool is_signed = lnx_attr_int(n, "signed"), is_narrow = lnx_attr_int(n, "narrow");
    lnx_term *end = power_of_two(n, lnx_apply_scalar(n, "Sub", width, is_signed));
    return (lnx_grid){scale, zero, is_signed ? APPLY("Sub", FLOAT(is_narrow), end) : FLOAT(0),
                      lnx_apply_scalar(n, "Sub", end, 1 + (is_narrow && !is_signed))};
}

static lnx_term *snap_to_signs(lnx_node_context *n, lnx_term *position, lnx_term *scale,
                               lnx_term *zero)
{
    lnx_grid grid = {scale, zero, FLOAT(-1), FLOAT(1)};
    position = APPLY("Where", APPLY("GreaterOrEqual", position, FLOAT(0)), grid.high, grid.low);
    return lnx_snap_to_grid(n, position, grid, LNX_HALF_TO_EVEN);
}

/* Unlike QuantizeLinear, QONNX adds the zero point before it rounds. */
static lnx_term *position_of(lnx_node_context *n, lnx_term *scale, lnx_term *zero)
{
    return lnx_apply_offset(n, APPLY("Div", FLOAT32(n->arguments[X]), scale), zero);
}

static void expand_quant(lnx_node_context *n)
{
    lnx_term *scale = lnx_term_parameter(n, SCALE), *zero = lnx_term_parameter(n, ZERO);
    lnx_term *width = read_width(n, WIDTH, 1), *y;
    lnx_grid grid = integer_grid(n, scale, zero, width);
    lnx_rounding mode = read_rounding(n);
    if (mode == LNX_HALF_TO_EVEN && lnx_term_is_zero(zero))
        y = lnx_fake_quantize(n, FLOAT32(n->arguments[X]), grid);
    else
        y = lnx_snap_to_grid(n, position_of(n, scale, zero), grid, mode);
    lnx_term *is_one_bit = APPLY("Equal", width, FLOAT(1));
    if (lnx_attr_int(n, "signed") && !lnx_term_is_zero(is_one_bit)) {
        lnx_term *signs = snap_to_signs(n, position_of(n, scale, zero), scale, zero);
        y = lnx_term_number(width) == 1 ? signs : APPLY("Where", is_one_bit, signs, y);
    }
    lnx_set_float_result(n, 0, y);
}

static void expand_bipolar_quant(lnx_node_context *n)
{
    lnx_term *x = FLOAT32(n->arguments[X]);
    lnx_set_float_result(n, 0, snap_to_signs(n, x, lnx_term_parameter(n, SCALE), FLOAT(0)));
}

/* The older form has five inputs. It drops bits without clamping, and keeps the input's scale. */
static void expand_trunc(lnx_node_context *n)
{
    enum { NEW_SCALE = WIDTH + 1, NEW_WIDTH };
    lnx_term *scale = lnx_term_parameter(n, SCALE), *zero = lnx_term_parameter(n, ZERO), *y;
    lnx_term *codes = APPLY("Round", position_of(n, scale, zero));
    if (n->arguments[NEW_WIDTH]) {
        lnx_term *new_scale = lnx_term_parameter(n, NEW_SCALE);
        lnx_term *ratio = lnx_apply_cast(n, APPLY("Div", new_scale, scale), LNX_FLOAT64);
        /* This is 2^rint(log2(ratio)). */
        lnx_term *divisor = lnx_apply_binade(n, lnx_apply_scalar(n, "Mul", ratio, LNX_SQRT2));
        lnx_term *new_zero = lnx_term_is_zero(zero) ? zero : APPLY("Div", zero, divisor);
        lnx_grid grid = integer_grid(n, new_scale, new_zero, read_width(n, NEW_WIDTH, 1));
        y = lnx_snap_to_grid(n, APPLY("Div", codes, divisor), grid, read_rounding(n));
    } else {
        lnx_term *dropped = APPLY("Sub", read_width(n, WIDTH, 1), read_width(n, WIDTH + 1, 1));
        y = lnx_apply_rounding(n, APPLY("Div", codes, power_of_two(n, dropped)), read_rounding(n));
        y = APPLY("Mul", APPLY("Sub", y, zero), scale);
    }
    lnx_set_float_result(n, 0, y);
}

static void expand_float_quant(lnx_node_context *n)
{
    enum { EXPONENT_WIDTH = SCALE + 1, MANTISSA_WIDTH, BIAS, LARGEST };
    lnx_term *scale = lnx_term_parameter(n, SCALE), *bias = lnx_term_parameter(n, BIAS);
    lnx_term *epsilon = power_of_two(n, APPLY("Neg", read_width(n, MANTISSA_WIDTH, 0)));
    lnx_term *top = APPLY("Sub", power_of_two(n, read_width(n, EXPONENT_WIDTH, 0)), FLOAT(1));
    lnx_term *limit = power_of_two(n, APPLY("Sub", top, bias));
    limit = APPLY("Mul", APPLY("Sub", FLOAT(2), epsilon), limit);
    limit = APPLY("Min", limit, lnx_term_parameter(n, LARGEST));
    lnx_term *y = APPLY("Div", FLOAT32(n->arguments[X]), scale);
    y = lnx_apply_minifloat(n, y, power_of_two(n, APPLY("Sub", FLOAT(1), bias)), epsilon,
                            read_rounding(n));
    if (lnx_attr_int(n, "saturation")) {
        y = lnx_apply_bounds(n, y, APPLY("Neg", limit), limit);
    } else {
        lnx_term *overflow = APPLY("Mul", y, FLOAT(lnx_attr_int(n, "has_inf") ? INFINITY : NAN));
        y = APPLY("Where", APPLY("Greater", APPLY("Abs", y), limit), overflow, y);
    }
    lnx_set_float_result(n, 0, APPLY("Mul", y, scale));
}

static int64_t channel_axis(lnx_node_context *n)
{
    lnx_string layout = lnx_attr_string(n, "data_layout");
    if (!layout.size)
        return lnx_rank(n->b, n->in[X]) == 3 ? 2 : 1;
    const char *channels = memchr(layout.data, 'C', layout.size);
    return channels ? channels - layout.data : 1;
}

/* A binary search counts the thresholds, since comparing x with all of them at once would take 255
 * times its memory for 8 bits. Entry i of a channel's row of the table is its i-th threshold from
 * below, counting from 1, and NaN fills the row up to a power of two. */
static void expand_multi_threshold(lnx_node_context *n)
{
    const lnx_tensor *type = &n->in[1]->type;
    int64_t channels = lnx_dim(type, 0), count = lnx_dim(type, 1), row = 1;
    if (type->rank != 2 || channels < 1 || count < 1 || count > INT32_MAX / 2 / channels) {
        lnx_unsupported(n->b, "the thresholds must be a matrix of a fixed shape, but are %s",
                        LNX_TYPE(type));
        return;
    }
    while (row <= count)
        row *= 2;
    lnx_term *x = FLOAT32(n->arguments[X]), *sorted[2];
    lnx_apply_all(n, "TopK", LNX_WITH(LNX_INT("largest", 0)),
                  (lnx_term *[]){FLOAT32(n->arguments[1]), INTS(count)}, 2, sorted, 2);
    lnx_term *table = APPLY("Pad", sorted[0], INTS(0, 1, 0, row - 1 - count), FLOAT(NAN));
    table = APPLY("Reshape", table, INTS(-1));
    lnx_term *first = lnx_term_iota(n, lnx_term_scalar(n, LNX_INT64, (double)channels));
    first = lnx_apply_scalar(n, "Mul", lnx_apply_cast(n, first, LNX_INT32), (double)row);
    first = lnx_term_along_axis(n, first, x, channel_axis(n));
    lnx_term *reached = first;
    for (int64_t step = row / 2; step; step /= 2) {
        lnx_term *next = lnx_apply_scalar(n, "Add", reached, (double)step);
        lnx_term *passes = APPLY("GreaterOrEqual", x, APPLY("Gather", table, next));
        reached = APPLY("Where", passes, next, reached);
    }
    lnx_term *y = FLOAT32(APPLY("Sub", reached, first));
    y = APPLY("Mul", y, FLOAT(lnx_attr_float(n, "out_scale")));
    lnx_set_float_result(n, 0, lnx_apply_offset(n, y, FLOAT(lnx_attr_float(n, "out_bias"))));
}

static lnx_term *bits_as_signs(lnx_node_context *n, lnx_term *bits)
{
    bits = lnx_apply_scalar(n, "Mul", FLOAT32(bits), 2);
    return lnx_apply_saturation(n, lnx_apply_scalar(n, "Sub", bits, 1), LNX_INT8);
}

static void expand_xnor_popcount_matmul(lnx_node_context *n)
{
    lnx_term *a = bits_as_signs(n, n->arguments[0]), *b = bits_as_signs(n, n->arguments[1]);
    lnx_term *y = FLOAT32(APPLY("MatMulInteger", a, b));
    y = APPLY("Add", y, FLOAT32(lnx_term_size(n, n->arguments[0], -1)));
    lnx_set_float_result(n, 0, APPLY("Mul", y, FLOAT(0.5)));
}

const lnx_rule lnx_qonnx_rules[] = {
    LNX_VENDOR_RULE("BipolarQuant", {2, 2}, {1, 1}, "", .expand = expand_bipolar_quant),
    LNX_VENDOR_RULE("FloatQuant", {6, 6}, {1, 1},
                    "has_inf:i=0 rounding_mode:s=ROUND saturation:i=1",
                    .expand = expand_float_quant),
    LNX_VENDOR_RULE("MultiThreshold", {2, 2}, {1, 1}, "data_layout:s out_bias:f=0 out_scale:f=1",
                    .expand = expand_multi_threshold),
    LNX_VENDOR_RULE("Quant", {4, 4}, {1, 1}, "narrow:i! rounding_mode:s=ROUND signed:i!",
                    .expand = expand_quant, LNX_ALSO("IntQuant")),
    LNX_VENDOR_RULE("Trunc", {5, 6}, {1, 1}, "narrow:i=0 rounding_mode:s=FLOOR signed:i=1",
                    .expand = expand_trunc),
    LNX_VENDOR_RULE("XnorPopcountMatMul", {2, 2}, {1, 1}, "",
                    .expand = expand_xnor_popcount_matmul),
    {0},
};
