/* Unpacks GGUF's blocks into codes, scales and offsets. */
#include "ops/quant/gguf.h"

#include "ops/infer.h"

enum { CODES, SCALES, OFFSETS };

static lnx_status infer_unpack_gguf(const lnx_call *call)
{
    const lnx_gguf_format *format = &lnx_gguf_formats[call->attrs->kind];
    LNX_TRY(lnx_check_dtype(call, call->in[0], LNX_UINT8));
    LNX_TRY(LNX_CHECK_DIMS(call, call->in[0], "the input", -1));
    int64_t bytes = lnx_dim(call->in[0], 0);
    if (bytes < 0 || bytes % format->bytes)
        return lnx_refuse(call, "%s is not whole blocks of %d bytes", LNX_TYPE(call->in[0]),
                          format->bytes);
    lnx_tensor vector = {.rank = 1, .dims = {bytes / format->bytes * format->length}};
    lnx_set_type(call->out[CODES], format->dtype, &vector);
    vector.dims[0] /= format->group;
    lnx_set_type(call->out[SCALES], LNX_FLOAT32, &vector);
    vector.dims[0] *= format->has_offsets;
    lnx_set_type(call->out[OFFSETS], LNX_FLOAT32, &vector);
    return LNX_OK;
}

/* A group with the scale 0 is all offset, which codes of 0 give with any scale. */
static void avoid_zero_scales(const lnx_gguf_format *format, lnx_gguf_block *block)
{
    for (size_t size = (size_t)format->group, g = 0; g * size < (size_t)format->length; g++) {
        if (block->scales[g] == 0) {
            block->scales[g] = 1;
            memset(block->codes + g * size, 0, size);
        }
    }
}

static void store_codes(const lnx_tensor *y, size_t first, const int8_t *codes, size_t count)
{
    if (y->dtype == LNX_INT8) {
        memcpy((int8_t *)y->data + first, codes, count);
        return;
    }
    uint8_t *pairs = (uint8_t *)y->data + first / 2;
    for (size_t i = 0; i < count / 2; i++)
        pairs[i] = (uint8_t)((codes[2 * i] & 15) | (codes[2 * i + 1] & 15) << 4);
}

static lnx_status evaluate_unpack_gguf(const lnx_call *call)
{
    const lnx_gguf_format *format = &lnx_gguf_formats[call->attrs->kind];
    const size_t length = (size_t)format->length, groups = length / (size_t)format->group;
    const uint8_t *bytes = call->in[0]->data;
    float *scales = call->out[SCALES]->data, *offsets = call->out[OFFSETS]->data;
    for (size_t i = 0, count = lnx_tensor_count(call->out[CODES]) / length; i < count; i++) {
        LNX_TRY(lnx_count_work(call, length));
        lnx_gguf_block block = {0};
        format->decode(bytes + i * (size_t)format->bytes, &block);
        if (format->has_offsets) {
            avoid_zero_scales(format, &block);
            memcpy(offsets + i * groups, block.offsets, groups * sizeof(float));
        }
        memcpy(scales + i * groups, block.scales, groups * sizeof(float));
        store_codes(call->out[CODES], i * length, block.codes, length);
    }
    return LNX_OK;
}

#define NAME(name, ...) #name,
static const char *const names[] = {LNX_GGUF_FORMATS(NAME)};

/* (bytes): vectors of the codes, scales and offsets in blocks of the kind's format. A format with
 * offsets gives no scale of 0. */
const lnx_op lnx_op_unpack_gguf =
    LNX_OP(unpack_gguf, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 3, .kinds = names, .kind_count = LNX_COUNT_OF(names),
           .infer = infer_unpack_gguf, .evaluate = evaluate_unpack_gguf);
