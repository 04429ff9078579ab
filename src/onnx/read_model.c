/* Decodes ModelProto and what it holds. value_info is skipped: it is often stale, and shapes are
 * inferred anyway. */
#include <inttypes.h>

#include "base/container.h"
#include "base/element.h"
#include "base/error.h"
#include "formats/identify.h"
#include "onnx/schema.h"
#include "onnx/tensor_proto.h"

/* ONNX's helpers stamp their newest IR version on any model, and a new type or operator is refused
 * by name. So the next few are read too. */
enum { KNOWN_IR_VERSION = 14, LAST_IR_VERSION = 20 };

typedef struct reader {
    lnx_onnx_source *source;
    lnx_error *error;
    int depth;
    bool names_node; /* The error names a node already. */
} reader;

static lnx_status read_graph(reader *r, lnx_bytes message, lnx_onnx_graph *graph);
static lnx_status read_type(const reader *r, lnx_bytes message, lnx_port *port, int depth);

static lnx_status read_name(const reader *r, const lnx_wire *wire, const char **out)
{
    if (wire->type != LNX_WIRE_BYTES)
        return lnx_fail(r->error, LNX_INVALID_MODEL, "the data is corrupt: a name is a number");
    return lnx_onnx_source_name(r->source, wire->bytes, out, r->error);
}

static lnx_status read_domain(const reader *r, const lnx_wire *wire, const char **out)
{
    LNX_TRY(read_name(r, wire, out));
    if (strcmp(*out, "ai.onnx") == 0)
        *out = "";
    return LNX_OK;
}

/* Allocates room for every occurrence of a field. */
static void *allocate_for(const reader *r, lnx_bytes message, uint32_t field, size_t size)
{
    return lnx_arena_alloc(&r->source->arena, lnx_wire_count(message, field), size);
}

static lnx_status find_message(const reader *r, lnx_bytes message, uint32_t field, lnx_bytes *out)
{
    return lnx_onnx_source_message(r->source, message, field, out, r->error);
}

/* ---- Attributes ---- */

/* A scalar that is left out is 0, and one that is repeated is the last. */
static lnx_status read_numbers(const reader *r, lnx_bytes message, uint32_t field,
                               lnx_onnx_attribute *attribute)
{
    bool is_float = field == ATTRIBUTE_F || field == ATTRIBUTE_FLOATS;
    size_t width = is_float ? sizeof(float) : sizeof(int64_t);
    lnx_wire_list list =
        lnx_wire_list_open(message, field, is_float ? LNX_WIRE_FIXED32 : LNX_WIRE_VARINT);
    size_t count = lnx_wire_list_count(list);
    void *numbers = lnx_arena_alloc(&r->source->arena, count + 1, width);
    if (!numbers)
        return lnx_no_memory(r->error);
    bool is_list = field >= ATTRIBUTE_FLOATS;
    uint64_t number;
    for (size_t i = 0; lnx_wire_list_next(&list, &number); i += is_list)
        memcpy((char *)numbers + i * width, &number, width);
    attribute->count = is_list ? count : 1;
    if (is_float)
        attribute->floats = numbers;
    else
        attribute->ints = numbers;
    return lnx_wire_check(&list.message, r->error);
}

static lnx_status read_strings(const reader *r, lnx_bytes message, uint32_t field,
                               lnx_onnx_attribute *attribute)
{
    size_t count = lnx_wire_count(message, field);
    lnx_string *strings = lnx_arena_alloc(&r->source->arena, count + 1, sizeof *strings);
    if (!strings)
        return lnx_no_memory(r->error);
    attribute->strings = strings;
    attribute->count = field == ATTRIBUTE_S ? 1 : count;
    strings->data = "";
    for (lnx_wire wire = {.rest = message}; lnx_wire_find(&wire, field);) {
        const char *copy = lnx_arena_copy(&r->source->arena, wire.bytes.data, wire.bytes.size);
        if (!copy)
            return lnx_no_memory(r->error);
        *strings = (lnx_string){copy, wire.bytes.size};
        strings += field == ATTRIBUTE_STRINGS;
    }
    return LNX_OK;
}

