/* col2im on float32. Windows overlap, so threads share the channels and not the pixels. */
#include "cpu/parallel.h"
#include "ops/nn/planar.h"

enum {
    CHANNEL_GRAIN = LNX_CACHE_LINE / sizeof(float), /* Threads share no cache line of a pixel. */
    POLL_ROWS = 256 /* Rows between checks for cancellation: a round figure. */
};

typedef struct folding {
    const lnx_job *job;
    lnx_geometry g;
    char *buffers;
    size_t worker_bytes;
} folding;

static void fold_channels(const void *work, size_t first, size_t end, size_t worker)
{
    const folding *f = work;
    const lnx_geometry *g = &f->g;
    const lnx_kernels *k = f->job->kernels;
    size_t taps = lnx_volume(g->kernel), windows = lnx_volume(g->out), pixels = lnx_volume(g->in);
    size_t channel = first * CHANNEL_GRAIN,
           width = lnx_min(end * CHANNEL_GRAIN, g->channels) - channel;
    const float *x = (const float *)f->job->call.in[0]->data + channel * taps;
    float *y = (float *)f->job->call.out[0]->data + channel;
    float *by_tap = (float *)(f->buffers + worker * f->worker_bytes);
    for (size_t pixel = 0;
         pixel < g->batch * pixels && lnx_cancel_poll_at(f->job->call.cancel, pixel); pixel++)
        memset(y + pixel * g->channels, 0, width * sizeof *y);
    for (size_t row = 0; row < g->batch * windows; row++) {
        if (row % POLL_ROWS == 0 && lnx_is_cancelled(f->job->call.cancel))
            return;
        k->transpose((char *)by_tap, width * sizeof *x,
                     (const char *)(x + row * g->channels * taps), taps * sizeof *x, width, taps);
        size_t window[LNX_MAX_SPATIAL], tap[LNX_MAX_SPATIAL] = {0};
        lnx_unravel(row % windows, g->out, window);
        for (size_t t = 0; t < taps; t++, lnx_advance(g->kernel, tap)) {
            size_t pixel = lnx_tap_pixel(g, window, tap);
            if (pixel == SIZE_MAX)
                continue;
            float *sums = y + (row / windows * pixels + pixel) * g->channels;
            k->add(sums, sums, 1, by_tap + t * width, 1, width);
        }
    }
}

static lnx_status run_col2im(const lnx_job *job)
{
    size_t count = lnx_tensor_count(job->call.in[0]);
    if (!count)
        return lnx_run_reference(job);
    folding f = {.job = job, .g = lnx_col2im_geometry(&job->call)};
    f.worker_bytes = lnx_volume(f.g.kernel) * f.g.channels * sizeof(float);
    LNX_TRY(lnx_reserve_scratch(job, 0, &f.worker_bytes, &f.buffers));
    size_t grains = lnx_divide_up(f.g.channels, CHANNEL_GRAIN);
    lnx_for_ranges(job, grains, 2 * count / grains, fold_channels, &f);
    return LNX_OK;
}

static bool matches_col2im(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_takes_float32(node, kernels) && !lnx_is_planar(&node->attrs.window);
}

const lnx_executor lnx_col2im_executor = {
    .name = "vector", .op = &lnx_op_col2im, .matches = matches_col2im, .run = run_col2im};
