#include "api/overrides.h"

#include <stdlib.h>

#include "base/error.h"
#include "lnx/container.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

typedef struct lnx_override {
    struct lnx_override *next;
    lnx_override_kind kind;
    lnx_tensor tensor;
    char text[];
} override;

/* Denotations are ASCII, and the locale must not decide their case. */
static char to_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

static bool matches(const override *o, lnx_override_kind kind, const char *text, size_t size)
{
    bool is_same = o->kind == kind && strlen(o->text) == size;
    for (size_t i = 0; is_same && i < size; i++)
        is_same = kind == LNX_DENOTED_DIM ? to_upper(o->text[i]) == to_upper(text[i])
                                          : o->text[i] == text[i];
    return is_same;
}

lnx_status lnx_override(override **list, lnx_override_kind kind, const char *text,
                        const lnx_tensor *tensor, lnx_error *error)
{
    const size_t length = strlen(text);
    while (*list && !matches(*list, kind, text, length))
        list = &(*list)->next;
    if (!*list && !(*list = calloc(1, sizeof **list + length + 1)))
        return lnx_no_memory(error);
    (*list)->kind = kind;
    (*list)->tensor = *tensor;
    memcpy((*list)->text, text, length);
    return LNX_OK;
}

lnx_status lnx_overrides_copy(override **list, const override *other, lnx_error *error)
{
    for (; other; other = other->next, list = &(*list)->next)
        LNX_TRY(lnx_override(list, other->kind, other->text, &other->tensor, error));
    return LNX_OK;
}

void lnx_overrides_free(override *list)
{
    for (override *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

bool lnx_overrides_change_plan(const override *list)
{
    while (list && list->kind > LNX_INITIALIZER)
        list = list->next;
    return list;
}

/* ---- Weights ---- */

/* Such a file is not listed with the source's own, which can be read again by their paths. */
static bool supply_file(lnx_onnx_source *source, const override *o)
{
    lnx_external_file *entry = lnx_arena_alloc(&source->arena, 1, sizeof *entry);
    if (!entry)
        return false;
    *entry = (lnx_external_file){.location = o->text,
                                 .bytes = {o->tensor.data, (size_t)o->tensor.dims[0]}};
    return lnx_map_put_name(&source->external_files, o->text, entry);
}

static bool supply(lnx_onnx_model *onnx, const override *o)
{
    lnx_onnx_source *source = &onnx->source;
    source->external_files.arena = source->initializers.arena = &source->arena;
    switch (o->kind) {
    case LNX_INITIALIZER:
        onnx->is_disposable = false;
        return lnx_map_put_name(&source->initializers, o->text, (void *)&o->tensor);
    case LNX_EXTERNAL_FILE:
        onnx->is_disposable = false;
        return supply_file(source, o);
    case LNX_EXTERNAL_FOLDER:
        source->anchor = lnx_arena_format(&source->arena, "%s/.", *o->text ? o->text : ".");
        return source->anchor;
    default:
        return true;
    }
}

/* ---- Dimensions ---- */

static lnx_bytes last_field(lnx_bytes message, uint32_t field)
{
    lnx_bytes found = {0};
    for (lnx_wire wire = {.rest = message}; lnx_wire_find(&wire, field);)
        found = wire.bytes;
    return found;
}

static lnx_status fix_dim(lnx_port *port, const override *o, lnx_error *error)
{
    const lnx_bytes type = last_field(last_field(port->encoded, VALUE_INFO_TYPE), TYPE_TENSOR);
    const int64_t size = o->tensor.dims[0];
    lnx_wire shape = {.rest = last_field(type, TENSOR_TYPE_SHAPE)};
    for (int axis = 0; !port->items && axis < port->type.rank; axis++) {
        const lnx_bytes denotation = lnx_wire_find(&shape, SHAPE_DIM)
                                         ? last_field(shape.bytes, DIM_DENOTATION)
                                         : (lnx_bytes){0};
        const char *name = port->dim_names[axis] ? port->dim_names[axis] : "";
        if (!matches(o, LNX_NAMED_DIM, name, strlen(name)) &&
            !matches(o, LNX_DENOTED_DIM, (const char *)denotation.data, denotation.size))
            continue;
        if (lnx_dims_conflict(port->type.dims[axis], size))
            return lnx_fail(error, LNX_INVALID_ARGUMENT,
                            "input \"%.200s\" is %s, so \"%.200s\" cannot be fixed at %lld",
                            port->name, LNX_TYPE(&port->type), o->text, (long long)size);
        port->type.dims[axis] = size;
    }
    return LNX_OK;
}

lnx_status lnx_read_overridden(lnx_onnx_model *onnx, const override *list, lnx_error *error)
{
    for (const override *o = list; o; o = o->next)
        if (!supply(onnx, o))
            return lnx_no_memory(error);
    LNX_TRY(lnx_read_model(onnx, error));
    for (const override *o = list; o; o = o->next)
        for (size_t i = 0; o->kind <= LNX_DENOTED_DIM && i < onnx->graph.input_count; i++)
            LNX_TRY(fix_dim(&onnx->graph.inputs[i], o, error));
    return LNX_OK;
}
