/* Values: tensors, sequences and maps. Bindings and options share them by counting references. */
#pragma once

#include <stdatomic.h>

#include "memory.h"

struct OrtValue {
    atomic_size_t references;
    lnx_tensor *tensor;      /* NULL for an optional that has no item. */
    OrtAllocator *allocator; /* What frees the elements, or NULL if they are not the value's. */
    OrtValue **items;        /* Of a container that was made here: the values that it lists. */
    OrtMemoryInfo memory;
};

/* Makes a value that owns the handle, which may be NULL, and which a failure destroys. */
OrtStatus *ort_value_adopt(lnx_tensor *tensor, OrtValue **out);

/* Makes a value with room for its elements. Strings are empty, and items NULL. */
OrtStatus *ort_value_create(OrtAllocator *allocator, lnx_dtype dtype, size_t rank,
                            const int64_t *dims, OrtValue **out);

/* Copies a tensor or a container, with all that it points to. */
OrtStatus *ort_value_copy(OrtAllocator *allocator, const lnx_tensor *tensor, OrtValue **out);

/* Copies count elements between tensors of one type. A packed type's must start a byte. */
OrtStatus *ort_copy_elements(OrtValue *to, size_t at, const lnx_tensor *from, size_t first,
                             size_t count);

/* Gives a string that length, and new bytes that are yet to be set. */
OrtStatus *ort_resize_string(lnx_string *string, size_t size);

/* Adds a reference, which ReleaseValue drops. */
static inline OrtValue *ort_value_share(const OrtValue *value)
{
    ((OrtValue *)value)->references++;
    return (OrtValue *)value;
}

/* LNX_UNDEFINED for a value that has nothing, or for NULL. */
static inline lnx_dtype ort_value_dtype(const OrtValue *value)
{
    return value && value->tensor ? lnx_tensor_dtype(value->tensor) : LNX_UNDEFINED;
}

static inline void *ort_value_data(const OrtValue *value)
{
    return (void *)lnx_tensor_data(value->tensor);
}

/* Whether it is that of a tensor whose elements point to nothing. */
static inline bool ort_is_plain(lnx_dtype dtype)
{
    return dtype && dtype != LNX_STRING && dtype < LNX_SEQUENCE;
}

/* Passes on a status, and releases the value if that is a failure. */
OrtStatus *ort_keep_unless(OrtStatus *status, OrtValue **value);
