#include "onnx/wire.h"

#include "base/error.h"

static bool stop(lnx_wire *wire, lnx_wire_fault fault)
{
    wire->fault = fault;
    wire->rest.size = 0;
    return false;
}

static bool take(lnx_wire *wire, uint64_t size, lnx_bytes *taken)
{
    if (size > wire->rest.size)
        return stop(wire, LNX_WIRE_TRUNCATED);
    *taken = (lnx_bytes){wire->rest.data, size};
    wire->rest.data += size;
    wire->rest.size -= size;
    return true;
}

static bool read_number(lnx_wire *wire, lnx_wire_type type, uint64_t *number)
{
    lnx_bytes taken;
    *number = 0;
    if (type != LNX_WIRE_VARINT) {
        if (!take(wire, type == LNX_WIRE_FIXED32 ? 4 : 8, &taken))
            return false;
        memcpy(number, taken.data, taken.size);
        return true;
    }
    for (unsigned shift = 0; shift < 64; shift += 7) {
        if (!take(wire, 1, &taken))
            return false;
        *number |= (uint64_t)(taken.data[0] & 0x7F) << shift;
        if (taken.data[0] < 0x80)
            return true;
    }
    return stop(wire, LNX_WIRE_MALFORMED);
}

static bool read_field(lnx_wire *wire)
{
    uint64_t tag, size;
    if (!read_number(wire, LNX_WIRE_VARINT, &tag))
        return false;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return stop(wire, LNX_WIRE_MALFORMED);
    wire->field = (uint32_t)(tag >> 3);
    wire->type = (lnx_wire_type)(tag & 7);
    wire->number = 0;
    wire->bytes = (lnx_bytes){wire->rest.data, 0};
    switch (wire->type) {
    case LNX_WIRE_BYTES:
        return read_number(wire, LNX_WIRE_VARINT, &size) && take(wire, size, &wire->bytes);
    case LNX_WIRE_VARINT:
    case LNX_WIRE_FIXED32:
    case LNX_WIRE_FIXED64:
        return read_number(wire, wire->type, &wire->number);
    case LNX_WIRE_GROUP:
    case LNX_WIRE_GROUP_END:
        return true;
    default:
        return stop(wire, LNX_WIRE_MALFORMED);
    }
}

/* Skips a whole group. ONNX has none, but a field that it does not know may be one. */
static bool skip_group(lnx_wire *wire)
{
    lnx_wire inner = *wire;
    for (size_t depth = 1; depth;) {
        if (!read_field(&inner))
            return stop(wire, inner.fault);
        depth += inner.type == LNX_WIRE_GROUP;
        depth -= inner.type == LNX_WIRE_GROUP_END;
    }
    wire->rest = inner.rest;
    return inner.field == wire->field || stop(wire, LNX_WIRE_MALFORMED);
}

bool lnx_wire_next(lnx_wire *wire)
{
    lnx_bytes before = wire->rest;
    if (before.size == 0 || !read_field(wire) ||
        (wire->type == LNX_WIRE_GROUP && !skip_group(wire)))
        return false;
    wire->whole = (lnx_bytes){before.data, before.size - wire->rest.size};
    return wire->type != LNX_WIRE_GROUP_END || stop(wire, LNX_WIRE_MALFORMED);
}

bool lnx_wire_find(lnx_wire *wire, uint32_t field)
{
    while (lnx_wire_next(wire))
        if (wire->field == field)
            return true;
    return false;
}

lnx_wire_list lnx_wire_list_open(lnx_bytes message, uint32_t field, lnx_wire_type type)
{
    return (lnx_wire_list){.message = {.rest = message}, .field = field, .type = type};
}

bool lnx_wire_list_next(lnx_wire_list *list, uint64_t *number)
{
    while (list->packed.rest.size == 0) {
        if (!lnx_wire_find(&list->message, list->field))
            return false;
        if (list->message.type == list->type) {
            *number = list->message.number;
            return true;
        }
        if (list->message.type != LNX_WIRE_BYTES)
            return stop(&list->message, LNX_WIRE_MALFORMED);
        list->packed.rest = list->message.bytes;
    }
    return read_number(&list->packed, list->type, number) ||
           stop(&list->message, LNX_WIRE_MALFORMED);
}

size_t lnx_wire_list_count(lnx_wire_list list)
{
    size_t count = 0;
    for (uint64_t number; lnx_wire_list_next(&list, &number);)
        count++;
    return count;
}

size_t lnx_wire_count(lnx_bytes message, uint32_t field)
{
    size_t count = 0;
    for (lnx_wire wire = {.rest = message}; lnx_wire_find(&wire, field);)
        count++;
    return count;
}

lnx_status lnx_wire_check(const lnx_wire *wire, lnx_error *error)
{
    if (wire->fault == LNX_WIRE_TRUNCATED)
        return lnx_fail(error, LNX_INVALID_MODEL,
                        "the data is truncated or corrupt: a field runs past its end");
    if (wire->fault == LNX_WIRE_MALFORMED)
        return lnx_fail(error, LNX_INVALID_MODEL, "the data is corrupt: it is not valid protobuf");
    return LNX_OK;
}

void lnx_wire_put_raw(lnx_wire_sink *sink, const void *data, size_t size)
{
    if (sink->stream && size)
        fwrite(data, 1, size, sink->stream);
    sink->size += size;
}

static void put_varint(lnx_wire_sink *sink, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    lnx_wire_put_raw(sink, bytes, size);
}

static void put_head(lnx_wire_sink *sink, uint32_t field, lnx_wire_type type, uint64_t number)
{
    put_varint(sink, (uint64_t)field << 3 | type);
    put_varint(sink, number);
}

void lnx_wire_put_int(lnx_wire_sink *sink, uint32_t field, int64_t value)
{
    put_head(sink, field, LNX_WIRE_VARINT, (uint64_t)value);
}

void lnx_wire_put_float(lnx_wire_sink *sink, uint32_t field, float value)
{
    put_varint(sink, (uint64_t)field << 3 | LNX_WIRE_FIXED32);
    lnx_wire_put_raw(sink, &value, sizeof value);
}

void lnx_wire_put_bytes(lnx_wire_sink *sink, uint32_t field, const void *data, size_t size)
{
    put_head(sink, field, LNX_WIRE_BYTES, size);
    lnx_wire_put_raw(sink, data, size);
}

void lnx_wire_put_message(lnx_wire_sink *sink, uint32_t field, lnx_wire_encoder *encode,
                          const void *argument)
{
    lnx_wire_sink counter = {0};
    encode(&counter, argument);
    put_head(sink, field, LNX_WIRE_BYTES, counter.size);
    if (sink->stream)
        encode(sink, argument);
    else
        sink->size += counter.size;
}
