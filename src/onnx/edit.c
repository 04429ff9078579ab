#include "onnx/edit.h"

#include "base/error.h"

void *lnx_edit_alloc(lnx_editor *e, size_t count, size_t size)
{
    void *memory = e->has_failed ? NULL : lnx_arena_alloc(&e->arena, count, size);
    e->has_failed = !memory;
    return memory;
}

static void *copy_of(lnx_editor *e, const void *items, size_t count, size_t size)
{
    void *copy = items ? lnx_edit_alloc(e, count, size) : NULL;
    return copy ? memcpy(copy, items, count * size) : NULL;
}

static void set_use(lnx_edit_use *use, lnx_edit_value *value)
{
    if (use->value && (*use->link = use->next))
        use->next->link = use->link;
    use->value = value;
    if (!value)
        return;
    if ((use->next = value->uses))
        use->next->link = &use->next;
    use->link = &value->uses;
    value->uses = use;
}

static void link_node(lnx_edit_graph *graph, lnx_edit_node *node, lnx_edit_node *next)
{
    node->graph = graph;
    node->next = next;
    node->previous = next ? next->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(next ? &next->previous : &graph->last) = node;
}

static lnx_edit_value *new_value(lnx_editor *e, lnx_edit_graph *graph, const char *name)
{
    e->has_failed |= !name || !lnx_map_put_name(&e->names, name, name);
    lnx_edit_value *value = lnx_edit_alloc(e, 1, sizeof *value);
    if (!value)
        return &e->placeholder;
    *value = (lnx_edit_value){name, {.rank = LNX_ANY_RANK}, .graph = graph};
    return value;
}

/* A node with room for one more input, and with no operands yet. NULL on failure. */
static lnx_edit_node *new_node(lnx_editor *e, const lnx_onnx_node *onnx)
{
    lnx_edit_node *node = lnx_edit_alloc(e, 1, sizeof *node);
    lnx_edit_use *in = lnx_edit_alloc(e, onnx->input_count + 1, sizeof *in);
    lnx_edit_value **out = lnx_edit_alloc(e, onnx->output_count, sizeof(lnx_edit_value *));
    if (!node || !in || !out)
        return NULL;
    *node = (lnx_edit_node){*onnx, in, out, .edit = e->edits};
    for (size_t i = 0; i <= onnx->input_count; i++)
        in[i].node = node;
    return node;
}

/* ---- Opening ---- */

typedef struct scope {
    lnx_map values;
    const struct scope *outer;
} scope;

static lnx_edit_value *define(lnx_editor *e, scope *s, lnx_edit_graph *graph, const char *name)
{
    lnx_edit_value *value = new_value(e, graph, name);
    e->has_failed |= !lnx_map_put_name(&s->values, name, value);
    return value;
}

/* Only a branch that is never taken can read a name that nothing defines. */
static lnx_edit_value *look_up(lnx_editor *e, const scope *s, const char *name)
{
    lnx_edit_value *value = NULL;
    for (; s && !value; s = s->outer)
        value = lnx_map_get_name(&s->values, name);
    return value || !*name ? value : new_value(e, &e->graph, name);
}

static void add_initializer(lnx_edit_value *value, const lnx_tensor *tensor)
{
    value->type = *tensor;
    value->next_initializer = value->graph->initializers;
    value->graph->initializers = value;
}

static void open_graph(lnx_editor *e, lnx_edit_graph *graph, const lnx_onnx_graph *onnx,
                       const scope *outer);

static void open_node(lnx_editor *e, lnx_edit_graph *graph, const lnx_onnx_node *onnx, scope *s)
{
    lnx_edit_node *node = new_node(e, onnx);
    lnx_edit_graph **subgraphs = lnx_edit_alloc(e, onnx->attribute_count, sizeof(lnx_edit_graph *));
    if (!node || !subgraphs)
        return;
    link_node(graph, node, NULL);
    e->has_failed |= !lnx_map_put_name(&e->names, onnx->name, onnx->name);
    for (size_t i = 0; i < onnx->input_count; i++)
        set_use(&node->in[i], look_up(e, s, onnx->inputs[i]));
    for (size_t i = 0; i < onnx->attribute_count; i++) {
        if (onnx->attributes[i].graph && (subgraphs[i] = lnx_edit_alloc(e, 1, sizeof *graph))) {
            node->subgraphs = subgraphs;
            subgraphs[i]->holder = node;
            open_graph(e, subgraphs[i], onnx->attributes[i].graph, s);
        }
    }
    for (size_t i = 0; i < onnx->output_count; i++)
        if (*onnx->outputs[i])
            (node->out[i] = define(e, s, graph, onnx->outputs[i]))->producer = node;
}

