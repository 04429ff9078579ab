#include "onnx/write_model.h"

#include "base/error.h"
#include "onnx/schema.h"
#include "onnx/tensor_proto.h"

/* The threshold is onnx.save's default. The alignment is a page, so that a tensor can be mapped. */
enum { MIN_EXTERNAL_BYTES = 1024, EXTERNAL_ALIGNMENT = 4096 };

/* Where a tensor goes in the file of external data. */
typedef struct placement {
    const lnx_onnx_tensor *tensor;
    size_t offset;
    struct placement *next;
} placement;

typedef struct writer {
    const lnx_onnx_model *model;
    lnx_arena arena;
    const char *data_path, *location; /* NULL while every tensor is inline. */
    lnx_map placements;
    placement *first, **end;
    size_t data_size;
    bool keeps_functions;
} writer;

/* An encoder's argument. */
typedef struct item {
    const writer *w;
    const void *subject;
} item;

static void put_item(lnx_wire_sink *sink, uint32_t field, lnx_wire_encoder *encode,
                     const item *parent, const void *subject)
{
    lnx_wire_put_message(sink, field, encode, &(item){parent->w, subject});
}

static void put_text(lnx_wire_sink *sink, uint32_t field, const char *text)
{
    lnx_wire_put_bytes(sink, field, text, strlen(text));
}

static void copy_other_fields(lnx_wire_sink *sink, lnx_bytes message, uint32_t written)
{
    for (lnx_wire wire = {.rest = message}; lnx_wire_next(&wire);)
        if (wire.field >= 32 || !(written & FIELD(wire.field)))
            lnx_wire_put_raw(sink, wire.whole.data, wire.whole.size);
}

static void encode_entry(lnx_wire_sink *sink, const void *argument)
{
    const char *const *pair = argument;
    put_text(sink, ENTRY_KEY, pair[0]);
    put_text(sink, ENTRY_VALUE, pair[1]);
}

static void put_size_entry(lnx_wire_sink *sink, const char *key, size_t size)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", size);
    lnx_wire_put_message(sink, TENSOR_EXTERNAL_DATA, encode_entry, (const char *[]){key, digits});
}

static void encode_tensor(lnx_wire_sink *sink, const void *argument)
{
    const item *it = argument;
    const lnx_onnx_tensor *named = it->subject;
    const placement *place = lnx_map_get(&it->w->placements, &named, sizeof(lnx_onnx_tensor *));
    if (!place) {
        lnx_onnx_encode_tensor(sink, named);
        return;
    }
    lnx_onnx_encode_tensor_type(sink, named);
    lnx_wire_put_message(sink, TENSOR_EXTERNAL_DATA, encode_entry,
                         (const char *[]){"location", it->w->location});
    put_size_entry(sink, "offset", place->offset);
    put_size_entry(sink, "length", lnx_tensor_bytes(&named->tensor));
    lnx_wire_put_int(sink, TENSOR_DATA_LOCATION, 1);
}

static lnx_wire_encoder encode_graph;

static void encode_attribute(lnx_wire_sink *sink, const void *argument)
{
    const item *it = argument;
    const lnx_onnx_attribute *a = it->subject;
    bool was_sparse = a->tensor && strcmp(a->name, "sparse_value") == 0;
    put_text(sink, ATTRIBUTE_NAME, was_sparse ? "value" : a->name);
    if (!a->type || a->type > LNX_ATTRIBUTE_STRINGS) {
        copy_other_fields(sink, a->encoded, FIELD(ATTRIBUTE_NAME));
        return;
    }
    uint32_t field = a->type - LNX_ATTRIBUTE_FLOAT + ATTRIBUTE_F;
    for (size_t i = 0; i < a->count; i++) {
        if (a->floats)
            lnx_wire_put_float(sink, field, a->floats[i]);
        else if (a->ints)
            lnx_wire_put_int(sink, field, a->ints[i]);
        else if (a->strings)
            lnx_wire_put_bytes(sink, field, a->strings[i].data, a->strings[i].size);
    }
    if (a->tensor)
        put_item(sink, field, encode_tensor, it, a->tensor);
    if (a->graph)
        put_item(sink, field, encode_graph, it, a->graph);
    lnx_wire_put_int(sink, ATTRIBUTE_TYPE, a->type);
}

