#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"

/* A symbol's low 32 bits are its number, and the bits above them its factor less 1. */
#define FACTOR_STEP ((int64_t)1 << 32)
#define MAX_FACTOR (LNX_SYMBOL_LIMIT / FACTOR_STEP)

int64_t lnx_factor_size(int64_t size, int64_t *factor)
{
    *factor = lnx_is_unknown(size) ? (LNX_UNKNOWN - size) / FACTOR_STEP + 1 : 1;
    return size + (*factor - 1) * FACTOR_STEP;
}

int64_t lnx_multiply_symbol(int64_t symbol, int64_t factor)
{
    int64_t own;
    const int64_t base = lnx_factor_size(symbol, &own);
    const bool fits =
        lnx_is_unknown(base) && base != LNX_UNKNOWN && factor > 0 && factor <= MAX_FACTOR / own;
    return fits ? base - (own * factor - 1) * FACTOR_STEP : LNX_UNKNOWN;
}

int64_t lnx_dims_product(const lnx_tensor *tensor, int first, int end)
{
    if (end - first == 1)
        return tensor->dims[first];
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) {
        if (tensor->dims[axis] < 0)
            return LNX_UNKNOWN;
        product *= tensor->dims[axis];
    }
    return product;
}

size_t lnx_tensor_count(const lnx_tensor *tensor)
{
    return (size_t)lnx_dims_product(tensor, 0, tensor->rank);
}

size_t lnx_tensor_bytes(const lnx_tensor *tensor)
{
    return lnx_dtype_bytes(tensor->dtype, lnx_tensor_count(tensor));
}

bool lnx_shape_known(const lnx_tensor *tensor)
{
    return tensor->rank >= 0 && lnx_dims_product(tensor, 0, tensor->rank) >= 0;
}

bool lnx_shapes_equal(const lnx_tensor *a, const lnx_tensor *b)
{
    if (a->rank < 0 || a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis] || a->dims[axis] == LNX_UNKNOWN)
            return false;
    return true;
}

bool lnx_is_single(const lnx_tensor *tensor)
{
    return tensor->rank >= 0 && lnx_dims_product(tensor, 0, tensor->rank) == 1;
}

void lnx_set_unknown_shape(lnx_tensor *tensor, int rank)
{
    tensor->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        tensor->dims[axis] = LNX_UNKNOWN;
}

lnx_status lnx_tensor_check_size(const lnx_tensor *tensor, lnx_error *error)
{
    size_t product = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->dims[axis] > 0)
            product = lnx_times(product, (size_t)tensor->dims[axis]);
    if (product > LNX_MAX_ELEMENTS)
        return lnx_fail(error, LNX_OUT_OF_MEMORY, "%s is too large", LNX_TYPE(tensor));
    return LNX_OK;
}

lnx_status lnx_tensor_set_shape(lnx_tensor *tensor, size_t rank, const int64_t *dims,
                                lnx_status refusal, lnx_error *error)
{
    if (rank > LNX_MAX_RANK)
        return lnx_fail(error, LNX_UNSUPPORTED, "rank %zu is above the limit of %d", rank,
                        LNX_MAX_RANK);
    tensor->rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return lnx_fail(error, refusal, "dimension %zu is negative: %" PRId64, axis,
                            dims[axis]);
        tensor->dims[axis] = dims[axis];
    }
    return lnx_tensor_check_size(tensor, error);
}

void lnx_tensor_strides(const lnx_tensor *tensor, int64_t strides[LNX_MAX_RANK])
{
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= tensor->dims[axis];
    }
}

lnx_type_text lnx_describe(const lnx_tensor *tensor, bool with_symbols)
{
    lnx_type_text type;
    char *at = type.text, *end = type.text + sizeof type.text;
    at += snprintf(at, (size_t)(end - at), "%s[%s", lnx_dtype_name(tensor->dtype),
                   tensor->rank < 0 ? "..." : "");
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t factor, dim = lnx_factor_size(tensor->dims[axis], &factor);
        const char *comma = axis ? "," : "";
        if (!lnx_is_unknown(dim))
            at += snprintf(at, (size_t)(end - at), "%s%" PRId64, comma, dim);
        else if (with_symbols && factor > 1)
            at += snprintf(at, (size_t)(end - at), "%s%" PRId64 "s%" PRId64, comma, factor,
                           LNX_UNKNOWN - dim);
        else if (with_symbols && dim != LNX_UNKNOWN)
            at += snprintf(at, (size_t)(end - at), "%ss%" PRId64, comma, LNX_UNKNOWN - dim);
        else
            at += snprintf(at, (size_t)(end - at), "%s?", comma);
    }
    snprintf(at, (size_t)(end - at), "]");
    return type;
}
