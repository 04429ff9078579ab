#include "compile/compile.h"

#include "cpu/executors.h"
#include "ops/ops.h"
#include "passes/optimize.h"

/* Returns the first executor of the table that takes the step, and sets the format of its weights.
 * A step that only runs when shapes change is not worth a kernel. */
static const lnx_executor *choose_executor(const lnx_step *step, const struct lnx_kernels *kernels,
                                           size_t *format)
{
    const lnx_node *node = step->node;
    if (step->follows_shapes || (!kernels && !lnx_allocates_results(node->op)))
        return &lnx_reference_executor;
    const lnx_executor *const *row = lnx_cpu_executors;
    while (!lnx_executor_matches(*row, node, kernels) ||
           ((*row)->scan && !(*row)->scan(node, kernels, format)))
        row++;
    return *row;
}

/* The step of another plan that has packed the node's weights, or NULL. */
static const lnx_step *find_packer(const lnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->packer)
            return node->in[i]->packer;
    return NULL;
}

static lnx_status borrow_packed(lnx_step *step, const lnx_step *packer,
                                const struct lnx_kernels *kernels, lnx_error *error)
{
    const lnx_executor *executor = packer->executor;
    const size_t format = packer->packed->format;
    if (step->node->op != packer->node->op ||
        !lnx_executor_matches(executor, step->node, kernels) ||
        executor->packed_size(step->node, kernels, format) !=
            executor->packed_size(packer->node, kernels, format))
        return lnx_fail(error, LNX_UNSUPPORTED, "the packed weights do not suit the step");
    step->packed = packer->packed;
    step->packed_bytes = packer->packed_bytes;
    return LNX_OK;
}

typedef struct compiler {
    const struct lnx_kernels *kernels;
    lnx_threads *threads;
    lnx_arena *arena;
    lnx_map packers;     /* From a packing_key to the step that holds the data. */
    size_t packed_bytes; /* The size of all packed data so far. */
} compiler;

/* All that decides the data of an executor with shares_packed. It has no padding. */
typedef struct packing_key {
    __typeof__(((lnx_executor *)0)->pack) pack;
    int32_t kind, block, padding_rows, transposed_w;
    struct {
        const void *data;
        int64_t dtype, rows, columns, count;
    } operands[];
} packing_key;

/* Returns NULL when memory runs out. */
static packing_key *make_key(const lnx_node *node, const lnx_executor *executor, lnx_arena *arena,
                             size_t *size)
{
    const lnx_layer_attrs *layer = &node->attrs.layer;
    packing_key *key;
    size_t count = 0;
    for (size_t i = 0; executor->packs >> i; i++)
        count += executor->packs >> i & 1 && node->in[i];
    *size = sizeof *key + count * sizeof *key->operands;
    if (!(key = lnx_arena_alloc(arena, 1, *size)))
        return NULL;
    *key = (packing_key){executor->pack, node->attrs.kind, layer->block, layer->padding_rows,
                         layer->transposed_w};
    for (size_t i = 0; executor->packs >> i; i++) {
        const lnx_tensor *x = executor->packs >> i & 1 && node->in[i] ? &node->in[i]->type : NULL;
        if (x)
            key->operands[--count] = (__typeof__(*key->operands)){
                x->data, (int64_t)i << 32 | x->dtype, lnx_dim(x, x->rank - 2),
                lnx_dim(x, x->rank - 1), (int64_t)lnx_tensor_count(x)};
    }
    return key;
}

static lnx_status pack_weights(compiler *c, lnx_step *step, const lnx_executor *executor,
                               size_t format, lnx_error *error)
{
    const lnx_node *node = step->node;
    /* The key lacks a convolution's window, and the zero points that integer layers pack. */
    if (executor->shares_packed && !lnx_is_convolution(node->op) &&
        !lnx_is_integer_layer(node->op)) {
        size_t size;
        const packing_key *key = make_key(node, executor, c->arena, &size);
        const lnx_step *earlier = key ? lnx_map_get(&c->packers, key, size) : NULL;
        if (earlier) {
            step->packed = earlier->packed;
            step->packed_bytes = earlier->packed_bytes;
            step->packed_at = earlier->packed_at;
            return LNX_OK;
        }
        if (!key || !lnx_map_put(&c->packers, key, size, step))
            return lnx_no_memory(error);
    }
    size_t bytes = sizeof(lnx_packed) + executor->packed_size(node, c->kernels, format);
    lnx_status status = lnx_buffer_zeroed(&step->packed_memory, bytes, error);
    if (status != LNX_OK)
        return lnx_fail_within(error, status, "%s", node->origin ? node->origin : node->op->name);
    lnx_packed *packed = (lnx_packed *)step->packed_memory.data;
    packed->format = format;
    executor->pack(node, c->kernels, c->threads, packed);
    step->packed = packed;
    step->packed_bytes = step->packed_memory.capacity;
    step->packed_at = c->packed_bytes;
    c->packed_bytes += step->packed_bytes;
    return LNX_OK;
}

static lnx_status prepare_steps(compiler *c, lnx_plan *plan, lnx_error *error)
{
    for (lnx_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const lnx_node *node = step->node;
        size_t format = 0;
        const lnx_step *packer = find_packer(node);
        const lnx_executor *executor =
            packer ? packer->executor : choose_executor(step, c->kernels, &format);
        if (packer)
            LNX_TRY(borrow_packed(step, packer, c->kernels, error));
        else if (executor->packs)
            LNX_TRY(pack_weights(c, step, executor, format, error));
        LNX_TRY(lnx_set_executor(step, executor, c->arena, error));
        for (size_t r = 0; r < node->region_count; r++)
            LNX_TRY(prepare_steps(c, &step->regions[r], error));
    }
    return LNX_OK;
}

lnx_status lnx_compile_as_is(lnx_module *module, const struct lnx_kernels *kernels,
                             lnx_threads *threads, lnx_plan *plan, lnx_error *error)
{
    lnx_sweep(module);
    LNX_TRY(lnx_verify(module, error));
    LNX_TRY(lnx_plan_steps(plan, &module->graph, !kernels, &module->arena, error));
    compiler c = {kernels, threads, &module->arena, .packers.arena = &module->arena};
    LNX_TRY(prepare_steps(&c, plan, error));
    LNX_TRY(lnx_plan_memory(plan, &module->arena, error));
    return lnx_own_constants(module, error);
}

lnx_status lnx_compile(lnx_module *module, const struct lnx_kernels *kernels, lnx_threads *threads,
                       lnx_plan *plan, lnx_error *error)
{
    if (kernels)
        LNX_TRY(lnx_optimize(module, error));
    return lnx_compile_as_is(module, kernels, threads, plan, error);
}
