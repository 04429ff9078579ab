/* Builds regions, and closes them over the outer values that they read. */
#include "ir/value_type.h"

lnx_graph *lnx_open_region(lnx_builder *b, const lnx_value_type *types, size_t input_count,
                           size_t output_count)
{
    lnx_graph *outer = b->graph, *region = lnx_builder_alloc(b, 1, sizeof *region);
    lnx_value **ports = lnx_builder_alloc(b, input_count + output_count, sizeof(lnx_value *));
    if (!region || !ports)
        return outer;
    *region = (lnx_graph){.inputs = ports,
                          .outputs = ports + input_count,
                          .input_count = input_count,
                          .output_count = output_count};
    b->graph = region;
    for (size_t i = 0; i < input_count; i++) {
        ports[i] = lnx_new_value(b, &types[i].tensor);
        ports[i]->item = types[i].item;
    }
    return outer;
}

void lnx_close_region(lnx_builder *b, lnx_graph *outer)
{
    if (b->status && b->graph != outer) {
        b->graph->output_count = 0;
        lnx_discard_region(b, b->graph);
    }
    for (size_t i = 0; !b->status && i < b->graph->output_count; i++)
        b->graph->outputs[i]->uses++;
    b->graph = outer;
}

/* No node is killed, since the importer may still refer to outer values by name. */
void lnx_discard_region(lnx_builder *b, lnx_graph *region)
{
    for (size_t i = 0; i < region->output_count; i++)
        region->outputs[i]->uses--;
    LNX_FOR_EACH_NODE (node, region) {
        b->discarded++;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->in[i])
                node->in[i]->uses--;
        for (size_t r = 0; r < node->region_count; r++)
            lnx_discard_region(b, node->regions[r]);
    }
}

typedef struct capture {
    lnx_value *outer;
    size_t position;
    struct capture *next;
} capture;

typedef struct closure {
    lnx_builder *b;
    lnx_graph *region;
    lnx_map captures;
    capture *first;
    size_t count;
} closure;

typedef void operand_visitor(closure *c, lnx_value **operand);

static void visit_outer_reads(closure *c, lnx_graph *region, operand_visitor *visit)
{
    c->region = region;
    LNX_FOR_EACH_NODE (node, region)
        for (size_t i = 0; i < node->input_count; i++)
            if (node->in[i] && node->in[i]->graph && node->in[i]->graph != region)
                visit(c, &node->in[i]);
    for (size_t i = 0; i < region->output_count; i++)
        if (region->outputs[i]->graph && region->outputs[i]->graph != region)
            visit(c, &region->outputs[i]);
}

static void note_capture(closure *c, lnx_value **operand)
{
    if (lnx_map_get(&c->captures, operand, sizeof(lnx_value *)))
        return;
    capture *found = lnx_builder_alloc(c->b, 1, sizeof *found);
    if (!found)
        return;
    *found = (capture){.outer = *operand, .position = c->count++, .next = c->first};
    c->first = found;
    if (!lnx_map_put(&c->captures, &found->outer, sizeof(lnx_value *), found))
        lnx_reject(c->b, LNX_OUT_OF_MEMORY, "out of memory");
}

static void redirect_to_input(closure *c, lnx_value **operand)
{
    const capture *found = lnx_map_get(&c->captures, operand, sizeof(lnx_value *));
    (*operand)->uses--;
    *operand = c->region->inputs[c->region->input_count - c->count + found->position];
    (*operand)->uses++;
}

/* Lengthens a list of values by one place for each capture, and returns the new places. */
static lnx_value **extend(closure *c, lnx_value ***values, size_t *count)
{
    lnx_value **longer = lnx_builder_alloc(c->b, *count + c->count, sizeof(lnx_value *));
    if (!longer)
        return NULL;
    for (size_t i = 0; i < *count; i++)
        longer[i] = (*values)[i];
    *values = longer;
    *count += c->count;
    return longer + *count - c->count;
}

/* Gives the region an input for each capture, and makes it read that instead. */
static void add_capture_inputs(closure *c, lnx_graph *region)
{
    lnx_value **inputs = extend(c, &region->inputs, &region->input_count);
    lnx_graph *outer = c->b->graph;
    c->b->graph = region;
    for (const capture *found = c->first; inputs && found; found = found->next)
        inputs[found->position] = lnx_new_value(c->b, &found->outer->type);
    c->b->graph = outer;
    if (c->b->status == LNX_OK)
        visit_outer_reads(c, region, redirect_to_input);
}

void lnx_attach_regions(lnx_builder *b, lnx_node *node, lnx_graph *const *regions, size_t count)
{
    closure c = {.b = b, .captures.arena = &b->module->arena};
    for (size_t r = 0; r < count; r++)
        visit_outer_reads(&c, regions[r], note_capture);
    lnx_value **operands = extend(&c, &node->in, &node->input_count);
    node->regions = lnx_builder_alloc(b, count, sizeof(lnx_graph *));
    if (!operands || !node->regions)
        return;
    for (const capture *found = c.first; found; found = found->next) {
        operands[found->position] = found->outer;
        found->outer->uses++;
    }
    for (; node->region_count < count; node->region_count++) {
        node->regions[node->region_count] = regions[node->region_count];
        add_capture_inputs(&c, regions[node->region_count]);
    }
}
