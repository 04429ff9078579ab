#include "onnx/tensor_proto.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/element.h"
#include "base/error.h"
#include "formats/identify.h"
#include "onnx/schema.h"

/* The limit for all of a model's sparse tensors once they are dense, since a tiny file could ask
 * for any amount. It is protobuf's limit on a message. */
#define MAX_DENSIFIED_BYTES ((size_t)2 << 30)

/* Where a tensor's data is: in raw, or as its external_data entries say. */
typedef struct storage {
    lnx_bytes raw;
    bool is_external;
    const lnx_file *file; /* Of external data. NULL if that is in the caller's memory. */
    const char *location, *offset, *length;
} storage;

static lnx_status read_dims(lnx_bytes message, uint32_t field, lnx_tensor *tensor, lnx_error *error)
{
    int64_t dims[LNX_MAX_RANK];
    size_t rank = 0;
    lnx_wire_list list = lnx_wire_list_open(message, field, LNX_WIRE_VARINT);
    for (uint64_t dim; lnx_wire_list_next(&list, &dim); rank++)
        if (rank < LNX_MAX_RANK)
            dims[rank] = (int64_t)dim;
    LNX_TRY(lnx_wire_check(&list.message, error));
    return lnx_tensor_set_shape(tensor, rank, dims, LNX_INVALID_MODEL, error);
}

static lnx_status read_external_entry(lnx_onnx_source *source, lnx_bytes message, storage *stored,
                                      lnx_error *error)
{
    const char *key = "", *value = "";
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire))
        if (wire.field == ENTRY_KEY || wire.field == ENTRY_VALUE)
            LNX_TRY(lnx_onnx_source_name(source, wire.bytes,
                                         wire.field == ENTRY_KEY ? &key : &value, error));
    if (strcmp(key, "location") == 0)
        stored->location = value;
    else if (strcmp(key, "offset") == 0)
        stored->offset = value;
    else if (strcmp(key, "length") == 0)
        stored->length = value;
    return lnx_wire_check(&wire, error);
}

static lnx_status parse_size(const char *text, size_t *out, lnx_error *error)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || end == text || number < 0)
        return lnx_fail(error, LNX_INVALID_MODEL, "\"%.100s\" is no offset or length", text);
    *out = (size_t)number;
    return LNX_OK;
}

static lnx_status locate_external(lnx_onnx_source *source, storage *stored, size_t needed,
                                  lnx_error *error)
{
    size_t offset = 0, length = 0;
    if (stored->offset)
        LNX_TRY(parse_size(stored->offset, &offset, error));
    if (stored->length)
        LNX_TRY(parse_size(stored->length, &length, error));
    if (length == 0)
        length = needed;
    if (!*stored->location)
        return lnx_fail(error, LNX_INVALID_MODEL, "its location is missing");
    const lnx_external_file *entry;
    LNX_TRY(lnx_onnx_source_external(source, stored->location, &entry, error));
    const lnx_bytes file = entry->bytes;
    stored->file = entry->file;
    if (offset > file.size || length > file.size - offset) {
        const lnx_bytes head = {file.data, lnx_min(file.size, LNX_PIECE)};
        LNX_TRY(lnx_onnx_source_load_external(source, entry, 0, head.size, error));
        const lnx_file_kind *kind = lnx_identify(head);
        lnx_error_set(error,
                      "the file is too short: it has %zu bytes, and %zu are needed at offset %zu",
                      file.size, length, offset);
        if (kind && kind->is_stand_in)
            lnx_error_append(error, ": it looks like %s: %s", kind->name, kind->advice);
        return LNX_INVALID_MODEL;
    }
    LNX_TRY(lnx_onnx_source_load_external(source, entry, offset, length, error));
    if (length && lnx_is_lfs_pointer(file)) /* A small tensor would fit in the pointer. */
        return lnx_fail(error, LNX_INVALID_MODEL, "it is %s: %s", lnx_identify(file)->name,
                        lnx_identify(file)->advice);
    stored->raw = (lnx_bytes){length ? file.data + offset : NULL, length};
    return LNX_OK;
}

static lnx_status wrong_count(const lnx_tensor *tensor, size_t needed, size_t stored,
                              const char *unit, lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_MODEL, "%s needs %zu %s, but %zu are stored",
                    LNX_TYPE(tensor), needed, unit, stored);
}