static lnx_status read_tensor_attribute(const reader *r, lnx_bytes message, uint32_t field,
                                        lnx_onnx_attribute *attribute)
{
    lnx_bytes nested;
    LNX_TRY(find_message(r, message, field, &nested));
    lnx_onnx_tensor *tensor = lnx_arena_alloc(&r->source->arena, 1, sizeof *tensor);
    if (!tensor)
        return lnx_no_memory(r->error);
    attribute->type = LNX_ATTRIBUTE_TENSOR;
    attribute->tensor = tensor;
    return field == ATTRIBUTE_T ? lnx_onnx_read_tensor(r->source, nested, tensor, r->error)
                                : lnx_onnx_read_sparse_tensor(r->source, nested, tensor, r->error);
}

static lnx_status read_graph_attribute(reader *r, lnx_bytes message, lnx_onnx_attribute *attribute)
{
    if (r->depth == LNX_MAX_NESTING)
        return lnx_fail(r->error, LNX_UNSUPPORTED, "subgraphs are nested more than %d deep",
                        LNX_MAX_NESTING);
    lnx_bytes nested;
    LNX_TRY(find_message(r, message, ATTRIBUTE_G, &nested));
    lnx_onnx_graph *graph = lnx_arena_alloc(&r->source->arena, 1, sizeof *graph);
    if (!graph)
        return lnx_no_memory(r->error);
    attribute->graph = graph;
    r->depth++;
    lnx_status status = read_graph(r, nested, graph);
    r->depth--;
    return status;
}

static lnx_status read_type_attribute(const reader *r, lnx_bytes message,
                                      lnx_onnx_attribute *attribute)
{
    lnx_bytes nested;
    LNX_TRY(find_message(r, message, ATTRIBUTE_TP, &nested));
    lnx_port *port = lnx_arena_alloc(&r->source->arena, 1, sizeof *port);
    if (!port)
        return lnx_no_memory(r->error);
    port->name = attribute->name;
    attribute->declared = port;
    return read_type(r, nested, port, 0);
}

/* The type of attribute whose value is in that field, or 0. */
static lnx_attribute_type type_held_in(uint32_t field)
{
    if (field >= ATTRIBUTE_F && field <= ATTRIBUTE_STRINGS)
        return (lnx_attribute_type)(field - ATTRIBUTE_F + LNX_ATTRIBUTE_FLOAT);
    return field == ATTRIBUTE_TP              ? LNX_ATTRIBUTE_TYPE
           : field == ATTRIBUTE_SPARSE_TENSOR ? LNX_ATTRIBUTE_SPARSE_TENSOR
                                              : 0;
}

/* The oldest files state no type. Some writers add every other field too, as 0 or empty. */
static lnx_status infer_attribute_type(const reader *r, lnx_bytes message,
                                       lnx_onnx_attribute *attribute)
{
    lnx_attribute_type present = 0, filled = 0;
    for (lnx_wire wire = {.rest = message}; lnx_wire_next(&wire);) {
        lnx_attribute_type held = type_held_in(wire.field);
        if (held && held == attribute->type)
            return LNX_OK;
        present = held ? held : present;
        filled = held && (wire.number || wire.bytes.size) ? held : filled;
    }
    if (attribute->type && filled)
        return lnx_fail(r->error, LNX_INVALID_MODEL, "its value is not of the type that it states");
    if (!attribute->type)
        attribute->type = filled ? filled : present;
    return LNX_OK;
}

static lnx_status read_value(reader *r, lnx_bytes message, lnx_onnx_attribute *attribute)
{
    LNX_TRY(infer_attribute_type(r, message, attribute));
    uint32_t field = attribute->type - LNX_ATTRIBUTE_FLOAT + ATTRIBUTE_F;
    switch (attribute->type) {
    case LNX_ATTRIBUTE_FLOAT:
    case LNX_ATTRIBUTE_FLOATS:
    case LNX_ATTRIBUTE_INT:
    case LNX_ATTRIBUTE_INTS:
        return read_numbers(r, message, field, attribute);
    case LNX_ATTRIBUTE_STRING:
    case LNX_ATTRIBUTE_STRINGS:
        return read_strings(r, message, field, attribute);
    case LNX_ATTRIBUTE_TENSOR:
        return read_tensor_attribute(r, message, field, attribute);
    case LNX_ATTRIBUTE_SPARSE_TENSOR:
        return read_tensor_attribute(r, message, ATTRIBUTE_SPARSE_TENSOR, attribute);
    case LNX_ATTRIBUTE_GRAPH:
        return read_graph_attribute(r, message, attribute);
    case LNX_ATTRIBUTE_TYPE:
        return read_type_attribute(r, message, attribute);
    default:
        return LNX_OK; /* No rule declares another type, so the importer refuses it by name. */
    }
}

