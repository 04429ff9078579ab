/* Sequences, optionals and maps are vectors whose elements point to other tensors, their items.
 * Like the bytes of strings, items never change, so containers share them. */
#pragma once

#include "base/arena.h"
#include "base/tensor.h"

enum { LNX_MAX_CONTAINER_DEPTH = 8 };

static inline bool lnx_is_container(lnx_dtype dtype)
{
    return dtype == LNX_SEQUENCE || dtype == LNX_OPTIONAL || dtype == LNX_MAP;
}

/* Whether elements of the type point to more memory. */
static inline bool lnx_is_indirect(lnx_dtype dtype)
{
    return dtype == LNX_STRING || lnx_is_container(dtype);
}

static inline const lnx_tensor **lnx_items(const lnx_tensor *container)
{
    return container->data;
}

/* Every function below allocates in the arena, and returns false when memory runs out. */

/* Makes a container whose items are yet to be set. */
bool lnx_new_container(lnx_arena *arena, lnx_dtype dtype, size_t count, lnx_tensor *out);

/* Makes a sequence with one more item. Appending takes amortized constant time. */
bool lnx_insert_item(lnx_arena *arena, const lnx_tensor *sequence, size_t position,
                     const lnx_tensor *item, lnx_tensor *out);

/* Replaces the tensor's data, and all that it points to, by a copy in the arena. */
bool lnx_copy_deeply(lnx_arena *arena, lnx_tensor *tensor);

/* Replaces the bytes that the strings point to by a copy. */
bool lnx_copy_string_bytes(lnx_arena *arena, lnx_string *strings, size_t count);