static lnx_status out_of_range(const lnx_tensor *tensor, int64_t value, lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_MODEL, "%" PRId64 " is out of range for %s", value,
                    lnx_dtype_name(tensor->dtype));
}

static lnx_status read_strings(lnx_onnx_source *source, lnx_bytes message, lnx_tensor *tensor,
                               lnx_error *error)
{
    size_t count = lnx_wire_count(message, TENSOR_STRING_DATA);
    if (count != lnx_tensor_count(tensor))
        return wrong_count(tensor, lnx_tensor_count(tensor), count, "strings", error);
    lnx_string *strings = tensor->data = lnx_arena_alloc(&source->arena, count, sizeof *strings);
    if (!strings)
        return lnx_no_memory(error);
    for (lnx_wire wire = {.rest = message}; lnx_wire_find(&wire, TENSOR_STRING_DATA);) {
        /* The text is copied, so that it counts among the decoded bytes. */
        const char *text = lnx_arena_copy(&source->arena, wire.bytes.data, wire.bytes.size);
        if (!text)
            return lnx_no_memory(error);
        *strings++ = (lnx_string){text, wire.bytes.size};
    }
    return LNX_OK;
}

/* Opens the field that holds this type, and sets *width to the bytes that each value fills. */
static lnx_wire_list open_typed_field(lnx_bytes message, lnx_dtype dtype, size_t *width)
{
    *width = lnx_dtype_bytes(dtype, 1);
    switch (dtype) {
    case LNX_FLOAT32:
    case LNX_COMPLEX64:
        *width = sizeof(float);
        return lnx_wire_list_open(message, TENSOR_FLOAT_DATA, LNX_WIRE_FIXED32);
    case LNX_FLOAT64:
    case LNX_COMPLEX128:
        *width = sizeof(double);
        return lnx_wire_list_open(message, TENSOR_DOUBLE_DATA, LNX_WIRE_FIXED64);
    case LNX_INT64:
        return lnx_wire_list_open(message, TENSOR_INT64_DATA, LNX_WIRE_VARINT);
    case LNX_UINT32:
    case LNX_UINT64:
        return lnx_wire_list_open(message, TENSOR_UINT64_DATA, LNX_WIRE_VARINT);
    default:
        return lnx_wire_list_open(message, TENSOR_INT32_DATA, LNX_WIRE_VARINT);
    }
}

/* A value holds a byte of a packed type, except of float6, where it holds one element. */
static lnx_status read_typed(lnx_onnx_source *source, lnx_bytes message, lnx_tensor *tensor,
                             lnx_error *error)
{
    const bool is_float6 = lnx_dtype_bits(tensor->dtype) == 6;
    size_t width, index = 0;
    lnx_wire_list list = open_typed_field(message, tensor->dtype, &width);
    size_t count = lnx_wire_list_count(list);
    size_t needed = is_float6 ? lnx_tensor_count(tensor) : lnx_tensor_bytes(tensor) / width;
    if (count != needed)
        return wrong_count(tensor, needed, count, "values", error);
    tensor->data = lnx_arena_alloc(&source->arena, lnx_tensor_bytes(tensor), 1);
    if (!tensor->data)
        return lnx_no_memory(error);
    for (uint64_t number; lnx_wire_list_next(&list, &number); index++) {
        if (is_float6) {
            if (number >> 6)
                return out_of_range(tensor, (int64_t)number, error);
            lnx_set_bits(tensor, index, number);
            continue;
        }
        int64_t value = list.field == TENSOR_INT32_DATA ? (int32_t)number : (int64_t)number;
        if (tensor->dtype == LNX_BOOL)
            value = value != 0;
        /* Writers differ on whether the bits of a narrow type are signed. */
        if (width < sizeof value && value >> 8 * width != 0 && value >> (8 * width - 1) != -1)
            return out_of_range(tensor, value, error);
        memcpy((char *)tensor->data + index * width, &value, width);
    }
    return lnx_wire_check(&list.message, error);
}

