/* Products of floats and weights that stay quantized, and tables that share such weights. */
#include "ops/quant/lowbit.h"

#include <inttypes.h>

#include "base/block_scale.h"
#include "ops/nn/epilogue.h"

const float *lnx_codebook(int kind)
{
    static const float codebooks[][16] = {
        {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F,
         -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
        {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F,
         -0.0910500363F, 0, 0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F,
         0.562617004F, 0.722956836F, 1},
        {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6}};
    return kind >= LNX_LOWBIT_FP4 ? codebooks[kind - LNX_LOWBIT_FP4] : NULL;
}

lnx_lowbit_weights lnx_find_lowbit_weights(const lnx_attrs *attrs, const lnx_tensor *codes,
                                           const lnx_tensor *scales, const lnx_tensor *zeros)
{
    const bool is_transposed = attrs->layer.transposed_w, varies = !lnx_is_single(scales);
    const size_t rows = (size_t)codes->dims[is_transposed];
    lnx_lowbit_weights w = {codes,
                            scales,
                            zeros,
                            lnx_codebook(attrs->kind),
                            .columns = (size_t)codes->dims[!is_transposed],
                            .depth = rows - (size_t)attrs->layer.padding_rows};
    w.block = attrs->layer.block ? (size_t)attrs->layer.block : lnx_max(rows, 1);
    w.blocks = lnx_divide_up(rows, w.block);
    if (attrs->kind == LNX_LOWBIT_INT8)
        w.input_block = attrs->layer.block % 32 ? 16 : 32;
    w.code_column = is_transposed ? rows : 1;
    w.code_row = is_transposed ? 1 : w.columns;
    w.scale_column = varies ? (is_transposed ? w.blocks : 1) : 0;
    w.scale_block = varies ? (is_transposed ? 1 : w.columns) : 0;
    w.zero_step = zeros && !lnx_is_single(zeros);
    return w;
}

static const lnx_lowbit_operands own = {LNX_LAYER_W, LNX_LAYER_W_SCALE, LNX_LAYER_W_ZERO};
static const lnx_lowbit_operands factor = {LNX_FACTOR_W, LNX_FACTOR_SCALE, LNX_FACTOR_ZERO};

static lnx_lowbit_weights weights_of(const lnx_call *call, lnx_lowbit_operands at)
{
    return lnx_find_lowbit_weights(call->attrs, call->in[at.codes], call->in[at.scales],
                                   call->in[at.zeros]);
}

static bool is_narrow_integer(lnx_dtype dtype)
{
    return lnx_dtype_in(dtype, LNX_INTEGERS) && lnx_dtype_bits(dtype) <= 8;
}

bool lnx_has_lowbit_matrix(const lnx_node *node, lnx_lowbit_operands at)
{
    const lnx_value *w = node->in[at.codes], *scale = node->in[at.scales],
                    *zero = node->in[at.zeros];
    const int kind = node->attrs.kind;
    return lnx_is_constant(w) && is_narrow_integer(w->type.dtype) &&
           node->attrs.layer.padding_rows <= lnx_dim(&w->type, node->attrs.layer.transposed_w) &&
           node->attrs.layer.block % (kind == LNX_LOWBIT_INT8 ? 16 : 8) == 0 &&
           lnx_is_constant(scale) && lnx_dtype_in(scale->type.dtype, LNX_NUMBERS) &&
           (!zero || (lnx_is_constant(zero) && lnx_dtype_in(zero->type.dtype, LNX_NUMBERS))) &&
           (kind != LNX_LOWBIT_INT8 || !zero || is_narrow_integer(zero->type.dtype)) &&
           (!lnx_codebook(kind) || (w->type.dtype == LNX_UINT4 && !zero));
}

lnx_status lnx_check_lowbit_matrix(const lnx_call *call, lnx_lowbit_operands at)
{
    const lnx_tensor *codes = call->in[at.codes], *scales = call->in[at.scales];
    if (codes->rank != 2 || !lnx_shape_known(codes) || !scales || !lnx_shape_known(scales))
        return lnx_refuse(call, "the weights must be a matrix with scales");
    const lnx_lowbit_weights w = weights_of(call, at);
    if ((!lnx_is_single(scales) && lnx_tensor_count(scales) != w.blocks * w.columns) ||
        (w.zero_step && lnx_tensor_count(w.zeros) != lnx_tensor_count(scales)))
        return lnx_refuse(call, "the scales %s do not suit weights %s", LNX_TYPE(scales),
                          LNX_TYPE(codes));
    return LNX_OK;
}

static lnx_status infer_lowbit_matmul(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X];
    lnx_tensor *y = call->out[0];
    LNX_TRY(lnx_check_lowbit_matrix(call, own));
    LNX_TRY(call->in[factor.codes] ? lnx_check_lowbit_matrix(call, factor) : LNX_OK);
    const lnx_lowbit_weights w = weights_of(call, own);
    lnx_set_type(y, LNX_FLOAT32, x);
    if (x->rank == 0 || (x->rank > 0 && lnx_dims_conflict(x->dims[x->rank - 1], (int64_t)w.depth)))
        return lnx_refuse(call, "%s cannot be multiplied by a matrix of %zu rows", LNX_TYPE(x),
                          w.depth);
    if (x->rank > 0)
        y->dims[y->rank - 1] = (int64_t)w.columns;
    LNX_TRY(lnx_check_dtype(call, x, LNX_FLOAT32));
    return lnx_infer_epilogue(call);
}

