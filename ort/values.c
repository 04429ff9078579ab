#include "values.h"

#include <stdlib.h>
#include <string.h>

#include "types.h"

/* ---- Making and releasing ---- */

OrtStatus *ort_value_adopt(lnx_tensor *tensor, OrtValue **out)
{
    if (!(*out = calloc(1, sizeof **out))) {
        lnx_tensor_destroy(tensor);
        return ort_no_memory();
    }
    (*out)->references = 1;
    (*out)->tensor = tensor;
    (*out)->memory = ort_session_memory;
    return NULL;
}

void ReleaseValue(OrtValue *value)
{
    if (!value || --value->references)
        return;
    for (size_t i = 0; value->items && i < lnx_tensor_count(value->tensor); i++)
        ReleaseValue(value->items[i]);
    if (ort_value_dtype(value) == LNX_STRING)
        for (size_t i = 0; i < lnx_tensor_count(value->tensor); i++)
            ort_resize_string((lnx_string *)ort_value_data(value) + i, 0);
    if (value->allocator && ort_value_data(value))
        value->allocator->free(value->allocator, ort_value_data(value));
    lnx_tensor_destroy(value->tensor);
    free(value->items);
    free(value);
}

OrtStatus *ort_keep_unless(OrtStatus *status, OrtValue **value)
{
    if (status) {
        ReleaseValue(*value);
        *value = NULL;
    }
    return status;
}

static OrtStatus *wrap(lnx_dtype dtype, size_t rank, const int64_t *dims, const void *data,
                       OrtValue **out)
{
    lnx_tensor *tensor;
    lnx_error error;
    *out = NULL;
    ORT_TRY(ort_check(lnx_tensor_wrap(dtype, rank, dims, data, &tensor, &error), &error));
    return ort_value_adopt(tensor, out);
}

static OrtStatus *measure(lnx_dtype dtype, size_t rank, const int64_t *dims, size_t *bytes)
{
    lnx_tensor *tensor;
    lnx_error error;
    if (lnx_tensor_wrap(dtype, rank, dims, "", &tensor, &error) != LNX_OK)
        return ort_fail(ORT_FAIL, "%s", error.message);
    *bytes = lnx_tensor_bytes(tensor);
    lnx_tensor_destroy(tensor);
    return NULL;
}

OrtStatus *ort_value_create(OrtAllocator *allocator, lnx_dtype dtype, size_t rank,
                            const int64_t *dims, OrtValue **out)
{
    size_t bytes;
    void *data = NULL;
    *out = NULL;
    ORT_TRY(measure(dtype, rank, dims, &bytes));
    if (bytes && !(data = allocator->allocate(allocator, bytes)))
        return ort_no_memory();
    OrtStatus *status = wrap(dtype, rank, dims, data, out);
    if (status) {
        if (data)
            allocator->free(allocator, data);
        return status;
    }
    (*out)->allocator = allocator;
    (*out)->memory = *allocator->describe(allocator);
    const size_t count = data ? lnx_tensor_count((*out)->tensor) : 0;
    for (size_t i = 0; dtype == LNX_STRING && i < count; i++)
        ((lnx_string *)data)[i] = (lnx_string){"", 0};
    if (dtype >= LNX_SEQUENCE && !((*out)->items = calloc(count + 1, sizeof(OrtValue *))))
        return ort_keep_unless(ort_no_memory(), out);
    return NULL;
}

OrtStatus *ort_resize_string(lnx_string *string, size_t size)
{
    const char *data = size ? malloc(size) : "";
    if (!data)
        return ort_no_memory();
    if (string->size)
        free((char *)string->data);
    *string = (lnx_string){data, size};
    return NULL;
}

OrtStatus *ort_copy_elements(OrtValue *to, size_t at, const lnx_tensor *from, size_t first,
                             size_t count)
{
    const lnx_dtype dtype = lnx_tensor_dtype(from);
    const size_t total = lnx_tensor_count(from), bytes = lnx_tensor_bytes(from);
    if (ort_is_plain(dtype) && count) {
        const size_t width = bytes / total;
        memmove((char *)ort_value_data(to) + at * width,
                (const char *)lnx_tensor_data(from) + first * width,
                count == total ? bytes : count * width);
    }
    for (size_t i = 0; dtype == LNX_STRING && i < count; i++) {
        const lnx_string text = ((const lnx_string *)lnx_tensor_data(from))[first + i];
        lnx_string *string = (lnx_string *)ort_value_data(to) + at + i;
        ORT_TRY(ort_resize_string(string, text.size));
        if (text.size)
            memcpy((char *)string->data, text.data, text.size);
    }
    for (size_t i = 0; dtype >= LNX_SEQUENCE && i < count; i++) {
        const lnx_tensor *item = ((const lnx_tensor *const *)lnx_tensor_data(from))[first + i];
        ORT_TRY(ort_value_copy(to->allocator, item, &to->items[at + i]));
        ((const lnx_tensor **)ort_value_data(to))[at + i] = to->items[at + i]->tensor;
    }
    return NULL;
}

