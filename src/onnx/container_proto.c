#include "onnx/container_proto.h"

#include "base/container.h"
#include "base/element.h"
#include "base/error.h"
#include "onnx/schema.h"

/* SequenceProto and OptionalProto number their fields alike. */
static uint32_t field_for(lnx_dtype item)
{
    return item == LNX_SEQUENCE   ? CONTAINER_SEQUENCES
           : item == LNX_MAP      ? CONTAINER_MAPS
           : item == LNX_OPTIONAL ? CONTAINER_OPTIONALS
                                  : CONTAINER_TENSORS;
}

static lnx_status read_items(lnx_onnx_source *source, lnx_bytes message, lnx_dtype dtype,
                             const lnx_port *item, lnx_tensor *out, lnx_error *error)
{
    uint32_t field = field_for(item->type.dtype);
    size_t count = lnx_wire_count(message, field), i = 0;
    lnx_tensor *items = lnx_arena_alloc(&source->arena, count, sizeof *items);
    if (!items || !lnx_new_container(&source->arena, dtype, count, out))
        return lnx_no_memory(error);
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == field) {
            LNX_TRY(lnx_onnx_read_value(source, wire.bytes, item, &items[i], error));
            lnx_items(out)[i] = &items[i];
            i++;
        } else if (wire.field > CONTAINER_ELEM_TYPE) {
            return lnx_fail(error, LNX_INVALID_MODEL, "it holds something else");
        }
    }
    return lnx_wire_check(&wire, error);
}

static void read_keys(lnx_bytes message, const lnx_tensor *keys)
{
    lnx_string *strings = keys->data;
    for (lnx_wire wire = {.rest = message};
         keys->dtype == LNX_STRING && lnx_wire_find(&wire, MAP_STRING_KEYS);)
        *strings++ = (lnx_string){(const char *)wire.bytes.data, wire.bytes.size};
    lnx_wire_list list = lnx_wire_list_open(message, MAP_KEYS, LNX_WIRE_VARINT);
    uint64_t key;
    for (size_t i = 0; keys->dtype != LNX_STRING && lnx_wire_list_next(&list, &key); i++)
        lnx_set_int(keys, i, (int64_t)key);
}

static lnx_status read_map(lnx_onnx_source *source, lnx_bytes message, const lnx_port *port,
                           lnx_tensor *out, lnx_error *error)
{
    lnx_tensor values = {.rank = 1};
    lnx_wire wire = {.rest = message};
    while (lnx_wire_find(&wire, MAP_VALUES))
        LNX_TRY(read_items(source, wire.bytes, LNX_SEQUENCE, &port->items[1], &values, error));
    LNX_TRY(lnx_wire_check(&wire, error));
    size_t count =
        port->items[0].type.dtype == LNX_STRING
            ? lnx_wire_count(message, MAP_STRING_KEYS)
            : lnx_wire_list_count(lnx_wire_list_open(message, MAP_KEYS, LNX_WIRE_VARINT));
    if (count != lnx_tensor_count(&values))
        return lnx_fail(error, LNX_INVALID_MODEL, "a map has %zu keys, but %zu values", count,
                        lnx_tensor_count(&values));
    lnx_tensor *columns = lnx_arena_alloc(&source->arena, 2, sizeof *columns);
    if (!columns || !lnx_new_container(&source->arena, LNX_MAP, 2, out))
        return lnx_no_memory(error);
    for (size_t i = 0; i < 2; i++) {
        columns[i] = (lnx_tensor){port->items[i].type.dtype, 1, {(int64_t)count}, NULL};
        columns[i].data = lnx_arena_alloc(&source->arena, lnx_tensor_bytes(&columns[i]), 1);
        if (!columns[i].data)
            return lnx_no_memory(error);
        lnx_items(out)[i] = &columns[i];
    }
    read_keys(message, &columns[0]);
    for (size_t i = 0; i < count; i++) {
        const lnx_tensor *value = lnx_items(&values)[i];
        if (value->dtype != columns[1].dtype || !lnx_is_single(value))
            return lnx_fail(error, LNX_INVALID_MODEL, "a map's value is %s, but must be one %s",
                            LNX_TYPE(value), lnx_dtype_name(columns[1].dtype));
        lnx_copy_elements(&columns[1], i, value, 0, 1);
    }
    return LNX_OK;
}

lnx_status lnx_onnx_read_value(lnx_onnx_source *source, lnx_bytes message, const lnx_port *port,
                               lnx_tensor *out, lnx_error *error)
{
    if (port->type.dtype == LNX_MAP)
        return read_map(source, message, port, out, error);
    if (lnx_is_container(port->type.dtype))
        return read_items(source, message, port->type.dtype, port->items, out, error);
    lnx_onnx_tensor read;
    LNX_TRY(lnx_onnx_read_tensor(source, message, &read, error));
    *out = read.tensor;
    return LNX_OK;
}

static void put_item_type(lnx_wire_sink *sink, uint32_t field)
{
    lnx_wire_put_int(sink, CONTAINER_ELEM_TYPE, field - CONTAINER_TENSORS + 1);
}

/* A vector as a sequence of scalars. */
static void encode_scalars(lnx_wire_sink *sink, const void *argument)
{
    const lnx_tensor *vector = argument;
    put_item_type(sink, CONTAINER_TENSORS);
    for (size_t i = 0; i < lnx_tensor_count(vector); i++) {
        uint64_t element[2] = {0};
        lnx_tensor scalar = {.dtype = vector->dtype, .data = element};
        lnx_copy_elements(&scalar, 0, vector, i, 1);
        lnx_wire_put_message(sink, CONTAINER_TENSORS, lnx_onnx_encode_value, &scalar);
    }
}

static void encode_map(lnx_wire_sink *sink, const lnx_tensor *keys, const lnx_tensor *values)
{
    const lnx_string *strings = keys->data;
    lnx_wire_put_int(sink, MAP_KEY_TYPE, keys->dtype);
    for (size_t i = 0; i < lnx_tensor_count(keys); i++) {
        if (keys->dtype == LNX_STRING)
            lnx_wire_put_bytes(sink, MAP_STRING_KEYS, strings[i].data, strings[i].size);
        else
            lnx_wire_put_int(sink, MAP_KEYS, lnx_get_int(keys, i));
    }
    lnx_wire_put_message(sink, MAP_VALUES, encode_scalars, values);
}

void lnx_onnx_encode_value(lnx_wire_sink *sink, const void *argument)
{
    const lnx_tensor *value = argument, **items = lnx_items(value);
    size_t count = lnx_tensor_count(value);
    if (!lnx_is_container(value->dtype)) {
        lnx_onnx_encode_tensor(sink, &(lnx_onnx_tensor){.tensor = *value});
    } else if (value->dtype == LNX_MAP) {
        encode_map(sink, items[0], items[1]);
    } else if (count || value->dtype == LNX_SEQUENCE) {
        uint32_t field = count ? field_for(items[0]->dtype) : CONTAINER_TENSORS;
        put_item_type(sink, field);
        for (size_t i = 0; i < count; i++)
            lnx_wire_put_message(sink, field, lnx_onnx_encode_value, items[i]);
    }
}
