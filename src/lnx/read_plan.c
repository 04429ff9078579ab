/* Rebuilds a plan from untrusted bytes. An operand can only name a value that exists, types come
 * from the shape functions, and an executor must match its node. The builder keeps the first error,
 * and after it every number reads as 0. */
#include "cpu/executors.h"
#include "ir/value_type.h"
#include "lnx/stored.h"
#include "ops/ops.h"

/* Bounds the recursion, and so the stack that a file can ask for. It is a round figure. */
enum { MAX_REGION_DEPTH = 128 };

/* What the file says of a step's executor, which is checked once the graph is whole. */
typedef struct stored_step {
    lnx_bytes packed;
    size_t packed_at;
    const char *executor;
    struct stored_step *next;
} stored_step;

typedef struct reader {
    lnx_builder b;
    lnx_plan_bytes rest;
    lnx_value *constants;
    size_t constant_count, depth;
    size_t count_budget; /* Bounds the sum of all counts, so a short file cannot ask for much. */
    stored_step *first_step, **next_step; /* A step comes after those of its regions. */
} reader;

/* The values of one graph so far. */
typedef struct scope {
    lnx_value **values;
    size_t count, capacity;
} scope;

/* Records the fault unless the condition holds. Returns whether there has been no error. */
static bool require(reader *r, bool holds, const char *fault)
{
    if (!holds)
        lnx_reject(&r->b, LNX_INVALID_MODEL, "%s", fault);
    return holds && !r->b.status;
}

static const uint8_t *take(reader *r, lnx_bytes *rest, uint64_t size)
{
    if (!require(r, size <= rest->size, "a section ends too soon"))
        return NULL;
    *rest = (lnx_bytes){rest->data + size, rest->size - size};
    return rest->data - size;
}

static void read_bytes(reader *r, void *out, size_t size)
{
    const uint8_t *data = take(r, &r->rest.plan, size);
    if (data)
        memcpy(out, data, size);
}

static uint64_t read_word(reader *r)
{
    uint64_t word = 0;
    read_bytes(r, &word, sizeof word);
    return word;
}

static size_t read_count(reader *r)
{
    uint64_t count = read_word(r);
    if (!require(r, count <= r->count_budget, "a count is too large"))
        return 0;
    r->count_budget -= count;
    return count;
}

static const char *read_text(reader *r)
{
    uint64_t size = read_word(r);
    const uint8_t *data = size ? take(r, &r->rest.plan, size - 1) : NULL;
    char *text = data ? lnx_builder_alloc(&r->b, size, 1) : NULL;
    return text ? memcpy(text, data, size - 1) : NULL;
}

static lnx_tensor read_any_type(reader *r)
{
    int64_t dtype = (int64_t)read_word(r), rank = (int64_t)read_word(r);
    if (!require(r, lnx_dtype_valid(dtype) && rank >= LNX_ANY_RANK && rank <= LNX_MAX_RANK,
                 "a type is invalid"))
        return (lnx_tensor){.dtype = LNX_FLOAT32};
    lnx_tensor type = {.dtype = (lnx_dtype)dtype, .rank = (int)rank};
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t size = (int64_t)read_word(r);
        type.dims[axis] = size < 0 ? LNX_UNKNOWN : size;
    }
    return require(r, !lnx_tensor_check_size(&type, NULL), "a tensor is too large")
               ? type
               : (lnx_tensor){.dtype = LNX_FLOAT32};
}

static lnx_tensor read_type(reader *r)
{
    lnx_tensor type = read_any_type(r);
    require(r, type.dtype != LNX_STRING, "a value is a string");
    return type;
}

static void read_constant(reader *r, lnx_tensor *constant)
{
    *constant = read_any_type(r);
    if (!require(r, lnx_shape_known(constant), "a constant has no shape"))
        return;
    if (constant->dtype == LNX_STRING) {
        const char *text = read_text(r);
        lnx_string *message = constant->data = lnx_builder_alloc(&r->b, 1, sizeof *message);
        if (require(r, text && !constant->rank, "a message is no string") && message)
            *message = (lnx_string){text, strlen(text)};
    } else if (read_word(r)) {
        size_t bytes = lnx_round_up(lnx_tensor_bytes(constant), LNX_CACHE_LINE);
        constant->data = (void *)take(r, &r->rest.constants, bytes);
    }
}

/* Returns NULL for an operand that is left out, and after an error. */
static lnx_value *read_operand(reader *r, const scope *s)
{
    uint64_t word = read_word(r), number = (word - 1) / 2;
    bool is_variable = word % 2 == LNX_STORED_VARIABLE;
    if (!word || !require(r, number < (is_variable ? s->count : r->constant_count),
                          "an operand is not defined"))
        return NULL;
    return is_variable ? s->values[number] : &r->constants[number];
}

