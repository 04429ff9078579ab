/* Sequences and maps. They hold copies of what they are made of, and give out copies. */
#include <stdlib.h>
#include <string.h>

#include "values.h"

/* ---- Making them ---- */

static OrtStatus *check_items(const OrtValue *const *items, size_t count, ONNXType kind)
{
    if (!count || (kind != ONNX_TYPE_SEQUENCE && (kind != ONNX_TYPE_MAP || count != 2)))
        return ort_fail(ORT_FAIL, "a sequence needs items, and a map its keys and its values");
    for (size_t i = 0; i < count; i++) {
        const lnx_dtype dtype = ort_value_dtype(items[i]);
        if (kind == ONNX_TYPE_SEQUENCE && (!dtype || dtype != ort_value_dtype(items[0])))
            return ort_fail(ORT_FAIL, "the items of a sequence must have one type");
        if (kind == ONNX_TYPE_MAP &&
            (!dtype || dtype >= LNX_SEQUENCE ||
             lnx_tensor_count(items[i]->tensor) != lnx_tensor_count(items[0]->tensor)))
            return ort_fail(ORT_FAIL, "a map needs tensors of as many keys as values");
    }
    const lnx_dtype key = ort_value_dtype(items[0]);
    if (kind == ONNX_TYPE_MAP && key != LNX_STRING && key != LNX_INT64)
        return ort_fail(ORT_FAIL, "the keys of a map must be strings or int64");
    return NULL;
}

/* A map's keys and values become vectors. */
static OrtStatus *fill_container(OrtValue *container, const OrtValue *const *items, size_t count)
{
    const bool is_map = ort_value_dtype(container) == LNX_MAP;
    for (size_t i = 0; i < count; i++) {
        const lnx_tensor *item = items[i]->tensor;
        const int64_t length = (int64_t)lnx_tensor_count(item);
        ORT_TRY(ort_value_create(&ort_default_allocator, lnx_tensor_dtype(item),
                                 is_map ? 1 : lnx_tensor_rank(item),
                                 is_map ? &length : lnx_tensor_dims(item), &container->items[i]));
        ORT_TRY(ort_copy_elements(container->items[i], 0, item, 0, (size_t)length));
        ((const lnx_tensor **)ort_value_data(container))[i] = container->items[i]->tensor;
    }
    return NULL;
}

OrtStatus *CreateValue(const OrtValue *const *items, size_t count, ONNXType kind, OrtValue **out)
{
    ORT_TRY(check_items(items, count, kind));
    ORT_TRY(ort_value_create(&ort_default_allocator, kind == ONNX_TYPE_MAP ? LNX_MAP : LNX_SEQUENCE,
                             1, &(int64_t){(int64_t)count}, out));
    return ort_keep_unless(fill_container(*out, items, count), out);
}

/* ---- Reading them ---- */

typedef struct key {
    lnx_string text;
    int64_t number;
    size_t index;
} key;

static int compare_keys(const void *first, const void *second)
{
    const key *a = first, *b = second;
    const size_t shared = a->text.size < b->text.size ? a->text.size : b->text.size;
    const int order = shared ? memcmp(a->text.data, b->text.data, shared) : 0;
    if (order || a->number != b->number)
        return order ? order : a->number < b->number ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Copies a map's keys or its values, in the order of the keys, as onnxruntime gives them. */
static OrtStatus *copy_sorted(OrtValue *to, const lnx_tensor *from, const lnx_tensor *keys)
{
    const size_t count = lnx_tensor_count(keys);
    key *sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted)
        return ort_no_memory();
    for (size_t i = 0; i < count; i++) {
        if (lnx_tensor_dtype(keys) == LNX_STRING) {
            sorted[i].text = ((const lnx_string *)lnx_tensor_data(keys))[i];
            sorted[i].number = (int64_t)sorted[i].text.size;
        } else if (lnx_tensor_dtype(keys) == LNX_INT64) {
            sorted[i].number = ((const int64_t *)lnx_tensor_data(keys))[i];
        }
        sorted[i].index = i;
    }
    qsort(sorted, count, sizeof *sorted, compare_keys);
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = ort_copy_elements(to, i, from, sorted[i].index, 1);
    free(sorted);
    return status;
}

OrtStatus *GetValueCount(const OrtValue *value, size_t *out)
{
    if (ort_value_dtype(value) < LNX_SEQUENCE)
        return ort_fail(ORT_FAIL, "the value is no sequence or map");
    *out = lnx_tensor_count(value->tensor);
    return NULL;
}

OrtStatus *GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out)
{
    size_t count;
    ORT_TRY(GetValueCount(value, &count));
    if (index < 0 || (size_t)index >= count)
        return ort_fail(ORT_FAIL, "there is no item %d among %zu", index, count);
    const lnx_tensor *const *items = ort_value_data(value), *item = items[index];
    if (ort_value_dtype(value) != LNX_MAP)
        return ort_value_copy(allocator, item, out);
    ORT_TRY(ort_value_create(allocator, lnx_tensor_dtype(item), 1, lnx_tensor_dims(item), out));
    return ort_keep_unless(copy_sorted(*out, item, items[0]), out);
}
