#include "api/options.h"

#include <stdlib.h>

#include "onnx/schema.h"
#include "onnx/wire.h"
#include "os/system_limits.h"

const char *lnx_version(void)
{
    return LNX_VERSION;
}

lnx_status lnx_options_create(lnx_options **out, lnx_error *error)
{
    *out = calloc(1, sizeof **out);
    return *out ? LNX_OK : lnx_no_memory(error);
}

lnx_status lnx_options_copy(lnx_options *options, const lnx_options *other, lnx_error *error)
{
    *options = (lnx_options){.threads = other->threads,
                             .reference = other->reference,
                             .last_row = other->last_row,
                             .limits = other->limits};
    for (size_t i = 0; i < other->output_count; i++)
        LNX_TRY(lnx_options_add_output(options, other->outputs[i], error));
    for (const lnx_fixed_dim *dim = other->fixed_dims; dim; dim = dim->next)
        LNX_TRY(lnx_options_fix_dim(options, dim->label, dim->text, dim->size, error));
    return lnx_plugins_copy(&options->plugins, &other->plugins, error);
}

void lnx_options_clear(lnx_options *options)
{
    lnx_plugins_free(&options->plugins);
    for (size_t i = 0; i < options->output_count; i++)
        free(options->outputs[i]);
    free(options->outputs);
    for (lnx_fixed_dim *dim = options->fixed_dims, *next; dim; dim = next) {
        next = dim->next;
        free(dim);
    }
}

void lnx_options_destroy(lnx_options *options)
{
    if (options)
        lnx_options_clear(options);
    free(options);
}

void lnx_options_set_threads(lnx_options *options, size_t threads)
{
    options->threads = threads;
}

void lnx_options_set_reference(lnx_options *options, int reference)
{
    options->reference = reference;
}

void lnx_options_set_mapping(lnx_options *options, int maps)
{
    options->maps = maps;
}

void lnx_options_set_last_row(lnx_options *options, int last_row)
{
    options->last_row = last_row;
}

lnx_status lnx_options_set_limit(lnx_options *options, lnx_limit limit, double value,
                                 lnx_error *error)
{
    if ((unsigned)limit >= LNX_LIMIT_COUNT)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "there is no limit %d", limit);
    if (!(value >= 0))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "a limit must be 0 or more, not %g", value);
    options->limits.values[limit] = value;
    return LNX_OK;
}

const lnx_options *lnx_or_defaults(const lnx_options *options)
{
    static const lnx_options defaults;
    return options ? options : &defaults;
}

size_t lnx_threads_for(const lnx_options *options)
{
    return options->threads ? options->threads : lnx_allowed_cores();
}

lnx_status lnx_options_add_output(lnx_options *options, const char *name, lnx_error *error)
{
    char **outputs = realloc(options->outputs, (options->output_count + 1) * sizeof *outputs);
    if (!outputs)
        return lnx_no_memory(error);
    options->outputs = outputs;
    char *copy = malloc(strlen(name) + 1);
    if (!copy)
        return lnx_no_memory(error);
    outputs[options->output_count++] = memcpy(copy, name, strlen(name) + 1);
    return LNX_OK;
}

/* Denotations are ASCII, and the locale must not decide their case. */
static char to_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

static bool is_label(const lnx_fixed_dim *dim, lnx_dim_label label, const char *text, size_t size)
{
    bool is_same = dim->label == label && strlen(dim->text) == size;
    for (size_t i = 0; is_same && i < size; i++)
        is_same = label == LNX_DIM_NAME ? dim->text[i] == text[i]
                                        : to_upper(dim->text[i]) == to_upper(text[i]);
    return is_same;
}

lnx_status lnx_options_fix_dim(lnx_options *options, lnx_dim_label label, const char *text,
                               int64_t size, lnx_error *error)
{
    if ((unsigned)label > LNX_DIM_DENOTATION || !*text || size < 0)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "dimension \"%.200s\" cannot be fixed at %lld",
                        text, (long long)size);
    const size_t length = strlen(text);
    lnx_fixed_dim **dim = &options->fixed_dims;
    while (*dim && !is_label(*dim, label, text, length))
        dim = &(*dim)->next;
    if (!*dim && !(*dim = calloc(1, sizeof **dim + length + 1)))
        return lnx_no_memory(error);
    (*dim)->label = label;
    (*dim)->size = size;
    memcpy((*dim)->text, text, length);
    return LNX_OK;
}

static lnx_bytes last_field(lnx_bytes message, uint32_t field)
{
    lnx_bytes found = {0};
    for (lnx_wire wire = {.rest = message}; lnx_wire_find(&wire, field);)
        found = wire.bytes;
    return found;
}

static lnx_status fix_dim(lnx_port *port, const lnx_fixed_dim *dim, lnx_error *error)
{
    const lnx_bytes type = last_field(last_field(port->encoded, VALUE_INFO_TYPE), TYPE_TENSOR);
    lnx_wire shape = {.rest = last_field(type, TENSOR_TYPE_SHAPE)};
    for (int axis = 0; !port->items && axis < port->type.rank; axis++) {
        const lnx_bytes denotation = lnx_wire_find(&shape, SHAPE_DIM)
                                         ? last_field(shape.bytes, DIM_DENOTATION)
                                         : (lnx_bytes){0};
        const char *name = port->dim_names[axis] ? port->dim_names[axis] : "";
        if (!is_label(dim, LNX_DIM_NAME, name, strlen(name)) &&
            !is_label(dim, LNX_DIM_DENOTATION, (const char *)denotation.data, denotation.size))
            continue;
        if (lnx_dims_conflict(port->type.dims[axis], dim->size))
            return lnx_fail(error, LNX_INVALID_ARGUMENT,
                            "input \"%.200s\" is %s, so \"%.200s\" cannot be fixed at %lld",
                            port->name, LNX_TYPE(&port->type), dim->text, (long long)dim->size);
        port->type.dims[axis] = dim->size;
    }
    return LNX_OK;
}

lnx_status lnx_choose_ports(lnx_onnx_model *onnx, const lnx_options *options, lnx_error *error)
{
    for (const lnx_fixed_dim *dim = options->fixed_dims; dim; dim = dim->next)
        for (size_t i = 0; i < onnx->graph.input_count; i++)
            LNX_TRY(fix_dim(&onnx->graph.inputs[i], dim, error));
    if (!options->output_count)
        return LNX_OK;
    lnx_port *ports = lnx_arena_alloc(&onnx->source.arena, options->output_count, sizeof *ports);
    if (!ports)
        return lnx_no_memory(error);
    for (size_t i = 0; i < options->output_count; i++)
        ports[i].name = options->outputs[i];
    onnx->graph.outputs = ports;
    onnx->graph.output_count = options->output_count;
    return LNX_OK;
}
