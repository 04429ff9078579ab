/* Assigns a plan's values to allocations, as a compiler assigns registers.
 *
 * An allocation grows to fit its largest value while none of them is alive, so the assignment holds
 * for every shape, also where data decides one. Sizes here are estimates that only guide the
 * choice. */
#include "base/container.h"
#include "runtime/caches.h"
#include "runtime/chain.h"
#include "runtime/subtensors.h"

enum {
    GUESSED_SIZE = 32, /* The size taken for an unknown dimension: a round figure. */
    CANDIDATES = 16    /* The free allocations that are tried. Any bound keeps planning linear. */
};

typedef struct lifetime {
    size_t root;  /* The slot whose memory it is: its own, unless it is a view or a subtensor. */
    bool is_part; /* It is a subtensor of another value, or a view of one. */
    const lnx_value *next_fallback; /* The next in a list of planner.fallbacks. */
    bool is_shared;                 /* It has an allocation that others may have after it. */
} lifetime;

typedef struct free_allocation {
    size_t allocation;
    double size;
} free_allocation;

typedef struct planner {
    lnx_plan *plan;
    lifetime *lifetimes;
    double *held;                /* By slot: the estimated size of its allocation. */
    const lnx_value **fallbacks; /* By step: the parts whose own allocations end there. */
    free_allocation *free;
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
    return p->lifetimes[value->slot].root;
}

static void find_lifetimes(const planner *p)
{
    for (size_t slot = 0; slot < p->plan->slot_count; slot++) {
        p->lifetimes[slot].root = slot;
        p->plan->slots[slot].allocation = LNX_NO_ALLOCATION;
    }
    for (size_t s = 0; s < p->plan->step_count; s++) {
        const lnx_node *node = p->plan->steps[s].node;
        for (size_t i = 0; i < node->output_count; i++) {
            const lnx_value *whole = p->plan->slots[node->out[i]->slot].subtensor.whole;
            if (whole && whole != node->out[i])
                p->lifetimes[node->out[i]->slot] = (lifetime){root_of(p, whole), .is_part = true};
            p->plan->slots[root_of(p, node->out[i])].last_use = s;
        }
        for (size_t i = 0; i < node->input_count; i++)
            if (is_variable(node->in[i]) && !(node->op->traits & LNX_READS_SHAPE))
                p->plan->slots[root_of(p, node->in[i])].last_use =
                    s + p->plan->steps[s].chain_after;
        if (p->plan->steps[s].is_view && is_variable(node->in[0]))
            p->lifetimes[node->out[0]->slot] = p->lifetimes[node->in[0]->slot];
    }
    for (size_t i = 0; i < p->plan->graph->output_count; i++) {
        if (!is_variable(p->plan->graph->outputs[i]))
            continue;
        lnx_slot *slot = &p->plan->slots[root_of(p, p->plan->graph->outputs[i])];
        slot->last_use = p->plan->step_count;
        slot->is_output = true;
    }
}

/* Gives the value the smallest free allocation that is large enough, or else the largest. */
static void take_allocation(planner *p, const lnx_value *value)
{
    double size = estimate(&value->type);
    free_allocation *best = NULL;
    for (size_t back = 1; back <= lnx_min(p->free_count, CANDIDATES); back++) {
        free_allocation *other = &p->free[p->free_count - back];
        if (!best || (best->size < size ? other->size > best->size
                                        : other->size >= size && other->size < best->size))
            best = other;
    }
    p->plan->slots[value->slot].allocation = best ? best->allocation : p->plan->allocation_count++;
    p->held[value->slot] = best && best->size > size ? best->size : size;
    p->lifetimes[value->slot].is_shared = true;
    if (best)
        *best = p->free[--p->free_count];
}

static bool ends_at(const planner *p, const lnx_value *value, size_t step)
{
    return is_variable(value) && p->lifetimes[root_of(p, value)].is_shared &&
           p->plan->slots[root_of(p, value)].last_use == step;
}

static void release(planner *p, size_t slot)
{
    p->lifetimes[slot].is_shared = false;
    p->free[p->free_count++] = (free_allocation){p->plan->slots[slot].allocation, p->held[slot]};
}

static void release_allocations(planner *p, lnx_value *const *values, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i++)
        if (ends_at(p, values[i], step))
            release(p, root_of(p, values[i]));
}

/* Whether only one operand of the step, and of those before it in its chain, has that memory. */
static bool is_read_once(const planner *p, const lnx_step *last, size_t root)
{
    size_t reads = 0;
    for (const lnx_step *step = last - last->chain_before; step <= last; step++)
        for (size_t i = 0; i < step->node->input_count; i++)
            reads += is_variable(step->node->in[i]) && root_of(p, step->node->in[i]) == root;
    return reads == 1;
}

/* Gives result 0 the allocation of an operand that it may overwrite, which is warm in the cache. */
static bool reuse_operand(planner *p, size_t s)
{
    const lnx_step *step = &p->plan->steps[s];
    const lnx_value *result = step->node->out[0];
    for (size_t i = 0; i < lnx_min(step->node->input_count, 32); i++) {
        const lnx_value *operand = step->node->in[i];
        if (!(step->executor->overwrites >> i & 1) || !ends_at(p, operand, s) ||
            p->lifetimes[operand->slot].is_part || operand->type.dtype != result->type.dtype ||
            !lnx_shapes_equal(&operand->type, &result->type) ||
            !is_read_once(p, step, root_of(p, operand)))
            continue;
        size_t root = root_of(p, operand);
        p->plan->slots[result->slot].allocation = p->plan->slots[root].allocation;
        p->held[result->slot] = p->held[root];
        p->lifetimes[root].is_shared = false;
        p->lifetimes[result->slot].is_shared = true;
        return true;
    }
    return false;
}

