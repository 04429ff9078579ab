/* Gives one symbol to sizes that must be equal. A shape function sees one node, so it makes a new
 * symbol for every window and broadcast, and a residual then never matches its layer. */
#include "passes/pass.h"

enum { MAX_TERMS = 6 }; /* A round figure. A broadcast of more sizes keeps its own symbol. */

/* A symbolic expression for a size: a broadcast, or else a window. It is compared as bytes. */
typedef struct expression {
    int64_t terms[MAX_TERMS]; /* The sorted sizes that are broadcast together, and then zeros. */
    int64_t offset, stride;   /* A window is (terms[0] + offset) / stride + 1. */
} expression;

typedef struct symbol {
    int64_t same_as; /* The symbol that replaces it, or 0 until it has been seen. */
    expression expression;
} symbol;

typedef struct unifier {
    lnx_builder *b;
    lnx_arena arena;
    symbol *symbols;
    lnx_map by_expression;
} unifier;

static symbol *symbol_of(const unifier *u, int64_t size)
{
    bool is_ours =
        lnx_is_symbol(size) && (size_t)(LNX_UNKNOWN - size) <= u->b->module->symbol_count;
    return is_ours ? &u->symbols[LNX_UNKNOWN - size] : NULL;
}

static bool add_term(expression *e, int64_t size)
{
    int at = 0;
    while (at < MAX_TERMS && e->terms[at] < size)
        at++;
    if (at < MAX_TERMS && e->terms[at] == size)
        return true;
    if (e->terms[MAX_TERMS - 1])
        return false;
    memmove(&e->terms[at + 1], &e->terms[at], (size_t)(MAX_TERMS - 1 - at) * sizeof size);
    e->terms[at] = size;
    return true;
}

/* Adds a size, or those that were broadcast to make it. False unless it is 1 or a symbol. */
static bool add_size(const unifier *u, expression *e, int64_t size)
{
    const symbol *s = symbol_of(u, size);
    if (!s) /* A multiple of a symbol has no expression. */
        return size == 1 || (lnx_is_symbol(size) && add_term(e, size));
    if (!s->expression.terms[0] || s->expression.stride)
        return add_term(e, s->same_as);
    for (int k = 0; k < MAX_TERMS && s->expression.terms[k]; k++)
        if (!add_term(e, s->expression.terms[k]))
            return false;
    return true;
}

/* Adds the sizes that the node's first count operands have on one axis. */
static bool match_broadcast(const unifier *u, const lnx_node *node, size_t count, int from_end,
                            expression *e)
{
    for (size_t i = 0; i < count; i++) {
        const lnx_tensor *x = node->in[i] ? &node->in[i]->type : NULL;
        if (x && x->rank >= from_end && !add_size(u, e, x->dims[x->rank - from_end]))
            return false;
    }
    return e->terms[0];
}

/* An entry of the shape that a reshape or a broadcast is given, or LNX_UNKNOWN. */
static int64_t target_size(const lnx_node *node, int from_end)
{
    const lnx_tensor *target = &node->in[1]->type;
    if (!target->data || target->dtype != LNX_INT64 || lnx_tensor_count(target) < (size_t)from_end)
        return LNX_UNKNOWN;
    return lnx_get_int(target, lnx_tensor_count(target) - (size_t)from_end);
}

/* A symbolic size of 0 in a reshape's target copies the operand's. That changes nothing if the
 * operand's size is a broadcast of the same one, since it is then 0 as well. */
static bool match_reshape(const unifier *u, const lnx_node *node, int axis, int from_end,
                          expression *e)
{
    int64_t size = target_size(node, from_end);
    expression copied = {0};
    if (lnx_is_constant(node->in[1]) || !symbol_of(u, size) ||
        !add_size(u, &copied, lnx_dim(&node->in[0]->type, axis)))
        return false;
    expression both = copied;
    e->terms[0] = size;
    return add_size(u, &both, size) && memcmp(&both, &copied, sizeof both) == 0;
}

