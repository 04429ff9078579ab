/* Folds what the importer left: large results, and in the end dequantized constants. Each operand
 * is freed when its last consumer has been folded. */
#include "passes/pass.h"

static lnx_value *fold(lnx_builder *b, lnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && !lnx_is_constant(node->in[i]))
            return NULL;
    return node->op == b->unfolded ? NULL : lnx_remake(b, node, &node->attrs, node->in, NULL);
}

const lnx_pass lnx_fold_constants = {.rewrite = fold};

/* Large low-bit weights stay quantized, since such a model may not fit in memory as floats. */
static bool is_compressed_weight(const lnx_node *node)
{
    enum { LARGE_BYTES = 64 << 10 }; /* A round figure: anything smaller costs little as floats. */
    const lnx_value *weight = node->op == &lnx_op_dequantize ? node->in[0] : NULL;
    return lnx_is_constant(weight) && node->attrs.quant.block &&
           lnx_dtype_bits(weight->type.dtype) < 8 && lnx_tensor_bytes(&weight->type) >= LARGE_BYTES;
}

static lnx_value *fold_uncompressed(lnx_builder *b, lnx_node *node)
{
    return is_compressed_weight(node) ? NULL : fold(b, node);
}

static void fold_dequantize(lnx_builder *b)
{
    b->unfolded = NULL;
    lnx_rewrite_all(b, fold_uncompressed);
}

const lnx_pass lnx_fold_dequantize = {.run = fold_dequantize};
