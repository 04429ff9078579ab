/* Provenance: writes down, for profiles, which ONNX nodes each fused node stands for. */
#include "passes/pass.h"

static const char separator[] = "; ";

/* Drops from the node's list each entry whose origin is named already. Returns the text's size. */
static size_t drop_repeats(lnx_builder *b, lnx_node *node)
{
    lnx_arena arena = {0};
    lnx_map seen = {.arena = &arena};
    size_t size = strlen(node->origin) + 1;
    bool has_memory = lnx_map_put_name(&seen, node->origin, node);
    for (lnx_node **link = &node->first_fused; has_memory && *link;) {
        const char *origin = (*link)->origin;
        if (!origin || lnx_map_get_name(&seen, origin)) {
            *link = (*link)->next_fused;
            continue;
        }
        has_memory = lnx_map_put_name(&seen, origin, node);
        size += strlen(separator) + strlen(origin);
        link = &(*link)->next_fused;
    }
    lnx_arena_free(&arena);
    if (!has_memory)
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
    return size;
}

static lnx_value *name_sources(lnx_builder *b, lnx_node *node)
{
    if (!node->origin || !node->first_fused)
        return NULL;
    char *end = lnx_builder_alloc(b, drop_repeats(b, node), 1);
    node->sources = end;
    if (!end)
        return NULL;
    end = lnx_stpcpy(end, node->origin);
    for (const lnx_node *fused = node->first_fused; fused; fused = fused->next_fused)
        end = lnx_stpcpy(lnx_stpcpy(end, separator), fused->origin);
    return NULL;
}

const lnx_pass lnx_name_sources = {.rewrite = name_sources};
