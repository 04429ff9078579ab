#include "formats/npy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/iterator.h"
#include "base/utf8.h"

static const char magic[] = "\x93NUMPY";
/* NumPy pads a header to 64 bytes. MAX_HEADER is ample for one that has a plain element type. */
enum { MAGIC_SIZE = sizeof magic - 1, MAX_HEADER = 1024, HEADER_ALIGNMENT = 64 };

static const char *const codes[] = {
    [LNX_FLOAT16] = "f2",   [LNX_FLOAT32] = "f4",     [LNX_FLOAT64] = "f8", [LNX_BOOL] = "b1",
    [LNX_INT8] = "i1",      [LNX_INT16] = "i2",       [LNX_INT32] = "i4",   [LNX_INT64] = "i8",
    [LNX_UINT8] = "u1",     [LNX_UINT16] = "u2",      [LNX_UINT32] = "u4",  [LNX_UINT64] = "u8",
    [LNX_COMPLEX64] = "c8", [LNX_COMPLEX128] = "c16",
};

bool lnx_npy_detect(lnx_bytes file)
{
    return file.size >= MAGIC_SIZE && memcmp(file.data, magic, MAGIC_SIZE) == 0;
}

static lnx_status bad_header(lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_INPUT, "the .npy header is damaged or truncated");
}

/* Copies the header's text, without its padding, and leaves the data in *file. */
static lnx_status take_header(lnx_bytes *file, char header[MAX_HEADER], lnx_error *error)
{
    size_t length_at = MAGIC_SIZE + 2;
    if (file->size < length_at + sizeof(uint32_t))
        return bad_header(error);
    int version = file->data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return lnx_fail(error, LNX_UNSUPPORTED, "the .npy format has no known version %d", version);
    size_t text_at = length_at + (version == 1 ? 2 : 4), length = 0;
    memcpy(&length, file->data + length_at, text_at - length_at);
    if (length > file->size - text_at)
        return bad_header(error);
    size_t kept = lnx_min(length, MAX_HEADER - 1);
    memcpy(header, file->data + text_at, kept);
    header[kept] = '\0';
    *file = (lnx_bytes){file->data + text_at + length, file->size - text_at - length};
    return LNX_OK;
}

/* Finds a key's value in the header, which is a Python dict. Returns "" if it is missing. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + strspn(at, ": '\"") : "";
}

/* How the elements are stored. */
typedef struct layout {
    bool is_big_endian, is_fortran_order;
    size_t characters, character_size; /* Every string is padded with zeros to this length. */
} layout;

static lnx_status parse_dtype(const char *descr, lnx_dtype *dtype, layout *stored, lnx_error *error)
{
    stored->is_big_endian = *descr == '>';
    const char *code = descr + strspn(descr, "<>|=");
    size_t length = strcspn(code, "'\"");
    for (size_t i = 0; i < LNX_COUNT_OF(codes); i++) {
        if (codes[i] && strlen(codes[i]) == length && strncmp(codes[i], code, length) == 0) {
            *dtype = (lnx_dtype)i;
            return LNX_OK;
        }
    }
    if (!length)
        return bad_header(error);
    if (*code == '[')
        return lnx_fail(error, LNX_UNSUPPORTED, "it is a structured array: save one of its fields");
    if (*code == 'O')
        return lnx_fail(
            error, LNX_UNSUPPORTED,
            "it is an array of Python objects: convert it with astype, such as astype(str)");
    *dtype = LNX_STRING;
    stored->characters = strtoull(code + 1, NULL, 10);
    stored->character_size = *code == 'U' ? 4 : 1;
    if (strchr("US", *code) && stored->characters)
        return LNX_OK;
    return lnx_fail(error, LNX_UNSUPPORTED,
                    "the NumPy type \"%.*s\" is no plain number or string: convert the array, or "
                    "store it as .pb",
                    (int)length, code);
}

static lnx_status parse_shape(const char *at, lnx_tensor *tensor, lnx_error *error)
{
    int64_t dims[LNX_MAX_RANK];
    size_t rank = 0;
    if (*at++ != '(')
        return bad_header(error);
    for (; *(at += strspn(at, ", L")) != ')'; rank++) {
        char *end;
        dims[lnx_min(rank, LNX_MAX_RANK - 1)] = strtoll(at, &end, 10);
        if (end == at)
            return bad_header(error);
        at = end;
    }
    return lnx_tensor_set_shape(tensor, rank, dims, LNX_INVALID_INPUT, error);
}

static void copy_data(lnx_tensor *tensor, const void *data, bool fortran_order)
{
    lnx_tensor stored = *tensor;
    stored.data = (void *)data;
    int64_t strides[LNX_MAX_RANK];
    lnx_tensor_strides(tensor, strides);
    for (int axis = 0; fortran_order && axis < tensor->rank; axis++)
        strides[axis] = lnx_dims_product(tensor, 0, axis);
    lnx_iterator iter;
    lnx_iter_init(&iter, tensor);
    lnx_iter_add(&iter, 0, strides);
    lnx_iter_start(&iter);
    lnx_iter_copy(&iter, tensor, &stored, NULL);
}