OrtStatus *ort_value_copy(OrtAllocator *allocator, const lnx_tensor *tensor, OrtValue **out)
{
    ORT_TRY(ort_value_create(allocator, lnx_tensor_dtype(tensor), lnx_tensor_rank(tensor),
                             lnx_tensor_dims(tensor), out));
    return ort_keep_unless(ort_copy_elements(*out, 0, tensor, 0, lnx_tensor_count(tensor)), out);
}

OrtStatus *CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *dims, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue **out)
{
    return ort_value_create(allocator, ort_dtype(type), rank, dims, out);
}

OrtStatus *CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t bytes,
                                          const int64_t *dims, size_t rank,
                                          ONNXTensorElementDataType type, OrtValue **out)
{
    *out = NULL;
    if (type == LNX_STRING)
        return ort_fail(ORT_INVALID_ARGUMENT, "strings cannot lie in the caller's memory: use "
                                              "CreateTensorAsOrtValue and FillStringTensor");
    ORT_TRY(wrap(ort_dtype(type), rank, dims, data, out));
    (*out)->memory = *memory;
    const size_t needed = lnx_tensor_bytes((*out)->tensor);
    if (bytes >= needed)
        return NULL;
    return ort_keep_unless(ort_fail(ORT_INVALID_ARGUMENT,
                                    "the tensor needs %zu bytes, but its buffer has %zu", needed,
                                    bytes),
                           out);
}

OrtStatus *CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data, size_t bytes,
                                                    const int64_t *dims, size_t rank,
                                                    ONNXTensorElementDataType type, OrtValue **out)
{
    ORT_TRY(CreateTensorWithDataAsOrtValue(deleter->describe(deleter), data, bytes, dims, rank,
                                           type, out));
    (*out)->allocator = deleter;
    return NULL;
}

/* ---- Reading ---- */

OrtStatus *GetValueType(const OrtValue *value, ONNXType *out)
{
    *out = value->tensor ? ort_kind_of(ort_value_dtype(value)) : ONNX_TYPE_UNKNOWN;
    return NULL;
}

OrtStatus *HasValue(const OrtValue *value, int *out)
{
    *out = value->tensor != NULL;
    return NULL;
}

static bool is_tensor(const OrtValue *value)
{
    return ort_value_dtype(value) && ort_value_dtype(value) < LNX_SEQUENCE;
}

static OrtStatus *check_tensor(const OrtValue *value)
{
    return is_tensor(value) ? NULL : ort_fail(ORT_INVALID_ARGUMENT, "the value is no tensor");
}

OrtStatus *IsTensor(const OrtValue *value, int *out)
{
    *out = is_tensor(value);
    return NULL;
}

OrtStatus *IsSparseTensor(const OrtValue *value, int *out)
{
    *out = false;
    return NULL;
}

OrtStatus *GetTypeInfo(const OrtValue *value, OrtTypeInfo **out)
{
    *out = NULL;
    return value->tensor ? ort_describe_tensor(value->tensor, out) : NULL;
}

OrtStatus *GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out)
{
    ORT_TRY(check_tensor(value));
    return GetTypeInfo(value, out);
}

OrtStatus *GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                     ONNXTensorElementDataType *type,
                                                     const int64_t **dims, size_t *rank)
{
    ORT_TRY(check_tensor(value));
    *type = ort_element_type(ort_value_dtype(value));
    *rank = lnx_tensor_rank(value->tensor);
    *dims = *rank ? lnx_tensor_dims(value->tensor) : NULL;
    return NULL;
}

OrtStatus *GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out)
{
    *out = &value->memory;
    return check_tensor(value);
}

OrtStatus *GetTensorData(const OrtValue *value, const void **out)
{
    ORT_TRY(check_tensor(value));
    *out = ort_value_data(value);
    return NULL;
}

OrtStatus *GetTensorMutableData(OrtValue *value, void **out)
{
    return GetTensorData(value, (const void **)out);
}

OrtStatus *GetTensorSizeInBytes(const OrtValue *value, size_t *out)
{
    if (!ort_is_plain(ort_value_dtype(value)))
        return ort_fail(ORT_INVALID_ARGUMENT, "the value is no tensor of numbers");
    *out = lnx_tensor_bytes(value->tensor);
    return NULL;
}

OrtStatus *TensorAt(OrtValue *value, const int64_t *indices, size_t rank, void **out)
{
    size_t bytes = 0, index = 0;
    ORT_TRY(GetTensorSizeInBytes(value, &bytes));
    const int64_t *dims = lnx_tensor_dims(value->tensor);
    if (rank != lnx_tensor_rank(value->tensor))
        return ort_fail(ORT_INVALID_ARGUMENT, "the tensor does not have %zu axes", rank);
    for (size_t axis = 0; axis < rank; axis++) {
        if (indices[axis] < 0 || indices[axis] >= dims[axis])
            return ort_fail(ORT_INVALID_ARGUMENT, "the index of axis %zu is out of range", axis);
        index = index * (size_t)dims[axis] + (size_t)indices[axis];
    }
    const size_t width = bytes / lnx_tensor_count(value->tensor);
    if (!width)
        return ort_fail(ORT_INVALID_ARGUMENT, "an element of a packed type has no address");
    *out = (char *)ort_value_data(value) + index * width;
    return NULL;
}