static lnx_status read_contents(lnx_onnx_source *source, lnx_bytes message, storage *stored,
                                lnx_onnx_tensor *out, lnx_error *error)
{
    lnx_tensor *tensor = &out->tensor;
    size_t needed = lnx_tensor_bytes(tensor);
    if (tensor->dtype == LNX_STRING)
        return read_strings(source, message, tensor, error);
    if (stored->is_external) {
        lnx_status status = locate_external(source, stored, needed, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "external data \"%.200s\"", stored->location);
    }
    if (stored->raw.size == 0)
        return read_typed(source, message, tensor, error);
    if (stored->raw.size != needed)
        return wrong_count(tensor, needed, stored->raw.size, "bytes of raw data", error);
    tensor->data = (void *)stored->raw.data;
    /* A message that came in parts has been copied. */
    bool is_in_file = (uintptr_t)tensor->data - (uintptr_t)source->bytes.data < source->bytes.size;
    out->mapped = source->file.access == LNX_MAPPED && (stored->file || is_in_file);
    return LNX_OK;
}

static lnx_status read_fields(lnx_onnx_source *source, lnx_bytes message, bool is_initializer,
                              lnx_onnx_tensor *out, lnx_error *error)
{
    storage stored = {.location = ""};
    int64_t dtype = 0;
    lnx_wire wire = {.rest = message};
    while (lnx_wire_next(&wire)) {
        if (wire.field == TENSOR_NAME)
            LNX_TRY(lnx_onnx_source_name(source, wire.bytes, &out->name, error));
        else if (wire.field == TENSOR_DATA_TYPE)
            dtype = (int64_t)wire.number;
        else if (wire.field == TENSOR_RAW_DATA)
            stored.raw = wire.bytes;
        else if (wire.field == TENSOR_DATA_LOCATION)
            stored.is_external = wire.number != 0;
        else if (wire.field == TENSOR_EXTERNAL_DATA)
            LNX_TRY(read_external_entry(source, wire.bytes, &stored, error));
    }
    LNX_TRY(lnx_wire_check(&wire, error));
    if (!lnx_dtype_valid(dtype))
        return lnx_fail(error, LNX_INVALID_MODEL, "%" PRId64 " is no known element type", dtype);
    out->tensor.dtype = (lnx_dtype)dtype;
    LNX_TRY(read_dims(message, TENSOR_DIMS, &out->tensor, error));
    const lnx_tensor *given =
        is_initializer ? lnx_map_get_name(&source->initializers, out->name) : NULL;
    if (!given)
        return read_contents(source, message, &stored, out, error);
    if (lnx_types_conflict(given, &out->tensor))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "it is %s, so %s cannot stand for it",
                        LNX_TYPE(&out->tensor), LNX_TYPE(given));
    out->tensor = *given;
    return LNX_OK;
}

static lnx_status name_tensor(lnx_status status, const lnx_onnx_tensor *tensor, lnx_error *error)
{
    if (status != LNX_OK && *tensor->name)
        lnx_error_prefix(error, "tensor \"%.200s\"", tensor->name);
    return status;
}

lnx_status lnx_onnx_read_tensor(lnx_onnx_source *source, lnx_bytes message, lnx_onnx_tensor *out,
                                lnx_error *error)
{
    *out = (lnx_onnx_tensor){.name = ""};
    return name_tensor(read_fields(source, message, false, out, error), out, error);
}

lnx_status lnx_onnx_read_initializer(lnx_onnx_source *source, lnx_bytes message,
                                     lnx_onnx_tensor *out, lnx_error *error)
{
    *out = (lnx_onnx_tensor){.name = ""};
    return name_tensor(read_fields(source, message, true, out, error), out, error);
}