static void open_graph(lnx_editor *e, lnx_edit_graph *graph, const lnx_onnx_graph *onnx,
                       const scope *outer)
{
    scope s = {{.arena = &e->arena}, outer};
    graph->inputs = lnx_edit_alloc(e, onnx->input_count, sizeof(lnx_edit_value *));
    graph->outputs = lnx_edit_alloc(e, onnx->output_count, sizeof *graph->outputs);
    lnx_port *inputs = copy_of(e, onnx->inputs, onnx->input_count, sizeof *inputs);
    lnx_port *outputs = copy_of(e, onnx->outputs, onnx->output_count, sizeof *outputs);
    if (e->has_failed)
        return;
    graph->onnx = *onnx;
    graph->onnx.inputs = inputs;
    graph->onnx.outputs = outputs;
    for (size_t i = 0; i < onnx->initializer_count && !e->has_failed; i++) {
        lnx_edit_value *value = define(e, &s, graph, onnx->initializers[i].name);
        if (!e->has_failed)
            add_initializer(value, &onnx->initializers[i].tensor);
    }
    for (size_t i = 0; i < onnx->input_count; i++)
        graph->inputs[i] = define(e, &s, graph, onnx->inputs[i].name);
    for (size_t i = 0; i < onnx->node_count; i++)
        open_node(e, graph, &onnx->nodes[i], &s);
    for (size_t i = 0; i < onnx->output_count; i++)
        set_use(&graph->outputs[i], look_up(e, &s, onnx->outputs[i].name));
}

void lnx_editor_open(lnx_editor *e, const lnx_onnx_graph *graph)
{
    *e = (lnx_editor){.names.arena = &e->arena, .in = &e->graph};
    e->placeholder = (lnx_edit_value){"", .graph = &e->graph};
    open_graph(e, &e->graph, graph, NULL);
    if (e->has_failed)
        e->graph = (lnx_edit_graph){0};
    e->edits++;
}

void lnx_editor_close(lnx_editor *e)
{
    lnx_arena_free(&e->arena);
}

/* ---- Questions ---- */

/* The first node in the holder's subgraphs after that one, or in any of them for NULL. */
static lnx_edit_node *first_inside(const lnx_edit_node *holder, const lnx_edit_graph *after)
{
    for (size_t i = 0; holder->subgraphs && i < holder->onnx.attribute_count; i++) {
        const lnx_edit_graph *graph = holder->subgraphs[i];
        if (!after && graph && graph->first)
            return graph->first;
        after = after == graph ? NULL : after;
    }
    return NULL;
}

lnx_edit_node *lnx_edit_next(const lnx_edit_node *node)
{
    lnx_edit_node *next = first_inside(node, NULL);
    for (; !next && !node->next && node->graph->holder; node = node->graph->holder)
        next = first_inside(node->graph->holder, node->graph);
    return next ? next : node->next;
}

bool lnx_edit_is(const lnx_edit_node *node, const char *ops)
{
    if (!node || *node->onnx.domain)
        return false;
    for (const char *word = ops; *word; word += *word == ' ') {
        size_t length = strcspn(word, " ");
        if (strncmp(word, node->onnx.op, length) == 0 && !node->onnx.op[length])
            return true;
        word += length;
    }
    return false;
}

const lnx_onnx_attribute *lnx_edit_attribute(const lnx_edit_node *node, const char *name)
{
    for (size_t i = 0; i < node->onnx.attribute_count; i++)
        if (strcmp(node->onnx.attributes[i].name, name) == 0)
            return &node->onnx.attributes[i];
    return NULL;
}

int64_t lnx_edit_int(const lnx_edit_node *node, const char *name, int64_t absent)
{
    const lnx_onnx_attribute *a = lnx_edit_attribute(node, name);
    return a && a->ints && a->count ? *a->ints : absent;
}

float lnx_edit_float(const lnx_edit_node *node, const char *name, float absent)
{
    const lnx_onnx_attribute *a = lnx_edit_attribute(node, name);
    return a && a->floats && a->count ? *a->floats : absent;
}

