/* The operators on low-bit weights, which have a scale for each block of a few weights. */
#include "ops/quant/lowbit.h"
#include "rules/expansion.h"
#include "rules/microsoft/lowbit_lowering.h"

static int read_bits(lnx_node_context *n)
{
    int64_t bits = lnx_attr_int(n, "bits");
    if (bits == 2 || bits == 4 || bits == 8)
        return (int)bits;
    lnx_unsupported(n->b, "bits is %" PRId64 ", and only 2, 4 and 8 are supported", bits);
    return 8;
}

static lnx_term *first_of_last_axis(lnx_node_context *n, lnx_term *x, lnx_term *count)
{
    return APPLY("Slice", x, INTS(0), count, INTS(-1));
}

/* Unpacks the bytes along the last axis to an int8 for each field of bits, the lowest first. */
static lnx_term *unpack(lnx_node_context *n, lnx_term *bytes, int bits, bool is_signed)
{
    int32_t units[] = {1, 1 << bits, 1 << 2 * bits, 1 << 3 * bits}, middle = 1 << (bits - 1);
    lnx_term *x = APPLY("Unsqueeze", lnx_apply_cast(n, bytes, LNX_INT32), INTS(-1));
    x = APPLY("Div", x, lnx_term_constant(n, &(lnx_tensor){LNX_INT32, 1, {8 / bits}, units}));
    x = lnx_apply_scalar(n, "Mod", is_signed ? lnx_apply_scalar(n, "Add", x, middle) : x,
                         1 << bits);
    x = lnx_apply_cast(n, is_signed ? lnx_apply_scalar(n, "Sub", x, middle) : x, LNX_INT8);
    lnx_term *outer = first_of_last_axis(n, APPLY("Shape", bytes), INTS(-1));
    lnx_term *last = APPLY("Mul", lnx_term_size(n, bytes, -1), INTS(8 / bits));
    return APPLY("Reshape", x, APPLY_ALONG("Concat", 0, outer, last));
}

/* ---- MatMulNBits ---- */

enum { A, B, SCALES, ZEROS, GROUPS, BIAS };

typedef struct layout {
    int bits;
    int64_t rows, depth, block, blocks;
    bool stays_packed; /* The weights and the zero points are constants, so they can be viewed. */
} layout;

/* Reads the bytes as a [rows, columns] matrix of codes. Each row is padded to whole bytes. */
static lnx_term *unpack_matrix(lnx_node_context *n, const layout *l, lnx_term *bytes,
                               int64_t columns)
{
    int64_t width = (columns * l->bits + 7) / 8, padded = width * 8 / l->bits;
    if (lnx_term_dtype(bytes) != LNX_UINT8)
        lnx_invalid(n->b, "packed values must be uint8, but are %s",
                    LNX_TYPE(lnx_term_type(bytes)));
    lnx_term *x = APPLY("Reshape", bytes, INTS(l->rows, width));
    lnx_dtype dtype = l->bits == 4 ? LNX_UINT4 : LNX_UINT2;
    if (l->bits < 8 && l->stays_packed && padded == columns)
        return lnx_term_view(n, &(lnx_tensor){dtype, 2, {l->rows, columns}, NULL}, bytes);
    if (l->bits < 8)
        x = first_of_last_axis(n, unpack(n, x, l->bits, false), INTS(columns));
    return l->bits < 8 && l->stays_packed ? lnx_apply_cast(n, x, dtype) : x;
}

/* Returns a zero point for each block, which by default is the middle of the codes' range. */
static lnx_term *zero_points(lnx_node_context *n, const layout *l, lnx_dtype dtype)
{
    lnx_term *given = n->arguments[ZEROS];
    if (given && lnx_term_dtype(given) == LNX_UINT8)
        return unpack_matrix(n, l, given, l->blocks);
    if (given)
        return APPLY("Reshape", given, INTS(l->rows, l->blocks));
    if (!l->stays_packed) /* No constant bounds the size, so the run makes them. */
        return APPLY("Expand", lnx_term_scalar(n, dtype, 1 << (l->bits - 1)),
                     INTS(l->rows, l->blocks));
    lnx_tensor type = {dtype, 2, {l->rows, l->blocks}, NULL};
    lnx_buffer filled = {0};
    size_t bytes = n->b->status ? 0 : lnx_tensor_bytes(&type);
    int middle = dtype == LNX_UINT4 ? 0x88 : dtype == LNX_UINT2 ? 0xAA : 1 << (l->bits - 1);
    if (lnx_builder_accept(n->b, lnx_buffer_reserve(&filled, bytes, n->b->error)))
        type.data = memset(filled.data, middle, bytes);
    lnx_term *zeros = lnx_term_constant(n, &type);
    lnx_buffer_free(&filled);
    return zeros;
}

