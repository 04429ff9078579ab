/* Finds the inputs that a state slot may keep with room to grow, and extend in place.
 *
 * Every step that reads such a value, or what it becomes, must take it as it lies in its storage.
 * At most one reader consumes it, by extending it or by passing it on to a branch or to an output,
 * and that is the last. So no step sees a cache change, and none is extended twice. */
#include "runtime/caches.h"

#include "ops/ops.h"

/* What the readers of a value allow. Each kind allows less than the one before it. */
typedef enum use { UNREAD, READ, EXTENDED, NEEDS_DENSE } use;

static use stricter(use a, use b)
{
    return a > b ? a : b;
}

/* Readers are noted from the last to the first. */
static void note_reader(use *uses, const lnx_value *value, use kind, bool consumes)
{
    if (value && !lnx_is_constant(value))
        uses[value->slot] = consumes && uses[value->slot] != UNREAD
                                ? NEEDS_DENSE
                                : stricter(uses[value->slot], kind);
}

static use *find_uses(const lnx_plan *plan, const lnx_node *branch, const use *outer,
                      lnx_arena *arena);

static bool note_branches(const lnx_step *step, use *uses, lnx_arena *arena)
{
    const lnx_node *node = step->node;
    const use *first = find_uses(&step->regions[0], node, uses, arena);
    const use *second = find_uses(&step->regions[1], node, uses, arena);
    if (!first || !second)
        return false;
    note_reader(uses, node->in[0], NEEDS_DENSE, false);
    for (size_t i = 1; i < node->input_count; i++)
        note_reader(uses, node->in[i], stricter(stricter(first[i - 1], second[i - 1]), READ), true);
    return true;
}

/* A cache that a step extends is noted last, so that it cannot be another operand too. */
static void note_operands(const lnx_step *step, use *uses)
{
    const lnx_node *node = step->node;
    for (size_t i = node->input_count; i--;) {
        const bool is_taken = i < 32 && step->executor->takes_storage >> i & 1;
        if (is_taken && node->op == &lnx_op_cache_update)
            note_reader(uses, node->in[i],
                        uses[node->out[0]->slot] <= READ ? EXTENDED : NEEDS_DENSE, true);
        else
            note_reader(uses, node->in[i], is_taken ? READ : NEEDS_DENSE, false);
    }
}

/* Returns the use of each slot, or NULL when memory runs out. For a region, branch is its node, and
 * outer has the uses in the plan of that node. */
static use *find_uses(const lnx_plan *plan, const lnx_node *branch, const use *outer,
                      lnx_arena *arena)
{
    use *uses = lnx_arena_alloc(arena, plan->slot_count, sizeof *uses);
    for (size_t i = 0; uses && i < plan->graph->output_count; i++)
        note_reader(uses, plan->graph->outputs[i],
                    branch ? stricter(outer[branch->out[i]->slot], READ) : READ, true);
    for (size_t s = plan->step_count; uses && s--;) {
        const lnx_step *step = &plan->steps[s];
        if (step->node->op == &lnx_op_if && !note_branches(step, uses, arena))
            return NULL;
        if (step->node->op != &lnx_op_if && !(step->node->op->traits & LNX_READS_SHAPE))
            note_operands(step, uses);
    }
    return uses;
}

lnx_status lnx_find_caches(lnx_plan *plan, lnx_error *error)
{
    lnx_arena arena = {0};
    const use *uses = find_uses(plan, NULL, NULL, &arena);
    for (size_t i = 0; uses && i < plan->graph->input_count; i++)
        plan->slots[i].is_cache = uses[i] == EXTENDED && !plan->is_literal;
    const lnx_status status = uses ? LNX_OK : lnx_no_memory(error);
    lnx_arena_free(&arena);
    return status;
}