bool lnx_edit_says(const lnx_edit_node *node, const char *name, const char *text, bool absent)
{
    const lnx_onnx_attribute *a = lnx_edit_attribute(node, name);
    if (!a || !a->strings || !a->count)
        return absent;
    return a->strings->size == strlen(text) && memcmp(a->strings->data, text, strlen(text)) == 0;
}

/* ---- Changes ---- */

void lnx_edit_before(lnx_editor *e, lnx_edit_node *node)
{
    e->in = node->graph;
    e->next = node;
    e->edits++;
}

void lnx_edit_after(lnx_editor *e, const lnx_edit_value *value)
{
    e->in = value->graph;
    e->next = value->producer ? value->producer->next : value->graph->first;
    e->edits++;
}

/* NULL when memory runs out. */
static const char *fresh_name(lnx_editor *e, const char *stem, const char *suffix)
{
    const char *name = lnx_arena_format(&e->arena, "%s_%s", stem, suffix);
    for (size_t n = e->names.count; name && lnx_map_get_name(&e->names, name); n++)
        name = lnx_arena_format(&e->arena, "%s_%s_%zu", stem, suffix, n);
    return name;
}

lnx_edit_value *lnx_edit_constant(lnx_editor *e, const char *stem, const char *suffix,
                                  const lnx_tensor *tensor)
{
    lnx_tensor type = *tensor;
    if (!type.data)
        type.data = lnx_edit_alloc(e, lnx_tensor_bytes(tensor), 1);
    lnx_edit_value *value = new_value(e, &e->graph, fresh_name(e, stem, suffix));
    if (!e->has_failed)
        add_initializer(value, &type);
    return value;
}

static lnx_onnx_attribute with_own_numbers(lnx_editor *e, lnx_onnx_attribute a)
{
    a.ints = copy_of(e, a.ints, a.count, sizeof *a.ints);
    a.floats = copy_of(e, a.floats, a.count, sizeof *a.floats);
    return a;
}

void lnx_edit_set_attribute(lnx_editor *e, lnx_edit_node *node, lnx_onnx_attribute attribute)
{
    lnx_onnx_attribute *kept = lnx_edit_alloc(e, node->onnx.attribute_count + 1, sizeof *kept);
    size_t count = 0;
    if (!kept)
        return;
    for (size_t i = 0; i < node->onnx.attribute_count; i++)
        if (strcmp(node->onnx.attributes[i].name, attribute.name) != 0)
            kept[count++] = node->onnx.attributes[i];
    kept[count++] = with_own_numbers(e, attribute);
    node->onnx.attributes = kept;
    node->onnx.attribute_count = count;
}

lnx_edit_value *lnx_edit_add(lnx_editor *e, const char *stem, const char *op,
                             const lnx_onnx_attribute *attributes, lnx_edit_value *const *inputs,
                             size_t input_count, size_t output_count)
{
    const char *colon = strchr(op, ':'), *type = colon ? colon + 1 : op;
    const char *domain = lnx_arena_copy(&e->arena, op, colon ? (size_t)(colon - op) : 0);
    e->has_failed |= !domain;
    lnx_edit_node *node = new_node(e, &(lnx_onnx_node){"", type, domain, .input_count = input_count,
                                                       .output_count = output_count});
    if (!node)
        return &e->placeholder;
    for (; attributes && attributes->name; attributes++)
        lnx_edit_set_attribute(e, node, *attributes);
    for (size_t i = 0; i < input_count; i++)
        set_use(&node->in[i], inputs[i]);
    for (size_t i = 0; i < output_count; i++)
        (node->out[i] = new_value(e, e->in, fresh_name(e, stem, type)))->producer = node;
    node->onnx.name = node->out[0]->name;
    link_node(e->in, node, e->next);
    return node->out[0];
}

void lnx_edit_set_input(lnx_editor *e, lnx_edit_node *node, size_t index, lnx_edit_value *value)
{
    if (e->has_failed)
        return;
    node->onnx.input_count = lnx_max(node->onnx.input_count, index + 1);
    set_use(&node->in[index], value);
}

void lnx_edit_replace(lnx_editor *e, lnx_edit_value *old, lnx_edit_value *replacement)
{
    if (e->has_failed)
        return;
    const bool swaps = old->producer && replacement->producer;
    for (lnx_edit_use *use = old->uses, *next; use; use = next) {
        next = use->next;
        if (use->node ? use->node->edit != e->edits : old->producer != NULL)
            set_use(use, replacement);
    }
    if (!replacement->type.dtype)
        replacement->type = old->type;
    if (swaps) {
        const char *name = old->name;
        old->name = replacement->name;
        replacement->name = name;
    }
}

