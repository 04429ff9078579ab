/* AMD Quark's operators: QuantizeLinear and DequantizeLinear in more types, and fake quantization
 * in blocks that share an exponent. */
#include <math.h>

#include "rules/rounding.h"

enum { X, SCALE, ZERO };
enum { WIDE_OPSET = 21 }; /* From here on, the standard pair has integers of 16 bits. */
#define FLOAT16_MAX 65504

static bool is_standard_type(lnx_dtype dtype)
{
    return lnx_dtype_in(dtype, LNX_INTEGERS) && lnx_dtype_bits(dtype) <= 16;
}

static lnx_term *apply_standard(lnx_node_context *n, const char *op, lnx_term *x, lnx_dtype codes)
{
    n->applied_opset = lnx_dtype_is_byte(codes) ? LNX_EXPANSION_OPSET : WIDE_OPSET;
    return APPLY_ALONG(op, lnx_attr_int(n, "axis"), x, FLOAT32(n->arguments[SCALE]),
                       n->arguments[ZERO]);
}

static lnx_term *along_axis(lnx_node_context *n, size_t input, lnx_dtype dtype)
{
    lnx_term *parameter = n->arguments[input] ? n->arguments[input] : FLOAT(0);
    return lnx_term_along_axis(n, lnx_apply_cast(n, parameter, dtype), n->arguments[X],
                               lnx_attr_int(n, "axis"));
}

/* float64 holds every sum of a 32-bit integer and its zero point. */
static void expand_quantize(lnx_node_context *n)
{
    lnx_dtype dtype = n->arguments[ZERO] ? lnx_term_dtype(n->arguments[ZERO]) : LNX_UINT8;
    lnx_term *y = FLOAT32(n->arguments[X]);
    if (is_standard_type(dtype)) {
        n->results[0] = apply_standard(n, "QuantizeLinear", y, dtype);
        return;
    }
    y = APPLY("Div", y, along_axis(n, SCALE, LNX_FLOAT32));
    if (dtype == LNX_INT32 || dtype == LNX_UINT32) {
        y = lnx_apply_cast(n, APPLY("Round", y), LNX_FLOAT64);
        y = lnx_apply_offset(n, y, along_axis(n, ZERO, LNX_FLOAT64));
        n->results[0] = lnx_apply_saturation(n, y, dtype);
    } else if (dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16) {
        y = lnx_apply_offset(n, y, along_axis(n, ZERO, LNX_FLOAT32));
        if (dtype == LNX_FLOAT16)
            y = APPLY("Clip", y, FLOAT(-FLOAT16_MAX), FLOAT(FLOAT16_MAX));
        n->results[0] = lnx_apply_cast(n, y, dtype);
    } else {
        lnx_unsupported(n->b, "it cannot quantize to %s", lnx_dtype_name(dtype));
    }
}

static void expand_dequantize(lnx_node_context *n)
{
    lnx_term *y = n->arguments[X];
    lnx_dtype dtype = lnx_term_dtype(y);
    if (is_standard_type(dtype)) {
        y = apply_standard(n, "DequantizeLinear", y, dtype);
    } else {
        lnx_dtype exact = lnx_dtype_in(dtype, LNX_INTEGERS) ? LNX_FLOAT64 : LNX_FLOAT32;
        y = APPLY("Sub", lnx_apply_cast(n, y, exact), along_axis(n, ZERO, exact));
        y = APPLY("Mul", FLOAT32(y), along_axis(n, SCALE, LNX_FLOAT32));
    }
    n->results[0] = lnx_apply_precision(n, y, lnx_term_dtype(n->arguments[SCALE]));
}

/* The format of a block's elements, in units of 2^(E - top). E is floor(log2) of the block's
 * largest finite magnitude. */
typedef struct element_format {
    int top;
    float low, high;
    float least_normal, epsilon; /* Both are 0 for integers. */
} element_format;

static lnx_term *round_elements(lnx_node_context *n, lnx_term *x, const element_format *f)
{
    static const lnx_rounding modes[] = {LNX_HALF_AWAY, LNX_HALF_UPWARD, LNX_HALF_TO_EVEN};
    int64_t mode = lnx_attr_int(n, "rounding_mode");
    if (f->epsilon != 0)
        x = lnx_apply_minifloat(n, x, FLOAT(f->least_normal), FLOAT(f->epsilon), LNX_HALF_TO_EVEN);
    else if (mode >= 0 && mode < (int64_t)LNX_COUNT_OF(modes))
        x = lnx_apply_rounding(n, x, modes[mode]);
    else
        lnx_invalid(n->b, "rounding_mode is %" PRId64 ", but must be 0, 1 or 2", mode);
    return APPLY("Clip", x, FLOAT(f->low), FLOAT(f->high));
}

