#include "base/element.h"

#include <math.h>

#include "base/minifloat.h"

uint64_t lnx_get_bits(const lnx_tensor *tensor, size_t index)
{
    size_t width = lnx_dtype_bits(tensor->dtype), shift = index * width % 8;
    const uint8_t *bytes = (const uint8_t *)tensor->data + index * width / 8;
    if (width <= 8) {
        unsigned pair = shift + width > 8 ? bytes[0] | bytes[1] << 8 : bytes[0];
        return pair >> shift & ((1U << width) - 1);
    }
    uint64_t bits = 0;
    memcpy(&bits, bytes, width / 8);
    return bits;
}

void lnx_set_bits(const lnx_tensor *tensor, size_t index, uint64_t bits)
{
    size_t width = lnx_dtype_bits(tensor->dtype), shift = index * width % 8;
    uint8_t *bytes = (uint8_t *)tensor->data + index * width / 8;
    if (width >= 8) {
        memcpy(bytes, &bits, width / 8);
        return;
    }
    unsigned mask = ((1U << width) - 1) << shift, placed = bits << shift & mask;
    /* The last element also clears the padding after it. */
    unsigned kept = index + 1 == lnx_tensor_count(tensor) ? (1U << shift) - 1 : ~mask;
    bytes[0] = (uint8_t)((bytes[0] & kept) | placed);
    if (shift + width > 8)
        bytes[1] = (uint8_t)((bytes[1] & kept >> 8) | placed >> 8);
}

/* Truncates toward zero, and saturates where C leaves the result undefined. NaN gives 0. */
static int64_t truncate_real(double value, bool is_uint64)
{
    if (is_uint64 && value >= 0x1p63)
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value);
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value < -0x1p63 ? INT64_MIN : (int64_t)value;
}

double lnx_get_real(const lnx_tensor *tensor, size_t index)
{
    const char *bytes = tensor->data;
    if (tensor->dtype == LNX_FLOAT32) {
        float value;
        memcpy(&value, bytes + index * sizeof value, sizeof value);
        return value;
    }
    if (tensor->dtype == LNX_FLOAT64) {
        double value;
        memcpy(&value, bytes + index * sizeof value, sizeof value);
        return value;
    }
    if (lnx_dtype_in(tensor->dtype, LNX_FLOATS))
        return lnx_minifloat_decode(tensor->dtype, (uint32_t)lnx_get_bits(tensor, index));
    if (tensor->dtype == LNX_UINT64)
        return (double)lnx_get_bits(tensor, index);
    return (double)lnx_get_int(tensor, index);
}

int64_t lnx_get_int(const lnx_tensor *tensor, size_t index)
{
    if (lnx_dtype_in(tensor->dtype, LNX_FLOATS))
        return truncate_real(lnx_get_real(tensor, index), false);
    uint64_t bits = lnx_get_bits(tensor, index);
    if (tensor->dtype == LNX_BOOL)
        return bits != 0;
    if (!lnx_dtype_in(tensor->dtype, LNX_SIGNED))
        return (int64_t)bits;
    uint64_t sign = (uint64_t)lnx_dtype_highest(tensor->dtype) + 1;
    return (int64_t)((bits ^ sign) - sign);
}

void lnx_set_real(const lnx_tensor *tensor, size_t index, double value)
{
    char *bytes = tensor->data;
    if (tensor->dtype == LNX_FLOAT32) {
        float narrow = (float)value;
        memcpy(bytes + index * sizeof narrow, &narrow, sizeof narrow);
    } else if (tensor->dtype == LNX_FLOAT64) {
        memcpy(bytes + index * sizeof value, &value, sizeof value);
    } else if (lnx_dtype_in(tensor->dtype, LNX_FLOATS)) {
        lnx_set_bits(tensor, index, lnx_minifloat_encode(tensor->dtype, value, true));
    } else if (tensor->dtype == LNX_BOOL) {
        lnx_set_bits(tensor, index, value != 0);
    } else {
        lnx_set_bits(tensor, index, (uint64_t)truncate_real(value, tensor->dtype == LNX_UINT64));
    }
}

void lnx_set_int(const lnx_tensor *tensor, size_t index, int64_t value)
{
    if (tensor->dtype == LNX_FLOAT32) /* Going through double could round twice. */
        lnx_set_real(tensor, index, (float)value);
    else if (lnx_dtype_in(tensor->dtype, LNX_FLOATS | LNX_BOOLS))
        lnx_set_real(tensor, index, (double)value);
    else
        lnx_set_bits(tensor, index, (uint64_t)value);
}

double lnx_round_to(lnx_dtype dtype, double value)
{
    if (dtype == LNX_FLOAT32)
        return (float)value;
    if (dtype == LNX_FLOAT64)
        return value;
    return lnx_minifloat_decode(dtype, lnx_minifloat_encode(dtype, value, true));
}

void lnx_copy_elements(const lnx_tensor *to, size_t to_index, const lnx_tensor *from,
                       size_t from_index, size_t count)
{
    size_t width = lnx_dtype_bits(to->dtype), whole = count;
    if (width < 8) /* Four packed elements of any width fill whole bytes. */
        whole = (to_index * width | from_index * width) % 8 ? 0 : count - count % 4;
    if (whole)
        memcpy((char *)to->data + to_index * width / 8,
               (const char *)from->data + from_index * width / 8, whole * width / 8);
    for (size_t i = whole; i < count; i++)
        lnx_set_bits(to, to_index + i, lnx_get_bits(from, from_index + i));
}

bool lnx_element_less(const lnx_tensor *a, size_t a_index, const lnx_tensor *b, size_t b_index)
{
    if (lnx_dtype_in(a->dtype, LNX_FLOATS))
        return lnx_get_real(a, a_index) < lnx_get_real(b, b_index);
    if (a->dtype == LNX_UINT64)
        return lnx_get_bits(a, a_index) < lnx_get_bits(b, b_index);
    return lnx_get_int(a, a_index) < lnx_get_int(b, b_index);
}

bool lnx_element_equal(const lnx_tensor *a, size_t a_index, const lnx_tensor *b, size_t b_index)
{
    if (a->dtype == LNX_STRING) {
        const lnx_string *x = (lnx_string *)a->data + a_index, *y = (lnx_string *)b->data + b_index;
        return x->size == y->size && (x->size == 0 || memcmp(x->data, y->data, x->size) == 0);
    }
    if (lnx_dtype_in(a->dtype, LNX_FLOATS))
        return lnx_get_real(a, a_index) == lnx_get_real(b, b_index);
    return lnx_get_int(a, a_index) == lnx_get_int(b, b_index);
}

uint64_t lnx_order_key(const lnx_tensor *tensor, size_t index)
{
    const uint64_t sign = (uint64_t)1 << 63;
    if (tensor->dtype != LNX_FLOAT32 && !lnx_dtype_in(tensor->dtype, LNX_FLOATS))
        return (uint64_t)lnx_get_int(tensor, index) ^ (tensor->dtype == LNX_UINT64 ? 0 : sign);
    double value = lnx_get_real(tensor, index) + 0.0; /* The sum turns -0 into 0. */
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits & sign ? ~bits : bits | sign;
}