void lnx_edit_rename(lnx_editor *e, lnx_edit_value *value, const char *suffix)
{
    value->name = new_value(e, value->graph, fresh_name(e, value->name, suffix))->name;
}

/* ---- Finishing ---- */

/* With is_dead, nothing reads the graph's outputs, so all its nodes go. */
static void sweep(lnx_edit_graph *graph, bool is_dead)
{
    for (size_t i = 0; is_dead && i < graph->onnx.output_count; i++)
        set_use(&graph->outputs[i], NULL);
    for (lnx_edit_node *node = graph->last; node; node = node->previous) {
        bool is_read = false;
        for (size_t i = 0; i < node->onnx.output_count; i++)
            is_read |= node->out[i] && node->out[i]->uses;
        for (size_t i = 0; node->subgraphs && i < node->onnx.attribute_count; i++)
            if (node->subgraphs[i])
                sweep(node->subgraphs[i], !is_read);
        if (is_read)
            continue;
        for (size_t i = 0; i < node->onnx.input_count; i++)
            set_use(&node->in[i], NULL);
        *(node->previous ? &node->previous->next : &graph->first) = node->next;
        *(node->next ? &node->next->previous : &graph->last) = node->previous;
    }
}

void lnx_edit_sweep(lnx_editor *e)
{
    if (!e->has_failed)
        sweep(&e->graph, false);
}

static void finish_graph(lnx_editor *e, const lnx_edit_graph *graph, lnx_onnx_graph *out);

static void finish_node(lnx_editor *e, const lnx_edit_node *node, lnx_onnx_node *out)
{
    *out = node->onnx;
    const char **names = lnx_edit_alloc(e, out->input_count + out->output_count, sizeof(char *));
    out->attributes = copy_of(e, out->attributes, out->attribute_count, sizeof *out->attributes);
    if (!names || e->has_failed)
        return;
    out->inputs = names;
    out->outputs = names + out->input_count;
    for (size_t i = 0; i < out->input_count + out->output_count; i++) {
        const lnx_edit_value *value =
            i < out->input_count ? node->in[i].value : node->out[i - out->input_count];
        names[i] = value ? value->name : "";
    }
    for (size_t i = 0; node->subgraphs && out->attributes && i < out->attribute_count; i++) {
        lnx_onnx_graph *inner = node->subgraphs[i] ? lnx_edit_alloc(e, 1, sizeof *inner) : NULL;
        if (inner)
            finish_graph(e, node->subgraphs[i], inner);
        out->attributes[i].graph = inner;
    }
}

static void finish_graph(lnx_editor *e, const lnx_edit_graph *graph, lnx_onnx_graph *out)
{
    *out = graph->onnx;
    out->node_count = out->initializer_count = 0;
    for (const lnx_edit_node *node = graph->first; node; node = node->next)
        out->node_count++;
    for (const lnx_edit_value *value = graph->initializers; value; value = value->next_initializer)
        out->initializer_count += value->uses != NULL;
    out->nodes = lnx_edit_alloc(e, out->node_count, sizeof *out->nodes);
    out->initializers = lnx_edit_alloc(e, out->initializer_count, sizeof *out->initializers);
    out->outputs = copy_of(e, out->outputs, out->output_count, sizeof *out->outputs);
    if (!out->nodes || !out->initializers || e->has_failed)
        return;
    lnx_onnx_node *finished = out->nodes;
    for (const lnx_edit_node *node = graph->first; node; node = node->next)
        finish_node(e, node, finished++);
    size_t left = out->initializer_count;
    for (const lnx_edit_value *value = graph->initializers; value; value = value->next_initializer)
        if (value->uses)
            out->initializers[--left] = (lnx_onnx_tensor){value->name, .tensor = value->type};
    for (size_t i = 0; out->outputs && i < out->output_count; i++)
        out->outputs[i].name = graph->outputs[i].value ? graph->outputs[i].value->name : "";
}

lnx_status lnx_edit_finish(lnx_editor *e, lnx_onnx_graph *out, lnx_error *error)
{
    lnx_edit_sweep(e);
    finish_graph(e, &e->graph, out);
    return e->has_failed ? lnx_no_memory(error) : LNX_OK;
}