static void swap_bytes(const lnx_tensor *tensor)
{
    bool is_complex = tensor->dtype == LNX_COMPLEX64 || tensor->dtype == LNX_COMPLEX128;
    size_t width = lnx_dtype_bytes(tensor->dtype, 1) / (is_complex ? 2 : 1);
    uint8_t *end = (uint8_t *)tensor->data + lnx_tensor_bytes(tensor);
    for (uint8_t *number = tensor->data; number < end; number += width) {
        for (uint8_t *low = number, *high = number + width - 1; low < high; low++, high--) {
            uint8_t byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* Writes one string at text as UTF-8, which never takes more bytes than the file does. */
static lnx_string decode_string(const uint8_t *data, const layout *stored, char *text)
{
    char *at = text, *end = text;
    for (size_t i = 0; i < stored->characters; i++) {
        uint32_t character = 0;
        memcpy(&character, data + i * stored->character_size, stored->character_size);
        if (stored->character_size == 1) {
            *at++ = (char)character;
        } else {
            character = stored->is_big_endian ? __builtin_bswap32(character) : character;
            at = lnx_put_character(at, character > LNX_LAST_CHARACTER ? 0xFFFD : character);
        }
        end = character ? at : end;
    }
    return (lnx_string){text, (size_t)(end - text)};
}

/* The storage holds the strings in their order, then in the file's, and then their text. */
static lnx_status read_strings(const uint8_t *data, const layout *stored, lnx_tensor *out,
                               lnx_buffer *storage, lnx_error *error)
{
    size_t count = lnx_tensor_count(out), width = stored->characters * stored->character_size;
    LNX_TRY(lnx_buffer_reserve(storage, 2 * lnx_tensor_bytes(out) + count * width, error));
    out->data = storage->data;
    lnx_string *strings = (lnx_string *)storage->data + count;
    for (size_t i = 0; i < count; i++)
        strings[i] = decode_string(data + i * width, stored, (char *)(strings + count) + i * width);
    copy_data(out, strings, stored->is_fortran_order);
    return LNX_OK;
}

lnx_status lnx_npy_read(lnx_bytes file, lnx_tensor *out, lnx_buffer *storage, lnx_error *error)
{
    char header[MAX_HEADER];
    LNX_TRY(take_header(&file, header, error));
    char order = *value_of(header, "fortran_order");
    layout stored = {.is_fortran_order = order == 'T'};
    LNX_TRY(parse_dtype(value_of(header, "descr"), &out->dtype, &stored, error));
    LNX_TRY(parse_shape(value_of(header, "shape"), out, error));
    if (order != 'T' && order != 'F')
        return bad_header(error);
    size_t bytes =
        out->dtype == LNX_STRING
            ? lnx_times(lnx_tensor_count(out), lnx_times(stored.characters, stored.character_size))
            : lnx_tensor_bytes(out);
    if (file.size < bytes)
        return lnx_fail(error, LNX_INVALID_INPUT,
                        "the file is truncated: %s needs %zu bytes, but %zu are stored",
                        LNX_TYPE(out), bytes, file.size);
    if (out->dtype == LNX_STRING)
        return read_strings(file.data, &stored, out, storage, error);
    LNX_TRY(lnx_buffer_reserve(storage, bytes, error));
    out->data = storage->data;
    copy_data(out, file.data, stored.is_fortran_order);
    if (stored.is_big_endian)
        swap_bytes(out);
    return LNX_OK;
}

lnx_status lnx_npy_write(FILE *stream, const void *argument, lnx_error *error)
{
    const lnx_tensor *tensor = argument;
    if (tensor->dtype >= LNX_COUNT_OF(codes) || !codes[tensor->dtype])
        return lnx_fail(error, LNX_UNSUPPORTED, ".npy cannot hold %s: use the pb format",
                        lnx_dtype_name(tensor->dtype));
    char header[MAX_HEADER];
    int length =
        snprintf(header, sizeof header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                 codes[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        length += snprintf(header + length, sizeof header - (size_t)length, "%" PRId64 ",",
                           tensor->dims[axis]);
    size_t prefix = MAGIC_SIZE + 4;
    int padded = (int)(lnx_round_up(prefix + (size_t)length + 3, HEADER_ALIGNMENT) - prefix);
    fprintf(stream, "%s%c%c%c%c%s%-*s\n", magic, 1, 0, padded & 0xFF, padded >> 8, header,
            padded - length - 1, ")}");
    if (lnx_tensor_bytes(tensor))
        fwrite(tensor->data, 1, lnx_tensor_bytes(tensor), stream);
    return LNX_OK;
}
