/* quantize, dequantize and choose_qparams, between floats and integers or float8. */
#include <math.h>

#include "cpu/convert.h"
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

static void dequantize_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_kernels *k = job->kernels;
    const lnx_dtype dtype = job->call.in[0]->dtype;
    if (lnx_kernels_of(k, dtype)) {
        lnx_kernels_of(k, dtype)->dequantize(y, x[0], x[1], x[2], count);
        return;
    }
    float zeros[LNX_CHUNK];
    const float *steps = lnx_convert(k, LNX_FLOAT32, dtype, x[0], count, y);
    if (job->call.in[2])
        k->sub(y, steps, 1, lnx_convert(k, LNX_FLOAT32, dtype, x[2], count, zeros), 1, count);
    k->mul(y, y, 1, x[1], 1, count);
}

/* Gives the elements as float32, rounded to the precision of the division. */
static const float *in_precision(const lnx_job *job, lnx_dtype from, const void *x, size_t count,
                                 float *room)
{
    const lnx_dtype precision = job->call.attrs->quant.precision;
    uint16_t halves[LNX_CHUNK];
    if (precision != LNX_FLOAT32) {
        x = lnx_convert(job->kernels, precision, from, x, count, halves);
        from = precision;
    }
    return lnx_convert(job->kernels, LNX_FLOAT32, from, x, count, room);
}

/* float32 has over twice the digits of a 16-bit float, so rounding its quotient again is exact. */
static void quantize_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_kernels *k = job->kernels;
    const lnx_call *call = &job->call;
    const lnx_type_kernels *integers = lnx_kernels_of(k, call->out[0]->dtype);
    const bool multiplies = call->attrs->quant.multiplies;
    lnx_chunk room[2];
    const float *reals = in_precision(job, call->in[0]->dtype, x[0], count, room[0].floats);
    const float *scales = in_precision(job, call->in[1]->dtype, x[1], count, room[1].floats);
    if (integers && call->attrs->quant.precision == LNX_FLOAT32) {
        integers->quantize(y, reals, scales, x[2], count, multiplies);
        return;
    }
    (multiplies ? k->mul : k->div)(room[0].floats, reals, 1, scales, 1, count);
    const float *steps = in_precision(job, LNX_FLOAT32, room[0].floats, count, room[0].floats);
    if (integers) {
        k->typed->repeat(room[1].bytes, (const char *)&(float){1}, 0, 1, sizeof(float), count);
        integers->quantize(y, steps, room[1].floats, x[2], count, true);
    } else {
        lnx_round_to_minifloats(k, call->out[0]->dtype, LNX_FLOAT32, steps, count, y,
                                !call->attrs->quant.no_saturate);
    }
}

/* Follows x, the scale and the zero point, with x as [outer, blocks, block, inner]. Gives false if
 * the last block is not whole. */
static bool start_conversion(const lnx_call *call, lnx_iterator *iter)
{
    const lnx_tensor *x = call->in[0];
    const bool is_single = lnx_is_single(call->in[1]), has_blocks = call->attrs->quant.block;
    const int axis = is_single || x->rank == 1 ? 0 : lnx_call_axis(call);
    const lnx_span span = lnx_span_of(x, axis, axis + !is_single);
    const int64_t length = (int64_t)span.length, inner = (int64_t)span.inner;
    const int64_t block = lnx_clamp(call->attrs->quant.block, 1, length);
    const lnx_tensor shape = {
        x->dtype, 4, {(int64_t)span.outer, length / block, block, inner}, NULL};
    const int64_t none[4] = {0}, by_axis[4] = {0, 1};
    const int64_t by_block[] = {length / block * inner, inner, 0, 1};
    const int64_t *strides = is_single ? none : has_blocks ? by_block : by_axis;
    lnx_iter_init(iter, &shape);
    lnx_iter_add_broadcast(iter, &shape);
    lnx_iter_add(iter, 0, strides);
    lnx_iter_add(iter, 0, call->in[2] ? strides : none);
    lnx_iter_start(iter);
    return length % block == 0;
}

