/* col2im on float32. Windows overlap, so threads share the channels and not the pixels. */
#include "cpu/parallel.h"

enum {
    BAND = LNX_CACHE_LINE / sizeof(float), /* Channels that stay with one thread. */
    WATCHED_ROWS = 256                     /* After so many, a run may be stopped. */
};

typedef struct folding {
    const lnx_job *job;
    lnx_geometry g;
    char *buffers;
    size_t each;
} folding;

static void fold_bands(const void *work, size_t first, size_t end, size_t worker)
{
    const folding *f = work;
    const lnx_geometry *g = &f->g;
    const lnx_kernels *k = f->job->kernels;
    size_t taps = lnx_volume(g->kernel), blocks = lnx_volume(g->out), pixels = lnx_volume(g->in);
    size_t channel = first * BAND, width = lnx_min(end * BAND, g->channels) - channel;
    const float *x = (const float *)f->job->call.in[0]->data + channel * taps;
    float *y = (float *)f->job->call.out[0]->data + channel;
    float *by_tap = (float *)(f->buffers + worker * f->each);
    for (size_t pixel = 0;
         pixel < g->batch * pixels && lnx_cancel_poll_at(f->job->call.cancel, pixel); pixel++)
        memset(y + pixel * g->channels, 0, width * sizeof *y);
    for (size_t row = 0; row < g->batch * blocks; row++) {
        if (row % WATCHED_ROWS == 0 && lnx_is_cancelled(f->job->call.cancel))
            return;
        k->transpose((char *)by_tap, width * sizeof *x,
                     (const char *)(x + row * g->channels * taps), taps * sizeof *x, width, taps);
        size_t block[LNX_MAX_SPATIAL], tap[LNX_MAX_SPATIAL] = {0};
        lnx_unravel(row % blocks, g->out, block);
        for (size_t t = 0; t < taps; t++, lnx_advance(g->kernel, tap)) {
            size_t pixel = lnx_tap_pixel(g, block, tap);
            if (pixel == SIZE_MAX)
                continue;
            float *sums = y + (row / blocks * pixels + pixel) * g->channels;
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
    f.each = lnx_volume(f.g.kernel) * f.g.channels * sizeof(float);
    LNX_TRY(lnx_reserve_scratch(job, 0, &f.each, &f.buffers));
    size_t bands = lnx_divide_up(f.g.channels, BAND);
    lnx_for_ranges(job, bands, 2 * count / bands, fold_bands, &f);
    return LNX_OK;
}

static bool matches_col2im(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return node->op == &lnx_op_col2im && node->in[0]->type.dtype == LNX_FLOAT32;
}

const lnx_executor lnx_col2im_executor = {
    .name = "vector", .matches = matches_col2im, .run = run_col2im};
