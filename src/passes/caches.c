/* Lets a key-value cache be written and read where it lies, which a state slot then does in place:
 * the concat that extends it becomes a cache_update, and attention reads it in its own type. */
#include "ops/nn/cache_update.h"
#include "passes/pass.h"

static bool is_graph_output(const lnx_value *value)
{
    for (size_t i = 0; i < value->graph->output_count; i++)
        if (value->graph->outputs[i] == value)
            return true;
    return false;
}

/* Whether the concat extends a graph's input to one of its outputs. */
static bool extends_cache(const lnx_node *concat)
{
    const lnx_value *cache = concat->in[0];
    return concat->input_count == 2 && !lnx_is_constant(cache) && !cache->producer &&
           cache->type.rank == 4 && concat->in[1]->type.rank == 4 &&
           lnx_axis_of(cache, concat->attrs.axis) > 0 &&
           lnx_axis_of(cache, concat->attrs.axis) < 3 && cache->type.dtype != LNX_STRING &&
           is_graph_output(concat->out[0]);
}

static lnx_value *update(lnx_builder *b, lnx_attrs attrs, lnx_value **in)
{
    const lnx_node *transpose = lnx_made_by(in[LNX_UPDATE_ROWS], &lnx_op_transpose);
    if (transpose && transpose->in[0]->type.rank == 4 && lnx_moves_axis(transpose, 1, 2) &&
        (attrs.axis == 2 || attrs.axis == -2) && !attrs.cache_update.tokens_first) {
        in[LNX_UPDATE_ROWS] = transpose->in[0];
        attrs.axis = 2;
        attrs.cache_update.tokens_first = true;
    } else if (!attrs.cache_update.appends) {
        return NULL;
    }
    return lnx_emit(b, &lnx_op_cache_update, &attrs, in, LNX_UPDATE_LENGTH + 1);
}

static lnx_value *read_narrow(lnx_builder *b, lnx_node *node)
{
    lnx_value *k = lnx_narrow_operand(node->in[LNX_ATTENTION_K]);
    lnx_value *v = lnx_narrow_operand(node->in[LNX_ATTENTION_V]);
    const bool narrows = k != node->in[LNX_ATTENTION_K] || v != node->in[LNX_ATTENTION_V];
    lnx_value **in = narrows ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    in[LNX_ATTENTION_K] = k;
    in[LNX_ATTENTION_V] = v;
    return lnx_remake(b, node, &node->attrs, in, NULL);
}

static lnx_value *rewrite(lnx_builder *b, lnx_node *node)
{
    lnx_value **in = node->in;
    if (node->op == &lnx_op_concat && extends_cache(node))
        return update(b, (lnx_attrs){.axis = node->attrs.axis, .cache_update.appends = true},
                      (lnx_value *[]){in[0], in[1], NULL, NULL});
    if (node->op == &lnx_op_cache_update)
        return update(b, node->attrs, (lnx_value *[]){in[0], in[1], in[2], in[3]});
    return node->op == &lnx_op_attention ? read_narrow(b, node) : NULL;
}

const lnx_pass lnx_keep_caches = {.rewrite = rewrite};
