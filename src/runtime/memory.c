/* Assigns values to the blocks of a frame's arena, as a compiler assigns registers.
 *
 * A block grows to fit its largest tenant while no tenant is alive, so the assignment holds for
 * every shape, also where data decides one. Sizes here are only estimates that guide the choice. */
#include "base/container.h"
#include "runtime/plan.h"

enum {
    GUESSED_SIZE = 32, /* Of an unknown dimension. */
    CANDIDATES = 16    /* The free blocks that are considered, which keeps planning linear. */
};

typedef struct lifetime {
    size_t root;    /* The slot whose memory it is: its own, unless it is a view. */
    bool is_shared; /* It holds a block that others may have after it. */
} lifetime;

typedef struct free_block {
    size_t block;
    double size;
} free_block;

typedef struct planner {
    lnx_plan *plan;
    lifetime *lives;
    double *held; /* By slot: the estimated size of the block that it holds. */
    free_block *free;
    size_t free_count;
} planner;

static double estimate(const lnx_tensor *type)
{
    double bits = (double)lnx_dtype_bits(type->dtype);
    for (int axis = 0; axis < type->rank; axis++)
        bits *= type->dims[axis] < 0 ? GUESSED_SIZE : (double)type->dims[axis];
    return bits;
}

static bool is_variable(const lnx_value *value)
{
    return value && !lnx_is_constant(value);
}

static size_t root_of(const planner *p, const lnx_value *value)
{
    return p->lives[value->slot].root;
}

static void find_lifetimes(const planner *p)
{
    for (size_t slot = 0; slot < p->plan->slot_count; slot++) {
        p->lives[slot].root = slot;
        p->plan->slots[slot].block = LNX_NO_BLOCK;
    }
    for (size_t s = 0; s < p->plan->step_count; s++) {
        const lnx_node *node = p->plan->steps[s].node;
        for (size_t i = 0; i < node->output_count; i++)
            p->plan->slots[node->out[i]->slot].last_use = s;
        for (size_t i = 0; i < node->input_count; i++)
            if (is_variable(node->in[i]) && !(node->op->traits & LNX_READS_SHAPE))
                p->plan->slots[root_of(p, node->in[i])].last_use = s;
        if (p->plan->steps[s].is_view && is_variable(node->in[0]))
            p->lives[node->out[0]->slot].root = root_of(p, node->in[0]);
    }
    for (size_t i = 0; i < p->plan->graph->output_count; i++) {
        if (!is_variable(p->plan->graph->outputs[i]))
            continue;
        lnx_slot *slot = &p->plan->slots[root_of(p, p->plan->graph->outputs[i])];
        slot->last_use = p->plan->step_count;
        slot->is_output = true;
    }
}

/* The smallest free block that is large enough, or else the largest. */
static void take_block(planner *p, const lnx_value *value)
{
    double size = estimate(&value->type);
    free_block *best = NULL;
    for (size_t back = 1; back <= lnx_min(p->free_count, CANDIDATES); back++) {
        free_block *other = &p->free[p->free_count - back];
        if (!best || (best->size < size ? other->size > best->size
                                        : other->size >= size && other->size < best->size))
            best = other;
    }
    p->plan->slots[value->slot].block = best ? best->block : p->plan->block_count++;
    p->held[value->slot] = best && best->size > size ? best->size : size;
    p->lives[value->slot].is_shared = true;
    if (best)
        *best = p->free[--p->free_count];
}

static bool ends_at(const planner *p, const lnx_value *value, size_t step)
{
    return is_variable(value) && p->lives[root_of(p, value)].is_shared &&
           p->plan->slots[root_of(p, value)].last_use == step;
}

static void release_blocks(planner *p, lnx_value *const *values, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i++) {
        if (!ends_at(p, values[i], step))
            continue;
        size_t root = root_of(p, values[i]);
        p->lives[root].is_shared = false;
        p->free[p->free_count++] = (free_block){p->plan->slots[root].block, p->held[root]};
    }
}

