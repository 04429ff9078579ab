/* Values that share memory form trees, each along one axis. A split or a slice hangs its results
 * below its operand. A concat adopts a tree whose root is covered by some of its operands in a row:
 * one operand, all the results of a split, or all the operands of an earlier concat. */
#include "runtime/subtensors.h"

#include "base/container.h"
#include "base/element.h"
#include "ops/ops.h"

enum {
    MIN_STRIDED_BYTES = 16, /* Shorter rows cost their readers more than one copy does. */
    MAX_WASTE = 8           /* A part keeps alive at most so many times its size: a round figure. */
};

typedef struct member {
    const lnx_value *value, *parent; /* parent is NULL for a root. */
    size_t start;                    /* Where it starts in its parent, along the tree's axis. */
    size_t refusals;                 /* How often it is read or written only as a dense tensor. */
    bool is_output;                  /* It or a view of it leaves the graph. */
    bool is_placed;                  /* Its step writes it wherever the frame puts it. */
    /* These describe a root's tree. */
    bool has_parts;
    int axis;
    size_t first; /* The slot that is computed first. */
} member;

typedef struct forest {
    lnx_plan *plan;
    member *members; /* By slot. */
} forest;

static member *member_of(const forest *f, const lnx_value *value)
{
    return value && !lnx_is_constant(value) ? &f->members[value->slot] : NULL;
}

static bool takes_stride(const lnx_step *step, size_t tensor)
{
    return step->executor->takes_stride && step->executor->takes_stride(step->node, tensor);
}

static void list_members(const forest *f)
{
    const lnx_graph *graph = f->plan->graph;
    for (size_t i = 0; i < graph->input_count; i++)
        member_of(f, graph->inputs[i])->value = graph->inputs[i];
    for (size_t i = 0; i < graph->output_count; i++)
        if (member_of(f, graph->outputs[i]))
            member_of(f, graph->outputs[i])->is_output = true;
    for (size_t s = f->plan->step_count; s--;) {
        const lnx_step *step = &f->plan->steps[s];
        const lnx_node *node = step->node;
        for (size_t i = 0; i < node->input_count && !(node->op->traits & LNX_READS_SHAPE); i++)
            if (member_of(f, node->in[i]))
                member_of(f, node->in[i])->refusals += step->is_view || !takes_stride(step, i);
        for (size_t i = 0; i < node->output_count; i++) {
            member *m = member_of(f, node->out[i]);
            m->value = node->out[i];
            m->first = m->value->slot;
            m->is_placed =
                !step->is_view && !step->follows_shapes && !lnx_allocates_results(node->op);
            m->refusals += !takes_stride(step, node->input_count + i);
        }
        if (step->is_view && member_of(f, node->in[0]))
            member_of(f, node->in[0])->is_output |= member_of(f, node->out[0])->is_output;
    }
}

/* Also makes the root the parent of every member on the way, so that searches stay short. */
static member *find_root(const forest *f, member *m)
{
    member *root = m;
    size_t start = 0;
    for (; root->parent; root = member_of(f, root->parent))
        start += root->start;
    while (m != root) {
        member *next = member_of(f, m->parent);
        size_t rest = start - m->start;
        m->parent = root->value;
        m->start = start;
        m = next;
        start = rest;
    }
    return root;
}

static size_t length_of(const lnx_value *value, int axis)
{
    return (size_t)value->type.dims[axis];
}

/* Returns the axis from 0 up, or -1 if the value can have no parts along it. */
static int dividing_axis(const lnx_value *whole, int64_t axis)
{
    const lnx_tensor *type = &whole->type;
    axis += axis < 0 && type->rank > 0 ? type->rank : 0;
    if (axis < 0 || axis >= type->rank || type->dims[axis] <= 0 || lnx_is_indirect(type->dtype) ||
        lnx_dtype_bits(type->dtype) < 8)
        return -1;
    return (int)axis;
}