static void encode_node(lnx_wire_sink *sink, const void *argument)
{
    const item *it = argument;
    const lnx_onnx_node *node = it->subject;
    for (size_t i = 0; i < node->input_count; i++)
        put_text(sink, NODE_INPUT, node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        put_text(sink, NODE_OUTPUT, node->outputs[i]);
    if (*node->name)
        put_text(sink, NODE_NAME, node->name);
    put_text(sink, NODE_OP_TYPE, node->op);
    for (size_t i = 0; i < node->attribute_count; i++)
        put_item(sink, NODE_ATTRIBUTE, encode_attribute, it, &node->attributes[i]);
    if (*node->domain)
        put_text(sink, NODE_DOMAIN, node->domain);
    copy_other_fields(sink, node->encoded,
                      FIELD(NODE_INPUT) | FIELD(NODE_OUTPUT) | FIELD(NODE_NAME) |
                          FIELD(NODE_OP_TYPE) | FIELD(NODE_ATTRIBUTE) | FIELD(NODE_DOMAIN));
}

static void encode_dimension(lnx_wire_sink *sink, const void *argument)
{
    const int64_t *size = argument;
    if (*size >= 0)
        lnx_wire_put_int(sink, DIM_VALUE, *size);
}

static void encode_shape(lnx_wire_sink *sink, const void *argument)
{
    const lnx_tensor *type = argument;
    for (int axis = 0; axis < type->rank; axis++)
        lnx_wire_put_message(sink, SHAPE_DIM, encode_dimension, &type->dims[axis]);
}

static void encode_tensor_type(lnx_wire_sink *sink, const void *argument)
{
    const lnx_tensor *type = argument;
    lnx_wire_put_int(sink, TENSOR_TYPE_ELEM_TYPE, type->dtype);
    if (type->rank >= 0)
        lnx_wire_put_message(sink, TENSOR_TYPE_SHAPE, encode_shape, type);
}

static void encode_type(lnx_wire_sink *sink, const void *argument)
{
    lnx_wire_put_message(sink, TYPE_TENSOR, encode_tensor_type, argument);
}

static void encode_port(lnx_wire_sink *sink, const void *argument)
{
    const lnx_port *port = argument;
    put_text(sink, VALUE_INFO_NAME, port->name);
    if (port->encoded.data)
        copy_other_fields(sink, port->encoded, FIELD(VALUE_INFO_NAME));
    else
        lnx_wire_put_message(sink, VALUE_INFO_TYPE, encode_type, &port->type);
}

static void encode_graph(lnx_wire_sink *sink, const void *argument)
{
    const item *it = argument;
    const lnx_onnx_graph *graph = it->subject;
    for (size_t i = 0; i < graph->node_count; i++)
        put_item(sink, GRAPH_NODE, encode_node, it, &graph->nodes[i]);
    if (!lnx_wire_count(graph->encoded, GRAPH_NAME))
        put_text(sink, GRAPH_NAME, "graph");
    for (size_t i = 0; i < graph->initializer_count; i++)
        put_item(sink, GRAPH_INITIALIZER, encode_tensor, it, &graph->initializers[i]);
    for (size_t i = 0; i < graph->input_count; i++)
        lnx_wire_put_message(sink, GRAPH_INPUT, encode_port, &graph->inputs[i]);
    for (size_t i = 0; i < graph->output_count; i++)
        lnx_wire_put_message(sink, GRAPH_OUTPUT, encode_port, &graph->outputs[i]);
    copy_other_fields(sink, graph->encoded,
                      FIELD(GRAPH_NODE) | FIELD(GRAPH_INITIALIZER) | FIELD(GRAPH_INPUT) |
                          FIELD(GRAPH_OUTPUT) | FIELD(GRAPH_VALUE_INFO) |
                          FIELD(GRAPH_SPARSE_INITIALIZER));
}

static void encode_opset(lnx_wire_sink *sink, const void *argument)
{
    const lnx_onnx_opset *opset = argument;
    put_text(sink, OPSET_DOMAIN, opset->domain);
    lnx_wire_put_int(sink, OPSET_VERSION, opset->version);
}

/* The file's IR version, unless the opset needs a later one. It is at least 4, from which on
 * initializers need not be inputs. */
static int64_t ir_version(const lnx_onnx_model *model)
{
    /* The first opset that needs IR version 5, 6 and so on. */
    static const int first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int64_t version = 4;
    for (size_t i = 0; i < LNX_COUNT_OF(first_opsets); i++)
        version += model->opsets[0].version >= first_opsets[i];
    for (lnx_wire wire = {.rest = model->source.bytes}; lnx_wire_next(&wire);)
        if (wire.field == MODEL_IR_VERSION && (int64_t)wire.number > version)
            version = (int64_t)wire.number;
    return version;
}

static size_t encode_model(const writer *w, FILE *stream)
{
    const lnx_onnx_model *model = w->model;
    lnx_wire_sink sink = {.stream = stream};
    lnx_wire_put_int(&sink, MODEL_IR_VERSION, ir_version(model));
    lnx_wire_put_message(&sink, MODEL_GRAPH, encode_graph, &(item){w, &model->graph});
    for (size_t i = 0; i < model->opset_count; i++)
        lnx_wire_put_message(&sink, MODEL_OPSET_IMPORT, encode_opset, &model->opsets[i]);
    copy_other_fields(&sink, model->source.bytes,
                      FIELD(MODEL_IR_VERSION) | FIELD(MODEL_GRAPH) | FIELD(MODEL_OPSET_IMPORT) |
                          FIELD(MODEL_TRAINING_INFO) |
                          (w->keeps_functions ? 0 : FIELD(MODEL_FUNCTIONS)));
    return sink.size;
}

/* Assigns a large tensor its offset in the external data. Returns false when memory runs out. */
static bool place_tensor(writer *w, const lnx_onnx_tensor *named)
{
    if (named->tensor.dtype == LNX_STRING || lnx_tensor_bytes(&named->tensor) < MIN_EXTERNAL_BYTES)
        return true;
    placement *place = *w->end = lnx_arena_alloc(&w->arena, 1, sizeof *place);
    if (!place)
        return false;
    *place = (placement){named, lnx_round_up(w->data_size, EXTERNAL_ALIGNMENT), NULL};
    w->data_size = place->offset + lnx_tensor_bytes(&named->tensor);
    w->end = &place->next;
    return lnx_map_put(&w->placements, &place->tensor, sizeof(lnx_onnx_tensor *), place);
}

static bool place_tensors(writer *w, const lnx_onnx_graph *graph)
{
    bool placed = true;
    for (size_t i = 0; placed && i < graph->initializer_count; i++)
        placed = place_tensor(w, &graph->initializers[i]);
    for (size_t i = 0; i < graph->node_count; i++) {
        for (size_t j = 0; placed && j < graph->nodes[i].attribute_count; j++) {
            const lnx_onnx_attribute *a = &graph->nodes[i].attributes[j];
            placed =
                a->tensor ? place_tensor(w, a->tensor) : !a->graph || place_tensors(w, a->graph);
        }
    }
    return placed;
}

static lnx_status write_data(FILE *stream, const void *argument, lnx_error *error)
{
    (void)error;
    static const char zeros[EXTERNAL_ALIGNMENT];
    lnx_wire_sink sink = {.stream = stream};
    for (const placement *place = ((const writer *)argument)->first; place; place = place->next) {
        lnx_wire_put_raw(&sink, zeros, place->offset - sink.size);
        lnx_wire_put_raw(&sink, place->tensor->tensor.data,
                         lnx_tensor_bytes(&place->tensor->tensor));
    }
    return LNX_OK;
}

static lnx_status write_graph(FILE *stream, const void *argument, lnx_error *error)
{
    (void)error;
    encode_model(argument, stream);
    return LNX_OK;
}

static lnx_status move_tensors_out(writer *w, const char *path, lnx_error *error)
{
    if (lnx_is_stream(path))
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "above 2 GB the weights need a second file, so write to a regular file");
    w->data_path = lnx_arena_format(&w->arena, "%s.data", path);
    for (size_t n = 1; w->data_path && lnx_find_file(w->model->source.paths, w->data_path); n++)
        w->data_path = lnx_arena_format(&w->arena, "%s.%zu.data", path, n);
    if (!w->data_path || !place_tensors(w, &w->model->graph))
        return lnx_no_memory(error);
    w->location = w->data_path + lnx_folder_length(w->data_path);
    if (encode_model(w, NULL) > LNX_PROTOBUF_LIMIT)
        return lnx_fail(error, LNX_UNSUPPORTED, "the graph passes 2 GB even without its weights");
    return LNX_OK;
}