void lnx_read_lowbit_row(const lnx_call *call, const lnx_lowbit_weights *w, size_t row, double *x)
{
    const size_t block = w->input_block;
    for (size_t k = 0; k < w->depth && lnx_poll(call, 1); k++)
        x[k] = lnx_get_real(call->in[LNX_LAYER_X], row * w->depth + k);
    for (size_t first = 0; block && first < w->depth && lnx_poll(call, block); first += block) {
        const size_t end = lnx_min(first + block, w->depth);
        float size = LNX_LEAST_BLOCK_SIZE;
        for (size_t k = first; k < end; k++)
            size = fmaxf(size, fabsf((float)x[k]));
        for (size_t k = first; k < end; k++)
            x[k] = (double)nearbyintf((float)x[k] * (INT8_MAX / size)) * lnx_block_scale(size);
    }
}

double lnx_sum_lowbit_column(const lnx_call *call, const lnx_lowbit_weights *w, size_t column,
                             const double *x)
{
    double sum = 0;
    for (size_t k = 0; k < w->depth && lnx_poll(call, 1); k++) {
        size_t at = column * w->scale_column + k / w->block * w->scale_block;
        int64_t code = lnx_get_int(w->codes, column * w->code_column + k * w->code_row);
        double steps = (w->codebook ? w->codebook[code] : (double)code) -
                       (w->zeros ? lnx_get_real(w->zeros, at * w->zero_step) : 0);
        sum += x[k] * (float)(steps * lnx_get_real(w->scales, at));
    }
    return sum;
}

static lnx_status evaluate_lowbit_matmul(const lnx_call *call)
{
    const bool has_factor = call->in[factor.codes];
    const lnx_lowbit_weights w = weights_of(call, own),
                             f = has_factor ? weights_of(call, factor) : w;
    const lnx_tensor *y = call->out[0];
    LNX_TRY(lnx_buffer_reserve(call->scratch, w.depth * sizeof(double), call->error));
    double *x = (double *)call->scratch->data;
    for (size_t i = 0, count = lnx_tensor_count(y); i < count; i++) {
        const size_t column = i % w.columns;
        LNX_TRY(lnx_count_work(call, w.depth));
        if (!column)
            lnx_read_lowbit_row(call, &w, i / w.columns, x);
        lnx_finish_element(call, i, lnx_sum_lowbit_column(call, &w, column, x));
        if (has_factor)
            lnx_set_real(y, i,
                         lnx_get_float32(y, i) * (float)lnx_sum_lowbit_column(call, &f, column, x));
    }
    return LNX_OK;
}

static bool check_lowbit_matmul(const lnx_node *node)
{
    const lnx_value *w = node->in[own.codes], *other = node->in[factor.codes];
    if (!lnx_check_layer(node) || !lnx_has_lowbit_matrix(node, own))
        return false;
    return other ? lnx_has_lowbit_matrix(node, factor) && node->attrs.kind == LNX_LOWBIT_INT8 &&
                       !lnx_types_conflict(&w->type, &other->type)
                 : !node->in[factor.scales] && !node->in[factor.zeros];
}

static double count_multiply_adds(const lnx_call *call)
{
    return lnx_layer_multiply_adds(call) * (call->in[factor.codes] ? 2 : 1);
}

#define MATRIX_ATTRS                                                               \
    LNX_ATTR(FLAG, layer, transposed_w), LNX_INT_ATTR(layer, block, 0, INT32_MAX), \
        LNX_INT_ATTR(layer, padding_rows, 0, INT32_MAX)

