#include "rules/microsoft/lowbit_lowering.h"

#include "base/element.h"
#include "rules/expansion.h"

enum { A, B, SCALES, ZEROS, GROUPS, BIAS };

/* The operands of a lowbit_matmul, whose matrices have a row for each column of the result. */
typedef struct product {
    lnx_attrs attrs;
    lnx_value *x, *codes, *scales, *zeros;
    int64_t columns, depth, block, blocks;
} product;

static bool has_elements(const lnx_value *value, lnx_dtype dtype, int64_t count)
{
    return lnx_is_constant(value) && value->type.dtype == dtype &&
           (int64_t)lnx_tensor_count(&value->type) == count;
}

static lnx_value *as_matrix(lnx_builder *b, lnx_value *constant, lnx_dtype dtype, int64_t rows,
                            int64_t length)
{
    return lnx_constant_view(b, &(lnx_tensor){dtype, 2, {rows, length}, NULL}, constant);
}

/* Reads what both operators have. Returns false if lowbit_matmul cannot take it. */
static bool start_product(lnx_node_context *n, product *p)
{
    const lnx_dtype dtype = n->in[A]->type.dtype;
    *p = (product){{.dtype = LNX_FLOAT32, .layer.transposed_w = true},
                   .columns = lnx_attr_count(n, "N"),
                   .depth = lnx_attr_count(n, "K"),
                   .block = lnx_attr_count(n, "block_size")};
    p->blocks = (p->depth + p->block - 1) / p->block;
    return !n->b->status && p->block % 8 == 0 &&
           p->columns * p->blocks <= LNX_MAX_ELEMENTS / p->block &&
           (dtype == LNX_FLOAT32 || dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16);
}

/* As in onnxruntime, a narrow float is rounded only once, after the bias is added. */
static void emit_product(lnx_node_context *n, product *p, lnx_term *bias)
{
    lnx_builder *b = n->b;
    const lnx_dtype dtype = n->in[A]->type.dtype;
    lnx_value *in[LNX_LAYER_OPERANDS] = {
        p->x, p->codes, [LNX_LAYER_W_SCALE] = p->scales, [LNX_LAYER_W_ZERO] = p->zeros};
    p->attrs.layer.block = (int32_t)p->block;
    p->attrs.layer.padding_rows = (int32_t)(p->blocks * p->block - p->depth);
    lnx_value *y = lnx_emit(b, &lnx_op_lowbit_matmul, &p->attrs, in, LNX_LAYER_OPERANDS);
    if (bias)
        y = lnx_binary(b, LNX_ADD, y, lnx_apply_widening(n, bias)->value);
    if (dtype != LNX_FLOAT32)
        y = LNX_EMIT(b, &lnx_op_cast, (&(lnx_attrs){.dtype = dtype, .cast.for_precision = true}),
                     y);
    n->out[0] = y;
}

bool lnx_allocate_tensor(lnx_builder *b, lnx_tensor *tensor, lnx_buffer *buffer)
{
    if (b->status ||
        !lnx_builder_accept(b, lnx_buffer_reserve(buffer, lnx_tensor_bytes(tensor), b->error)))
        return false;
    tensor->data = memset(buffer->data, 0, lnx_tensor_bytes(tensor));
    return true;
}

/* Takes the same places of each row of a constant. Unlike a gather, this gives a constant at once,
 * whatever its size. */
static lnx_value *pick(lnx_builder *b, const lnx_value *matrix, const int64_t *places,
                       int64_t count)
{
    const lnx_tensor *x = &matrix->type;
    const size_t bits = lnx_dtype_bits(x->dtype);
    lnx_tensor y = {x->dtype, 2, {x->dims[0], count}, NULL};
    lnx_buffer buffer = {0};
    if (!lnx_allocate_tensor(b, &y, &buffer))
        return &b->placeholder;
    const uint8_t *source = x->data;
    uint8_t *result = y.data;
    for (int64_t row = 0; row < x->dims[0]; row++) {
        for (int64_t i = 0; i < count; i++) {
            size_t from = (size_t)(row * x->dims[1] + places[i]) * bits;
            size_t to = (size_t)(row * count + i) * bits;
            if (bits > 8)
                memcpy(result + to / 8, source + from / 8, bits / 8);
            else
                result[to / 8] |= (source[from / 8] >> from % 8 & ((1U << bits) - 1)) << to % 8;
        }
    }
    return lnx_adopted_constant(b, &y, &buffer);
}

