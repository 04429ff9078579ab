/* Use counts, dead code removal, and the lifetime of large constants' data. */
#include "ir/graph.h"

#include <stdlib.h>

#include "os/file.h"

void lnx_module_free(lnx_module *module)
{
    for (lnx_value *value = module->large_constants; value; value = value->next_large)
        lnx_buffer_free(&value->storage);
    lnx_arena_free(&module->arena);
    *module = (lnx_module){0};
}

/* Lets the system reclaim the pages of the model file that hold this part of a constant. */
static void release_pages(const lnx_value *constant, size_t offset, size_t size)
{
    if (constant->mapped)
        lnx_file_evict((char *)constant->type.data + offset, size);
    else if (constant->is_disposable)
        lnx_file_discard((char *)constant->type.data + offset, size);
}

/* Frees a large constant's data. Its type stays, for shape functions to read. */
static void drop_data(lnx_value *constant)
{
    if (!constant->storage.data && !constant->borrowed && !constant->owner)
        return;
    if (constant->borrowed)
        release_pages(constant, 0, lnx_tensor_bytes(&constant->type));
    lnx_buffer_free(&constant->storage);
    lnx_value *owner = constant->owner;
    constant->type.data = constant->owner = NULL;
    constant->borrowed = constant->mapped = false;
    if (owner)
        lnx_release(owner);
}

static bool is_unused(const lnx_node *node)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (node->out[i]->uses)
            return false;
    return true;
}

static void kill_later_if_unused(lnx_node *node, lnx_node **worklist)
{
    if (node && !node->dead && is_unused(node)) {
        node->dead = true;
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->graph->is_swept = false;
        node->next_to_kill = *worklist;
        *worklist = node;
    }
}

static void drop_use(lnx_value *value, lnx_node **worklist)
{
    lnx_resolve(&value, 1);
    if (!value || --value->uses)
        return;
    if (lnx_is_constant(value))
        drop_data(value);
    kill_later_if_unused(value->producer, worklist);
}

/* Nodes die last to first, so each joins the front of the list, behind those fused into it. */
static void record_fused(lnx_node *node, lnx_node *fused_into)
{
    node->next_fused = fused_into->first_fused;
    if (node->last_fused)
        node->last_fused->next_fused = node;
    fused_into->first_fused = node->first_fused ? node->first_fused : node;
    if (!fused_into->last_fused)
        fused_into->last_fused = node;
}

/* Dead code removal uses a worklist, since a chain of nodes can be too long for recursion. */
static void kill_all(lnx_node *worklist, lnx_node *fused_into)
{
    while (worklist) {
        lnx_node *node = worklist;
        worklist = node->next_to_kill;
        if (fused_into && lnx_computes(node->op))
            record_fused(node, fused_into);
        for (size_t i = 0; i < node->input_count; i++)
            drop_use(node->in[i], &worklist);
        for (size_t r = 0; r < node->region_count; r++) {
            for (size_t i = 0; i < node->regions[r]->output_count; i++)
                drop_use(node->regions[r]->outputs[i], &worklist);
            LNX_FOR_EACH_NODE (inner, node->regions[r])
                kill_later_if_unused(inner, &worklist);
        }
    }
}

void lnx_release(lnx_value *value)
{
    lnx_node *worklist = NULL;
    drop_use(value, &worklist);
    kill_all(worklist, NULL);
}

void lnx_kill_if_unused(lnx_node *node)
{
    lnx_node *worklist = NULL;
    kill_later_if_unused(node, &worklist);
    kill_all(worklist, NULL);
}

void lnx_replace(lnx_value *old, lnx_value *replacement, lnx_node *fused_into)
{
    replacement->uses += old->uses;
    old->uses = 0;
    old->replacement = replacement;
    old->graph->is_swept = false;
    lnx_node *worklist = NULL;
    kill_later_if_unused(old->producer, &worklist);
    kill_all(worklist, fused_into);
}

void lnx_resolve(lnx_value **values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        while (values[i] && values[i]->replacement)
            values[i] = values[i]->replacement;
}

