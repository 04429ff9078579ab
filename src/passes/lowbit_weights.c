/* A matmul whose weights alone are quantized keeps them so, and reads a fraction of the bytes. */
#include "passes/pass.h"

/* The rows that a slice cuts off the end of the axis, or -1 if it does anything else. */
static int64_t rows_cut(const lnx_node *slice, int axis)
{
    const lnx_tensor *x = &slice->in[0]->type, *y = &slice->out[0]->type;
    bool is_prefix =
        lnx_number(slice->in[1]) == 0 && (!slice->in[4] || lnx_number(slice->in[4]) == 1);
    if (!is_prefix || !lnx_shape_known(x) || !lnx_shape_known(y) ||
        x->dims[!axis] != y->dims[!axis])
        return -1;
    return x->dims[axis] - y->dims[axis];
}

static bool has_constant_matrix(const lnx_node *dequantize)
{
    const lnx_value *w = dequantize->in[0], *zero = dequantize->in[2];
    return lnx_is_constant(w) && lnx_is_constant(dequantize->in[1]) &&
           (!zero || lnx_is_constant(zero)) && w->type.rank == 2 &&
           lnx_dtype_in(w->type.dtype, LNX_INTEGERS) && lnx_dtype_bits(w->type.dtype) <= 8;
}

/* Turns matmul(x, [transpose]([slice](dequantize(constant)))) into lowbit_matmul. 8-bit weights
 * without blocks are skipped at first, since they may yet become part of an integer layer. */
static lnx_value *keep_quantized(lnx_builder *b, const lnx_node *node, bool skips_plain_bytes)
{
    if (node->op != &lnx_op_matmul || node->attrs.dtype != LNX_FLOAT32)
        return NULL;
    lnx_attrs attrs = node->attrs;
    const lnx_value *w = node->in[LNX_LAYER_W];
    const lnx_node *transpose = w->type.rank == 2 ? lnx_made_by(w, &lnx_op_transpose) : NULL;
    int depth_axis =
        transpose && (!transpose->attrs.transpose.rank || transpose->attrs.transpose.perm[0] == 1);
    w = transpose ? transpose->in[0] : w;
    const lnx_node *slice = w->type.rank == 2 ? lnx_made_by(w, &lnx_op_slice) : NULL;
    int64_t unused_rows = slice ? rows_cut(slice, depth_axis) : 0;
    const lnx_node *dequantize = lnx_made_by(slice ? slice->in[0] : w, &lnx_op_dequantize);
    if (!dequantize || !has_constant_matrix(dequantize) || unused_rows < 0 ||
        unused_rows > INT32_MAX)
        return NULL;
    bool is_single = lnx_is_single(&dequantize->in[1]->type);
    attrs.layer.block = is_single ? 0 : dequantize->attrs.quant.block;
    bool is_along_depth = lnx_axis_of(dequantize->in[0], dequantize->attrs.axis) == depth_axis;
    if ((!is_single && is_along_depth != (attrs.layer.block != 0)) || attrs.layer.block % 8 ||
        (skips_plain_bytes && !attrs.layer.block &&
         lnx_dtype_bits(dequantize->in[0]->type.dtype) == 8))
        return NULL;
    attrs.layer.transposed_w |= depth_axis;
    attrs.layer.padding_rows = (int32_t)unused_rows;
    lnx_value **in = lnx_copy_operands(b, node);
    if (!in)
        return NULL;
    in[LNX_LAYER_W] = dequantize->in[0];
    in[LNX_LAYER_W_SCALE] = dequantize->in[1];
    in[LNX_LAYER_W_ZERO] = dequantize->in[2];
    if (dequantize->attrs.quant.adds_offset) { /* The offset is a fractional zero point. */
        lnx_value *steps = lnx_binary(b, LNX_DIV, dequantize->in[2], dequantize->in[1]);
        in[LNX_LAYER_W_ZERO] = lnx_unary(b, LNX_NEG, steps);
        if (!lnx_is_within(in[LNX_LAYER_W_ZERO], LNX_MAX_SCALE))
            return NULL;
    }
    return lnx_emit(b, &lnx_op_lowbit_matmul, &attrs, in, LNX_LAYER_OPERANDS);
}

static lnx_value *keep_lowbit(lnx_builder *b, lnx_node *node)
{
    return keep_quantized(b, node, true);
}

static lnx_value *keep_bytes(lnx_builder *b, lnx_node *node)
{
    return keep_quantized(b, node, false);
}

const lnx_pass lnx_keep_lowbit_weights = {.rewrite = keep_lowbit};
const lnx_pass lnx_keep_byte_weights = {.rewrite = keep_bytes};