static lnx_status read_attribute(reader *r, lnx_bytes message, lnx_onnx_attribute *attribute)
{
    attribute->name = "";
    attribute->encoded = message;
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == ATTRIBUTE_NAME)
            LNX_TRY(read_name(r, &wire, &attribute->name));
        else if (wire.field == ATTRIBUTE_REFERENCE && wire.bytes.size)
            LNX_TRY(read_name(r, &wire, &attribute->reference));
        else if (wire.field == ATTRIBUTE_TYPE)
            attribute->type = (lnx_attribute_type)lnx_min(wire.number, UINT8_MAX);
    }
    LNX_TRY(lnx_wire_check(&wire, r->error));
    if (!*attribute->name)
        return lnx_fail(r->error, LNX_INVALID_MODEL, "an attribute has no name");
    size_t used = r->source->arena.used;
    lnx_status status = attribute->reference ? LNX_OK : read_value(r, message, attribute);
    attribute->decoded_bytes = r->source->arena.used - used;
    if (status != LNX_OK && (!r->names_node || !r->depth))
        lnx_error_prefix(r->error, "attribute %.200s", attribute->name);
    return status;
}

/* ---- Graphs ---- */

static lnx_status read_node(reader *r, lnx_bytes message, lnx_onnx_node *node)
{
    node->name = node->op = node->domain = "";
    node->encoded = message;
    node->inputs = allocate_for(r, message, NODE_INPUT, sizeof(char *));
    node->outputs = allocate_for(r, message, NODE_OUTPUT, sizeof(char *));
    node->attributes = allocate_for(r, message, NODE_ATTRIBUTE, sizeof *node->attributes);
    if (!node->inputs || !node->outputs || !node->attributes)
        return lnx_no_memory(r->error);
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == NODE_INPUT)
            LNX_TRY(read_name(r, &wire, &node->inputs[node->input_count++]));
        else if (wire.field == NODE_OUTPUT)
            LNX_TRY(read_name(r, &wire, &node->outputs[node->output_count++]));
        else if (wire.field == NODE_NAME)
            LNX_TRY(read_name(r, &wire, &node->name));
        else if (wire.field == NODE_OP_TYPE)
            LNX_TRY(read_name(r, &wire, &node->op));
        else if (wire.field == NODE_DOMAIN)
            LNX_TRY(read_domain(r, &wire, &node->domain));
        else if (wire.field == NODE_OVERLOAD)
            LNX_TRY(read_name(r, &wire, &node->overload));
        else if (wire.field == NODE_ATTRIBUTE)
            LNX_TRY(read_attribute(r, wire.bytes, &node->attributes[node->attribute_count++]));
    }
    LNX_TRY(lnx_wire_check(&wire, r->error));
    return *node->op ? LNX_OK
                     : lnx_fail(r->error, LNX_INVALID_MODEL, "it names no operator (op_type)");
}

/* A negative dim_value is a common way to write "any size". */
static lnx_status read_dimension(const reader *r, lnx_bytes message, lnx_port *port)
{
    if (port->type.rank == LNX_MAX_RANK)
        return lnx_fail(r->error, LNX_UNSUPPORTED,
                        "the rank of \"%.200s\" is above the limit of %d", port->name,
                        LNX_MAX_RANK);
    int axis = port->type.rank++;
    port->type.dims[axis] = LNX_UNKNOWN;
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == DIM_VALUE && (int64_t)wire.number >= 0)
            port->type.dims[axis] = (int64_t)wire.number;
        else if (wire.field == DIM_PARAM && wire.bytes.size)
            LNX_TRY(read_name(r, &wire, &port->dim_names[axis]));
    }
    return lnx_wire_check(&wire, r->error);
}

static lnx_status read_tensor_type(const reader *r, lnx_bytes message, lnx_port *port)
{
    lnx_bytes shape;
    LNX_TRY(find_message(r, message, TENSOR_TYPE_SHAPE, &shape));
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire))
        if (wire.field == TENSOR_TYPE_ELEM_TYPE && lnx_dtype_valid((int64_t)wire.number))
            port->type.dtype = (lnx_dtype)wire.number;
    port->type.rank = shape.data ? 0 : LNX_ANY_RANK;
    for (wire.rest = shape; lnx_wire_find(&wire, SHAPE_DIM);)
        LNX_TRY(read_dimension(r, wire.bytes, port));
    return lnx_wire_check(&wire, r->error);
}

