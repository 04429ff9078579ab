/* Writes the disposable part of a .lnx file, whose layout stored.h gives. */
#include "base/container.h"
#include "lnx/stored.h"
#include "ops/ops.h"

static bool has_indirect(lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] && lnx_is_indirect(values[i]->type.dtype))
            return true;
    return false;
}

bool lnx_can_store(const lnx_graph *graph)
{
    LNX_FOR_EACH_NODE (node, graph) {
        if (node->op->storage != LNX_STORABLE ||
            (node->op != &lnx_op_fail && has_indirect(node->in, node->input_count)) ||
            has_indirect(node->out, node->output_count))
            return false;
        for (size_t r = 0; r < node->region_count; r++)
            if (!lnx_can_store(node->regions[r]))
                return false;
    }
    return !has_indirect(graph->inputs, graph->input_count) &&
           !has_indirect(graph->outputs, graph->output_count);
}

static void put_word(lnx_archive_writer *w, uint64_t word)
{
    lnx_archive_put(w, &word, sizeof word);
}

/* Writes the length plus 1, or 0 for NULL, and then the bytes. */
static void put_string(lnx_archive_writer *w, const char *data, size_t length)
{
    put_word(w, data ? length + 1 : 0);
    lnx_archive_put(w, data, length);
}

static void put_text(lnx_archive_writer *w, const char *text)
{
    put_string(w, text, text ? strlen(text) : 0);
}

static void put_type(lnx_archive_writer *w, const lnx_tensor *type)
{
    put_word(w, type->dtype);
    put_word(w, (uint64_t)type->rank);
    for (int axis = 0; axis < type->rank; axis++)
        put_word(w, type->dims[axis] < 0 ? UINT64_MAX : (uint64_t)type->dims[axis]);
}

/* ---- Constants. Each one's index is its number, in the order of first use. ---- */

typedef struct listing {
    lnx_archive_writer *w;
    void (*visit)(struct listing *list, lnx_value *constant);
    size_t count;
} listing;

static void visit_constants(listing *list, lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (lnx_is_constant(values[i]))
            list->visit(list, values[i]);
}

static void visit_graph(listing *list, const lnx_graph *graph)
{
    LNX_FOR_EACH_NODE (node, graph) {
        visit_constants(list, node->in, node->input_count);
        for (size_t r = 0; r < node->region_count; r++)
            visit_graph(list, node->regions[r]);
    }
    visit_constants(list, graph->outputs, graph->output_count);
}

static void forget_number(listing *list, lnx_value *constant)
{
    (void)list;
    constant->scratch = UINT32_MAX;
}

static void put_data(listing *list, lnx_value *constant)
{
    if (constant->scratch != UINT32_MAX)
        return;
    constant->scratch = list->count++;
    if (constant->type.data && constant->type.dtype != LNX_STRING)
        lnx_archive_put(list->w, constant->type.data, lnx_tensor_bytes(&constant->type));
    lnx_archive_align(list->w);
}

static void put_constant(listing *list, lnx_value *constant)
{
    if (constant->scratch != list->count)
        return;
    list->count++;
    put_type(list->w, &constant->type);
    const lnx_string *message = constant->type.data;
    if (constant->type.dtype == LNX_STRING)
        put_string(list->w, message->data, message->size);
    else
        put_word(list->w, constant->type.data != NULL);
}

/* ---- Steps ---- */

/* *written counts the bytes. Data that an earlier step shares is not written again. */
static void put_packed(lnx_archive_writer *w, const lnx_plan *plan, size_t *written)
{
    for (const lnx_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        for (size_t r = 0; r < step->node->region_count; r++)
            put_packed(w, &step->regions[r], written);
        if (step->packed_at == *written) {
            lnx_archive_put(w, step->packed, step->packed_bytes);
            *written += step->packed_bytes;
        }
    }
}

