/* Max pools on float32 and uint8, and average pools on float32. */
#include "cpu/strides.h"
#include "ops/infer.h"

/* A kernel takes a whole window and cannot be cancelled, so larger ones go to the reference
 * evaluator. The limit is a round figure, for some tens of milliseconds. */
enum { MAX_WINDOW_COST = 1 << 26 };

typedef struct pooling {
    const lnx_job *job;
    lnx_geometry g;
    lnx_combine_fn *combine;
    size_t x_stride, y_stride; /* The bytes from one pixel to the next. */
    char *lists;               /* Room for each worker's list of the pixels in a window. */
    size_t worker_bytes;
} pooling;

/* The taps along one axis that fall on the input: count of them, from that position on. */
typedef struct tap_range {
    size_t first, count;
} tap_range;

static tap_range taps_inside(const lnx_geometry *g, int axis, size_t out)
{
    size_t start = out * g->stride[axis], step = g->dilation[axis], before = g->pad_before[axis];
    size_t limit = before + g->in[axis];
    if (start >= before && start + (g->kernel[axis] - 1) * step < limit)
        return (tap_range){start - before, g->kernel[axis]};
    size_t first = start < before ? lnx_divide_up(before - start, step) : 0;
    size_t end = start < limit ? lnx_min(g->kernel[axis], lnx_divide_up(limit - start, step)) : 0;
    return (tap_range){start + first * step - before, end > first ? end - first : 0};
}

static size_t list_window(const pooling *p, const char *image, const size_t *out, const char **list)
{
    const lnx_geometry *g = &p->g;
    tap_range z = taps_inside(g, 0, out[0]), y = taps_inside(g, 1, out[1]),
              x = taps_inside(g, 2, out[2]);
    size_t count = 0;
    for (size_t i = 0; i < z.count; i++) {
        for (size_t j = 0; j < y.count; j++) {
            size_t row = (z.first + i * g->dilation[0]) * g->in[1] + y.first + j * g->dilation[1];
            for (size_t k = 0; k < x.count; k++)
                list[count++] =
                    image + (row * g->in[2] + x.first + k * g->dilation[2]) * p->x_stride;
        }
    }
    return count;
}

static void pool_pixels(const void *work, size_t first, size_t end, size_t worker)
{
    const pooling *p = work;
    const lnx_call *call = &p->job->call;
    const char **list = (const char **)(p->lists + worker * p->worker_bytes);
    size_t image_bytes = lnx_volume(p->g.in) * p->x_stride, out[LNX_MAX_SPATIAL];
    const char *image =
        (const char *)call->in[0]->data + first / lnx_volume(p->g.out) * image_bytes;
    lnx_unravel(first, p->g.out, out);
    for (size_t pixel = first; pixel < end; pixel++) {
        void *y = (char *)call->out[0]->data + pixel * p->y_stride;
        size_t count = list_window(p, image, out, list);
        p->combine(y, list, count, p->g.channels);
        if (call->attrs->kind == LNX_POOL_AVERAGE) {
            bool counts_padding = call->attrs->pool.count_padding;
            float divisor = counts_padding ? (float)lnx_padded_taps(&p->g, out) : (float)count;
            p->job->kernels->div(y, y, 1, &divisor, 0, p->g.channels);
        }
        if (!lnx_advance(p->g.out, out))
            image += image_bytes;
    }
}

static bool is_too_costly(size_t taps, size_t channels)
{
    return lnx_times(taps, channels + 8) > MAX_WINDOW_COST;
}

static lnx_status run_pool(const lnx_job *job)
{
    const lnx_kernels *k = job->kernels;
    lnx_dtype dtype = job->call.in[0]->dtype;
    pooling p = {.job = job, .g = lnx_call_geometry(&job->call), .combine = k->max_bytes};
    if (dtype == LNX_FLOAT32)
        p.combine = job->call.attrs->kind == LNX_POOL_MAX ? k->max_floats : k->sum_floats;
    p.x_stride = lnx_dtype_bytes(dtype, job->strides ? lnx_operand_stride(job, 0) : p.g.channels);
    p.y_stride = lnx_dtype_bytes(dtype, job->strides ? lnx_result_stride(job, 0) : p.g.channels);
    size_t taps = lnx_min(lnx_volume(p.g.kernel), lnx_volume(p.g.in));
    if (is_too_costly(taps, p.g.channels))
        return lnx_run_reference(job);
    p.worker_bytes = taps * sizeof(char *);
    LNX_TRY(lnx_reserve_scratch(job, 0, &p.worker_bytes, &p.lists));
    lnx_for_ranges(job, p.g.batch * lnx_volume(p.g.out),
                   taps * (lnx_dtype_bytes(dtype, p.g.channels) / 8 + 8), pool_pixels, &p);
    return LNX_OK;
}

static bool matches_pool(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    if (node->op != &lnx_op_pool || node->attrs.kind == LNX_POOL_ARGMAX)
        return false;
    lnx_dtype dtype = node->in[0]->type.dtype;
    return dtype == LNX_FLOAT32 || (dtype == LNX_UINT8 && node->attrs.kind == LNX_POOL_MAX);
}

static bool takes_stride(const lnx_node *node, size_t tensor)
{
    const lnx_tensor *x = &node->in[0]->type;
    const int64_t channels = lnx_dim(x, x->rank - 1);
    size_t taps = 1;
    for (int axis = 0; axis < node->attrs.window.rank; axis++)
        taps = lnx_times(taps, (size_t)node->attrs.window.kernel[axis]);
    return lnx_takes_main_strides(node, tensor) && channels > 0 &&
           !is_too_costly(taps, (size_t)channels);
}

const lnx_executor lnx_pool_executor = {
    .name = "vector", .matches = matches_pool, .run = run_pool, .takes_stride = takes_stride};
