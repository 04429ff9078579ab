/* Loop, Scan and SequenceMap, which all become the loop operator. */
#include "base/element.h"
#include "import/expand.h"
#include "rules/container.h"
#include "rules/lowering.h"
#include "rules/standard/deferred_error.h"

/* A body is emitted again until the types of its carried values hold for every trip. Nested loops
 * multiply that work, so after this many discarded nodes (a round figure) no shape is tried. */
enum { MAX_DISCARDED = 100000 };

enum { TRIPS, CONDITION }; /* Loop's first inputs. */
enum { SEQUENCE_LENS };    /* Scan's first input in opset 8. */

typedef struct loop {
    lnx_node_context *n;
    lnx_value *trips, *condition; /* Either may be NULL. */
    lnx_value *const *initial;
    size_t carried, stacked;
    /* Emits one trip from the carried values. Sets out to the next ones, and then a row of each
     * stack (a scan output). Returns the condition to go on, or NULL for always. */
    lnx_value *(*body)(const struct loop *l, lnx_value *trip, lnx_value **in, lnx_value **out);
    lnx_value *const *scanned; /* The inputs that Scan's body reads a row of. */
    const lnx_port *rows;      /* The declared type of each stack's rows, or NULL. */
} loop;

static lnx_value **new_list(const lnx_node_context *n, size_t count)
{
    return lnx_rule_alloc(n, count, sizeof(lnx_value *));
}

static lnx_value *checked_condition(lnx_builder *b, lnx_value *condition)
{
    if (condition && condition->type.dtype != LNX_BOOL)
        return lnx_invalid(b, "the condition must be a bool, but is %s",
                           LNX_TYPE(&condition->type));
    return condition ? condition : lnx_scalar(b, LNX_BOOL, 1);
}

static bool is_true(const lnx_value *condition)
{
    return lnx_is_constant(condition) && lnx_is_single(&condition->type) &&
           lnx_get_bits(&condition->type, 0);
}

/* A body may take an optional and return a plain value. unwraps then marks that carried value,
 * whose result is plain too. */
static lnx_graph *emit_body(const loop *l, const lnx_value_type *types, bool *unwraps)
{
    lnx_builder *b = l->n->b;
    lnx_graph *outer = lnx_open_region(b, types, 1 + l->carried, 1 + l->carried + l->stacked);
    lnx_graph *body = b->graph;
    if (!b->status) {
        lnx_value **in = body->inputs + 1, **out = body->outputs + 1;
        body->outputs[0] = checked_condition(b, l->body(l, body->inputs[0], in, out));
        for (size_t i = 0; i < l->carried && !b->status; i++) {
            unwraps[i] = in[i]->type.dtype == LNX_OPTIONAL && out[i]->type.dtype != LNX_OPTIONAL;
            if (unwraps[i])
                out[i] = lnx_make_container(b, LNX_OPTIONAL, &out[i], 1);
        }
    }
    lnx_close_region(b, outer);
    return b->status ? NULL : body;
}

/* An error can be left to the run if the body may never run, and its rows' types are declared. */
static bool may_defer_error(const loop *l, const lnx_value *condition)
{
    for (size_t i = 0; i < l->stacked; i++)
        if (!l->rows || !lnx_dtype_valid(l->rows[i].type.dtype))
            return false;
    bool has_trips = !l->trips || (lnx_is_constant(l->trips) && lnx_is_single(&l->trips->type) &&
                                   lnx_get_int(&l->trips->type, 0) > 0);
    return !has_trips || !is_true(condition);
}