/* Copies the fields of rows that are padded to whole bytes. Those of 3 bits move to the middle of
 * the range of 4 bits. */
static void copy_fields(const lnx_tensor *to, const lnx_tensor *from, int bits)
{
    const size_t length = (size_t)to->dims[1], width = lnx_dtype_bits(to->dtype);
    const uint8_t *row = from->data;
    uint8_t *result = to->data;
    for (size_t r = 0, at = 0; r < (size_t)to->dims[0];
         r++, row += lnx_divide_up(length * bits, 8)) {
        for (size_t bit = 0; bit < length * bits; bit += bits, at += width) {
            const unsigned pair = row[bit / 8] | row[(bit + bits - 1) / 8] << 8;
            result[at / 8] |= ((pair >> bit % 8) % (1U << bits) + (bits == 3 ? 4 : 0)) << at % 8;
        }
    }
}

lnx_value *lnx_as_codes(lnx_builder *b, lnx_value *bytes, int bits, int64_t rows, int64_t length)
{
    const size_t count = lnx_times((size_t)rows, lnx_divide_up((size_t)length * bits, 8));
    if (b->status || !has_elements(bytes, LNX_UINT8, (int64_t)count))
        return NULL;
    lnx_tensor codes = {bits == 2   ? LNX_UINT2
                        : bits == 8 ? LNX_UINT8
                                    : LNX_UINT4,
                        2,
                        {rows, length},
                        NULL};
    if (bits != 3 && length * bits % 8 == 0)
        return lnx_constant_view(b, &codes, bytes);
    lnx_buffer buffer = {0};
    if (!lnx_allocate_tensor(b, &codes, &buffer))
        return &b->placeholder;
    copy_fields(&codes, &bytes->type, bits);
    return lnx_adopted_constant(b, &codes, &buffer);
}

/* ---- MatMulNBits ---- */

/* Counts each group's rows. Returns false unless g_idx is a constant that is within range. */
static bool count_members(const product *p, const lnx_value *groups, int64_t *counts)
{
    if (!lnx_is_constant(groups) || groups->type.dtype != LNX_INT32 || groups->type.rank != 1 ||
        groups->type.dims[0] < p->depth)
        return false;
    for (int64_t k = 0; k < p->depth; k++) {
        int64_t group = lnx_get_int(&groups->type, (size_t)k);
        if (group < 0 || group >= p->blocks)
            return false;
        counts[group]++;
    }
    return true;
}

/* g_idx puts each row in any group, so the rows and the inputs are sorted by their groups. A group
 * takes whole blocks, and where it leaves one partly empty, the inputs are 0. */