/* DequantizeLinear cannot express float zero points, or a g_idx that assigns weights to blocks. */
static lnx_term *dequantize_by_group(lnx_node_context *n, const layout *l, lnx_term *values,
                                     lnx_term *scales, lnx_term *zeros)
{
    lnx_term *groups = n->arguments[GROUPS],
             *depth = lnx_term_scalar(n, LNX_INT64, (double)l->depth);
    groups = groups ? lnx_term_in_range(n, LNX_AN_INDEX,
                                        first_of_last_axis(n, groups, INTS(l->depth)), 0, NULL)
                    : lnx_apply_scalar(n, "Div", lnx_term_iota(n, depth), (double)l->block);
    values =
        first_of_last_axis(n, lnx_apply_cast(n, values, lnx_term_dtype(scales)), INTS(l->depth));
    zeros = APPLY_ALONG("Gather", 1, lnx_apply_cast(n, zeros, lnx_term_dtype(scales)), groups);
    lnx_term *steps = APPLY("Sub", values, zeros);
    return APPLY("Mul", steps, APPLY_ALONG("Gather", 1, scales, groups));
}

static void expand_matmul_nbits(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *w;
    layout l = {.bits = read_bits(n),
                .rows = lnx_attr_count(n, "N"),
                .depth = lnx_attr_count(n, "K"),
                .block = lnx_attr_count(n, "block_size")};
    l.blocks = (l.depth + l.block - 1) / l.block;
    l.stays_packed = lnx_is_constant(n->in[B]) && (!in[ZEROS] || lnx_is_constant(n->in[ZEROS]));
    if (l.block * l.bits % 8)
        lnx_invalid(n->b, "a block of %" PRId64 " does not fill whole bytes", l.block);
    if (lnx_attr_int(n, "weight_prepacked"))
        lnx_unsupported(n->b, "weights that are prepacked for a GPU are not supported");
    n->applied_opset = l.bits == 2 ? 25 : 21;
    lnx_term *values = unpack_matrix(n, &l, in[B], l.blocks * l.block);
    lnx_term *scales = APPLY("Reshape", in[SCALES], INTS(l.rows, l.blocks));
    lnx_term *zeros = zero_points(n, &l, lnx_term_dtype(values));
    if (in[GROUPS] || lnx_term_dtype(zeros) != lnx_term_dtype(values)) {
        w = dequantize_by_group(n, &l, values, scales, zeros);
    } else {
        w = LNX_APPLY(n, "DequantizeLinear",
                      LNX_WITH(LNX_INT("axis", 1), LNX_INT("block_size", l.block)), values, scales,
                      zeros);
        if (l.depth % l.block)
            w = APPLY("Slice", w, INTS(0), INTS(l.depth), INTS(1));
    }
    n->results[0] = lnx_apply_sum(n, APPLY("MatMul", in[A], lnx_move_axis(n, w, 1, 0)), in[BIAS]);
}

/* ---- MatMulBnb4 ---- */

/* A byte holds two codes, the high one first. Blocks run through the whole matrix. */
static void expand_matmul_bnb4(lnx_node_context *n)
{
    int64_t type = lnx_attr_int(n, "quant_type"), block = lnx_attr_count(n, "block_size");
    int64_t rows = lnx_attr_count(n, "N"), depth = lnx_attr_count(n, "K");
    if ((type != 0 && type != 1) || block % 2 || !lnx_attr_int(n, "transB"))
        lnx_unsupported(n->b, "it needs quant_type 0 or 1, an even block_size, and transB");
    const float *codes = lnx_codebook(type == 1 ? LNX_LOWBIT_NF4 : LNX_LOWBIT_FP4);
    float pairs[256][2];
    for (int byte = 0; byte < 256; byte++) {
        pairs[byte][0] = codes[byte / 16];
        pairs[byte][1] = codes[byte % 16];
    }
    lnx_term **in = n->arguments,
             *table = lnx_term_constant(n, &(lnx_tensor){LNX_FLOAT32, 2, {256, 2}, pairs});
    int64_t blocks = (rows * depth + block - 1) / block;
    lnx_term *w = APPLY("Pad", APPLY("Reshape", in[B], INTS((rows * depth + 1) / 2)),
                        INTS(0, (blocks * block - rows * depth) / 2));
    w = APPLY("Gather", lnx_apply_cast(n, table, lnx_term_dtype(in[A])),
              lnx_apply_cast(n, w, LNX_INT32));
    w = APPLY("Reshape", w, INTS(blocks, block));
    w = APPLY("Mul", w, APPLY("Reshape", in[SCALES], INTS(blocks, 1)));
    w = first_of_last_axis(n, APPLY("Reshape", w, INTS(-1)), INTS(rows * depth));
    w = APPLY("Reshape", w, INTS(rows, depth));
    n->results[0] = APPLY("MatMul", in[A], lnx_move_axis(n, w, 1, 0));
}

