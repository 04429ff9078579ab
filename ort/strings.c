/* The elements of a tensor of strings. Each that is not empty has its own memory from malloc. */
#include <string.h>

#include "values.h"

static OrtStatus *list_strings(const OrtValue *value, lnx_string **strings, size_t *count)
{
    if (ort_value_dtype(value) != LNX_STRING)
        return ort_fail(ORT_INVALID_ARGUMENT, "the value is no tensor of strings");
    *strings = ort_value_data(value);
    *count = lnx_tensor_count(value->tensor);
    return NULL;
}

static OrtStatus *find_string(const OrtValue *value, size_t index, lnx_string **out)
{
    size_t count = 0;
    ORT_TRY(list_strings(value, out, &count));
    if (index >= count)
        return ort_fail(ORT_INVALID_ARGUMENT, "there is no string %zu among %zu", index, count);
    *out += index;
    return NULL;
}

OrtStatus *GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t size,
                                               char **out)
{
    lnx_string *string;
    ORT_TRY(find_string(value, index, &string));
    ORT_TRY(ort_resize_string(string, size));
    *out = (char *)string->data;
    return NULL;
}

OrtStatus *FillStringTensorElement(OrtValue *value, const char *text, size_t index)
{
    char *buffer;
    ORT_TRY(GetResizedStringTensorElementBuffer(value, index, strlen(text), &buffer));
    memcpy(buffer, text, strlen(text));
    return NULL;
}

OrtStatus *FillStringTensor(OrtValue *value, const char *const *texts, size_t given)
{
    lnx_string *strings;
    size_t count;
    ORT_TRY(list_strings(value, &strings, &count));
    if (given != count)
        return ort_fail(ORT_INVALID_ARGUMENT, "the tensor has %zu strings, not %zu", count, given);
    for (size_t i = 0; i < count; i++)
        ORT_TRY(FillStringTensorElement(value, texts[i], i));
    return NULL;
}

OrtStatus *GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out)
{
    lnx_string *string;
    ORT_TRY(find_string(value, index, &string));
    *out = string->size;
    return NULL;
}

OrtStatus *GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *buffer)
{
    lnx_string *string;
    ORT_TRY(find_string(value, index, &string));
    if (room < string->size)
        return ort_fail(ORT_FAIL, "the buffer is too small for string %zu", index);
    if (string->size)
        memcpy(buffer, string->data, string->size);
    return NULL;
}

OrtStatus *GetStringTensorDataLength(const OrtValue *value, size_t *out)
{
    lnx_string *strings;
    size_t count;
    ORT_TRY(list_strings(value, &strings, &count));
    *out = 0;
    for (size_t i = 0; i < count; i++)
        *out += strings[i].size;
    return NULL;
}

OrtStatus *GetStringTensorContent(const OrtValue *value, void *buffer, size_t room, size_t *offsets,
                                  size_t given)
{
    lnx_string *strings;
    size_t count;
    ORT_TRY(list_strings(value, &strings, &count));
    if (given != count)
        return ort_fail(ORT_FAIL, "the tensor has %zu strings, not %zu", count, given);
    for (size_t i = 0, at = 0; i < count; at += strings[i++].size) {
        offsets[i] = at;
        if (strings[i].size)
            ORT_TRY(GetStringTensorElement(value, room - at, i, (char *)buffer + at));
    }
    return NULL;
}
