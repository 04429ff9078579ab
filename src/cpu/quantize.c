/* quantize, dequantize and choose_qparams, between float32 and integers. */
#include <math.h>

#include "cpu/chunk.h"
#include "cpu/strides.h"
#include "ops/infer.h"

enum { MIN_ROW = 64 };    /* Shorter rows of one scale are faster in chunks. */
enum { MIN_BLOCK = 8 };   /* For a smaller block, a kernel call is no gain. */
enum { MAX_BLOCK = 256 }; /* A block is unpacked on the stack. This is a round figure. */

/* at[0] is the element, and at[2] its scale, if there are several. */
static void convert_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    const lnx_call *call = &job->call;
    const lnx_tensor *x = call->in[0], *y = call->out[0], *zeros = call->in[2];
    int64_t parameter = lnx_is_single(call->in[1]) ? 0 : at[2];
    int flip = x->dtype == LNX_INT8 || y->dtype == LNX_INT8 ? 128 : 0;
    int zero = (zeros ? ((const uint8_t *)zeros->data)[parameter] : 0) ^ flip;
    float scale = ((const float *)call->in[1]->data)[parameter];
    if (call->op == &lnx_op_quantize)
        job->kernels->quantize((uint8_t *)y->data + *at, (const float *)x->data + *at, count, scale,
                               call->attrs->quant.multiplies, zero, flip);
    else
        job->kernels->dequantize((float *)y->data + *at, (const uint8_t *)x->data + *at, count,
                                 scale, zero, flip);
}

static void convert_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_call *call = &job->call;
    if (call->op == &lnx_op_quantize)
        lnx_kernels_of(job->kernels, call->out[0]->dtype)
            ->quantize(y, x[0], x[1], x[2], count, call->attrs->quant.multiplies);
    else
        lnx_kernels_of(job->kernels, call->in[0]->dtype)->dequantize(y, x[0], x[1], x[2], count);
}

static lnx_status run_convert(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const bool has_bytes =
        lnx_dtype_is_byte(call->in[0]->dtype) || lnx_dtype_is_byte(call->out[0]->dtype);
    if (has_bytes && lnx_is_single(call->in[1])) {
        lnx_for_strided_elements(job, 2, convert_row);
        return LNX_OK;
    }
    int64_t strides[LNX_MAX_RANK] = {0};
    if (!lnx_is_single(call->in[1]))
        strides[call->in[0]->rank == 1 ? 0 : lnx_call_axis(call)] = 1;
    lnx_iterator iter;
    lnx_iter_init(&iter, call->in[0]);
    lnx_iter_add_broadcast(&iter, call->in[0]);
    lnx_iter_add(&iter, 0, strides);
    lnx_iter_add(&iter, 0, call->in[2] ? strides : (int64_t[LNX_MAX_RANK]){0});
    lnx_iter_start(&iter);
    if (has_bytes && !iter.step[2] && iter.length >= MIN_ROW)
        lnx_for_rows(job, &iter, 2, convert_row);
    else
        lnx_for_chunks(job, &iter, 2, convert_chunk);
    return LNX_OK;
}

static bool matches_quantize(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    bool quantizes = node->op == &lnx_op_quantize;
    if (!quantizes && node->op != &lnx_op_dequantize)
        return false;
    const lnx_value *real = quantizes ? node->in[0] : node->out[0];
    const lnx_value *quantized = quantizes ? node->out[0] : node->in[0];
    const lnx_dtype dtype = quantized->type.dtype;
    const bool has_kernel = lnx_dtype_is_byte(dtype) || dtype == LNX_INT16 || dtype == LNX_UINT16 ||
                            (dtype == LNX_INT32 && !quantizes);
    return real->type.dtype == LNX_FLOAT32 && node->in[1]->type.dtype == LNX_FLOAT32 &&
           has_kernel && !node->attrs.quant.block && !node->attrs.quant.adds_offset &&
           (!quantizes || node->attrs.quant.precision == LNX_FLOAT32);
}

static bool takes_stride(const lnx_node *node, size_t tensor)
{
    return (lnx_dtype_is_byte(node->in[0]->type.dtype) ||
            lnx_dtype_is_byte(node->out[0]->type.dtype)) &&
           lnx_is_single(&node->in[1]->type) && lnx_takes_main_strides(node, tensor);
}