/* Whether convert_row takes these types. */
static bool has_row_kernel(const lnx_op *op, const lnx_attrs *attrs, lnx_dtype x, lnx_dtype scale)
{
    if (op == &lnx_op_dequantize)
        return lnx_dtype_is_byte(x) && !attrs->quant.adds_offset;
    return lnx_dtype_is_byte(attrs->dtype) && x == LNX_FLOAT32 && scale == LNX_FLOAT32 &&
           attrs->quant.precision == LNX_FLOAT32;
}

static bool call_has_row_kernel(const lnx_call *call)
{
    return has_row_kernel(call->op, call->attrs, call->in[0]->dtype, call->in[1]->dtype);
}

static void convert_whole_bytes(const lnx_job *job, const lnx_iterator *iter)
{
    if (call_has_row_kernel(&job->call) && !iter->step[2] && iter->length >= MIN_ROW)
        lnx_for_rows(job, iter, 2, convert_row);
    else
        lnx_for_chunks(job, iter, 2,
                       job->call.op == &lnx_op_quantize ? quantize_chunk : dequantize_chunk);
}

/* Integers of 2 or 4 bits are converted by way of int8 copies in the scratch memory. */
static lnx_status convert_packed(const lnx_job *job, const lnx_iterator *iter)
{
    const lnx_call *call = &job->call;
    const bool quantizes = call->op == &lnx_op_quantize;
    const lnx_tensor *packed = quantizes ? call->out[0] : call->in[0];
    const size_t count = lnx_tensor_count(packed);
    LNX_TRY(lnx_buffer_reserve(call->scratch, count + lnx_tensor_count(call->in[1]), call->error));
    lnx_tensor codes = *packed, zeros = *call->in[1];
    codes.dtype = zeros.dtype = LNX_INT8;
    codes.data = call->scratch->data;
    zeros.data = call->scratch->data + count;
    lnx_job wide = *job;
    wide.call.in = (const lnx_tensor *[]){quantizes ? call->in[0] : &codes, call->in[1],
                                          call->in[2] ? &zeros : NULL};
    wide.call.out = (lnx_tensor *[]){quantizes ? &codes : call->out[0]};
    if (call->in[2])
        lnx_unpack_integers(job, zeros.data, call->in[2]);
    if (!quantizes)
        lnx_unpack_integers(job, codes.data, packed);
    convert_whole_bytes(&wide, iter);
    if (quantizes)
        lnx_pack_integers(job, packed, codes.data);
    return LNX_OK;
}

/* Adding a zero point to a float8's steps in float32 would round them twice. */
static bool has_float_zero(const lnx_call *call)
{
    const lnx_tensor *zeros = call->in[2];
    if (call->op != &lnx_op_quantize || !zeros || !lnx_dtype_in(zeros->dtype, LNX_FLOATS))
        return false;
    for (size_t i = 0, count = lnx_tensor_count(zeros); i < count; i++)
        if (((const uint8_t *)zeros->data)[i] || !lnx_poll(call, 1))
            return true;
    return false;
}

static lnx_status run_convert(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    if (lnx_is_single(call->in[1]) && call_has_row_kernel(call)) {
        lnx_for_strided_elements(job, 2, convert_row);
        return LNX_OK;
    }
    lnx_iterator iter;
    if (!start_conversion(call, &iter) || call->attrs->quant.adds_offset || has_float_zero(call))
        return lnx_run_reference(job);
    if (lnx_dtype_bits(call->in[0]->dtype) < 8 || lnx_dtype_bits(call->out[0]->dtype) < 8)
        return convert_packed(job, &iter);
    convert_whole_bytes(job, &iter);
    return LNX_OK;
}

static bool is_float32_or_half(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT32 || dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16;
}

