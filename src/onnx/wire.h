/* The protobuf wire format: enough to read ONNX files in place, bounds-checked, and write them. */
#pragma once

#include <stdio.h>

#include "base/common.h"

typedef enum lnx_wire_type {
    LNX_WIRE_VARINT = 0,
    LNX_WIRE_FIXED64 = 1,
    LNX_WIRE_BYTES = 2,
    LNX_WIRE_GROUP = 3,
    LNX_WIRE_GROUP_END = 4,
    LNX_WIRE_FIXED32 = 5
} lnx_wire_type;

typedef enum lnx_wire_fault { LNX_WIRE_OK, LNX_WIRE_TRUNCATED, LNX_WIRE_MALFORMED } lnx_wire_fault;

/* A position in a message, and the field that was read last. */
typedef struct lnx_wire {
    lnx_bytes rest;
    lnx_wire_fault fault;
    uint32_t field;
    lnx_wire_type type;
    uint64_t number; /* The value of a varint, or the bits of a fixed-width one; else 0. */
    lnx_bytes bytes; /* The contents of a length-delimited field; else empty. */
    lnx_bytes whole; /* The field as it is encoded, with its tag. */
} lnx_wire;

/* Reads the next field. Returns false at the message's end, or with fault set. */
bool lnx_wire_next(lnx_wire *wire);

/* Like lnx_wire_next, but skips every field that has another number. */
bool lnx_wire_find(lnx_wire *wire, uint32_t field);

/* The values of one repeated numeric field, whether packed or not. */
typedef struct lnx_wire_list {
    lnx_wire message, packed;
    uint32_t field;
    lnx_wire_type type;
} lnx_wire_list;

lnx_wire_list lnx_wire_list_open(lnx_bytes message, uint32_t field, lnx_wire_type type);

/* Reads the next value. Returns false at the list's end, or with list->message.fault set. */
bool lnx_wire_list_next(lnx_wire_list *list, uint64_t *number);

size_t lnx_wire_list_count(lnx_wire_list list);

/* How often a field occurs. */
size_t lnx_wire_count(lnx_bytes message, uint32_t field);

/* Fails with LNX_INVALID_MODEL and a description, if the wire has a fault. */
lnx_status lnx_wire_check(const lnx_wire *wire, lnx_error *error);

/* Where encoded fields go. Without a stream it only counts, which sizes a nested message. */
typedef struct lnx_wire_sink {
    FILE *stream;
    size_t size;
} lnx_wire_sink;

typedef void lnx_wire_encoder(lnx_wire_sink *sink, const void *argument);

void lnx_wire_put_raw(lnx_wire_sink *sink, const void *data, size_t size);
void lnx_wire_put_int(lnx_wire_sink *sink, uint32_t field, int64_t value);
void lnx_wire_put_float(lnx_wire_sink *sink, uint32_t field, float value);
void lnx_wire_put_bytes(lnx_wire_sink *sink, uint32_t field, const void *data, size_t size);
void lnx_wire_put_message(lnx_wire_sink *sink, uint32_t field, lnx_wire_encoder *encode,
                          const void *argument);