/* The indices are either positions in the flattened tensor, or a row of coordinates each. */
static lnx_status scatter(const lnx_tensor *values, const lnx_tensor *indices, lnx_tensor *dense,
                          uint8_t *taken, lnx_error *error)
{
    size_t count = lnx_tensor_count(values);
    size_t width = indices->rank == 2 ? (size_t)dense->rank : 1;
    if (count &&
        (!lnx_dtype_in(indices->dtype, LNX_INTEGERS) || lnx_dim(indices, 0) != (int64_t)count ||
         lnx_tensor_count(indices) != count * width || lnx_tensor_count(dense) == 0))
        return lnx_fail(error, LNX_INVALID_MODEL, "sparse indices %s do not suit %zu values",
                        LNX_TYPE(indices), count);
    for (size_t i = 0; i < count; i++) {
        int64_t position = 0;
        for (size_t axis = 0; axis < width; axis++) {
            int64_t index = lnx_get_int(indices, i * width + axis);
            int64_t size =
                indices->rank == 2 ? dense->dims[axis] : (int64_t)lnx_tensor_count(dense);
            if (index < 0 || index >= size)
                return lnx_fail(error, LNX_INVALID_MODEL,
                                "sparse index %" PRId64 " is out of range", index);
            position = position * size + index;
        }
        if (taken[position / 8] >> position % 8 & 1)
            return lnx_fail(error, LNX_INVALID_MODEL, "sparse index %" PRId64 " is given twice",
                            position);
        taken[position / 8] |= (uint8_t)(1 << position % 8);
        lnx_copy_elements(dense, (size_t)position, values, i, 1);
    }
    return LNX_OK;
}

static lnx_status densify(lnx_onnx_source *source, lnx_bytes message, const lnx_tensor *values,
                          const lnx_tensor *indices, lnx_tensor *dense, lnx_error *error)
{
    dense->dtype = values->dtype;
    LNX_TRY(read_dims(message, SPARSE_DIMS, dense, error));
    source->densified += lnx_tensor_bytes(dense);
    if (source->densified > MAX_DENSIFIED_BYTES)
        return lnx_fail(error, LNX_UNSUPPORTED,
                        "the sparse %s is too large: the limit for a model's sparse tensors, made "
                        "dense, is 2 GB",
                        LNX_TYPE(dense));
    dense->data = lnx_arena_alloc(&source->arena, lnx_tensor_bytes(dense), 1);
    uint8_t *taken = lnx_arena_alloc(&source->arena, lnx_tensor_count(dense) / 8 + 1, 1);
    return dense->data && taken ? scatter(values, indices, dense, taken, error)
                                : lnx_no_memory(error);
}

lnx_status lnx_onnx_read_sparse_tensor(lnx_onnx_source *source, lnx_bytes message,
                                       lnx_onnx_tensor *out, lnx_error *error)
{
    lnx_bytes stored_values, stored_indices;
    LNX_TRY(lnx_onnx_source_message(source, message, SPARSE_VALUES, &stored_values, error));
    LNX_TRY(lnx_onnx_source_message(source, message, SPARSE_INDICES, &stored_indices, error));
    if (!stored_values.data)
        return lnx_fail(error, LNX_INVALID_MODEL, "a sparse tensor has no values");
    lnx_onnx_tensor values, indices = {0};
    LNX_TRY(lnx_onnx_read_tensor(source, stored_values, &values, error));
    *out = (lnx_onnx_tensor){.name = values.name};
    lnx_status status = stored_indices.size
                            ? lnx_onnx_read_tensor(source, stored_indices, &indices, error)
                            : LNX_OK;
    if (status == LNX_OK)
        status = densify(source, message, &values.tensor, &indices.tensor, &out->tensor, error);
    return name_tensor(status, out, error);
}

void lnx_onnx_encode_tensor_type(lnx_wire_sink *sink, const lnx_onnx_tensor *named)
{
    const lnx_tensor *tensor = &named->tensor;
    for (int axis = 0; axis < tensor->rank; axis++)
        lnx_wire_put_int(sink, TENSOR_DIMS, tensor->dims[axis]);
    lnx_wire_put_int(sink, TENSOR_DATA_TYPE, tensor->dtype);
    if (named->name)
        lnx_wire_put_bytes(sink, TENSOR_NAME, named->name, strlen(named->name));
}

void lnx_onnx_encode_tensor(lnx_wire_sink *sink, const void *argument)
{
    const lnx_onnx_tensor *named = argument;
    const lnx_tensor *tensor = &named->tensor;
    lnx_onnx_encode_tensor_type(sink, named);
    if (tensor->dtype != LNX_STRING) {
        lnx_wire_put_bytes(sink, TENSOR_RAW_DATA, tensor->data, lnx_tensor_bytes(tensor));
        return;
    }
    const lnx_string *strings = tensor->data;
    for (size_t i = 0; i < lnx_tensor_count(tensor); i++)
        lnx_wire_put_bytes(sink, TENSOR_STRING_DATA, strings[i].data, strings[i].size);
}
