#include "base/container.h"

/* A sequence keeps in this unused dimension how many items its list has room for. Sequences of
 * different lengths may share the list, and the first to append takes the place that is NULL. */
enum { CAPACITY = 1 };

bool lnx_new_container(lnx_arena *arena, lnx_dtype dtype, size_t count, lnx_tensor *out)
{
    *out = (lnx_tensor){dtype, 1, {(int64_t)count}, lnx_arena_alloc(arena, count, sizeof(void *))};
    return out->data;
}

bool lnx_insert_item(lnx_arena *arena, const lnx_tensor *sequence, size_t position,
                     const lnx_tensor *item, lnx_tensor *out)
{
    size_t count = lnx_tensor_count(sequence);
    const lnx_tensor **items = lnx_items(sequence);
    if (position == count && (size_t)sequence->dims[CAPACITY] > count && !items[count]) {
        *out = *sequence;
    } else {
        if (!lnx_new_container(arena, LNX_SEQUENCE, position == count ? 2 * count + 4 : count + 1,
                               out))
            return false;
        out->dims[CAPACITY] = out->dims[0];
        for (size_t i = 0; i < count; i++)
            lnx_items(out)[i + (i >= position)] = items[i];
    }
    out->dims[0] = (int64_t)count + 1;
    lnx_items(out)[position] = item;
    return true;
}

bool lnx_copy_string_bytes(lnx_arena *arena, lnx_string *strings, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += strings[i].size;
    char *at = lnx_arena_alloc(arena, total, 1);
    for (size_t i = 0; at && i < count; at += strings[i++].size)
        strings[i].data = strings[i].size ? memcpy(at, strings[i].data, strings[i].size) : "";
    return at;
}

/* Maps in a row mostly have the same keys, which are then copied once. */
typedef struct copier {
    lnx_arena *arena;
    const lnx_tensor *keys, *copied_keys;
} copier;

static bool copy(copier *c, lnx_tensor *tensor)
{
    size_t count = lnx_tensor_count(tensor);
    if (!lnx_is_container(tensor->dtype)) {
        tensor->data = lnx_arena_copy(c->arena, tensor->data, lnx_tensor_bytes(tensor));
        return tensor->data && (tensor->dtype != LNX_STRING ||
                                lnx_copy_string_bytes(c->arena, tensor->data, count));
    }
    const lnx_tensor **items = lnx_items(tensor);
    if (!lnx_new_container(c->arena, tensor->dtype, count, tensor))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (items[i] == c->keys) {
            lnx_items(tensor)[i] = c->copied_keys;
            continue;
        }
        lnx_tensor *item = lnx_arena_copy(c->arena, items[i], sizeof *item);
        if (!item || !copy(c, item))
            return false;
        lnx_items(tensor)[i] = item;
        if (tensor->dtype == LNX_MAP && i == 0)
            *c = (copier){c->arena, items[i], item};
    }
    return true;
}

bool lnx_copy_deeply(lnx_arena *arena, lnx_tensor *tensor)
{
    return copy(&(copier){.arena = arena}, tensor);
}
