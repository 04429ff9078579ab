/* What each element type is. */
#pragma once

#include "base/common.h"

/* Each family of types is a bit, so that an operator can state the set that it accepts. */
typedef enum lnx_family {
    LNX_FLOATS = 1,
    LNX_SIGNED = 2,
    LNX_UNSIGNED = 4,
    LNX_BOOLS = 8,
    LNX_OPAQUE = 16, /* Strings and complex numbers, which are only moved. */
    LNX_INTEGERS = LNX_SIGNED | LNX_UNSIGNED,
    LNX_NUMBERS = LNX_FLOATS | LNX_INTEGERS,
    LNX_SCALARS = LNX_NUMBERS | LNX_BOOLS
} lnx_family;

/* Whether the number is an element type of ONNX, which containers are not. */
bool lnx_dtype_valid(int64_t number);

/* The width of an element, or 0 for a number that is no element type. */
size_t lnx_dtype_bits(lnx_dtype dtype);

bool lnx_dtype_in(lnx_dtype dtype, unsigned families);

/* The bytes that this many elements take. The count must have passed lnx_tensor_check_size. */
size_t lnx_dtype_bytes(lnx_dtype dtype, size_t count);

/* The range of an integer type. For uint64 the highest is given as INT64_MAX. */
int64_t lnx_dtype_lowest(lnx_dtype dtype);
int64_t lnx_dtype_highest(lnx_dtype dtype);

static inline bool lnx_dtype_is_byte(lnx_dtype dtype)
{
    return dtype == LNX_UINT8 || dtype == LNX_INT8;
}
