#include "rules/microsoft/expert_weights.h"

#include "base/element.h"
#include "ops/quant/lowbit.h"
#include "rules/microsoft/lowbit_lowering.h"

enum { INTEGERS, MXFP4, NVFP4 };

static int read_format(lnx_node_context *n)
{
    const int format = lnx_attr_choice(n, "quant_type", "int fp4 nvfp4 fp8 wfp4afp8");
    const bool is_prepacked = lnx_attr_int(n, "weights_prepacked") == 1;
    if (format > NVFP4)
        lnx_unsupported(n->b, "8-bit floats are not supported");
    else if (is_prepacked != (format != INTEGERS))
        lnx_unsupported(n->b, "the weights are laid out for a GPU: weights_prepacked must be 1 for "
                              "FP4, and not for integers");
    return format;
}

bool lnx_has_newer_format(lnx_node_context *n)
{
    return read_format(n) != INTEGERS || lnx_attr_int(n, "expert_weight_bits") == 3;
}

static int read_bits(lnx_node_context *n, int layer)
{
    static const char *const names[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                        "fc3_expert_weight_bits"};
    const int64_t bits =
        lnx_attr_int(n, lnx_attr(n, names[layer]) ? names[layer] : "expert_weight_bits");
    if (bits == 4 || (read_format(n) == INTEGERS && (bits == 2 || bits == 3 || bits == 8)))
        return (int)bits;
    lnx_unsupported(n->b, "weights of %" PRId64 " bits are not supported", bits);
    return 8;
}

static lnx_term *adopt(lnx_node_context *n, const lnx_tensor *type, lnx_buffer *memory)
{
    return lnx_term_of(n, n->b->status ? &n->b->placeholder
                                       : lnx_adopted_constant(n->b, type, memory));
}

static lnx_term *read_codes(lnx_node_context *n, lnx_term *bytes, int bits, int64_t rows,
                            int64_t length)
{
    lnx_value *codes = lnx_as_codes(n->b, bytes->value, bits, rows, length);
    if (!codes)
        codes = lnx_invalid(n->b, "%s is not %" PRId64 " rows of %" PRId64 " fields of %d bits",
                            LNX_TYPE(lnx_term_type(bytes)), rows, length, bits);
    return lnx_term_of(n, codes);
}

/* bfloat16 holds every 8-bit float exactly. */
static void widen_scales(const lnx_tensor *to, const lnx_tensor *from)
{
    uint16_t table[UINT8_MAX + 1];
    for (size_t i = 0; i < LNX_COUNT_OF(table); i++)
        lnx_set_real(&(lnx_tensor){LNX_BFLOAT16, .data = table}, i,
                     lnx_get_real(&(lnx_tensor){from->dtype, .data = &(uint8_t){(uint8_t)i}}, 0));
    for (size_t i = 0, count = lnx_tensor_count(to); i < count; i++)
        ((uint16_t *)to->data)[i] = table[((const uint8_t *)from->data)[i]];
}

static lnx_term *read_scales(lnx_node_context *n, lnx_term *scales, int64_t rows, int64_t blocks)
{
    const lnx_dtype dtype = lnx_term_dtype(scales);
    if (dtype == LNX_FLOAT8_E8M0 || dtype == LNX_FLOAT8_E4M3FN) {
        lnx_tensor wide = {LNX_BFLOAT16, 2, {rows, blocks}, NULL};
        lnx_buffer memory = {0};
        if (lnx_allocate_tensor(n->b, &wide, &memory))
            widen_scales(&wide, lnx_term_type(scales));
        return adopt(n, &wide, &memory);
    }
    if (!lnx_dtype_in(dtype, LNX_FLOATS))
        lnx_invalid(n->b, "the scales must be floats, but are %s", LNX_TYPE(lnx_term_type(scales)));
    return lnx_term_view(n, &(lnx_tensor){dtype, 2, {rows, blocks}, NULL}, scales);
}

static bool is_filled(const lnx_term *term, int least_rank)
{
    const lnx_tensor *type = lnx_term_type(term);
    return type->rank >= least_rank && type->rank <= 3 && lnx_tensor_count(type);
}