static lnx_status read_container_type(const reader *r, lnx_bytes message, lnx_dtype dtype,
                                      lnx_port *port, int depth)
{
    if (depth == LNX_MAX_CONTAINER_DEPTH)
        return lnx_fail(r->error, LNX_UNSUPPORTED, "\"%.200s\" is nested more than %d deep",
                        port->name, LNX_MAX_CONTAINER_DEPTH);
    lnx_port *items = lnx_arena_alloc(&r->source->arena, 2, sizeof *items);
    if (!items)
        return lnx_no_memory(r->error);
    bool is_map = dtype == LNX_MAP;
    *port = (lnx_port){.name = port->name, .type = {dtype, 1, {LNX_UNKNOWN}, NULL}, .items = items};
    items[0].name = items[1].name = port->name;
    for (lnx_wire wire = {.rest = message}; is_map && lnx_wire_next(&wire);)
        if (wire.field == MAP_TYPE_KEY && lnx_dtype_valid((int64_t)wire.number))
            items[0].type.dtype = (lnx_dtype)wire.number;
    lnx_bytes item;
    LNX_TRY(find_message(r, message, is_map ? MAP_TYPE_VALUE : CONTAINER_TYPE_ITEM, &item));
    return read_type(r, item, &items[is_map], depth + 1);
}

static lnx_status read_type(const reader *r, lnx_bytes message, lnx_port *port, int depth)
{
    port->type.rank = LNX_ANY_RANK;
    uint32_t field = 0;
    for (lnx_wire wire = {.rest = message}; lnx_wire_next(&wire);)
        if (wire.field == TYPE_TENSOR || wire.field == TYPE_SEQUENCE ||
            wire.field == TYPE_OPTIONAL || wire.field == TYPE_MAP)
            field = wire.field;
    lnx_bytes nested;
    LNX_TRY(find_message(r, message, field, &nested));
    if (!field)
        return LNX_OK;
    if (field == TYPE_TENSOR)
        return read_tensor_type(r, nested, port);
    lnx_dtype dtype = field == TYPE_MAP        ? LNX_MAP
                      : field == TYPE_SEQUENCE ? LNX_SEQUENCE
                                               : LNX_OPTIONAL;
    return read_container_type(r, nested, dtype, port, depth);
}

static lnx_status read_port(const reader *r, lnx_bytes message, lnx_port *port)
{
    port->name = "";
    for (lnx_wire wire = {.rest = message}; lnx_wire_find(&wire, VALUE_INFO_NAME);)
        LNX_TRY(read_name(r, &wire, &port->name));
    lnx_bytes type;
    LNX_TRY(find_message(r, message, VALUE_INFO_TYPE, &type));
    if (!*port->name && !r->depth)
        return lnx_fail(r->error, LNX_INVALID_MODEL, "an input or output of the graph has no name");
    LNX_TRY(read_type(r, type, port, 0));
    port->encoded = message;
    return LNX_OK;
}

/* An error names only the innermost node and the outermost, which leaves room for its cause. */
static lnx_status read_next_node(reader *r, lnx_bytes message, lnx_onnx_graph *graph)
{
    size_t index = graph->node_count++;
    lnx_status status = read_node(r, message, &graph->nodes[index]);
    const char *name = graph->nodes[index].name;
    if (status != LNX_OK && (!r->names_node || !r->depth))
        lnx_error_prefix(r->error, *name ? "node %zu \"%.200s\"" : "node %zu", index, name);
    r->names_node = status != LNX_OK;
    return status;
}

static bool tensors_equal(const lnx_tensor *a, const lnx_tensor *b)
{
    if (a->dtype != b->dtype || !lnx_shapes_equal(a, b))
        return false;
    if (a->dtype != LNX_STRING)
        return a->data == b->data || memcmp(a->data, b->data, lnx_tensor_bytes(a)) == 0;
    for (size_t i = 0; i < lnx_tensor_count(a); i++)
        if (!lnx_element_equal(a, i, b, i))
            return false;
    return true;
}

/* Keeps one of each initializer that is stored twice. IR version 3 lists initializers as inputs,
 * and no node feeds those of a subgraph. */