/* Returns the body, or a region that fails when run if the body rejects the initial values. */
static lnx_graph *try_body(const loop *l, const lnx_value *condition, const lnx_value_type *types,
                           bool *unwraps)
{
    lnx_builder *b = l->n->b;
    bool may_defer = !b->status && may_defer_error(l, condition);
    lnx_attempt attempt;
    lnx_begin_attempt(b, &attempt);
    lnx_graph *body = emit_body(l, types, unwraps);
    lnx_value *deferred = lnx_end_attempt(b, &attempt, may_defer);
    size_t count = 1 + l->carried + l->stacked;
    lnx_value_type *outputs = deferred ? lnx_rule_alloc(l->n, count, sizeof *outputs) : NULL;
    if (!outputs)
        return body;
    outputs[0].tensor.dtype = LNX_BOOL;
    memcpy(outputs + 1, types + 1, l->carried * sizeof *types);
    for (size_t i = 0; i < l->stacked; i++)
        outputs[1 + l->carried + i] = lnx_port_type(b, &l->rows[i]);
    return lnx_failing_region(b, deferred, types, 1 + l->carried, outputs, count);
}

/* Widens the carried values' types to admit what the body returns. Returns whether any changed. */
static bool widen(const loop *l, const lnx_graph *body, lnx_value_type *types)
{
    lnx_builder *b = l->n->b;
    bool changed = false;
    for (size_t i = 1; i <= l->carried; i++) {
        lnx_value_type wider = lnx_join_types(b, types[i], lnx_type_of(body->outputs[i]));
        changed |= !lnx_types_equal(&wider, &types[i]);
        types[i] = wider;
    }
    return changed;
}

static lnx_value_type stack_type(lnx_builder *b, const lnx_value *row, int64_t count)
{
    lnx_value_type stack = {.tensor = {.dtype = row->type.dtype, .rank = LNX_ANY_RANK}};
    if (!lnx_expect_kind(b, row, LNX_UNDEFINED) || row->type.rank < 0 ||
        row->type.rank == LNX_MAX_RANK)
        return stack;
    stack.tensor.rank = row->type.rank + 1;
    memcpy(stack.tensor.dims + 1, row->type.dims, (size_t)row->type.rank * sizeof(int64_t));
    stack = lnx_without_symbols(stack);
    stack.tensor.dims[0] = count;
    return lnx_tensor_check_size(&stack.tensor, NULL) ? lnx_widest_type(b, stack) : stack;
}

/* Returns the number of trips as a dimension: a number, a symbol or LNX_UNKNOWN. */
static int64_t trip_count(const loop *l, const lnx_value *condition, const lnx_graph *body)
{
    if (!l->trips || !l->trips->type.data || !lnx_is_single(&l->trips->type) ||
        !is_true(condition) || !is_true(body->outputs[0]))
        return LNX_UNKNOWN;
    int64_t count = lnx_get_int(&l->trips->type, 0);
    return count >= 0 || (lnx_is_unknown(count) && !lnx_is_constant(l->trips)) ? count : 0;
}

/* Sets the shape of a stack with no rows, from a row's inferred sizes and else its declared ones.
 * Returns false if the declaration adds nothing. */
static bool declared_empty_stack(const lnx_tensor *row, const lnx_tensor *declared,
                                 lnx_tensor *stack)
{
    if (declared->dtype != row->dtype || declared->rank < 0 || declared->rank == LNX_MAX_RANK ||
        lnx_dims_conflict(row->rank, declared->rank))
        return false;
    bool adds = row->rank < 0 && declared->rank > 0;
    *stack = (lnx_tensor){.dtype = row->dtype, .rank = declared->rank + 1, .data = ""};
    for (int axis = 0; axis < declared->rank; axis++) {
        bool is_inferred = row->rank >= 0 && row->dims[axis] >= 0;
        int64_t size = is_inferred ? row->dims[axis] : declared->dims[axis];
        stack->dims[axis + 1] = size < 0 ? 0 : size;
        adds |= !is_inferred && size > 0;
    }
    return adds && lnx_tensor_check_size(stack, NULL) == LNX_OK;
}

static lnx_graph *region_that_gives(lnx_builder *b, lnx_value *value)
{
    lnx_graph *outer = lnx_open_region(b, NULL, 0, 1), *region = b->graph;
    if (!b->status)
        region->outputs[0] = value;
    lnx_close_region(b, outer);
    return region;
}