static bool has_kernels(const lnx_kernels *kernels, lnx_dtype quantized)
{
    if (lnx_dtype_in(quantized, LNX_INTEGERS))
        return lnx_dtype_bits(quantized) <= 16;
    return lnx_dtype_bits(quantized) == 8 && lnx_is_convertible(kernels, quantized);
}

static bool matches_quantize(const lnx_node *node, const lnx_kernels *kernels)
{
    if (node->op != &lnx_op_quantize && node->op != &lnx_op_dequantize)
        return false;
    const lnx_dtype from = node->in[0]->type.dtype, to = node->out[0]->type.dtype;
    const lnx_dtype scale = node->in[1]->type.dtype;
    if (node->op == &lnx_op_quantize)
        return is_float32_or_half(from) && is_float32_or_half(scale) &&
               is_float32_or_half(node->attrs.quant.precision) && has_kernels(kernels, to);
    return to == LNX_FLOAT32 && scale == LNX_FLOAT32 && !node->attrs.quant.adds_offset &&
           (from == LNX_INT32 || has_kernels(kernels, from));
}

static bool takes_stride(const lnx_node *node, size_t tensor)
{
    return has_row_kernel(node->op, &node->attrs, node->in[0]->type.dtype,
                          node->in[1]->type.dtype) &&
           lnx_is_single(&node->in[1]->type) && lnx_takes_main_strides(node, tensor);
}

const lnx_executor lnx_quantize_executor = {.name = "vector",
                                            .matches = matches_quantize,
                                            .run = run_convert,
                                            .takes_stride = takes_stride};

/* The bits of an integer of 4 or 8 bits. */
static int code_at(const lnx_tensor *x, size_t index, size_t bits)
{
    const uint8_t *bytes = x->data;
    return bits == 4 ? bytes[index / 2] >> index % 2 * 4 & 15 : bytes[index];
}

/* Dequantizes quantization blocks along the last axis, each of which starts a byte. A row's last
 * block may be short. */
static void dequantize_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_tensor *x = job->call.in[0], *zero_or_offset = job->call.in[2];
    const size_t size = (size_t)job->call.attrs->quant.block, bits = lnx_dtype_bits(x->dtype);
    const size_t length = (size_t)x->dims[x->rank - 1], blocks = lnx_divide_up(length, size);
    const bool adds = job->call.attrs->quant.adds_offset;
    const int flip = (int)-lnx_dtype_lowest(x->dtype);
    size_t column = first % blocks * size, at = first / blocks * length + column;
    for (size_t block = first; block < end; block++) {
        const size_t count = lnx_min(length - column, size);
        const uint8_t *bytes = (const uint8_t *)x->data + at * bits / 8;
        float *y = (float *)job->call.out[0]->data + at;
        uint8_t codes[MAX_BLOCK];
        for (size_t i = 0; bits == 4 && i < count; i += 2) {
            codes[i] = bytes[i / 2] & 15;
            codes[i + 1] = bytes[i / 2] >> 4;
        }
        const int zero =
            flip ^ (zero_or_offset && !adds ? code_at(zero_or_offset, block, bits) : 0);
        job->kernels->dequantize(y, bits == 4 ? codes : bytes, count,
                                 ((const float *)job->call.in[1]->data)[block], zero, flip);
        if (zero_or_offset && adds)
            job->kernels->add(y, y, 1, (const float *)zero_or_offset->data + block, 0, count);
        at += count;
        column = column + count < length ? column + count : 0;
    }
}

static lnx_status run_blocks(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[0], *scales = job->call.in[1];
    const size_t size = (size_t)job->call.attrs->quant.block;
    const size_t length = x->rank ? (size_t)x->dims[x->rank - 1] : 0;
    const size_t count = lnx_tensor_count(scales);
    if (!length || length * lnx_dtype_bits(x->dtype) % 8 ||
        count != lnx_tensor_count(x) / length * lnx_divide_up(length, size) ||
        lnx_call_axis(&job->call) != x->rank - 1)
        return run_convert(job);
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