static void put_operands(lnx_archive_writer *w, lnx_value *const *values, size_t count)
{
    put_word(w, count);
    for (size_t i = 0; i < count; i++) {
        if (lnx_is_constant(values[i]))
            put_word(w, 2 * (size_t)values[i]->scratch + LNX_STORED_CONSTANT);
        else
            put_word(w, values[i] ? 2 * (size_t)values[i]->slot + LNX_STORED_VARIABLE : 0);
    }
}

static void put_graph(lnx_archive_writer *w, const lnx_plan *plan, size_t declared_inputs);

static void put_step(lnx_archive_writer *w, const lnx_step *step)
{
    const lnx_node *node = step->node;
    put_word(w, node->op->number);
    lnx_archive_put(w, &node->attrs, sizeof node->attrs);
    put_text(w, node->origin);
    put_text(w, node->sources);
    put_operands(w, node->in, node->input_count);
    put_word(w, node->output_count);
    for (size_t r = 0; r < node->region_count; r++)
        put_graph(w, &step->regions[r],
                  node->op == &lnx_op_loop ? 1 + node->attrs.loop.carried : 0);
    for (size_t i = 0; node->op == &lnx_op_fail && i < node->output_count; i++)
        put_type(w, &node->out[i]->type);
    put_word(w, step->packed_at);
    put_word(w, step->packed_bytes);
    put_text(w, step->executor->name);
}

static void put_graph(lnx_archive_writer *w, const lnx_plan *plan, size_t declared_inputs)
{
    const lnx_graph *graph = plan->graph;
    put_word(w, plan->slot_count);
    put_word(w, declared_inputs);
    for (size_t i = 0; i < declared_inputs; i++)
        put_type(w, &graph->inputs[i]->type);
    put_word(w, plan->step_count);
    for (size_t s = 0; s < plan->step_count; s++)
        put_step(w, &plan->steps[s]);
    put_operands(w, graph->outputs, graph->output_count);
}

static void put_ports(lnx_archive_writer *w, const lnx_port *ports, size_t count)
{
    for (const lnx_port *port = ports; port < ports + count; port++) {
        put_text(w, port->name);
        put_type(w, &port->type);
        for (int axis = 0; axis < port->type.rank; axis++)
            put_text(w, port->dim_names[axis]);
    }
}

static void put_metadata(lnx_archive_writer *w, const lnx_metadata *m)
{
    const char *texts[] = {m->producer, m->domain, m->description, m->graph_name,
                           m->graph_description};
    for (size_t i = 0; i < LNX_COUNT_OF(texts); i++)
        put_text(w, texts[i]);
    put_word(w, (uint64_t)m->version);
    put_word(w, m->count);
    for (size_t i = 0; i < 2 * m->count; i++)
        put_text(w, i < m->count ? m->keys[i] : m->values[i - m->count]);
}

void lnx_write_plan(lnx_archive_writer *w, const void *argument)
{
    const lnx_stored *stored = argument;
    const lnx_graph *graph = stored->plan->graph;
    lnx_key key = lnx_plan_key(stored->kernels);
    lnx_archive_begin(w, LNX_SECTION_KEY);
    lnx_archive_put(w, key.text, strlen(key.text));

    lnx_archive_begin(w, LNX_SECTION_CONSTANTS);
    listing data = {w, put_data, 0};
    visit_graph(&(listing){w, forget_number, 0}, graph);
    visit_graph(&data, graph);

    lnx_archive_begin(w, LNX_SECTION_PACKED);
    put_packed(w, stored->plan, &(size_t){0});

    lnx_archive_begin(w, LNX_SECTION_PLAN);
    put_word(w, data.count);
    visit_graph(&(listing){w, put_constant, 0}, graph);
    put_graph(w, stored->plan, graph->input_count);
    put_word(w, stored->overridable_count);
    put_ports(w, stored->inputs, graph->input_count + stored->overridable_count);
    put_ports(w, stored->outputs, graph->output_count);
    put_metadata(w, stored->metadata);
}