static lnx_value **read_operands(reader *r, const scope *s, size_t *count)
{
    size_t wanted = read_count(r);
    lnx_value **values = lnx_builder_alloc(&r->b, wanted, sizeof(lnx_value *));
    for (*count = 0; values && *count < wanted; ++*count)
        values[*count] = read_operand(r, s);
    return values;
}

/* Returns room in the scope for that many more values, or NULL after an error. */
static lnx_value **define(reader *r, scope *s, size_t count)
{
    if (!require(r, count <= s->capacity - s->count, "a graph has too many values"))
        return NULL;
    s->count += count;
    return s->values + s->count - count;
}

/* ---- Control flow ---- */

static void read_graph(reader *r, lnx_graph *graph, lnx_value *const *captures, size_t count);

/* Reads a region, whose last inputs are the node's operands from first_capture on. */
static lnx_graph *read_region(reader *r, const lnx_node *draft, size_t first_capture)
{
    lnx_graph *region = lnx_builder_alloc(&r->b, 1, sizeof *region);
    if (require(r, ++r->depth <= MAX_REGION_DEPTH, "regions are nested too deep") && region)
        read_graph(r, region, draft->in + first_capture, draft->input_count - first_capture);
    r->depth--;
    return region;
}

static bool has_ports(reader *r, const lnx_graph *region, size_t inputs, size_t outputs)
{
    return region && !r->b.status &&
           require(r, region->input_count == inputs && region->output_count == outputs,
                   "a region does not suit its node");
}

static void read_branches(reader *r, const lnx_node *draft, lnx_graph **regions, lnx_tensor *types)
{
    for (size_t i = 0; i < 2; i++) {
        regions[i] = read_region(r, draft, 1);
        if (!has_ports(r, regions[i], draft->input_count - 1, draft->output_count))
            return;
    }
    for (size_t i = 0; i < draft->output_count; i++)
        types[i] = lnx_join_types(&r->b, lnx_type_of(regions[0]->outputs[i]),
                                  lnx_type_of(regions[1]->outputs[i]))
                       .tensor;
}

/* Whether every tensor of the narrow type is one of the wide type too. */
static bool covers(const lnx_tensor *wide, const lnx_tensor *narrow)
{
    bool holds = wide->dtype == narrow->dtype && (wide->rank < 0 || wide->rank == narrow->rank);
    for (int axis = 0; holds && axis < wide->rank; axis++)
        holds = wide->dims[axis] < 0 || wide->dims[axis] == narrow->dims[axis];
    return holds;
}

static lnx_tensor stack_of(reader *r, const lnx_tensor *row)
{
    lnx_tensor stack = {.dtype = row->dtype, .rank = LNX_ANY_RANK};
    if (row->rank >= 0 && require(r, row->rank < LNX_MAX_RANK, "a stack's rank is too high")) {
        lnx_set_unknown_shape(&stack, row->rank + 1);
        memcpy(stack.dims + 1, row->dims, (size_t)row->rank * sizeof *row->dims);
    }
    return stack;
}

static void read_body(reader *r, const lnx_node *draft, lnx_graph **regions, lnx_tensor *types)
{
    const size_t carried = (size_t)draft->attrs.loop.carried;
    const lnx_graph *body = regions[0] = read_region(r, draft, 2 + carried);
    if (!has_ports(r, body, draft->input_count - 1, 1 + draft->output_count))
        return;
    bool fits = covers(&body->inputs[0]->type, &(lnx_tensor){.dtype = LNX_INT64}) &&
                lnx_dtype_in(body->outputs[0]->type.dtype, LNX_SCALARS);
    for (size_t i = 0; i < draft->output_count; i++) {
        const lnx_tensor *made = &body->outputs[1 + i]->type;
        lnx_value_type type = {.tensor =
                                   i < carried ? body->inputs[1 + i]->type : stack_of(r, made)};
        types[i] = lnx_without_symbols(type).tensor;
        types[i].data = NULL;
        fits &=
            i >= carried || (covers(&types[i], &draft->in[2 + i]->type) && covers(&types[i], made));
    }
    require(r, fits, "a loop's types do not suit its body");
}

static void read_control(reader *r, const lnx_node *draft, lnx_value **results)
{
    lnx_tensor *types = lnx_builder_alloc(&r->b, draft->output_count, sizeof *types);
    lnx_graph **regions = lnx_builder_alloc(&r->b, 2, sizeof(lnx_graph *));
    if (!types || !regions)
        return;
    if (draft->op == &lnx_op_if)
        read_branches(r, draft, regions, types);
    else if (draft->op == &lnx_op_loop)
        read_body(r, draft, regions, types);
    for (size_t i = 0; draft->op == &lnx_op_fail && i < draft->output_count; i++)
        types[i] = read_type(r);
    lnx_node *node = lnx_append(&r->b, draft->op, &draft->attrs, draft->in, draft->input_count,
                                types, draft->output_count);
    if (!node)
        return;
    node->regions = regions;
    node->region_count = (regions[0] != NULL) + (regions[1] != NULL);
    memcpy(results, node->out, node->output_count * sizeof(lnx_value *));
}

