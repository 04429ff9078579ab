/* Describes a compiled model's inputs and outputs. */
#include "api/model.h"
#include "formats/npz.h"
#include "ir/value_type.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

static bool describe_items(lnx_arena *arena, lnx_port *port, const lnx_value_type *types)
{
    size_t count = port->type.dtype == LNX_MAP ? 2 : 1;
    lnx_port *items = lnx_arena_alloc(arena, count, sizeof *items);
    port->items = items;
    for (size_t i = 0; items && i < count; i++) {
        items[i] = (lnx_port){.name = port->name, .type = types[i].tensor};
        if (types[i].item && !describe_items(arena, &items[i], types[i].item))
            return false;
    }
    return items;
}

/* Copies a declaration out of the file, with the type that the graph really has. */
static bool copy_port(lnx_arena *arena, lnx_port *port, const lnx_port *declared,
                      lnx_value_type type)
{
    *port = (lnx_port){.name = lnx_arena_format(arena, "%s", declared->name), .type = type.tensor};
    port->type.data = NULL;
    if (port->type.rank < 0 && declared->type.dtype)
        lnx_set_unknown_shape(&port->type, declared->type.rank);
    for (int axis = 0; port->type.rank == declared->type.rank && axis < port->type.rank; axis++) {
        if (port->type.dims[axis] >= 0 || !declared->dim_names[axis])
            continue;
        port->dim_names[axis] = lnx_arena_format(arena, "%s", declared->dim_names[axis]);
        if (!port->dim_names[axis])
            return false;
    }
    return port->name && (!type.item || describe_items(arena, port, type.item));
}

/* Maps the symbols among the inputs' sizes to their names. */
static bool map_symbols(const lnx_model *model, lnx_map *names)
{
    bool mapped = true;
    for (size_t i = 0; i < model->input_count; i++) {
        const lnx_port *port = &model->inputs[i];
        for (int axis = 0; mapped && axis < port->type.rank; axis++)
            if (port->dim_names[axis] && port->type.dims[axis] != LNX_UNKNOWN)
                mapped = lnx_map_put(names, &port->type.dims[axis], sizeof(int64_t),
                                     (void *)port->dim_names[axis]);
    }
    return mapped;
}

/* Names an output's other free sizes: after their declared number, or else after an input's. */
static bool name_free_sizes(lnx_port *port, const lnx_port *declared, const lnx_map *names)
{
    for (int axis = 0; axis < port->type.rank; axis++) {
        if (port->type.dims[axis] >= 0 || port->dim_names[axis])
            continue;
        const int64_t size =
            port->type.rank == declared->type.rank ? declared->type.dims[axis] : -1;
        port->dim_names[axis] = size < 0 ? lnx_map_get(names, &port->type.dims[axis], sizeof size)
                                         : lnx_arena_format(names->arena, "%lld", (long long)size);
        if (size >= 0 && !port->dim_names[axis])
            return false;
    }
    return true;
}

static bool add_input(lnx_model *model, const lnx_port *declared, lnx_value_type type,
                      size_t *count)
{
    lnx_port *port = &model->inputs[lnx_key_size(model)];
    ++*count;
    return copy_port(&model->module.arena, port, declared, type) &&
           lnx_map_put_name(&model->inputs_by_name, port->name, port);
}

/* An overridable initializer's declared type. If the element type is not the initializer's, the
 * shape cannot be trusted either. */
static lnx_value_type overridable_type(const lnx_port *declared, const lnx_onnx_tensor *initializer)
{
    lnx_value_type type = {.tensor = declared->type};
    if (type.tensor.dtype != initializer->tensor.dtype ||
        lnx_tensor_check_size(&type.tensor, NULL) != LNX_OK)
        type.tensor = (lnx_tensor){.dtype = initializer->tensor.dtype, .rank = LNX_ANY_RANK};
    return type;
}

bool lnx_copy_ports(lnx_model *model, const lnx_onnx_model *onnx)
{
    lnx_arena *arena = &model->module.arena;
    const lnx_onnx_graph *declared = &onnx->graph;
    const lnx_graph *graph = &model->module.graph;
    lnx_map initialized = {.arena = arena};
    model->inputs_by_name.arena = arena;
    model->inputs = lnx_arena_alloc(arena, declared->input_count, sizeof(lnx_port));
    model->outputs = lnx_arena_alloc(arena, declared->output_count, sizeof(lnx_port));
    bool copied = model->inputs && model->outputs;
    for (size_t i = 0; copied && i < declared->initializer_count; i++)
        copied = lnx_map_put_name(&initialized, declared->initializers[i].name,
                                  &declared->initializers[i]);
    for (size_t i = 0; copied && i < declared->input_count; i++)
        if (!lnx_map_get_name(&initialized, declared->inputs[i].name))
            copied = add_input(model, &declared->inputs[i],
                               lnx_type_of(graph->inputs[model->input_count]), &model->input_count);
    /* Before IR version 4 every initializer had to be listed as an input, so that meant nothing. */
    const size_t candidates = onnx->ir_version >= 4 ? declared->input_count : 0;
    for (size_t i = 0; copied && i < candidates; i++) {
        const lnx_port *port = &declared->inputs[i];
        const lnx_onnx_tensor *initializer = lnx_map_get_name(&initialized, port->name);
        if (initializer)
            copied = add_input(model, port, overridable_type(port, initializer),
                               &model->overridable_count);
    }
    lnx_map names = {.arena = arena};
    copied = copied && map_symbols(model, &names);
    for (size_t i = 0; copied && i < declared->output_count; i++)
        copied = copy_port(arena, &model->outputs[model->output_count++], &declared->outputs[i],
                           lnx_type_of(graph->outputs[i])) &&
                 name_free_sizes(&model->outputs[i], &declared->outputs[i], &names);
    return copied;
}

/* The input whose name the file holds, read as a TensorProto or as a container's message. */
static const lnx_port *named_by(const lnx_model *model, lnx_bytes file, bool is_container)
{
    enum { CONTAINER_NAME = 1 };
    const uint32_t field = is_container ? CONTAINER_NAME : TENSOR_NAME;
    lnx_bytes name = {0};
    lnx_wire wire = {.rest = file};
    while (lnx_wire_next(&wire))
        name = wire.field == field && wire.type == LNX_WIRE_BYTES ? wire.bytes : name;
    const lnx_port *port =
        name.size && !wire.fault ? lnx_map_get(&model->inputs_by_name, name.data, name.size) : NULL;
    return port && (port->items != NULL) == is_container ? port : NULL;
}

const lnx_port *lnx_model_input_named_in(const lnx_model *model, const char *path)
{
    lnx_file file;
    const lnx_port *port = NULL;
    if (lnx_file_open(&file, path, LNX_MAPPED, NULL) == LNX_OK && !lnx_npy_detect(file.bytes)) {
        port = named_by(model, file.bytes, false);
        port = port ? port : named_by(model, file.bytes, true);
    }
    lnx_file_close(&file);
    return port;
}

int lnx_port_is_in(const lnx_port *port, const char *path)
{
    lnx_file file;
    lnx_npz npz;
    const bool is_in = lnx_file_open(&file, path, LNX_READ, NULL) == LNX_OK &&
                       lnx_npz_detect(&file) && lnx_npz_open(&npz, &file, NULL) == LNX_OK &&
                       lnx_npz_has(&npz, port->name);
    lnx_file_close(&file);
    return is_in;
}