/* Whether the part can lie where it is meant to, in which case it sets how. */
static bool can_lie_at(const member *part, lnx_subtensor *where)
{
    const lnx_tensor *type = &part->value->type, *whole = &where->whole->type;
    const int axis = where->axis;
    if (!part->is_placed || part->is_output || type->rank != whole->rank || type->dims[axis] <= 0)
        return false;
    if (lnx_dims_product(whole, 0, axis) == 1)
        return true;
    where->has_stride =
        axis == type->rank - 1 && !part->refusals &&
        lnx_dtype_bytes(type->dtype, length_of(part->value, axis)) >= MIN_STRIDED_BYTES;
    where->needs_one_image =
        !where->has_stride && whole->dims[0] < 0 && lnx_dims_product(whole, 1, axis) == 1;
    return where->has_stride || where->needs_one_image;
}

static bool is_small(const lnx_value *part, const lnx_value *whole, int axis)
{
    return length_of(part, axis) * MAX_WASTE < length_of(whole, axis);
}

static void attach(const forest *f, member *part, lnx_subtensor where)
{
    member *root = find_root(f, member_of(f, where.whole));
    root->has_parts = true;
    root->axis = where.axis;
    root->first = lnx_min(root->first, part->first);
    part->parent = where.whole;
    part->start = where.start;
}

/* Makes a result a view of the operand, if it can be. One that goes across the axis of the
 * operand's tree is the root of another, which cannot move. */
static bool cut(const forest *f, const lnx_value *result, int axis, size_t start)
{
    lnx_subtensor where = {result->producer->in[0], start, axis, .is_cut = true};
    const member *root = find_root(f, member_of(f, where.whole));
    member *part = member_of(f, result);
    if (is_small(result, where.whole, axis) || !can_lie_at(part, &where))
        return false;
    part->is_placed = false;
    f->plan->slots[result->slot].subtensor = where;
    if (!root->has_parts || root->axis == axis)
        attach(f, part, where);
    return true;
}

static bool cut_split(const forest *f, const lnx_node *node)
{
    int axis = dividing_axis(node->in[0], node->attrs.axis);
    size_t cuts = 0;
    for (size_t i = 0, start = 0; axis >= 0 && i < node->output_count; i++) {
        if (lnx_dim(&node->out[i]->type, axis) < 0)
            break;
        cuts += cut(f, node->out[i], axis, start);
        start += length_of(node->out[i], axis);
    }
    return cuts == node->output_count;
}

static bool is_number(const lnx_value *operand)
{
    return lnx_is_constant(operand) && lnx_is_single(&operand->type);
}

/* A slice qualifies if it takes a constant range of one axis. */
static bool cut_slice(const forest *f, const lnx_step *step)
{
    const lnx_node *node = step->node;
    const lnx_value *starts = node->in[1], *axes = node->in[3], *steps = node->in[4];
    if (!is_number(starts) || !is_number(node->in[2]) || (axes && !is_number(axes)) ||
        (steps && (!is_number(steps) || lnx_get_int(&steps->type, 0) != 1)))
        return false;
    int axis = dividing_axis(node->in[0], axes ? lnx_get_int(&axes->type, 0) : 0);
    if (axis < 0)
        return false;
    int64_t size = node->in[0]->type.dims[axis], start = lnx_get_int(&starts->type, 0);
    member *whole = member_of(f, node->in[0]), *part = member_of(f, node->out[0]);
    /* A view does not run, so its executor's refusals are void. */
    const bool refuses_part = !takes_stride(step, node->input_count);
    part->refusals -= refuses_part;
    bool is_cut =
        cut(f, part->value, axis, (size_t)lnx_clamp(start < 0 ? start + size : start, 0, size));
    part->refusals += !is_cut && refuses_part;
    whole->refusals -=
        f->plan->slots[part->value->slot].subtensor.has_stride && !takes_stride(step, 0);
    return is_cut;
}

/* Returns the end of the operands, from first on, that follow each other from the start of one
 * tree. *covered is its root if they fill it, and else NULL. */
