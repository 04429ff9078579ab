/* Orders a graph's nodes, by a depth-first search that leaves a sorted graph as it is. */
#include "import/importer.h"

/* A name that a graph reads and does not define. */
typedef struct lnx_free_name {
    const char *name;
    struct lnx_free_name *next;
} free_name;

typedef struct edge {
    struct vertex *producer;
    const char *name;
    struct edge *next;
} edge;

typedef struct vertex {
    edge *waits_for;
    struct vertex *parent; /* The vertex that the search came from, and returns to. */
    enum { UNSEEN, OPEN, PLACED } state;
} vertex;

typedef struct sorter {
    lnx_importer *importer;
    lnx_order *order;
    const char *attribute;
    lnx_map producers;
    vertex *vertices, external; /* external produces inputs, initializers and outer names. */
    size_t placed;
} sorter;

static void set_error_origin(sorter *s, const vertex *v)
{
    s->importer->b.origin =
        lnx_node_label(s->importer, s->order->graph, (size_t)(v - s->vertices), s->attribute);
}

static void set_producer(sorter *s, const char *name, const vertex *v)
{
    lnx_importer_put_name(s->importer, &s->producers, name, v);
}

static void find_producers(sorter *s, const lnx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->input_count; i++) {
        if (lnx_map_get_name(&s->producers, graph->inputs[i].name))
            lnx_invalid(&s->importer->b, "two inputs are named \"%.200s\"", graph->inputs[i].name);
        set_producer(s, graph->inputs[i].name, &s->external);
    }
    for (size_t i = 0; i < graph->initializer_count; i++)
        set_producer(s, graph->initializers[i].name, &s->external);
    for (size_t i = 0; i < graph->node_count; i++) {
        for (size_t j = 0; j < graph->nodes[i].output_count; j++) {
            const char *name = graph->nodes[i].outputs[j];
            if (*name && lnx_map_get_name(&s->producers, name)) {
                set_error_origin(s, &s->vertices[i]);
                lnx_invalid(&s->importer->b, "its output \"%.200s\" is already defined", name);
                return;
            }
            set_producer(s, name, &s->vertices[i]);
        }
    }
}

static void add_read(sorter *s, vertex *reader, const char *name)
{
    if (!*name)
        return;
    vertex *producer = lnx_map_get_name(&s->producers, name);
    if (!producer) {
        free_name *found = lnx_importer_alloc(s->importer, 1, sizeof *found);
        if (!found)
            return;
        *found = (free_name){name, s->order->free_names};
        s->order->free_names = found;
        set_producer(s, name, &s->external);
    } else if (reader && producer != &s->external) {
        edge *read = lnx_importer_alloc(s->importer, 1, sizeof *read);
        if (!read)
            return;
        *read = (edge){producer, name, reader->waits_for};
        reader->waits_for = read;
    }
}

static void add_reads(sorter *s, vertex *reader, const lnx_onnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        add_read(s, reader, node->inputs[i]);
    for (size_t i = 0; i < node->attribute_count; i++) {
        const lnx_onnx_attribute *held = &node->attributes[i];
        const lnx_order *inner =
            held->graph ? lnx_order_of(s->importer, held->graph, held->name) : NULL;
        for (const free_name *read = inner ? inner->free_names : NULL; read; read = read->next)
            add_read(s, reader, read->name);
    }
}

static void visit(sorter *s, vertex *v)
{
    while (v && v->state != PLACED) {
        const edge *read = v->waits_for;
        if (!read) {
            v->state = PLACED;
            s->order->nodes[s->placed++] = (size_t)(v - s->vertices);
            v = v->parent;
            continue;
        }
        v->state = OPEN;
        v->waits_for = read->next;
        if (read->producer->state == OPEN) {
            set_error_origin(s, v);
            lnx_invalid(&s->importer->b, "the graph has a cycle through \"%.200s\"", read->name);
            return;
        }
        if (read->producer->state == UNSEEN) {
            read->producer->parent = v;
            v = read->producer;
        }
    }
}

const lnx_order *lnx_order_of(lnx_importer *importer, const lnx_onnx_graph *graph,
                              const char *attribute)
{
    lnx_order *order = lnx_map_get(&importer->orders, &graph, sizeof(lnx_onnx_graph *));
    if (order)
        return order;
    order = lnx_importer_alloc(importer, 1, sizeof *order);
    size_t *nodes = lnx_importer_alloc(importer, graph->node_count, sizeof *nodes);
    vertex *vertices = lnx_importer_alloc(importer, graph->node_count, sizeof *vertices);
    if (!order || !nodes || !vertices)
        return NULL;
    *order = (lnx_order){.graph = graph, .nodes = nodes};
    sorter s = {importer, order, attribute, {.arena = &importer->arena}, .vertices = vertices};
    find_producers(&s, graph);
    for (size_t i = 0; i < graph->node_count && !importer->b.status; i++)
        add_reads(&s, &vertices[i], &graph->nodes[i]);
    for (size_t i = 0; i < graph->output_count; i++)
        add_read(&s, NULL, graph->outputs[i].name);
    for (size_t i = 0; i < graph->node_count && !importer->b.status; i++)
        visit(&s, &vertices[i]);
    lnx_importer_put(importer, &importer->orders, &order->graph, sizeof(lnx_onnx_graph *), order);
    return importer->b.status ? NULL : order;
}
