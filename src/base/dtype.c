#include "base/dtype.h"

static const struct {
    const char *name;
    uint8_t bits, family;
} dtypes[] = {
    [LNX_UNDEFINED] = {"undefined", 0, 0},
    [LNX_FLOAT32] = {"float32", 32, LNX_FLOATS},
    [LNX_UINT8] = {"uint8", 8, LNX_UNSIGNED},
    [LNX_INT8] = {"int8", 8, LNX_SIGNED},
    [LNX_UINT16] = {"uint16", 16, LNX_UNSIGNED},
    [LNX_INT16] = {"int16", 16, LNX_SIGNED},
    [LNX_INT32] = {"int32", 32, LNX_SIGNED},
    [LNX_INT64] = {"int64", 64, LNX_SIGNED},
    [LNX_STRING] = {"string", 8 * sizeof(lnx_string), LNX_OPAQUE},
    [LNX_BOOL] = {"bool", 8, LNX_BOOLS},
    [LNX_FLOAT16] = {"float16", 16, LNX_FLOATS},
    [LNX_FLOAT64] = {"float64", 64, LNX_FLOATS},
    [LNX_UINT32] = {"uint32", 32, LNX_UNSIGNED},
    [LNX_UINT64] = {"uint64", 64, LNX_UNSIGNED},
    [LNX_COMPLEX64] = {"complex64", 64, LNX_OPAQUE},
    [LNX_COMPLEX128] = {"complex128", 128, LNX_OPAQUE},
    [LNX_BFLOAT16] = {"bfloat16", 16, LNX_FLOATS},
    [LNX_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, LNX_FLOATS},
    [LNX_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8, LNX_FLOATS},
    [LNX_FLOAT8_E5M2] = {"float8_e5m2", 8, LNX_FLOATS},
    [LNX_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8, LNX_FLOATS},
    [LNX_UINT4] = {"uint4", 4, LNX_UNSIGNED},
    [LNX_INT4] = {"int4", 4, LNX_SIGNED},
    [LNX_FLOAT4_E2M1] = {"float4_e2m1fn", 4, LNX_FLOATS},
    [LNX_FLOAT8_E8M0] = {"float8_e8m0fnu", 8, LNX_FLOATS},
    [LNX_UINT2] = {"uint2", 2, LNX_UNSIGNED},
    [LNX_INT2] = {"int2", 2, LNX_SIGNED},
    [LNX_FLOAT6_E2M3] = {"float6_e2m3fn", 6, LNX_FLOATS},
    [LNX_FLOAT6_E3M2] = {"float6_e3m2fn", 6, LNX_FLOATS},
    [LNX_SEQUENCE] = {"sequence", 8 * sizeof(void *), 0},
    [LNX_OPTIONAL] = {"optional", 8 * sizeof(void *), 0},
    [LNX_MAP] = {"map", 8 * sizeof(void *), 0},
};

static bool is_listed(int64_t number)
{
    return number > LNX_UNDEFINED && number < (int64_t)LNX_COUNT_OF(dtypes) && dtypes[number].name;
}

bool lnx_dtype_valid(int64_t number)
{
    return is_listed(number) && dtypes[number].family;
}

const char *lnx_dtype_name(lnx_dtype dtype)
{
    return dtypes[is_listed(dtype) ? dtype : LNX_UNDEFINED].name;
}

size_t lnx_dtype_bits(lnx_dtype dtype)
{
    return is_listed(dtype) ? dtypes[dtype].bits : 0;
}

bool lnx_dtype_in(lnx_dtype dtype, unsigned families)
{
    return lnx_dtype_valid(dtype) && (dtypes[dtype].family & families);
}

size_t lnx_dtype_bytes(lnx_dtype dtype, size_t count)
{
    return (count * lnx_dtype_bits(dtype) + 7) / 8;
}

int64_t lnx_dtype_lowest(lnx_dtype dtype)
{
    return lnx_dtype_in(dtype, LNX_SIGNED) ? -lnx_dtype_highest(dtype) - 1 : 0;
}

int64_t lnx_dtype_highest(lnx_dtype dtype)
{
    size_t value_bits = lnx_dtype_bits(dtype) - lnx_dtype_in(dtype, LNX_SIGNED);
    return value_bits >= 63 ? INT64_MAX : ((int64_t)1 << value_bits) - 1;
}