/* ---- Graphs ---- */

static void read_step(reader *r)
{
    lnx_bytes rest = r->rest.packed;
    const uint64_t at = read_word(r), size = read_word(r);
    if (at)
        take(r, &rest, at);
    const uint8_t *data = size ? take(r, &rest, size) : NULL;
    const char *executor = read_text(r);
    require(r, (at | size) % LNX_CACHE_LINE == 0 && executor, "packed weights are malformed");
    stored_step *c = lnx_builder_alloc(&r->b, 1, sizeof *c);
    if (!c)
        return;
    *c = (stored_step){{data, size}, at, executor, NULL};
    *r->next_step = c;
    r->next_step = &c->next;
}

/* Only fail takes a string, and only an operator that packs takes a constant that has no data. */
static bool is_sound(const lnx_node *draft)
{
    const lnx_op *op = draft->op;
    for (size_t i = 0; i < draft->input_count; i++) {
        const lnx_value *x = draft->in[i];
        if (x && ((x->type.dtype == LNX_STRING) != (op == &lnx_op_fail) ||
                  (lnx_is_constant(x) && !x->type.data && !(op->traits & LNX_PACKS))))
            return false;
    }
    return op->storage == LNX_STORABLE && draft->output_count && lnx_is_well_formed(draft);
}

static void read_node(reader *r, scope *s)
{
    uint64_t number = read_word(r);
    if (!require(r, number < LNX_CORE_OP_COUNT, "a node is malformed"))
        return;
    lnx_node draft = {.op = lnx_core_ops[number]};
    read_bytes(r, &draft.attrs, sizeof draft.attrs);
    const char *origin = read_text(r), *sources = read_text(r);
    draft.in = read_operands(r, s, &draft.input_count);
    draft.output_count = read_word(r);
    lnx_value **results = define(r, s, draft.output_count);
    r->b.origin = origin;
    if (!results || !require(r, is_sound(&draft), "a node is malformed"))
        return;
    if (lnx_allocates_results(draft.op))
        read_control(r, &draft, results);
    else
        lnx_emit_all(&r->b, draft.op, &draft.attrs, draft.in, draft.input_count, results,
                     draft.output_count);
    for (size_t i = 0; !r->b.status && i < draft.output_count; i++) {
        lnx_dtype dtype = results[i]->type.dtype;
        require(r, lnx_dtype_valid(dtype) && dtype != LNX_STRING, "a result's type is invalid");
        results[i]->producer->origin = origin;
        results[i]->producer->sources = sources;
    }
    read_step(r);
}

static void read_graph(reader *r, lnx_graph *graph, lnx_value *const *captures, size_t count)
{
    scope s = {.capacity = read_count(r)};
    s.values = lnx_builder_alloc(&r->b, s.capacity, sizeof(lnx_value *));
    size_t declared = read_count(r);
    lnx_value **inputs = graph->inputs = define(r, &s, declared + count);
    if (!inputs)
        return;
    lnx_graph *outer = r->b.graph;
    r->b.graph = graph;
    for (size_t i = 0; i < declared + count; i++) {
        const lnx_value *capture = i < declared ? NULL : captures[i - declared];
        lnx_tensor type = capture ? capture->type : read_type(r);
        if (lnx_is_constant(capture))
            type.data = NULL;
        inputs[graph->input_count++] = lnx_new_value(&r->b, &type);
    }
    for (size_t nodes = read_count(r); nodes && !r->b.status; nodes--)
        read_node(r, &s);
    graph->outputs = read_operands(r, &s, &graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        lnx_value *output = graph->outputs[i];
        if (require(r, output && output->type.dtype != LNX_STRING, "an output is invalid"))
            output->uses++;
    }
    r->b.graph = outer;
}

static void read_port(reader *r, lnx_port *port)
{
    require(r, (port->name = read_text(r)), "a text is missing");
    port->type = read_any_type(r);
    for (int axis = 0; axis < port->type.rank; axis++)
        port->dim_names[axis] = read_text(r);
}

/* Reads a port for each value, and then more ports that have no value. */
static lnx_port *read_ports(reader *r, lnx_value *const *values, size_t count, size_t more,
                            bool are_inputs)
{
    lnx_port *ports = lnx_builder_alloc(&r->b, count + more, sizeof *ports);
    for (size_t i = 0; ports && i < count + more; i++) {
        read_port(r, &ports[i]);
        if (i >= count)
            continue;
        const lnx_tensor *type = &values[i]->type;
        bool fits = are_inputs ? covers(type, &ports[i].type) : type->dtype == ports[i].type.dtype;
        require(r, fits, "a port does not suit the graph");
    }
    return ports;
}

