/* The elements of a tensor of strings. Each that is not empty has its own memory from malloc. */
#include <string.h>

#include "values.h"

static OrtStatus *check_strings(const OrtValue *value)
{
    if (ort_value_dtype(value) != LNX_STRING)
        return ort_fail(ORT_INVALID_ARGUMENT, "the value is no tensor of strings");
    return NULL;
}

static OrtStatus *check_index(const OrtValue *value, size_t index)
{
    ORT_TRY(check_strings(value));
    const size_t count = lnx_tensor_count(value->tensor);
    return index < count
               ? NULL
               : ort_fail(ORT_INVALID_ARGUMENT, "there is no string %zu among %zu", index, count);
}

static OrtStatus *check_count(const OrtValue *value, size_t given, OrtErrorCode code)
{
    ORT_TRY(check_strings(value));
    const size_t count = lnx_tensor_count(value->tensor);
    return given == count ? NULL
                          : ort_fail(code, "the tensor has %zu strings, not %zu", count, given);
}

static lnx_string *string_at(const OrtValue *value, size_t index)
{
    return (lnx_string *)ort_value_data(value) + index;
}

OrtStatus *GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t size,
                                               char **out)
{
    ORT_TRY(check_index(value, index));
    ORT_TRY(ort_resize_string(string_at(value, index), size));
    *out = (char *)string_at(value, index)->data;
    return NULL;
}

OrtStatus *FillStringTensorElement(OrtValue *value, const char *text, size_t index)
{
    ORT_TRY(check_index(value, index));
    lnx_string *string = string_at(value, index);
    ORT_TRY(ort_resize_string(string, strlen(text)));
    memcpy((char *)string->data, text, string->size);
    return NULL;
}

OrtStatus *FillStringTensor(OrtValue *value, const char *const *texts, size_t count)
{
    ORT_TRY(check_count(value, count, ORT_INVALID_ARGUMENT));
    for (size_t i = 0; i < count; i++)
        ORT_TRY(FillStringTensorElement(value, texts[i], i));
    return NULL;
}

OrtStatus *GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out)
{
    ORT_TRY(check_index(value, index));
    *out = string_at(value, index)->size;
    return NULL;
}

OrtStatus *GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *buffer)
{
    ORT_TRY(check_index(value, index));
    const lnx_string *string = string_at(value, index);
    if (room < string->size)
        return ort_fail(ORT_FAIL, "the buffer is too small for string %zu", index);
    if (string->size)
        memcpy(buffer, string->data, string->size);
    return NULL;
}

OrtStatus *GetStringTensorDataLength(const OrtValue *value, size_t *out)
{
    ORT_TRY(check_strings(value));
    *out = 0;
    for (size_t i = 0, count = lnx_tensor_count(value->tensor); i < count; i++)
        *out += string_at(value, i)->size;
    return NULL;
}

OrtStatus *GetStringTensorContent(const OrtValue *value, void *buffer, size_t room, size_t *offsets,
                                  size_t count)
{
    ORT_TRY(check_count(value, count, ORT_FAIL));
    for (size_t i = 0, at = 0; i < count; at += string_at(value, i++)->size) {
        offsets[i] = at;
        if (string_at(value, i)->size)
            ORT_TRY(GetStringTensorElement(value, room - at, i, (char *)buffer + at));
    }
    return NULL;
}