static size_t find_run(const forest *f, const lnx_node *concat, int axis, size_t first,
                       member **covered)
{
    member *m = member_of(f, concat->in[first]), *root = m ? find_root(f, m) : NULL;
    *covered = NULL;
    if (!root || (root->has_parts && root->axis != axis))
        return first + 1;
    size_t end = first;
    for (size_t start = 0; end < concat->input_count && !*covered; end++) {
        m = member_of(f, concat->in[end]);
        if (!m || find_root(f, m) != root || m->start != start)
            break;
        start += length_of(m->value, axis);
        *covered = start == length_of(root->value, axis) ? root : NULL;
    }
    return lnx_max(end, first + 1);
}

/* The whole takes its memory when its first part is computed. So the large parts are adopted first,
 * and then the small ones that come later than one of those. */
static bool join(const forest *f, const lnx_node *concat)
{
    const lnx_value *y = concat->out[0];
    const member *whole = member_of(f, y);
    int axis = dividing_axis(y, concat->attrs.axis);
    size_t joined = 0;
    for (int takes_small = 0; axis >= 0 && takes_small <= 1; takes_small++) {
        for (size_t i = 0, start = 0, end; i < concat->input_count;) {
            member *root;
            end = find_run(f, concat, axis, i, &root);
            lnx_subtensor where = {.whole = y, .start = start, .axis = axis};
            if (root && root != whole && can_lie_at(root, &where) &&
                (takes_small ? root->first > whole->first : !is_small(root->value, y, axis))) {
                attach(f, root, where);
                f->plan->slots[root->value->slot].subtensor = where;
                joined += end - i;
            }
            for (; i < end; i++)
                start += length_of(concat->in[i], axis);
        }
    }
    return joined == concat->input_count;
}

/* Whether the step is left with nothing to copy. Only an executor that takes strides knows to skip
 * the parts that are in place. */
static bool place_parts(const forest *f, const lnx_step *step)
{
    const lnx_node *node = step->node;
    if (step->follows_shapes)
        return false;
    if (node->op == &lnx_op_concat && step->executor->takes_stride)
        return join(f, node);
    if (node->op == &lnx_op_split && step->executor->takes_stride && member_of(f, node->in[0]))
        return cut_split(f, node);
    return node->op == &lnx_op_slice && member_of(f, node->in[0]) && cut_slice(f, step);
}

/* Makes each joined part refer to the root of its tree. */
static void refer_to_roots(const forest *f)
{
    for (size_t slot = 0; slot < f->plan->slot_count; slot++) {
        lnx_subtensor *part = &f->plan->slots[slot].subtensor;
        if (!part->whole || part->is_cut)
            continue;
        const member *root = find_root(f, &f->members[slot]);
        part->whole = root->value;
        part->start = f->members[slot].start;
        part->is_first = slot == root->first;
        f->plan->slots[root->value->slot].subtensor =
            (lnx_subtensor){.whole = root->value, .axis = root->axis};
    }
}

static bool has_stride(const lnx_plan *plan, lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] && !lnx_is_constant(values[i]) &&
            plan->slots[values[i]->slot].subtensor.has_stride)
            return true;
    return false;
}

static bool grow_trees(const forest *f, lnx_arena *arena)
{
    lnx_step *const steps = f->plan->steps, *const end = steps + f->plan->step_count;
    list_members(f);
    for (lnx_step *step = steps; step < end; step++)
        if (place_parts(f, step) &&
            !(step->kernel = lnx_arena_format(arena, "%s.view", step->node->op->name)))
            return false;
    refer_to_roots(f);
    for (lnx_step *step = steps; step < end; step++)
        step->has_strides = has_stride(f->plan, step->node->in, step->node->input_count) ||
                            has_stride(f->plan, step->node->out, step->node->output_count);
    return true;
}

lnx_status lnx_plan_subtensors(lnx_plan *plan, lnx_arena *arena, lnx_error *error)
{
    if (plan->is_literal)
        return LNX_OK;
    lnx_arena temporary = {0};
    forest f = {plan, lnx_arena_alloc(&temporary, plan->slot_count, sizeof *f.members)};
    bool has_memory = f.members && grow_trees(&f, arena);
    lnx_arena_free(&temporary);
    return has_memory ? LNX_OK : lnx_no_memory(error);
}