/* With no trip, only the body's declaration can tell the sizes that inference has left open. The
 * declaration is not trusted otherwise, so a branch picks it for an empty stack alone. */
static lnx_value *shape_if_empty(lnx_builder *b, lnx_value *stack, const lnx_value *row,
                                 const lnx_port *declared)
{
    lnx_tensor empty;
    if ((stack->type.rank > 0 && stack->type.dims[0] > 0) ||
        !declared_empty_stack(&row->type, &declared->type, &empty))
        return stack;
    lnx_value *is_empty = lnx_equal(b, lnx_length_along(b, stack, 0), lnx_scalar(b, LNX_INT64, 0));
    lnx_graph *branches[2];
    branches[0] = region_that_gives(b, lnx_constant(b, &empty));
    branches[1] = region_that_gives(b, stack);
    lnx_value_type type = lnx_without_symbols(lnx_type_of(stack));
    lnx_node *node = lnx_append_typed(b, &lnx_op_if, NULL, &is_empty, 1, &type, &stack, 1);
    if (node)
        lnx_attach_regions(b, node, branches, 2);
    return stack;
}

/* Sets a result for each carried value and each stack. */
static void emit_loop(const loop *l, lnx_value **results)
{
    lnx_builder *b = l->n->b;
    size_t count = l->carried + l->stacked;
    for (size_t i = 0; i < count; i++)
        results[i] = &b->placeholder;
    if (l->trips && l->trips->type.dtype != LNX_INT64)
        lnx_invalid(b, "the trip count must be an int64, but is %s", LNX_TYPE(&l->trips->type));
    lnx_value **operands = new_list(l->n, 2 + l->carried);
    lnx_value_type *types = lnx_rule_alloc(l->n, 1 + count, sizeof *types);
    bool *unwraps = lnx_rule_alloc(l->n, l->carried, sizeof *unwraps);
    if (!operands || !types || !unwraps)
        return;
    operands[0] = l->trips ? l->trips : LNX_INTS(b, INT64_MAX);
    operands[1] = checked_condition(b, l->condition);
    types[0].tensor.dtype = LNX_INT64;
    for (size_t i = 0; i < l->carried; i++) {
        operands[2 + i] = l->initial[i];
        types[1 + i] = lnx_type_of(l->initial[i]);
    }
    lnx_graph *body = NULL;
    do {
        if (body)
            lnx_discard_region(b, body);
        for (size_t i = 1; b->discarded > MAX_DISCARDED && i <= l->carried; i++)
            types[i] = lnx_widest_type(b, types[i]);
        body = body ? emit_body(l, types, unwraps) : try_body(l, operands[1], types, unwraps);
    } while (body && widen(l, body, types) && !b->status);
    for (size_t i = 1 + l->carried; body && i <= count; i++)
        types[i] = stack_type(b, body->outputs[i], trip_count(l, operands[1], body));
    lnx_node *node =
        lnx_append_typed(b, &lnx_op_loop, &(lnx_attrs){.loop.carried = (int32_t)l->carried},
                         operands, 2 + l->carried, types + 1, results, count);
    if (node)
        lnx_attach_regions(b, node, &body, 1);
    else if (body)
        lnx_discard_region(b, body);
    for (size_t i = 0; i < l->carried; i++)
        if (unwraps[i])
            results[i] = lnx_item_at(b, results[i], NULL);
    for (size_t i = l->carried; node && l->rows && i < count; i++)
        results[i] = shape_if_empty(b, results[i], body->outputs[1 + i], &l->rows[i - l->carried]);
}

static bool has_inputs_from(const lnx_node_context *n, size_t first)
{
    for (size_t i = first; i < n->input_count; i++)
        if (!n->in[i])
            lnx_invalid(n->b, "input %zu is left out, but is required", i);
    return n->b->status == LNX_OK;
}