static bool sort_by_group(lnx_node_context *n, product *p)
{
    lnx_builder *b = n->b;
    const size_t most = 2 * (size_t)p->blocks, room = most * (size_t)p->block;
    lnx_buffer memory = {0};
    lnx_tensor lists = {LNX_INT64, 1, {(int64_t)(2 * (most + room))}, NULL};
    bool is_valid =
        lnx_allocate_tensor(b, &lists, &memory) && count_members(p, n->in[GROUPS], lists.data);
    if (!is_valid) {
        lnx_buffer_free(&memory);
        return false;
    }
    int64_t *next = lists.data, *groups = next + most, *rows = groups + most, blocks = 0, end = 0;
    float *is_used = (float *)(rows + room);
    for (int64_t group = 0; group < p->blocks; group++) {
        int64_t left = next[group];
        for (next[group] = blocks * p->block; left > 0; left -= p->block)
            groups[blocks++] = group;
    }
    bool moves = false;
    for (int64_t k = 0; k < p->depth; k++) {
        int64_t group = lnx_get_int(&n->in[GROUPS]->type, (size_t)k), place = next[group]++;
        rows[place] = k;
        is_used[place] = 1;
        moves |= group != k / p->block;
        end = place < end ? end : place + 1;
    }
    if (moves) {
        p->codes = pick(b, p->codes, rows, blocks * p->block);
        p->scales = pick(b, p->scales, groups, blocks);
        p->zeros = n->in[ZEROS] ? pick(b, p->zeros, groups, blocks) : p->zeros;
        /* The gather alone would take inputs that are too long. */
        lnx_term *shape = APPLY("Shape", n->arguments[A]);
        shape = APPLY_ALONG("Concat", 0, APPLY("Slice", shape, INTS(0), INTS(-1)), INTS(p->depth));
        p->x = lnx_apply_widening(n, lnx_term_with_shape(n, LNX_AN_INPUT, n->arguments[A], shape))
                   ->value;
        p->x = LNX_EMIT(b, &lnx_op_gather, &(lnx_attrs){.axis = -1}, p->x,
                        lnx_ints(b, rows, (size_t)end));
        if (end != p->depth)
            p->x = lnx_binary(b, LNX_MUL, p->x,
                              lnx_constant(b, &(lnx_tensor){LNX_FLOAT32, 1, {end}, is_used}));
        p->depth = end;
        p->blocks = blocks;
    }
    lnx_buffer_free(&memory);
    return true;
}

/* Returns the zero points, or NULL if they are not a constant of the right size. */
static lnx_value *read_zeros(lnx_node_context *n, const product *p, lnx_dtype code_type)
{
    lnx_value *given = n->in[ZEROS];
    if (!given)
        return lnx_scalar(n->b, LNX_UINT8, 1 << (lnx_dtype_bits(code_type) - 1));
    if (has_elements(given, n->in[A]->type.dtype, p->columns * p->blocks))
        return as_matrix(n->b, given, given->type.dtype, p->columns, p->blocks);
    return lnx_as_codes(n->b, given, (int)lnx_dtype_bits(code_type), p->columns, p->blocks);
}

void lnx_lower_matmul_nbits(lnx_builder *b, lnx_node_context *n)
{
    const int64_t bits = lnx_attr_int(n, "bits");
    const lnx_dtype dtype = n->in[A]->type.dtype;
    const lnx_dtype code_type = bits == 2 ? LNX_UINT2 : bits == 4 ? LNX_UINT4 : LNX_UINT8;
    product p;
    if (!start_product(n, &p) || bits != (int64_t)lnx_dtype_bits(code_type) ||
        lnx_attr_int(n, "weight_prepacked") || (n->in[BIAS] && n->in[BIAS]->type.dtype != dtype) ||
        !has_elements(n->in[B], LNX_UINT8, p.columns * p.blocks * p.block * bits / 8) ||
        !has_elements(n->in[SCALES], dtype, p.columns * p.blocks) ||
        !(p.zeros = read_zeros(n, &p, code_type)))
        return;
    p.x = lnx_apply_widening(n, n->arguments[A])->value;
    p.codes = as_matrix(b, n->in[B], code_type, p.columns, p.blocks * p.block);
    p.scales = as_matrix(b, n->in[SCALES], dtype, p.columns, p.blocks);
    if (lnx_attr_int(n, "accuracy_level") == 4 && p.block % 16 == 0 && p.zeros->type.dtype != dtype)
        p.attrs.kind = LNX_LOWBIT_INT8;
    if (!n->in[GROUPS] || sort_by_group(n, &p))
        emit_product(n, &p, n->arguments[BIAS]);
}

/* ---- MatMulBnb4 ---- */

/* Its blocks run through the whole matrix, so they are cut into pieces that no row's end divides.
 */
