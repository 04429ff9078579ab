/* A tensor, or as much as is known of one.
 *
 * While a model is compiled, the rank may be LNX_ANY_RANK, a dimension may be unknown or a symbol,
 * and data is set only for constants. At run time everything is known. */
#pragma once

#include "base/dtype.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "lonnx reads ONNX's little-endian tensors in place"
#endif

enum { LNX_MAX_RANK = 12, LNX_ANY_RANK = -1 };

/* Numbers below LNX_UNKNOWN are symbols: unknown sizes that are equal wherever the same one stands.
 * They lie far from the negative numbers that models use, so that a shape can hold both. */
#define LNX_UNKNOWN (-((int64_t)1 << 62))
#define LNX_SYMBOL_LIMIT ((int64_t)1 << 40)

/* No tensor has more elements, so sizes in bits cannot overflow. */
#define LNX_MAX_ELEMENTS ((int64_t)1 << 48)

struct lnx_tensor {
    lnx_dtype dtype;
    int rank;
    int64_t dims[LNX_MAX_RANK];
    void *data;
};

static inline bool lnx_is_unknown(int64_t number)
{
    return number <= LNX_UNKNOWN && number > LNX_UNKNOWN - LNX_SYMBOL_LIMIT;
}

/* A symbol may stand for a small multiple of another, as the batch times the heads does. The first
 * function gives LNX_UNKNOWN where none can. The second gives that other symbol, or else the size.
 */
int64_t lnx_multiply_symbol(int64_t symbol, int64_t factor);
int64_t lnx_factor_size(int64_t size, int64_t *factor);

/* Whether two sizes are known to be different. */
static inline bool lnx_dims_conflict(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

/* Whether the element types differ, or the ranks or any two sizes are known to. */
static inline bool lnx_types_conflict(const lnx_tensor *a, const lnx_tensor *b)
{
    bool conflict = a->dtype != b->dtype || lnx_dims_conflict(a->rank, b->rank);
    for (int axis = 0; !conflict && axis < a->rank && axis < b->rank; axis++)
        conflict = lnx_dims_conflict(a->dims[axis], b->dims[axis]);
    return conflict;
}

/* LNX_UNKNOWN if the tensor is not known to have that axis. */
static inline int64_t lnx_dim(const lnx_tensor *tensor, int axis)
{
    return axis >= 0 && axis < tensor->rank ? tensor->dims[axis] : LNX_UNKNOWN;
}

/* The product of the dimensions from first up to end, or LNX_UNKNOWN. */
int64_t lnx_dims_product(const lnx_tensor *tensor, int first, int end);

/* Whether the rank and every dimension are numbers. */
bool lnx_shape_known(const lnx_tensor *tensor);

/* Whether the shapes are sure to be equal. */
bool lnx_shapes_equal(const lnx_tensor *a, const lnx_tensor *b);

/* Whether the tensor is sure to have exactly one element. */
bool lnx_is_single(const lnx_tensor *tensor);

/* Whether C may read the data through a typed pointer. Data in a model file is often misaligned. */
static inline bool lnx_is_aligned(const lnx_tensor *tensor)
{
    return (uintptr_t)tensor->data % lnx_min(lnx_max(lnx_dtype_bytes(tensor->dtype, 1), 1), 8) == 0;
}

/* Gives the tensor that rank, which may be LNX_ANY_RANK, with every dimension unknown. */
void lnx_set_unknown_shape(lnx_tensor *tensor, int rank);

/* Refuses known dimensions whose product passes LNX_MAX_ELEMENTS, even if another one is 0. */
lnx_status lnx_tensor_check_size(const lnx_tensor *tensor, lnx_error *error);

/* Sets the shape from a file's or a caller's numbers, and refuses bad ones with that status. */
lnx_status lnx_tensor_set_shape(lnx_tensor *tensor, size_t rank, const int64_t *dims,
                                lnx_status refusal, lnx_error *error);

/* The row-major strides, in elements. */
void lnx_tensor_strides(const lnx_tensor *tensor, int64_t strides[LNX_MAX_RANK]);

/* A type's text, such as "float32[1,?,224]". It is a struct so that a function can return it. */
typedef struct lnx_type_text {
    char text[24 + 21 * LNX_MAX_RANK];
} lnx_type_text;

lnx_type_text lnx_describe(const lnx_tensor *tensor, bool with_symbols);
#define LNX_TYPE(tensor) (lnx_describe(tensor, false).text)