/* A node may leave out the last of its body's results. */
static void set_outputs(lnx_node_context *n, lnx_value *const *results, size_t count)
{
    if (n->output_count > count)
        lnx_invalid(n->b, "it has %zu outputs, but its body makes %zu", n->output_count, count);
    for (size_t i = 0; i < n->output_count && !n->b->status; i++)
        n->out[i] = results[i];
}

/* ---- Loop ---- */

static lnx_value *loop_body(const loop *l, lnx_value *trip, lnx_value **in, lnx_value **out)
{
    lnx_builder *b = l->n->b;
    const lnx_onnx_graph *graph = lnx_attr(l->n, "body")->graph;
    size_t count = l->carried + l->stacked;
    lnx_value **inputs = new_list(l->n, 2 + l->carried), **outputs = new_list(l->n, 1 + count);
    if (!inputs || !outputs)
        return NULL;
    inputs[0] = trip;
    inputs[1] = lnx_scalar(b, LNX_BOOL, 1);
    for (size_t i = 0; i < 2 && i < graph->input_count; i++)
        if (graph->inputs[i].type.rank == 1)
            inputs[i] = lnx_ravel(b, inputs[i]);
    memcpy(inputs + 2, in, l->carried * sizeof *in);
    lnx_inline_subgraph(l->n, "body", inputs, 2 + l->carried, outputs, 1 + count);
    memcpy(out, outputs + 1, count * sizeof *out);
    return outputs[0];
}

static void lower_loop(lnx_builder *b, lnx_node_context *n)
{
    const lnx_onnx_graph *graph = lnx_attr(n, "body")->graph;
    size_t carried = n->input_count - 2, outputs = graph->output_count;
    if (outputs <= carried)
        lnx_invalid(b, "its body has %zu outputs, but needs at least %zu", outputs, carried + 1);
    lnx_value **results = new_list(n, outputs);
    if (!results || !has_inputs_from(n, 2))
        return;
    emit_loop(&(loop){n, n->in[TRIPS], n->in[CONDITION], n->in + 2, carried, outputs - 1 - carried,
                      loop_body, NULL, graph->outputs + 1 + carried},
              results);
    set_outputs(n, results, outputs - 1);
}

/* ---- Scan ---- */

/* Returns one entry of an attribute that must have count of them, or 0 if the node lacks it. */
static int32_t list_entry(const lnx_node_context *n, const char *name, size_t index, size_t count)
{
    const lnx_onnx_attribute *list = lnx_attr(n, name);
    if (list && list->count != count)
        lnx_invalid(n->b, "%s has %zu entries, but needs %zu", name, list->count, count);
    return list && !n->b->status ? (int32_t)lnx_clamp(list->ints[index], INT32_MIN, INT32_MAX) : 0;
}

static size_t scanned_count(const lnx_node_context *n)
{
    return (size_t)lnx_attr_int(n, "num_scan_inputs");
}

/* A loop runs to its longest input, so that the trip which reads past a shorter one is refused. */
static lnx_value *max_length(lnx_builder *b, lnx_value *length, lnx_value *x, int64_t axis)
{
    lnx_value *other = lnx_length_along(b, x, axis);
    return length ? lnx_binary(b, LNX_MAX, length, other) : other;
}

static lnx_value *scan_body(const loop *l, lnx_value *trip, lnx_value **in, lnx_value **out)
{
    lnx_node_context *n = l->n;
    lnx_builder *b = n->b;
    size_t count = scanned_count(n);
    lnx_value **inputs = new_list(n, l->carried + count);
    if (!inputs)
        return NULL;
    memcpy(inputs, in, l->carried * sizeof *in);
    lnx_value *from_end = lnx_sub(b, lnx_sub(b, l->trips, lnx_scalar(b, LNX_INT64, 1)), trip);
    for (size_t i = 0; i < count; i++) {
        bool reverses =
            list_entry(n, n->opset < 9 ? "directions" : "scan_input_directions", i, count);
        lnx_attrs attrs = {.axis = list_entry(n, "scan_input_axes", i, count)};
        inputs[l->carried + i] =
            LNX_EMIT(b, &lnx_op_gather, &attrs, l->scanned[i], reverses ? from_end : trip);
    }
    lnx_inline_subgraph(n, "body", inputs, l->carried + count, out, l->carried + l->stacked);
    return NULL;
}