void lnx_lower_matmul_bnb4(lnx_builder *b, lnx_node_context *n)
{
    const int64_t type = lnx_attr_int(n, "quant_type");
    product p;
    if (!start_product(n, &p) || p.depth % 8 || (type != 0 && type != 1) ||
        !lnx_attr_int(n, "transB") || !has_elements(n->in[B], LNX_UINT8, p.columns * p.depth / 2) ||
        !has_elements(n->in[SCALES], n->in[A]->type.dtype,
                      (p.columns * p.depth + p.block - 1) / p.block))
        return;
    const int64_t given_block = p.block, sizes = p.block | p.depth;
    p.block = p.depth % p.block ? sizes & -sizes : p.block;
    p.blocks = p.depth / p.block;
    lnx_tensor codes = {LNX_UINT4, 2, {p.columns, p.depth}, NULL};
    lnx_tensor scales = {n->in[A]->type.dtype, 2, {p.columns, p.blocks}, NULL};
    lnx_buffer code_memory = {0}, scale_memory = {0};
    if (lnx_allocate_tensor(b, &codes, &code_memory) &&
        lnx_allocate_tensor(b, &scales, &scale_memory)) {
        const uint8_t *pairs = n->in[B]->type.data; /* The high code of a pair comes first. */
        for (size_t i = 0, count = lnx_tensor_bytes(&codes); i < count; i++)
            code_memory.data[i] = (char)(pairs[i] << 4 | pairs[i] >> 4);
        for (int64_t i = 0; i < p.columns * p.blocks; i++)
            lnx_set_bits(&scales, (size_t)i,
                         lnx_get_bits(&n->in[SCALES]->type, (size_t)(i * p.block / given_block)));
        p.attrs.kind = type ? LNX_LOWBIT_NF4 : LNX_LOWBIT_FP4;
        p.x = lnx_apply_widening(n, n->arguments[A])->value;
        p.codes = lnx_adopted_constant(b, &codes, &code_memory);
        p.scales = lnx_adopted_constant(b, &scales, &scale_memory);
        emit_product(n, &p, NULL);
    }
    lnx_buffer_free(&code_memory);
}

/* ---- GatherBlockQuantized ---- */

static lnx_value *gather_rows(lnx_builder *b, lnx_value *table, lnx_value *indices)
{
    return LNX_EMIT(b, &lnx_op_gather, NULL, table, indices);
}

/* Takes rows of 4-bit codes as they are, which the standard Gather cannot. */
void lnx_lower_gather_block_quantized(lnx_builder *b, lnx_node_context *n)
{
    enum { DATA, INDICES };
    lnx_value *codes = n->in[DATA], *scales = n->in[SCALES], *zeros = n->in[ZEROS];
    const lnx_tensor *table = &codes->type;
    const bool has_pairs = table->dtype == LNX_UINT8;
    const int64_t block_axis = lnx_attr_int(n, "quantize_axis");
    const int32_t block = lnx_attr_count(n, "block_size");
    if (!lnx_is_constant(codes) || table->rank != 2 || lnx_attr_int(n, "bits") != 4 ||
        lnx_attr_int(n, "gather_axis") || (block_axis != 1 && block_axis != -1) ||
        (!has_pairs && table->dtype != LNX_UINT4 && table->dtype != LNX_INT4))
        return;
    const int64_t rows = table->dims[0], length = table->dims[1] * (has_pairs ? 2 : 1);
    const int64_t blocks = (length + block - 1) / block;
    if (!lnx_shapes_equal(&scales->type, &(lnx_tensor){.rank = 2, .dims = {rows, blocks}}) ||
        (has_pairs && zeros && !(zeros = lnx_as_codes(b, zeros, 4, rows, blocks))))
        return;
    codes = has_pairs ? as_matrix(b, codes, LNX_UINT4, rows, length) : codes;
    scales = gather_rows(b, scales, n->in[INDICES]);
    if (zeros)
        zeros = gather_rows(b, zeros, n->in[INDICES]);
    else if (has_pairs)
        zeros =
            LNX_EMIT(b, &lnx_op_broadcast, NULL, lnx_scalar(b, LNX_UINT4, 8), lnx_shape(b, scales));
    const lnx_attrs attrs = {.dtype = scales->type.dtype, .axis = -1, .quant.block = block};
    n->out[0] = LNX_EMIT(b, &lnx_op_dequantize, &attrs, gather_rows(b, codes, n->in[INDICES]),
                         scales, zeros);
}