static lnx_status drop_duplicate_initializers(const reader *r, lnx_onnx_graph *graph,
                                              lnx_map *named)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->initializer_count; i++) {
        lnx_onnx_tensor *stored = &graph->initializers[kept];
        *stored = graph->initializers[i];
        const lnx_tensor *earlier = lnx_map_get_name(named, stored->name);
        if (earlier && *stored->name && !tensors_equal(earlier, &stored->tensor))
            return lnx_fail(r->error, LNX_INVALID_MODEL,
                            "the initializer \"%.200s\" is defined twice, with different values",
                            stored->name);
        if (!earlier && !lnx_map_put_name(named, stored->name, &stored->tensor))
            return lnx_no_memory(r->error);
        kept += !earlier;
    }
    graph->initializer_count = kept;
    kept = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        if (!r->depth || !lnx_map_get_name(named, graph->inputs[i].name))
            graph->inputs[kept++] = graph->inputs[i];
    graph->input_count = kept;
    return LNX_OK;
}

static lnx_status read_graph(reader *r, lnx_bytes message, lnx_onnx_graph *graph)
{
    size_t initializers = lnx_wire_count(message, GRAPH_INITIALIZER) +
                          lnx_wire_count(message, GRAPH_SPARSE_INITIALIZER);
    graph->encoded = message;
    graph->initializers = lnx_arena_alloc(&r->source->arena, initializers, sizeof(lnx_onnx_tensor));
    graph->nodes = allocate_for(r, message, GRAPH_NODE, sizeof *graph->nodes);
    graph->inputs = allocate_for(r, message, GRAPH_INPUT, sizeof *graph->inputs);
    graph->outputs = allocate_for(r, message, GRAPH_OUTPUT, sizeof *graph->outputs);
    if (!graph->initializers || !graph->nodes || !graph->inputs || !graph->outputs)
        return lnx_no_memory(r->error);
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == GRAPH_NODE)
            LNX_TRY(read_next_node(r, wire.bytes, graph));
        else if (wire.field == GRAPH_INITIALIZER)
            LNX_TRY(lnx_onnx_read_initializer(
                r->source, wire.bytes, &graph->initializers[graph->initializer_count++], r->error));
        else if (wire.field == GRAPH_SPARSE_INITIALIZER)
            LNX_TRY(lnx_onnx_read_sparse_tensor(
                r->source, wire.bytes, &graph->initializers[graph->initializer_count++], r->error));
        else if (wire.field == GRAPH_INPUT)
            LNX_TRY(read_port(r, wire.bytes, &graph->inputs[graph->input_count++]));
        else if (wire.field == GRAPH_OUTPUT)
            LNX_TRY(read_port(r, wire.bytes, &graph->outputs[graph->output_count++]));
        else if (wire.field == GRAPH_NAME)
            graph->name = wire.bytes;
        else if (wire.field == GRAPH_DOC)
            graph->doc = wire.bytes;
    }
    LNX_TRY(lnx_wire_check(&wire, r->error));
    return drop_duplicate_initializers(r, graph, &(lnx_map){.arena = &r->source->arena});
}

/* ---- The model ---- */

static lnx_status read_opset(const reader *r, lnx_bytes message, lnx_onnx_opset *opset)
{
    opset->domain = "";
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == OPSET_DOMAIN)
            LNX_TRY(read_domain(r, &wire, &opset->domain));
        else if (wire.field == OPSET_VERSION)
            opset->version = (int64_t)wire.number;
    }
    return lnx_wire_check(&wire, r->error);
}

static lnx_status add_opset(const reader *r, lnx_bytes message, lnx_map *opsets)
{
    lnx_onnx_opset opset = {0};
    LNX_TRY(read_opset(r, message, &opset));
    const lnx_onnx_opset *kept = lnx_arena_copy(opsets->arena, &opset, sizeof opset);
    return kept && lnx_map_put_name(opsets, opset.domain, kept) ? LNX_OK : lnx_no_memory(r->error);
}