const lnx_op lnx_op_lowbit_matmul = LNX_OP(
    lowbit_matmul, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 2, .optional = LNX_LOWBIT_OPERANDS - 2, .results = 1, .traits = LNX_PACKS,
    LNX_KINDS(LNX_LOWBIT_KINDS), LNX_ATTRS(MATRIX_ATTRS, LNX_EPILOGUE_ATTRS),
    .check = check_lowbit_matmul, .multiply_adds = count_multiply_adds,
    .infer = infer_lowbit_matmul, .evaluate = evaluate_lowbit_matmul);

bool lnx_can_gather_lowbit(const lnx_lowbit_weights *w, const lnx_attrs *attrs)
{
    return attrs->layer.transposed_w && !attrs->layer.padding_rows && w->depth &&
           w->depth % 16 == 0 && w->block % 16 == 0 && !lnx_is_single(w->scales);
}

static lnx_status infer_lowbit_gather(const lnx_call *call)
{
    const lnx_tensor *indices = call->in[LNX_LAYER_X];
    const lnx_dtype dtype = call->attrs->dtype;
    lnx_tensor *y = call->out[0];
    LNX_TRY(lnx_check_lowbit_matrix(call, own));
    LNX_TRY(lnx_check_family(call, indices, LNX_INTEGERS));
    const lnx_lowbit_weights w = weights_of(call, own);
    const bool takes_codes = lnx_dtype_in(dtype, LNX_INTEGERS);
    if (!lnx_can_gather_lowbit(&w, call->attrs) || indices->rank == LNX_MAX_RANK ||
        (takes_codes ? lnx_dtype_bits(dtype) > 8 : dtype != w.scales->dtype))
        return lnx_refuse(call, "%s cannot be gathered from %s", lnx_dtype_name(dtype),
                          LNX_TYPE(w.codes));
    lnx_set_type(y, dtype, indices);
    size_t code_bits = w.depth * lnx_dtype_bits(w.codes->dtype);
    if (y->rank >= 0)
        y->dims[y->rank++] = (int64_t)(takes_codes ? code_bits / lnx_dtype_bits(dtype) : w.blocks);
    return LNX_OK;
}

lnx_status lnx_gathered_column(const lnx_call *call, size_t position, size_t *column)
{
    const int64_t index = lnx_get_index(call->in[LNX_LAYER_X], position);
    const int64_t size = call->in[own.codes]->dims[0];
    *column = (size_t)(index < 0 ? index + size : index);
    if (index < -size || index >= size)
        return lnx_refuse(call, "index %" PRId64 " is out of range for a table of %" PRId64 " rows",
                          index, size);
    return LNX_OK;
}

static lnx_status evaluate_lowbit_gather(const lnx_call *call)
{
    const lnx_tensor *y = call->out[0];
    const char *table =
        call->in[lnx_dtype_in(y->dtype, LNX_INTEGERS) ? own.codes : own.scales]->data;
    const size_t bytes = lnx_dtype_bytes(y->dtype, (size_t)y->dims[y->rank - 1]);
    const size_t count = lnx_tensor_count(call->in[LNX_LAYER_X]);
    for (size_t i = 0, column; i < count && lnx_poll(call, bytes); i++) {
        LNX_TRY(lnx_gathered_column(call, i, &column));
        memcpy((char *)y->data + i * bytes, table + column * bytes, bytes);
    }
    return LNX_OK;
}

static bool check_lowbit_gather(const lnx_node *node)
{
    return lnx_has_lowbit_matrix(node, own);
}

/* Gathers from the weights of a lowbit_matmul, which it shares once they are packed. It has that
 * operator's kind, W, W_ZERO and W_SCALE, and X holds indices of columns. The result has one more
 * axis, with a column's codes if attrs.dtype is an integer type to read their bytes as, and else
 * with its scales. */
const lnx_op lnx_op_lowbit_gather = LNX_OP(
    lowbit_gather, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
    .required = 2, .optional = LNX_LAYER_W_SCALE - 1, .results = 1, .traits = LNX_PACKS,
    LNX_KINDS(LNX_LOWBIT_KINDS), LNX_ATTRS(MATRIX_ATTRS, LNX_DTYPE_ATTR),
    .check = check_lowbit_gather, .infer = infer_lowbit_gather, .evaluate = evaluate_lowbit_gather);