static lnx_status write_model(const lnx_onnx_model *model, bool keeps_functions, const char *path,
                              size_t inline_limit, lnx_error *error)
{
    writer w = {.model = model,
                .keeps_functions = keeps_functions,
                .placements.arena = &w.arena,
                .end = &w.first};
    lnx_status status =
        encode_model(&w, NULL) > inline_limit ? move_tensors_out(&w, path, error) : LNX_OK;
    const lnx_output outputs[] = {{path, write_graph, &w}, {w.data_path, write_data, &w}};
    status = status == LNX_OK ? lnx_write_outputs(outputs, w.data_path ? 2 : 1, error)
                              : lnx_fail_within(error, status, "%s", path);
    lnx_arena_free(&w.arena);
    return status;
}

lnx_status lnx_onnx_write_model(const lnx_onnx_model *model, const char *path, size_t inline_limit,
                                lnx_error *error)
{
    return write_model(model, false, path, inline_limit, error);
}

lnx_status lnx_onnx_copy_model(const lnx_onnx_model *model, const char *path, lnx_error *error)
{
    return write_model(model, true, path, LNX_PROTOBUF_LIMIT, error);
}

size_t lnx_onnx_encoded_size(const lnx_onnx_model *model)
{
    return encode_model(&(writer){.model = model}, NULL);
}