/* The scales tell the number of columns, since the bytes of FP4 may have either layout's shape. */
lnx_expert_weights lnx_read_expert_weights(lnx_node_context *n, int layer, lnx_term *bytes,
                                           lnx_term *scales, lnx_term *zeros)
{
    lnx_expert_weights w = {bytes, bytes, .attrs.layer = {.group = 1, .transposed_w = true}};
    const int format = read_format(n), bits = read_bits(n, layer);
    if (!scales || !lnx_is_constant(bytes->value) || !lnx_is_constant(scales->value) ||
        (zeros && !lnx_is_constant(zeros->value)))
        lnx_unsupported(n->b,
                        "the weights need scales, and both and any zero points must be constants");
    else if (!is_filled(bytes, 3) || !is_filled(scales, 2) ||
             lnx_term_type(scales)->dims[0] > INT32_MAX || (zeros && format != INTEGERS))
        lnx_invalid(n->b, "the scales %s or the zero points do not suit weights %s",
                    LNX_TYPE(lnx_term_type(scales)), LNX_TYPE(lnx_term_type(bytes)));
    if (n->b->status || !scales)
        return w;
    const lnx_tensor *s = lnx_term_type(scales), *given = lnx_term_type(bytes);
    const int64_t experts = s->dims[0], rows = experts * s->dims[1],
                  blocks = s->rank == 3 ? s->dims[2] : 1;
    const int64_t depth = (int64_t)lnx_tensor_count(given) / rows * 8 / bits;
    const int32_t block = format != INTEGERS ? (format == MXFP4 ? 32 : 16)
                          : s->rank == 3     ? lnx_attr_int32(n, "block_size")
                                             : 0;
    if (given->dims[0] != experts || (format == INTEGERS && given->dims[1] != s->dims[1]) ||
        block < 0 || block % 16 || (block ? depth / block != blocks || depth % block : blocks != 1))
        lnx_invalid(n->b, "the scales %s do not suit weights %s in blocks of %d", LNX_TYPE(s),
                    LNX_TYPE(given), block);
    w.attrs.layer.group = (int32_t)experts;
    w.attrs.layer.block = block;
    w.attrs.kind = format != INTEGERS                                ? LNX_LOWBIT_E2M1
                   : block && lnx_attr_int(n, "accuracy_level") == 4 ? LNX_LOWBIT_INT8
                                                                     : LNX_LOWBIT_FLOAT;
    w.codes = read_codes(n, bytes, bits, rows, depth);
    w.scales = read_scales(n, scales, rows, blocks);
    if (zeros && lnx_term_type(zeros)->rank == 2 && blocks == 1)
        w.zeros = read_codes(n, zeros, bits, experts, s->dims[1]);
    else if (zeros)
        w.zeros = read_codes(n, zeros, bits, rows, blocks);
    else if (format == INTEGERS)
        w.zeros = lnx_term_scalar(n, LNX_UINT8, bits == 3 ? 8 : 1 << (bits - 1));
    return w;
}

lnx_term *lnx_dequantize_experts(lnx_node_context *n, const lnx_expert_weights *w)
{
    const lnx_tensor *codes = lnx_term_type(w->codes);
    const int64_t experts = w->attrs.layer.group, rows = lnx_dim(codes, 0),
                  blocks = lnx_dim(lnx_term_type(w->scales), 1);
    const int opset = n->applied_opset;
    n->applied_opset = codes->dtype == LNX_UINT2 ? 25 : 21;
    lnx_term *y = lnx_apply_cast(n, w->codes, w->zeros ? LNX_FLOAT32 : LNX_INT32);
    y = APPLY("Reshape", y, INTS(rows, blocks, -1));
    if (w->zeros) {
        lnx_term *zeros = lnx_apply_cast(n, w->zeros, LNX_FLOAT32);
        y = APPLY("Sub", y,
                  APPLY("Reshape", zeros, INTS(-1, lnx_term_type(zeros)->rank ? blocks : 1, 1)));
    } else {
        const lnx_tensor codebook = {LNX_FLOAT32, 1, {16}, (void *)lnx_codebook(LNX_LOWBIT_E2M1)};
        y = APPLY("Gather", lnx_term_constant(n, &codebook), y);
    }
    y = APPLY("Mul", y, APPLY("Unsqueeze", lnx_apply_cast(n, w->scales, LNX_FLOAT32), INTS(2)));
    n->applied_opset = opset;
    return APPLY("Reshape", y, INTS(experts, rows / experts, -1));
}
