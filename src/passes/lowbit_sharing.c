/* What low-bit products can share: their weights with an embedding, and their inputs. */
#include "ops/quant/lowbit.h"
#include "passes/pass.h"

static bool has_same_bytes(const lnx_value *a, const lnx_value *b)
{
    return a->type.data == b->type.data && lnx_tensor_bytes(&a->type) == lnx_tensor_bytes(&b->type);
}

/* Whether the table's rows are the codes or the scales of the product's columns. */
static bool is_tied(const lnx_node *product, const lnx_value *table)
{
    const lnx_value *codes = product->in[LNX_LAYER_W], *scales = product->in[LNX_LAYER_W_SCALE];
    const lnx_dtype dtype = table->type.dtype;
    const bool has_codes = lnx_dtype_in(dtype, LNX_INTEGERS);
    if (!has_same_bytes(table, has_codes ? codes : scales) ||
        (has_codes ? lnx_dtype_bits(dtype) > 8 : dtype != scales->type.dtype))
        return false;
    lnx_lowbit_weights w =
        lnx_find_lowbit_weights(&product->attrs, &codes->type, &scales->type, NULL);
    return lnx_can_gather_lowbit(&w, &product->attrs) && table->type.dims[0] == codes->type.dims[0];
}

/* Searches from the end, where an output head is, and counts the nodes off *left. */
static const lnx_node *find_tied(const lnx_graph *graph, const lnx_value *table, size_t *left)
{
    const lnx_node *found = NULL;
    for (const lnx_node *node = graph->last; node && !found && *left; node = node->previous) {
        --*left;
        if (!node->dead && node->op == &lnx_op_lowbit_matmul && is_tied(node, table))
            return node;
        for (size_t r = 0; r < node->region_count && !found; r++)
            found = find_tied(node->regions[r], table, left);
    }
    return found;
}

/* A gather from an output head's own weights reads the packed ones, so they are stored once. */
static lnx_value *tie_table(lnx_builder *b, lnx_node *node)
{
    enum { MAX_SEARCHED = 1024 }; /* A round figure, which keeps the pass linear. */
    if (node->op != &lnx_op_gather)
        return NULL;
    const lnx_value *table = node->in[0];
    lnx_value *indices = node->in[1];
    if (!lnx_is_constant(table) || table->type.rank < 2 || lnx_axis_of(table, node->attrs.axis) ||
        indices->type.rank < 0 || !(table->owner || table->uses > 1))
        return NULL;
    const lnx_node *product = find_tied(&b->module->graph, table, &(size_t){MAX_SEARCHED});
    if (!product)
        return NULL;
    lnx_attrs attrs = product->attrs;
    attrs.dtype = table->type.dtype;
    lnx_value *rows =
        LNX_EMIT(b, &lnx_op_lowbit_gather, &attrs, indices,
                 product->in[LNX_LAYER_W], [LNX_LAYER_W_ZERO] = product->in[LNX_LAYER_W_ZERO],
                 [LNX_LAYER_W_SCALE] = product->in[LNX_LAYER_W_SCALE]);
    if (table->type.rank == 2)
        return rows;
    lnx_value *row_shape = lnx_ints(b, table->type.dims + 1, (size_t)table->type.rank - 1);
    return lnx_reshape(b, LNX_RESHAPE_EXACT, rows,
                       LNX_EMIT(b, &lnx_op_concat, NULL, lnx_shape(b, indices), row_shape));
}

static const lnx_node *int8_product(lnx_value *value)
{
    const lnx_node *node =
        lnx_made_by_kind(lnx_if_unshared(value), &lnx_op_lowbit_matmul, LNX_LOWBIT_INT8);
    return node && !node->in[LNX_FACTOR_W] ? node : NULL;
}

static bool can_be_factor(const lnx_node *factor, const lnx_node *gate)
{
    const lnx_layer_attrs *a = &factor->attrs.layer, *g = &gate->attrs.layer;
    lnx_value *const *in = factor->in;
    return in[LNX_LAYER_X] == gate->in[LNX_LAYER_X] && a->block == g->block &&
           a->transposed_w == g->transposed_w &&
           !lnx_types_conflict(&in[LNX_LAYER_W]->type, &gate->in[LNX_LAYER_W]->type) &&
           !in[LNX_LAYER_SCALE] && !in[LNX_LAYER_BIAS] && !in[LNX_LAYER_RESIDUAL] &&
           !a->activation.kind && !a->clamp.applies;
}

/* The two products of a gated unit, such as SwiGLU, become one, which quantizes X once. */
static lnx_value *fuse_factor(lnx_builder *b, lnx_node *node)
{
    for (size_t side = 0; side < 2 && lnx_node_is(node, &lnx_op_binary, LNX_MUL); side++) {
        const lnx_node *gate = int8_product(node->in[side]),
                       *factor = int8_product(node->in[!side]);
        lnx_value **in =
            gate && factor && can_be_factor(factor, gate) ? lnx_copy_operands(b, gate) : NULL;
        if (!in)
            continue;
        in[LNX_FACTOR_W] = factor->in[LNX_LAYER_W];
        in[LNX_FACTOR_ZERO] = factor->in[LNX_LAYER_W_ZERO];
        in[LNX_FACTOR_SCALE] = factor->in[LNX_LAYER_W_SCALE];
        b->origin = gate->origin;
        return lnx_emit(b, gate->op, &gate->attrs, in, LNX_LOWBIT_OPERANDS);
    }
    return NULL;
}

const lnx_pass lnx_tie_tables = {.rewrite = tie_table};
const lnx_pass lnx_fuse_factors = {.rewrite = fuse_factor};