/* Describes the loop of a Scan whose states begin at input first. An invalid node gives no body. */
static loop plan_scan(lnx_node_context *n, size_t first)
{
    size_t given = n->input_count - first, count = scanned_count(n);
    const lnx_onnx_graph *graph = lnx_attr(n, "body")->graph;
    size_t outputs = graph->output_count;
    if (count < 1 || count > given || outputs < given - count)
        lnx_invalid(n->b, "num_scan_inputs does not suit %zu inputs and %zu outputs", given,
                    outputs);
    if (!has_inputs_from(n, first))
        return (loop){0};
    return (loop){.n = n,
                  .initial = n->in + first,
                  .carried = given - count,
                  .stacked = outputs - (given - count),
                  .body = scan_body,
                  .scanned = n->in + n->input_count - count,
                  .rows = graph->outputs + (given - count)};
}

static lnx_value *move_first_axis(lnx_builder *b, lnx_value *x, int32_t to)
{
    if (to == 0)
        return x;
    int rank = lnx_rank(b, x), place = to < 0 ? to + rank : to;
    if (place < 0 || place >= rank)
        return lnx_invalid(b, "axis %d is out of range for rank %d", to, rank);
    int32_t perm[LNX_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = axis == place ? 0 : axis + (axis < place);
    return lnx_transpose(b, x, perm, rank);
}

static void lower_scan(lnx_builder *b, lnx_node_context *n)
{
    loop l = plan_scan(n, 0);
    lnx_value **results = new_list(n, l.carried + l.stacked);
    if (!l.body || !results)
        return;
    for (size_t i = 0, count = scanned_count(n); i < count; i++)
        l.trips = max_length(b, l.trips, l.scanned[i], list_entry(n, "scan_input_axes", i, count));
    emit_loop(&l, results);
    for (size_t i = 0; i < l.stacked; i++) {
        lnx_value *stack = results[l.carried + i], *back = LNX_INTS(b, -1);
        if (list_entry(n, "scan_output_directions", i, l.stacked))
            stack = LNX_EMIT(b, &lnx_op_slice, NULL, stack, back, LNX_INTS(b, INT64_MIN),
                             LNX_INTS(b, 0), back);
        results[l.carried + i] =
            move_first_axis(b, stack, list_entry(n, "scan_output_axes", i, l.stacked));
    }
    set_outputs(n, results, l.carried + l.stacked);
}

/* Before opset 9, Scan scans each row of a batch to its own length, and pads the outputs. */
static lnx_value *batch_body(const loop *batch, lnx_value *row, lnx_value **in, lnx_value **out)
{
    (void)in;
    lnx_node_context *n = batch->n;
    lnx_builder *b = n->b;
    loop l = plan_scan(n, 1);
    lnx_value **rows = new_list(n, n->input_count), *full = NULL;
    if (!l.body || !rows)
        return NULL;
    for (size_t i = 0; i < n->input_count; i++)
        rows[i] = n->in[i] ? lnx_gather(b, n->in[i], row) : NULL;
    l.initial = rows + 1;
    l.scanned = l.initial + l.carried;
    for (size_t i = 0; i < scanned_count(n); i++)
        full = max_length(b, full, l.scanned[i], 0);
    lnx_value *too_long = lnx_add(b, full, lnx_scalar(b, LNX_INT64, 1));
    l.trips = rows[0] ? lnx_require_range(b, LNX_A_LENGTH, rows[0], 0, too_long) : full;
    emit_loop(&l, out);
    for (size_t i = l.carried; rows[0] && i < l.carried + l.stacked; i++) {
        lnx_value *rest = lnx_ravel(b, lnx_sub(b, full, l.trips));
        lnx_value *pads = LNX_JOIN(b, LNX_INTS(b, 0), rest);
        out[i] = LNX_EMIT(b, &lnx_op_pad, NULL, out[i], pads, NULL, LNX_INTS(b, 0));
    }
    return NULL;
}

static void lower_batch_scan(lnx_builder *b, lnx_node_context *n)
{
    loop batch = {.n = n, .stacked = lnx_attr(n, "body")->graph->output_count, .body = batch_body};
    lnx_value **results = new_list(n, batch.stacked);
    if (!results || !has_inputs_from(n, 1))
        return;
    for (size_t i = 1; i < n->input_count; i++)
        batch.trips = max_length(b, batch.trips, n->in[i], 0);
    emit_loop(&batch, results);
    set_outputs(n, results, batch.stacked);
}

/* ---- SequenceMap ---- */

static lnx_value *map_body(const loop *l, lnx_value *trip, lnx_value **in, lnx_value **out)
{
    lnx_node_context *n = l->n;
    lnx_value **inputs = new_list(n, n->input_count);
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < n->input_count; i++)
        inputs[i] =
            n->in[i]->type.dtype == LNX_SEQUENCE ? lnx_item_at(n->b, n->in[i], trip) : n->in[i];
    lnx_inline_subgraph(n, "body", inputs, n->input_count, out, l->carried);
    for (size_t i = 0; i < l->carried; i++)
        out[i] = lnx_sequence_insert(n->b, in[i], out[i], NULL);
    return NULL;
}

