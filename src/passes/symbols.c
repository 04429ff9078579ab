/* Gives one symbol to free sizes that must be equal. A shape function sees one node, so it makes a
 * new symbol for every window and broadcast, and a residual then never matches its layer. */
#include "passes/pass.h"

enum { MAX_PARTS = 6 };

/* How a size comes about. Compared as bytes. */
typedef struct recipe {
    int64_t parts[MAX_PARTS]; /* The sorted sizes that are broadcast together, and then zeros. */
    int64_t offset, stride;   /* For a window, whose input is the only part. */
} recipe;

typedef struct symbol {
    int64_t same_as; /* 0 until the symbol has been met. */
    recipe recipe;
} symbol;

typedef struct unifier {
    lnx_builder *b;
    lnx_arena arena;
    symbol *symbols;
    lnx_map by_recipe;
} unifier;

static symbol *symbol_of(const unifier *u, int64_t size)
{
    bool is_ours =
        lnx_is_symbol(size) && (size_t)(LNX_UNKNOWN - size) <= u->b->module->symbol_count;
    return is_ours ? &u->symbols[LNX_UNKNOWN - size] : NULL;
}

static bool add_part(recipe *r, int64_t size)
{
    int at = 0;
    while (at < MAX_PARTS && r->parts[at] < size)
        at++;
    if (at < MAX_PARTS && r->parts[at] == size)
        return true;
    if (r->parts[MAX_PARTS - 1])
        return false;
    memmove(&r->parts[at + 1], &r->parts[at], (size_t)(MAX_PARTS - 1 - at) * sizeof size);
    r->parts[at] = size;
    return true;
}

/* Adds a size, or those that were broadcast to make it. False unless it is 1 or a symbol. */
static bool add_size(const unifier *u, recipe *r, int64_t size)
{
    const symbol *s = symbol_of(u, size);
    if (!s)
        return size == 1;
    if (!s->recipe.parts[0] || s->recipe.stride)
        return add_part(r, s->same_as);
    for (int k = 0; k < MAX_PARTS && s->recipe.parts[k]; k++)
        if (!add_part(r, s->recipe.parts[k]))
            return false;
    return true;
}

/* For an axis that counts from the end, in the first count operands. */
static bool broadcast_recipe(const unifier *u, const lnx_node *node, size_t count, int back,
                             recipe *r)
{
    for (size_t i = 0; i < count; i++) {
        const lnx_tensor *x = node->in[i] ? &node->in[i]->type : NULL;
        if (x && x->rank >= back && !add_size(u, r, x->dims[x->rank - back]))
            return false;
    }
    return r->parts[0];
}

/* An entry of the shape that a reshape or a broadcast is given, or LNX_UNKNOWN. */
static int64_t target_size(const lnx_node *node, int back)
{
    const lnx_tensor *target = &node->in[1]->type;
    if (!target->data || target->dtype != LNX_INT64 || lnx_tensor_count(target) < (size_t)back)
        return LNX_UNKNOWN;
    return lnx_get_int(target, lnx_tensor_count(target) - (size_t)back);
}

/* A free size of 0 in a reshape's target copies the operand's. That changes nothing if the
 * operand's size is a broadcast of the same one, since it is then 0 as well. */
static bool reshape_recipe(const unifier *u, const lnx_node *node, int axis, int back, recipe *r)
{
    int64_t size = target_size(node, back);
    recipe copied = {0};
    if (lnx_is_constant(node->in[1]) || !symbol_of(u, size) ||
        !add_size(u, &copied, lnx_dim(&node->in[0]->type, axis)))
        return false;
    recipe both = copied;
    r->parts[0] = size;
    return add_size(u, &both, size) && memcmp(&both, &copied, sizeof both) == 0;
}

/* The size is (input + offset) / stride + 1. */
static bool window_recipe(const lnx_node *node, int axis, recipe *r)
{
    const lnx_window *w = &node->attrs.window;
    const lnx_tensor *weights = node->op == &lnx_op_pool ? NULL : &node->in[LNX_LAYER_W]->type;
    if (axis < 0 || axis >= w->rank || w->ceil_mode || node->in[0]->type.rank < 0 ||
        (weights && !lnx_shape_known(weights)))
        return false;
    int64_t kernel = weights ? weights->dims[axis + 2] : w->kernel[axis];
    r->parts[0] = node->in[0]->type.dims[axis + 1];
    r->stride = w->stride[axis];
    r->offset = -1;
    if (w->padding == LNX_PAD_EXPLICIT)
        r->offset +=
            (int64_t)w->pad_before[axis] + w->pad_after[axis] - (kernel - 1) * w->dilation[axis];
    return lnx_is_symbol(r->parts[0]);
}

static bool find_recipe(const unifier *u, const lnx_node *node, int axis, recipe *r)
{
    int back = node->out[0]->type.rank - axis;
    if (node->op->traits & LNX_ELEMENTWISE)
        return broadcast_recipe(u, node, node->input_count, back, r);
    if (node->op == &lnx_op_broadcast)
        return !lnx_is_constant(node->in[1]) && add_size(u, r, target_size(node, back)) &&
               broadcast_recipe(u, node, 1, back, r);
    if (lnx_node_is(node, &lnx_op_reshape, LNX_RESHAPE))
        return reshape_recipe(u, node, axis, back, r);
    if (node->op == &lnx_op_matmul)
        return back > 2 && node->in[0]->type.rank > 1 && node->in[1]->type.rank > 1 &&
               broadcast_recipe(u, node, 2, back, r);
    return (lnx_is_convolution(node->op) || node->op == &lnx_op_pool) &&
           window_recipe(node, axis - 1, r);
}

/* Decides what a symbol stands for, where it first appears. node may be NULL. */
static void meet(unifier *u, int64_t size, const lnx_node *node, int axis)
{
    symbol *s = symbol_of(u, size);
    recipe r = {0};
    s->same_as = size;
    if (!node || !find_recipe(u, node, axis, &r))
        return;
    s->recipe = r;
    const symbol *twin = lnx_map_get(&u->by_recipe, &r, sizeof r);
    if (!r.stride && !r.parts[1])
        s->same_as = r.parts[0];
    else if (twin)
        s->same_as = twin->same_as;
    else if (!lnx_map_put(&u->by_recipe, &s->recipe, sizeof r, s))
        lnx_reject(u->b, LNX_OUT_OF_MEMORY, "out of memory");
}

static void rename_sizes(unifier *u, int64_t *sizes, size_t count, const lnx_node *node)
{
    for (size_t i = 0; i < count; i++) {
        const symbol *s = symbol_of(u, sizes[i]);
        if (s && !s->same_as)
            meet(u, sizes[i], node, (int)i);
        sizes[i] = s ? s->same_as : sizes[i];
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

void lnx_unify_symbols(lnx_builder *b)
{
    unifier u = {.b = b, .by_recipe.arena = &u.arena};
    u.symbols = lnx_arena_alloc(&u.arena, b->module->symbol_count + 1, sizeof *u.symbols);
    if (u.symbols)
        unify_within(&u, b->graph);
    else
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
    lnx_arena_free(&u.arena);
}