static lnx_status read_function(reader *r, lnx_bytes message, lnx_onnx_function *function)
{
    lnx_onnx_graph *body = &function->body;
    function->name = function->domain = "";
    function->defaults = allocate_for(r, message, FUNCTION_DEFAULT, sizeof *function->defaults);
    function->opsets.arena = &r->source->arena;
    body->nodes = allocate_for(r, message, FUNCTION_NODE, sizeof *body->nodes);
    body->inputs = allocate_for(r, message, FUNCTION_INPUT, sizeof *body->inputs);
    body->outputs = allocate_for(r, message, FUNCTION_OUTPUT, sizeof *body->outputs);
    if (!function->defaults || !body->nodes || !body->inputs || !body->outputs)
        return lnx_no_memory(r->error);
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == FUNCTION_NAME)
            LNX_TRY(read_name(r, &wire, &function->name));
        else if (wire.field == FUNCTION_DOMAIN)
            LNX_TRY(read_domain(r, &wire, &function->domain));
        else if (wire.field == FUNCTION_OVERLOAD)
            LNX_TRY(read_name(r, &wire, &function->overload));
        else if (wire.field == FUNCTION_INPUT)
            LNX_TRY(read_name(r, &wire, &body->inputs[body->input_count++].name));
        else if (wire.field == FUNCTION_OUTPUT)
            LNX_TRY(read_name(r, &wire, &body->outputs[body->output_count++].name));
        else if (wire.field == FUNCTION_NODE)
            LNX_TRY(read_next_node(r, wire.bytes, body));
        else if (wire.field == FUNCTION_DEFAULT)
            LNX_TRY(read_attribute(r, wire.bytes, &function->defaults[function->default_count++]));
        else if (wire.field == FUNCTION_OPSET_IMPORT)
            LNX_TRY(add_opset(r, wire.bytes, &function->opsets));
    }
    return lnx_wire_check(&wire, r->error);
}

static lnx_status read_functions(reader *r, lnx_bytes file, lnx_onnx_model *model)
{
    model->functions = allocate_for(r, file, MODEL_FUNCTIONS, sizeof *model->functions);
    if (!model->functions)
        return lnx_no_memory(r->error);
    for (lnx_wire wire = {.rest = file}; lnx_wire_find(&wire, MODEL_FUNCTIONS);) {
        lnx_onnx_function *function = &model->functions[model->function_count++];
        size_t used = r->source->arena.used;
        lnx_status status = read_function(r, wire.bytes, function);
        function->decoded_bytes = r->source->arena.used - used;
        if (status != LNX_OK)
            return lnx_fail_within(r->error, status, "function \"%.200s\"", function->name);
    }
    return LNX_OK;
}

static lnx_status read_versions(const reader *r, lnx_bytes file, lnx_onnx_model *model)
{
    model->opsets = lnx_arena_alloc(&r->source->arena, lnx_wire_count(file, MODEL_OPSET_IMPORT) + 1,
                                    sizeof *model->opsets);
    if (!model->opsets)
        return lnx_no_memory(r->error);
    for (lnx_wire wire = {.rest = file}; lnx_wire_next(&wire);) {
        if (wire.field == MODEL_IR_VERSION)
            model->ir_version = (int64_t)wire.number;
        else if (wire.field == MODEL_OPSET_IMPORT)
            LNX_TRY(read_opset(r, wire.bytes, &model->opsets[model->opset_count++]));
    }
    if (model->ir_version > LAST_IR_VERSION)
        return lnx_fail(r->error, LNX_UNSUPPORTED,
                        "the model has IR version %" PRId64 ", and the newest that is known is %d",
                        model->ir_version, KNOWN_IR_VERSION);
    /* The first two versions had no imports. */
    if (!model->opset_count && (model->ir_version == 1 || model->ir_version == 2))
        model->opsets[model->opset_count++] = (lnx_onnx_opset){"", 1};
    if (!model->opset_count) /* The imports come after the graph. */
        return lnx_fail(r->error, LNX_INVALID_MODEL,
                        "the model imports no opset: if the file is truncated, download it again");
    return LNX_OK;
}

lnx_status lnx_onnx_decode_model(lnx_onnx_model *model, lnx_error *error)
{
    reader r = {.source = &model->source, .error = error};
    lnx_bytes file = model->source.bytes, graph;
    LNX_TRY(lnx_check_model_file(file, error));
    LNX_TRY(read_versions(&r, file, model));
    LNX_TRY(find_message(&r, file, MODEL_GRAPH, &graph));
    LNX_TRY(read_graph(&r, graph, &model->graph));
    LNX_TRY(read_functions(&r, file, model));
    /* Decoding touched the pages around every tensor's header. */
    if (model->source.file.access == LNX_MAPPED)
        lnx_file_evict(file.data, file.size);
    return LNX_OK;
}