/* A part also gets an allocation to fall back to, for as long as its whole lives. It is shared only
 * if a batch needs it. The others stay empty, but for shapes that the concat is about to refuse. */
static void place_subtensor(planner *p, const lnx_value *value)
{
    lnx_slot *slot = &p->plan->slots[value->slot];
    const lnx_value *whole = slot->subtensor.whole;
    if (whole == value)
        return;
    if (slot->subtensor.is_first && p->plan->slots[whole->slot].is_output)
        p->plan->slots[whole->slot].allocation = p->plan->allocation_count++;
    else if (slot->subtensor.is_first)
        take_allocation(p, whole);
    if (!slot->subtensor.needs_one_image) {
        slot->allocation = p->plan->allocation_count++;
        return;
    }
    take_allocation(p, value);
    const lnx_value **list = &p->fallbacks[p->plan->slots[root_of(p, value)].last_use];
    p->lifetimes[value->slot].next_fallback = *list;
    *list = value;
}

static void place_results(planner *p, size_t s)
{
    const lnx_step *step = &p->plan->steps[s];
    const lnx_node *node = step->node;
    for (size_t i = 0; i < node->output_count && !step->is_view; i++) {
        lnx_slot *slot = &p->plan->slots[node->out[i]->slot];
        bool is_unshared =
            p->plan->is_literal || step->follows_shapes || lnx_allocates_results(node->op);
        slot->is_output &= !is_unshared || (node->region_count && !p->plan->is_literal);
        if (slot->subtensor.whole)
            place_subtensor(p, node->out[i]);
        else if (slot->is_output || is_unshared)
            slot->allocation = p->plan->allocation_count++;
        else if (i > 0 || !reuse_operand(p, s))
            take_allocation(p, node->out[i]);
    }
    for (const lnx_step *reader = step - step->chain_before; reader <= step; reader++)
        release_allocations(p, reader->node->in, reader->node->input_count, s);
    release_allocations(p, node->out, node->output_count, s);
    for (const lnx_value *part = p->fallbacks[s]; part;
         part = p->lifetimes[part->slot].next_fallback)
        release(p, part->slot);
}

static void assign_allocations(planner *p)
{
    lnx_plan *plan = p->plan;
    lnx_value *const *outputs = plan->graph->outputs;
    lnx_plan_chains(plan);
    find_lifetimes(p);
    for (size_t s = 0; s < plan->step_count; s++)
        place_results(p, s);
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        const lnx_slot *slot =
            is_variable(outputs[i]) ? &plan->slots[root_of(p, outputs[i])] : NULL;
        plan->outputs_stay[i] = !slot ||
                                (slot->is_output && slot->allocation != LNX_NO_ALLOCATION) ||
                                lnx_is_container(outputs[i]->type.dtype);
        plan->output_copies[i] = plan->allocation_count++;
        const lnx_value *viewed = slot ? lnx_viewed_value(outputs[i]) : NULL;
        if (is_variable(viewed))
            plan->slots[viewed->slot].outputs++;
    }
}

static lnx_status plan_graph(lnx_plan *plan, lnx_arena *arena, lnx_error *error)
{
    lnx_arena temporary = {0};
    planner p = {.plan = plan,
                 .lifetimes = lnx_arena_alloc(&temporary, plan->slot_count, sizeof *p.lifetimes),
                 .held = lnx_arena_alloc(&temporary, plan->slot_count, sizeof *p.held),
                 .fallbacks =
                     lnx_arena_alloc(&temporary, plan->step_count + 1, sizeof(lnx_value *)),
                 .free = lnx_arena_alloc(&temporary, plan->slot_count, sizeof *p.free)};
    plan->slots = lnx_arena_alloc(arena, plan->slot_count, sizeof *plan->slots);
    plan->output_copies = lnx_arena_alloc(arena, plan->graph->output_count, sizeof(size_t));
    plan->outputs_stay = lnx_arena_alloc(arena, plan->graph->output_count, sizeof(bool));
    bool has_memory = p.lifetimes && p.held && p.fallbacks && p.free && plan->slots &&
                      plan->output_copies && plan->outputs_stay;
    lnx_status status = has_memory ? lnx_plan_subtensors(plan, arena, error) : lnx_no_memory(error);
    if (has_memory && status == LNX_OK)
        assign_allocations(&p);
    lnx_arena_free(&temporary);
    LNX_TRY(status);
    for (size_t s = 0; s < plan->step_count; s++)
        for (size_t r = 0; r < plan->steps[s].node->region_count; r++)
            LNX_TRY(plan_graph(&plan->steps[s].regions[r], arena, error));
    return LNX_OK;
}

lnx_status lnx_plan_memory(lnx_plan *plan, lnx_arena *arena, lnx_error *error)
{
    LNX_TRY(plan_graph(plan, arena, error));
    return lnx_find_caches(plan, error);
}