static void sweep_graph(lnx_graph *graph)
{
    if (graph->is_swept && !graph->has_regions)
        return;
    const lnx_node *later[16] = {0}; /* The prefetch distance is a round figure. */
    size_t kept = 0;
    for (lnx_node *node = graph->last; node; node = node->previous) {
        if (!graph->is_swept) {
            lnx_kill_if_unused(node);
            lnx_resolve(node->in, node->input_count);
        }
        if (node->dead) {
            *(node->previous ? &node->previous->next : &graph->first) = node->next;
            *(node->next ? &node->next->previous : &graph->last) = node->previous;
            continue;
        }
        for (size_t r = 0; r < node->region_count; r++)
            sweep_graph(node->regions[r]);
        node->ahead = later[kept % LNX_COUNT_OF(later)];
        later[kept++ % LNX_COUNT_OF(later)] = node;
        graph->has_regions |= node->region_count > 0;
    }
    lnx_resolve(graph->outputs, graph->output_count);
    graph->is_swept = true;
}

void lnx_sweep(lnx_module *module)
{
    sweep_graph(&module->graph);
    for (lnx_value *value = module->large_constants; value; value = value->next_large)
        if (!value->uses)
            drop_data(value);
}

static uintptr_t start_of(const lnx_value *constant)
{
    return (uintptr_t)constant->type.data;
}

static int by_start(const void *a, const void *b)
{
    uintptr_t x = start_of(*(lnx_value *const *)a), y = start_of(*(lnx_value *const *)b);
    return (x > y) - (x < y);
}

/* Constants that overlap, as tied weights and those of a function that is called twice do, keep
 * their data until the file is closed. */
lnx_status lnx_dispose_of_borrowed(lnx_module *module, lnx_error *error)
{
    size_t count = 0;
    for (const lnx_value *value = module->large_constants; value; value = value->next_large)
        count += value->borrowed;
    lnx_value **sorted = lnx_arena_alloc(&module->arena, count, sizeof(lnx_value *)), **at = sorted;
    if (!sorted)
        return lnx_no_memory(error);
    for (lnx_value *value = module->large_constants; value; value = value->next_large)
        if (value->borrowed)
            *at++ = value;
    qsort(sorted, count, sizeof(lnx_value *), by_start);
    for (uintptr_t i = 0, furthest_end = 0; i < count; i++) {
        uintptr_t start = start_of(sorted[i]), end = start + lnx_tensor_bytes(&sorted[i]->type);
        sorted[i]->is_disposable =
            furthest_end <= start && (i + 1 == count || end <= start_of(sorted[i + 1]));
        furthest_end = lnx_max(furthest_end, end);
    }
    return LNX_OK;
}

/* Copies a megabyte at a time, so that the file's pages and the copy are never both in memory. */
static lnx_status own_constant(lnx_value *value, lnx_error *error)
{
    const size_t piece = 1 << 20, bytes = lnx_tensor_bytes(&value->type);
    const char *source = value->type.data;
    LNX_TRY(lnx_buffer_reserve(&value->storage, bytes, error));
    for (size_t at = 0; at < bytes; at += piece) {
        memcpy(value->storage.data + at, source + at, lnx_min(piece, bytes - at));
        release_pages(value, at, lnx_min(piece, bytes - at));
    }
    value->type.data = value->storage.data;
    value->borrowed = value->mapped = false;
    return LNX_OK;
}

lnx_status lnx_own_constants(lnx_module *module, lnx_error *error)
{
    for (lnx_value *value = module->large_constants; value; value = value->next_large)
        if (value->borrowed)
            LNX_TRY(own_constant(value, error));
    for (lnx_value *value = module->large_constants; value; value = value->next_large)
        if (value->owner)
            value->type.data = value->owner->type.data;
    return LNX_OK;
}

lnx_status lnx_infer_node(const lnx_node *node, lnx_tensor **types, lnx_error *error)
{
    const size_t count = node->input_count + node->output_count;
    *types = calloc(1, node->output_count * sizeof **types + count * sizeof(lnx_tensor *));
    if (!*types)
        return lnx_no_memory(error);
    lnx_tensor **tensors = (lnx_tensor **)(*types + node->output_count);
    for (size_t i = 0; i < node->input_count; i++)
        tensors[i] = node->in[i] ? &node->in[i]->type : NULL;
    for (size_t i = 0; i < node->output_count; i++)
        tensors[node->input_count + i] = &(*types)[i];
    lnx_call call = lnx_node_call(node, tensors, error);
    return lnx_infer(&call);
}