static bool match_window(const lnx_node *node, int axis, expression *e)
{
    const lnx_window *w = &node->attrs.window;
    const lnx_tensor *weights = node->op == &lnx_op_pool ? NULL : &node->in[LNX_LAYER_W]->type;
    if (axis < 0 || axis >= w->rank || w->ceil_mode || node->in[0]->type.rank < 0 ||
        (weights && !lnx_shape_known(weights)))
        return false;
    int64_t kernel = weights ? weights->dims[axis + 2] : w->kernel[axis];
    e->terms[0] = node->in[0]->type.dims[axis + 1];
    e->stride = w->stride[axis];
    e->offset = -1;
    if (w->padding == LNX_PAD_EXPLICIT)
        e->offset +=
            (int64_t)w->pad_before[axis] + w->pad_after[axis] - (kernel - 1) * w->dilation[axis];
    return lnx_is_symbol(e->terms[0]);
}

static bool find_expression(const unifier *u, const lnx_node *node, int axis, expression *e)
{
    int from_end = node->out[0]->type.rank - axis;
    if (node->op->traits & LNX_ELEMENTWISE)
        return match_broadcast(u, node, node->input_count, from_end, e);
    if (node->op == &lnx_op_broadcast)
        return !lnx_is_constant(node->in[1]) && add_size(u, e, target_size(node, from_end)) &&
               match_broadcast(u, node, 1, from_end, e);
    if (lnx_node_is(node, &lnx_op_reshape, LNX_RESHAPE))
        return match_reshape(u, node, axis, from_end, e);
    if (node->op == &lnx_op_matmul)
        return from_end > 2 && node->in[0]->type.rank > 1 && node->in[1]->type.rank > 1 &&
               match_broadcast(u, node, 2, from_end, e);
    return (lnx_is_convolution(node->op) || node->op == &lnx_op_pool) &&
           match_window(node, axis - 1, e);
}

/* Decides what a symbol stands for, where it first appears. node may be NULL. */
static void define_symbol(unifier *u, int64_t size, const lnx_node *node, int axis)
{
    symbol *s = symbol_of(u, size);
    expression e = {0};
    s->same_as = size;
    if (!node || !find_expression(u, node, axis, &e))
        return;
    s->expression = e;
    const symbol *earlier = lnx_map_get(&u->by_expression, &e, sizeof e);
    if (!e.stride && !e.terms[1])
        s->same_as = e.terms[0];
    else if (earlier)
        s->same_as = earlier->same_as;
    else if (!lnx_map_put(&u->by_expression, &s->expression, sizeof e, s))
        lnx_reject(u->b, LNX_OUT_OF_MEMORY, "out of memory");
}

static void rename_sizes(unifier *u, int64_t *sizes, size_t count, const lnx_node *node)
{
    for (size_t i = 0; i < count; i++) {
        int64_t factor, size = lnx_factor_size(sizes[i], &factor);
        const symbol *s = symbol_of(u, size);
        if (s && !s->same_as)
            define_symbol(u, size, factor == 1 ? node : NULL, (int)i);
        size = s ? lnx_multiply_symbol(s->same_as, factor) : LNX_UNKNOWN;
        sizes[i] = size == LNX_UNKNOWN ? sizes[i] : size;
    }
}

static void rename_in(unifier *u, lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        lnx_tensor *type = &values[i]->type;
        rename_sizes(u, type->dims, type->rank < 0 ? 0 : (size_t)type->rank, values[i]->producer);
        if (type->data && type->dtype == LNX_INT64)
            rename_sizes(u, type->data, lnx_tensor_count(type), NULL);
    }
}

static void unify_within(unifier *u, const lnx_graph *graph)
{
    rename_in(u, graph->inputs, graph->input_count);
    LNX_FOR_EACH_NODE (node, graph) {
        for (size_t r = 0; r < node->region_count; r++)
            unify_within(u, node->regions[r]);
        rename_in(u, node->out, node->output_count);
    }
}

static void unify_symbols(lnx_builder *b)
{
    unifier u = {.b = b, .by_expression.arena = &u.arena};
    u.symbols = lnx_arena_alloc(&u.arena, b->module->symbol_count + 1, sizeof *u.symbols);
    if (u.symbols)
        unify_within(&u, b->graph);
    else
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
    lnx_arena_free(&u.arena);
}

const lnx_pass lnx_unify_symbols = {.run = unify_symbols};
