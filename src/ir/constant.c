/* Makes constants. Small ones live in the module's arena, and large ones own data that can be
 * freed. */
#include <math.h>

#include "base/element.h"
#include "ir/builder.h"

enum { SMALL_BYTES = 128 }; /* A round figure, enough for any shape. */

/* The bytes that identify a small constant. Only the start of contents is part of the key. */
typedef struct constant_key {
    int64_t dtype, rank;
    int64_t contents[LNX_MAX_RANK + SMALL_BYTES / sizeof(int64_t)]; /* The dims, then the data. */
} constant_key;

static bool is_small(const lnx_tensor *tensor)
{
    return lnx_tensor_bytes(tensor) <= SMALL_BYTES;
}

static lnx_value *new_constant(lnx_builder *b, const lnx_tensor *tensor)
{
    lnx_value *value = lnx_builder_alloc(b, 1, sizeof *value);
    if (!value)
        return NULL;
    value->type = *tensor;
    if (!is_small(tensor)) {
        value->next_large = b->module->large_constants;
        b->module->large_constants = value;
    }
    return value;
}

static lnx_value *small_constant(lnx_builder *b, const lnx_tensor *tensor)
{
    constant_key key = {.dtype = tensor->dtype, .rank = tensor->rank};
    size_t bytes = lnx_tensor_bytes(tensor), dim_bytes = (size_t)tensor->rank * sizeof(int64_t);
    size_t key_size = offsetof(constant_key, contents) + dim_bytes + bytes;
    memcpy(key.contents, tensor->dims, dim_bytes);
    if (bytes)
        memcpy(key.contents + tensor->rank, tensor->data, bytes);
    lnx_value *value = lnx_map_get(&b->module->small_constants, &key, key_size);
    if (value)
        return value;
    char *kept = lnx_arena_copy(&b->module->arena, &key, key_size);
    value = new_constant(b, tensor);
    if (!kept || !value || !lnx_map_put(&b->module->small_constants, kept, key_size, value))
        return lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
    value->type.data = kept + key_size - bytes;
    return value;
}

lnx_value *lnx_adopted_constant(lnx_builder *b, const lnx_tensor *type, lnx_buffer *data)
{
    lnx_tensor tensor = *type;
    tensor.data = data->data;
    lnx_value *value = is_small(type) ? small_constant(b, &tensor) : new_constant(b, &tensor);
    if (value && !is_small(type)) {
        value->storage = *data;
        *data = (lnx_buffer){0};
    }
    lnx_buffer_free(data);
    return value ? value : &b->placeholder;
}

lnx_value *lnx_constant(lnx_builder *b, const lnx_tensor *tensor)
{
    if (b->status)
        return &b->placeholder;
    if (is_small(tensor) && tensor->dtype != LNX_STRING)
        return small_constant(b, tensor);
    lnx_buffer copy = {0};
    if (!lnx_builder_accept(b, lnx_buffer_reserve(&copy, lnx_tensor_bytes(tensor), b->error)))
        return &b->placeholder;
    if (lnx_tensor_bytes(tensor))
        memcpy(copy.data, tensor->data, lnx_tensor_bytes(tensor));
    lnx_string *strings = (lnx_string *)copy.data;
    for (size_t i = 0; tensor->dtype == LNX_STRING && i < lnx_tensor_count(tensor); i++) {
        strings[i].data = lnx_arena_copy(&b->module->arena, strings[i].data, strings[i].size);
        if (!strings[i].data)
            lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
    }
    return lnx_adopted_constant(b, tensor, &copy);
}

lnx_value *lnx_borrowed_constant(lnx_builder *b, const lnx_tensor *tensor, bool mapped)
{
    if (is_small(tensor) || tensor->dtype == LNX_STRING)
        return lnx_constant(b, tensor);
    lnx_value *value = new_constant(b, tensor);
    if (!value)
        return &b->placeholder;
    value->borrowed = true;
    value->mapped = mapped;
    return value;
}

lnx_value *lnx_constant_view(lnx_builder *b, const lnx_tensor *type, lnx_value *source)
{
    lnx_tensor tensor = *type;
    tensor.data = source->type.data;
    if (is_small(type))
        return small_constant(b, &tensor);
    lnx_value *value = new_constant(b, &tensor);
    if (!value)
        return &b->placeholder;
    value->owner = source->owner ? source->owner : source;
    value->owner->uses++;
    return value;
}

bool lnx_is_within(const lnx_value *value, double limit)
{
    if (!lnx_is_constant(value))
        return false;
    for (size_t i = 0, count = lnx_tensor_count(&value->type); i < count; i++)
        if (!(fabs(lnx_get_real(&value->type, i)) <= limit))
            return false;
    return true;
}