/* As in Quark, infinities, NaN and a tensor of one element pass unchanged, a vector has only one
 * axis to mean, and E is at least -127. */
static void quantize_blocks(lnx_node_context *n, const element_format *f)
{
    lnx_term *whole = FLOAT32(n->arguments[X]);
    int64_t size = lnx_attr_count(n, "block_size");
    if (lnx_is_single(lnx_term_type(whole))) {
        n->results[0] = n->arguments[X];
        return;
    }
    int64_t given = lnx_rank(n->b, whole->value) == 1 ? 0 : lnx_attr_int(n, "axis");
    int axis = lnx_term_axis(n, whole, given);
    lnx_term *x = lnx_split_blocks(n, whole, axis, size), *magnitude = APPLY("Abs", x);
    lnx_term *is_finite = APPLY("Less", magnitude, FLOAT(INFINITY));
    lnx_term *peak = APPLY("Where", is_finite, magnitude, FLOAT(0));
    peak = LNX_APPLY(n, "ReduceMax", LNX_WITH(LNX_INT_LIST("axes", &(int64_t){axis + 1}, 1)), peak);
    /* Any unit will do for a block of zeros, and a subnormal one would be slow. */
    peak = APPLY("Where", APPLY("Equal", peak, FLOAT(0)), FLOAT(1), peak);
    lnx_term *unit = APPLY("Max", lnx_apply_binade(n, peak), FLOAT(0x1p-127));
    unit = APPLY("Mul", unit, FLOAT(ldexp(1, -f->top)));
    lnx_term *y = APPLY("Mul", round_elements(n, APPLY("Div", x, unit), f), unit);
    lnx_set_float_result(n, 0, lnx_join_blocks(n, APPLY("Where", is_finite, y, x), whole, axis));
}

/* The width counts a sign and 8 bits of the shared exponent. */
static void expand_bfp(lnx_node_context *n)
{
    int64_t width = lnx_attr_int(n, "bit_width");
    if (lnx_attr_choice(n, "bfp_method", "to_bfp to_bfp_prime"))
        lnx_unsupported(n->b, "the bfp_method to_bfp_prime is not supported");
    lnx_refuse_attribute(n, "convert_to_bfloat_before_bfp");
    lnx_refuse_attribute(n, "use_compiler_version_cpu_kernel");
    if (width < 9 || width > 32) {
        lnx_unsupported(n->b, "bit_width is %" PRId64 ", but must be from 9 to 32", width);
        return;
    }
    int digits = (int)width - 9;
    float high = ldexpf(1, digits) - 1;
    quantize_blocks(n, &(element_format){digits - 1, -high, high, 0, 0});
}

static void expand_mx(lnx_node_context *n)
{
    static const char names[] = "int8 fp8_e5m2 fp8_e4m3 fp6_e3m2 fp6_e2m3 fp4_e2m1";
    static const element_format formats[] = {{6, -128, 127, 0, 0},
                                             {15, -57344, 57344, 0x1p-14F, 0.25F},
                                             {8, -448, 448, 0x1p-6F, 0.125F},
                                             {4, -28, 28, 0.25F, 0.25F},
                                             {2, -7.5F, 7.5F, 1, 0.125F},
                                             {2, -6, 6, 1, 0.5F}};
    quantize_blocks(n, &formats[lnx_attr_choice(n, "element_dtype", names)]);
}

#define BLOCK_ATTRIBUTES "axis:i=1 rounding_mode:i=0 "

const lnx_rule lnx_quark_rules[] = {
    LNX_VENDOR_RULE("BFPQuantizeDequantize", {1, 1}, {1, 1},
                    BLOCK_ATTRIBUTES "bfp_method:s=to_bfp bit_width:i=16 block_size:i=8 "
                                     "convert_to_bfloat_before_bfp:i=0 "
                                     "use_compiler_version_cpu_kernel:i=0",
                    .expand = expand_bfp, LNX_ALSO("BFPFixNeuron")),
    LNX_VENDOR_RULE("ExtendedDequantizeLinear", {2, 3}, {1, 1}, "axis:i=0",
                    .expand = expand_dequantize, LNX_ALSO("VitisDequantizeLinear")),
    LNX_VENDOR_RULE("ExtendedQuantizeLinear", {2, 3}, {1, 1}, "axis:i=0", .expand = expand_quantize,
                    LNX_ALSO("VitisQuantizeLinear")),
    LNX_VENDOR_RULE("MXQuantizeDequantize", {1, 1}, {1, 1},
                    BLOCK_ATTRIBUTES "block_size:i=32 element_dtype:s=int8", .expand = expand_mx,
                    LNX_ALSO("MXFixNeuron")),
    {0},
};