static void lower_sequence_map(lnx_builder *b, lnx_node_context *n)
{
    const lnx_onnx_graph *graph = lnx_attr(n, "body")->graph;
    lnx_value **empty = new_list(n, graph->output_count);
    lnx_value **results = new_list(n, graph->output_count);
    if (!empty || !results || !has_inputs_from(n, 0) || !lnx_expect_kind(b, n->in[0], LNX_SEQUENCE))
        return;
    loop l = {.n = n, .initial = empty, .carried = graph->output_count, .body = map_body};
    for (size_t i = 0; i < n->input_count; i++)
        if (n->in[i]->type.dtype == LNX_SEQUENCE)
            l.trips = max_length(b, l.trips, n->in[i], 0);
    for (size_t i = 0; i < l.carried; i++) /* A sequence's first item decides its type. */
        empty[i] = lnx_empty_container(b, LNX_SEQUENCE, *n->in[0]->item);
    emit_loop(&l, results);
    set_outputs(n, results, l.carried);
}

#define SCAN_ATTRIBUTES "body:g! num_scan_inputs:i! "

const lnx_rule lnx_loop_rules[] = {
    LNX_RULE("Loop", 1, LNX_LATEST, {2, LNX_UNBOUNDED}, {1, LNX_UNBOUNDED}, "body:g!", lower_loop,
             .omissible = LNX_INPUT_BIT(TRIPS) | LNX_INPUT_BIT(CONDITION),
             .takes_containers = true),
    LNX_RULE("Scan", 8, 8, {2, LNX_UNBOUNDED}, {1, LNX_UNBOUNDED}, SCAN_ATTRIBUTES "directions:I",
             lower_batch_scan, .omissible = LNX_INPUT_BIT(SEQUENCE_LENS)),
    LNX_RULE("Scan", 9, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, LNX_UNBOUNDED},
             SCAN_ATTRIBUTES "scan_input_axes:I scan_input_directions:I scan_output_axes:I "
                             "scan_output_directions:I",
             lower_scan),
    LNX_RULE("SequenceMap", 17, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, LNX_UNBOUNDED}, "body:g!",
             lower_sequence_map, .takes_containers = true),
    {0},
};