static void read_metadata(reader *r, lnx_metadata *m)
{
    const char **fields[] = {&m->producer, &m->domain, &m->description, &m->graph_name,
                             &m->graph_description};
    for (size_t i = 0; i < LNX_COUNT_OF(fields); i++)
        require(r, (*fields[i] = read_text(r)), "a text is missing");
    m->version = (int64_t)read_word(r);
    m->count = read_count(r);
    const char **texts = lnx_builder_alloc(&r->b, m->count, 2 * sizeof *texts);
    for (size_t i = 0; texts && i < 2 * m->count; i++)
        require(r, (texts[i] = read_text(r)), "a text is missing");
    m->keys = texts;
    m->values = texts ? texts + m->count : NULL;
}

/* ---- Steps ---- */

static bool suits_packed(const lnx_executor *executor, const lnx_node *node,
                         const lnx_kernels *kernels, lnx_bytes packed)
{
    if (!executor->packs || !packed.size)
        return !executor->packs && !packed.size;
    size_t format = ((const lnx_packed *)packed.data)->format;
    size_t bytes = executor->packed_size(node, kernels, format);
    return bytes && lnx_round_up(sizeof(lnx_packed) + bytes, LNX_CACHE_LINE) == packed.size;
}

/* The executor that the file names, if it suits the node and the packed weights. Else NULL. */
static const lnx_executor *find_executor(const stored_step *c, const lnx_node *node,
                                         const lnx_kernels *kernels)
{
    for (const lnx_executor *const *row = lnx_cpu_executors; *row; row++)
        if (strcmp((*row)->name, c->executor) == 0 && lnx_executor_matches(*row, node, kernels))
            return suits_packed(*row, node, kernels, c->packed) ? *row : NULL;
    return NULL;
}

/* Gives each step its executor and packed weights, and uses up the list of stored steps. */
static lnx_status restore_steps(reader *r, const lnx_stored *stored, const lnx_plan *plan,
                                lnx_error *error)
{
    for (lnx_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const lnx_node *node = step->node;
        for (size_t i = 0; i < node->region_count; i++)
            LNX_TRY(restore_steps(r, stored, &step->regions[i], error));
        const lnx_executor *executor = find_executor(r->first_step, node, stored->kernels);
        if (!executor)
            return lnx_fail(error, LNX_INVALID_MODEL, "%s: the packed weights do not suit the step",
                            node->origin ? node->origin : node->op->name);
        step->packed = (const lnx_packed *)r->first_step->packed.data;
        step->packed_bytes = r->first_step->packed.size;
        step->packed_at = r->first_step->packed_at;
        r->first_step = r->first_step->next;
        LNX_TRY(lnx_set_executor(step, executor, &stored->module->arena, error));
    }
    return LNX_OK;
}

static lnx_status make_steps(reader *r, const lnx_stored *stored, lnx_error *error)
{
    lnx_arena *arena = &stored->module->arena;
    LNX_TRY(lnx_plan_steps(stored->plan, &stored->module->graph, false, arena, error));
    LNX_TRY(restore_steps(r, stored, stored->plan, error));
    for (const lnx_value *c = r->constants; c < r->constants + r->constant_count; c++)
        require(r, c->type.data || !c->uses, "a constant is neither stored nor packed");
    return r->b.status ? r->b.status : lnx_plan_memory(stored->plan, arena, error);
}

lnx_status lnx_read_plan(lnx_stored *stored, lnx_plan_bytes bytes, lnx_error *error)
{
    reader r = {.rest = bytes, .count_budget = bytes.plan.size, .next_step = &r.first_step};
    lnx_graph *graph = &stored->module->graph;
    lnx_builder_init(&r.b, stored->module, error);
    r.b.keeps_nodes = true;
    size_t count = read_count(&r);
    r.constants = lnx_builder_alloc(&r.b, count, sizeof *r.constants);
    while (r.constants && !r.b.status && r.constant_count < count)
        read_constant(&r, &r.constants[r.constant_count++].type);
    read_graph(&r, graph, NULL, 0);
    r.b.origin = NULL;
    stored->overridable_count = read_count(&r);
    stored->inputs =
        read_ports(&r, graph->inputs, graph->input_count, stored->overridable_count, true);
    stored->outputs = read_ports(&r, graph->outputs, graph->output_count, 0, false);
    read_metadata(&r, stored->metadata);
    return r.b.status ? r.b.status : make_steps(&r, stored, error);
}
