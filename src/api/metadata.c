/* A model's metadata: its producer, its descriptions and its own keys and values. */
#include "api/model.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

static const char *copy_text(lnx_arena *arena, lnx_bytes text, bool *copied)
{
    const char *copy = text.size ? lnx_arena_copy(arena, text.data, text.size) : "";
    *copied &= copy != NULL;
    return copy;
}

/* The text of the field's last occurrence, or "". */
static const char *copy_field(lnx_arena *arena, lnx_bytes message, uint32_t field, bool *copied)
{
    lnx_bytes text = {0};
    for (lnx_wire wire = {.rest = message}; lnx_wire_next(&wire);)
        text = wire.field == field ? wire.bytes : text;
    return copy_text(arena, text, copied);
}

bool lnx_copy_metadata(lnx_model *model, const lnx_onnx_model *onnx)
{
    lnx_arena *arena = &model->module.arena;
    lnx_bytes file = onnx->source.bytes;
    size_t count = lnx_wire_count(file, MODEL_METADATA);
    const char **texts = lnx_arena_alloc(arena, count, 2 * sizeof *texts);
    bool copied = texts;
    lnx_metadata *m = &model->metadata;
    *m = (lnx_metadata){.keys = texts, .values = texts ? texts + count : NULL};
    m->producer = copy_field(arena, file, MODEL_PRODUCER, &copied);
    m->domain = copy_field(arena, file, MODEL_DOMAIN, &copied);
    m->description = copy_field(arena, file, MODEL_DOC, &copied);
    m->graph_name = copy_text(arena, onnx->graph.name, &copied);
    m->graph_description = copy_text(arena, onnx->graph.doc, &copied);
    for (lnx_wire wire = {.rest = file}; texts && lnx_wire_next(&wire);) {
        if (wire.field == MODEL_VERSION)
            m->version = (int64_t)wire.number;
        if (wire.field != MODEL_METADATA)
            continue;
        texts[m->count] = copy_field(arena, wire.bytes, ENTRY_KEY, &copied);
        texts[count + m->count++] = copy_field(arena, wire.bytes, ENTRY_VALUE, &copied);
    }
    return copied;
}

const lnx_metadata *lnx_model_metadata(const lnx_model *model)
{
    return &model->metadata;
}