static bool is_read_once(const planner *p, const lnx_node *node, size_t root)
{
    size_t reads = 0;
    for (size_t i = 0; i < node->input_count; i++)
        reads += is_variable(node->in[i]) && root_of(p, node->in[i]) == root;
    return reads == 1;
}

/* Gives result 0 the block of an operand that it may overwrite, which is warm in the cache. */
static bool inherit_block(planner *p, size_t s)
{
    const lnx_step *step = &p->plan->steps[s];
    const lnx_value *result = step->node->out[0];
    for (size_t i = 0; i < lnx_min(step->node->input_count, 32); i++) {
        const lnx_value *operand = step->node->in[i];
        if (!(step->executor->overwrites >> i & 1) || !ends_at(p, operand, s) ||
            operand->type.dtype != result->type.dtype ||
            !lnx_shapes_equal(&operand->type, &result->type) ||
            !is_read_once(p, step->node, root_of(p, operand)))
            continue;
        size_t root = root_of(p, operand);
        p->plan->slots[result->slot].block = p->plan->slots[root].block;
        p->held[result->slot] = p->held[root];
        p->lives[root].is_shared = false;
        p->lives[result->slot].is_shared = true;
        return true;
    }
    return false;
}

static void place_results(planner *p, size_t s)
{
    const lnx_step *step = &p->plan->steps[s];
    const lnx_node *node = step->node;
    for (size_t i = 0; i < node->output_count && !step->is_view; i++) {
        lnx_slot *slot = &p->plan->slots[node->out[i]->slot];
        bool is_apart = p->plan->is_literal || step->follows_shapes || lnx_places_results(node->op);
        slot->is_output &= !is_apart || (node->region_count && !p->plan->is_literal);
        if (slot->is_output || is_apart)
            slot->block = p->plan->block_count++;
        else if (i > 0 || !inherit_block(p, s))
            take_block(p, node->out[i]);
    }
    release_blocks(p, node->in, node->input_count, s);
    release_blocks(p, node->out, node->output_count, s);
}

static void assign_blocks(planner *p)
{
    lnx_plan *plan = p->plan;
    lnx_value *const *outputs = plan->graph->outputs;
    find_lifetimes(p);
    for (size_t s = 0; s < plan->step_count; s++)
        place_results(p, s);
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        const lnx_slot *slot =
            is_variable(outputs[i]) ? &plan->slots[root_of(p, outputs[i])] : NULL;
        bool can_stay = !slot || (slot->is_output && slot->block != LNX_NO_BLOCK) ||
                        lnx_is_container(outputs[i]->type.dtype);
        plan->output_copies[i] = can_stay ? LNX_NO_BLOCK : plan->block_count++;
    }
}

lnx_status lnx_plan_memory(lnx_plan *plan, lnx_arena *arena, lnx_error *error)
{
    lnx_arena temporary = {0};
    planner p = {.plan = plan,
                 .lives = lnx_arena_alloc(&temporary, plan->slot_count, sizeof *p.lives),
                 .held = lnx_arena_alloc(&temporary, plan->slot_count, sizeof *p.held),
                 .free = lnx_arena_alloc(&temporary, plan->slot_count, sizeof *p.free)};
    plan->slots = lnx_arena_alloc(arena, plan->slot_count, sizeof *plan->slots);
    plan->output_copies = lnx_arena_alloc(arena, plan->graph->output_count, sizeof(size_t));
    bool has_memory = p.lives && p.held && p.free && plan->slots && plan->output_copies;
    if (has_memory)
        assign_blocks(&p);
    lnx_arena_free(&temporary);
    if (!has_memory)
        return lnx_no_memory(error);
    for (size_t s = 0; s < plan->step_count; s++)
        for (size_t r = 0; r < plan->steps[s].node->region_count; r++)
            LNX_TRY(lnx_plan_memory(&plan->steps[s].regions[r], arena, error));
    return LNX_OK;
}