/* ---- GatherBlockQuantized ---- */

static int read_axis(lnx_node_context *n, const char *name, int rank)
{
    int32_t axis = lnx_attr_int32(n, name);
    if (axis >= -rank && axis < rank)
        return axis < 0 ? axis + rank : axis;
    lnx_invalid(n->b, "%s is %d, which is out of range for rank %d", name, axis, rank);
    return 0;
}

/* Gathers codes as 8-bit integers, or returns them all if indices is NULL. Gather takes nothing
 * narrower than a byte, so a table stays packed by being gathered as bytes. */
static lnx_term *gather_codes(lnx_node_context *n, lnx_term *table, int bits, int axis,
                              lnx_term *indices)
{
    lnx_tensor type = *lnx_term_type(table);
    bool is_signed = type.dtype == LNX_INT4;
    if (is_signed || type.dtype == LNX_UINT4) {
        bool has_whole_bytes = lnx_is_constant(table->value) && axis < type.rank - 1 &&
                               type.dims[type.rank - 1] % 2 == 0;
        type.dtype = LNX_UINT8;
        if (has_whole_bytes)
            type.dims[type.rank - 1] /= 2;
        table =
            has_whole_bytes ? lnx_term_view(n, &type, table) : lnx_apply_cast(n, table, LNX_INT8);
        bits = has_whole_bytes ? 4 : 8;
    } else if (bits < 8 && axis == type.rank - 1) {
        table = unpack(n, table, bits, false);
        bits = 8;
    }
    lnx_term *picked = indices ? APPLY_ALONG("Gather", axis, table, indices) : table;
    return bits < 8 ? unpack(n, picked, bits, is_signed) : picked;
}

static void expand_gather_block_quantized(lnx_node_context *n)
{
    enum { DATA, INDICES };
    lnx_term **in = n->arguments, *zeros = NULL;
    int rank = lnx_rank(n->b, n->in[DATA]), bits = read_bits(n);
    int axis = read_axis(n, "gather_axis", rank), block_axis = read_axis(n, "quantize_axis", rank);
    /* Gathering along the quantized axis would split blocks, so then all is dequantized first. */
    lnx_term *indices = axis == block_axis ? NULL : in[INDICES];
    n->applied_opset = 21;
    lnx_term *values = gather_codes(n, in[DATA], bits, axis, indices);
    lnx_term *scales = indices ? APPLY_ALONG("Gather", axis, in[SCALES], indices) : in[SCALES];
    if (in[ZEROS]) {
        zeros = gather_codes(n, in[ZEROS], bits, axis, indices);
        zeros = first_of_last_axis(n, zeros, APPLY("Gather", APPLY("Shape", scales), INTS(-1)));
    } else if (lnx_term_dtype(in[DATA]) == LNX_UINT8) {
        zeros = APPLY("Expand", lnx_term_scalar(n, lnx_term_dtype(values), 1 << (bits - 1)),
                      APPLY("Shape", scales));
    }
    lnx_term *y =
        LNX_APPLY(n, "DequantizeLinear",
                  LNX_WITH(LNX_INT("axis", block_axis > axis ? block_axis - rank : block_axis),
                           LNX_INT("block_size", lnx_attr_count(n, "block_size"))),
                  values, scales, zeros);
    n->results[0] = indices ? y : APPLY_ALONG("Gather", axis, y, in[INDICES]);
}

const lnx_rule lnx_lowbit_rules[] = {
    LNX_RULE("GatherBlockQuantized", 1, 1, {3, 4}, {1, 1},
             "bits:i=4 block_size:i=128 gather_axis:i=0 quantize_axis:i=1",
             .lower = lnx_lower_gather_block_quantized, .expand = expand_gather_block_quantized),
    LNX_RULE("MatMulBnb4", 1, 1, {3, 3}, {1, 1},
             "K:i! N:i! block_size:i! quant_type:i! training_mode:i=0 transB:i=1",
             .lower = lnx_lower_matmul_bnb4, .expand = expand_matmul_bnb4),
    LNX_RULE("MatMulNBits", 1, 1, {3, 6}, {1, 1},
             "K:i! N:i! accuracy_level:i=0 bits:i=4 block_size:i! weight_prepacked:i=0",
             .lower = lnx_lower_matmul_nbits, .expand = expand_matmul_nbits),
    {0},
};