const lnx_executor lnx_quantize_executor = {.name = "vector",
                                            .matches = matches_quantize,
                                            .run = run_convert,
                                            .takes_stride = takes_stride};

/* Dequantizes quantization blocks along the last axis, each of which starts a byte. */
static void dequantize_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_tensor *x = job->call.in[0], *zero_or_offset = job->call.in[2];
    const size_t size = (size_t)job->call.attrs->quant.block, bits = lnx_dtype_bits(x->dtype);
    const bool adds = job->call.attrs->quant.adds_offset;
    const int flip = (int)-lnx_dtype_lowest(x->dtype);
    for (size_t block = first; block < end; block++) {
        const uint8_t *bytes = (const uint8_t *)x->data + block * size * bits / 8;
        float *y = (float *)job->call.out[0]->data + block * size;
        uint8_t codes[MAX_BLOCK];
        for (size_t i = 0; bits == 4 && i < size; i += 2) {
            codes[i] = bytes[i / 2] & 15;
            codes[i + 1] = bytes[i / 2] >> 4;
        }
        int zero = flip + (zero_or_offset && !adds ? (int)lnx_get_int(zero_or_offset, block) : 0);
        job->kernels->dequantize(y, bits == 4 ? codes : bytes, size,
                                 ((const float *)job->call.in[1]->data)[block], zero, flip);
        if (zero_or_offset && adds)
            job->kernels->add(y, y, 1, (const float *)zero_or_offset->data + block, 0, size);
    }
}

static lnx_status run_blocks(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[0];
    size_t size = (size_t)job->call.attrs->quant.block, count = lnx_tensor_count(job->call.in[1]);
    if (count * size != lnx_tensor_count(x) || lnx_call_axis(&job->call) != x->rank - 1)
        return lnx_run_reference(job);
    lnx_for_ranges(job, count, 2 * size, dequantize_blocks, job);
    return LNX_OK;
}

static bool matches_dequantize_blocks(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    if (node->out[0]->type.dtype != LNX_FLOAT32 || node->in[1]->type.dtype != LNX_FLOAT32)
        return false;
    lnx_dtype dtype = node->in[0]->type.dtype;
    int32_t size = node->attrs.quant.block;
    return (lnx_dtype_is_byte(dtype) || dtype == LNX_INT4 || dtype == LNX_UINT4) &&
           size >= MIN_BLOCK && size <= MAX_BLOCK && size % 2 == 0;
}

const lnx_executor lnx_dequantize_blocks_executor = {.name = "blocks",
                                                     .op = &lnx_op_dequantize,
                                                     .matches = matches_dequantize_blocks,
                                                     .run = run_blocks};

typedef struct search {
    const lnx_job *job;
    char *bounds; /* Two floats for each worker. */
    size_t worker_bytes;
} search;

static void search_range(const void *work, size_t first, size_t end, size_t worker)
{
    const search *s = work;
    s->job->kernels->minmax((float *)(s->bounds + worker * s->worker_bytes),
                            (const float *)s->job->call.in[0]->data + first, end - first);
}

static lnx_status run_choose_qparams(const lnx_job *job)
{
    search s = {.job = job, .worker_bytes = 2 * sizeof(float)};
    size_t workers = lnx_threads_count(job->threads);
    LNX_TRY(lnx_reserve_scratch(job, 0, &s.worker_bytes, &s.bounds));
    memset(s.bounds, 0, workers * s.worker_bytes);
    lnx_for_ranges(job, lnx_tensor_count(job->call.in[0]), 1, search_range, &s);
    float min = 0, max = 0;
    for (size_t worker = 0; worker < workers; worker++) {
        const float *bounds = (const float *)(s.bounds + worker * s.worker_bytes);
        min = fminf(min, bounds[0]);
        max = fmaxf(max, bounds[1]);
    }
    lnx_choose_qparams(min, max, job->call.out[0]->data, job->call.out[1]->data);
    return LNX_OK;
}

const lnx_executor lnx_choose_qparams_executor = {
    .name = "vector", .op = &lnx_op_choose_qparams, .run = run_choose_qparams};
