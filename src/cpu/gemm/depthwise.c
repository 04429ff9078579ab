#include "cpu/gemm/depthwise.h"

#include <string.h>

#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"
#include "os/system_limits.h"

/* All but the last are round figures. */
enum {
    RING_BYTES = 26 << 10,  /* A ring stays in the first-level cache. */
    PATCH_BYTES = 96 << 10, /* The inputs of a patch stay in the second while its panels pass. */
    MIN_LINES = 7,          /* A patch of fewer lines would mostly fill its ring. */
    MAX_LINES = 32,
    EXACT_TERMS = 256 /* So many products of two bytes add up to less than 2^24, as floats. */
};

/* What a worker keeps at the start of its scratch. */
typedef struct worker_state {
    lnx_depthwise_patch patch;
    void *result;
    /* A pixel of padding, as the input would have it and as the ring does. */
    uint32_t padding[LNX_MAX_NR], ring_padding[LNX_MAX_NR];
} worker_state;

static size_t ring_pixel_bytes(const lnx_depthwise *d)
{
    return d->nr * sizeof(int32_t);
}

static size_t span_of(const lnx_geometry *g, size_t outputs)
{
    return (outputs - 1) * g->stride[2] + (g->kernel[2] - 1) * g->dilation[2] + 1;
}

/* Sets the layout of a ring's row, for strips of that many outputs. */
static void lay_out_row(lnx_depthwise *d, size_t outputs)
{
    const lnx_geometry *g = &d->g;
    d->is_span = g->stride[2] <= 2 && span_of(g, outputs) <= g->kernel[2] * outputs;
    d->run_pixels = d->is_span ? span_of(g, outputs) : outputs;
    d->patch.row_bytes = d->run_pixels * (d->is_span ? 1 : g->kernel[2]) * ring_pixel_bytes(d);
}

/* The ring rolls if a patch's next line shares input rows with this one. Else it is refilled. */
static void choose_phases(lnx_depthwise *d)
{
    const lnx_geometry *g = &d->g;
    const bool rolls = g->kernel[0] == 1 && g->stride[1] < g->kernel[1] &&
                       (g->stride[1] == 1 || g->dilation[1] == 1);
    d->phases = rolls ? g->dilation[1] : 1;
    d->patch.window_rows = g->kernel[0] * g->kernel[1];
    d->patch.advance = rolls ? g->stride[1] : d->patch.window_rows;
    d->patch.row_step = d->phases * g->out[2];
}

static void cut_strips(lnx_depthwise *d)
{
    const size_t width = d->g.out[2];
    size_t longest = LNX_MAX_STRIP + LNX_MAX_SLIDE_PIXELS;
    do {
        longest -= LNX_MAX_SLIDE_PIXELS;
        lay_out_row(d, longest);
    } while (longest > LNX_MAX_SLIDE_PIXELS &&
             d->patch.row_bytes > RING_BYTES / d->patch.window_rows);
    d->strip_pixels = lnx_divide_up(width, lnx_divide_up(width, longest));
    d->strips = lnx_divide_up(width, d->strip_pixels);
    lay_out_row(d, lnx_round_up(d->strip_pixels, LNX_MAX_SLIDE_PIXELS));
}

/* Cuts the window into kernel rows, and long sums into blocks. Those of floats show in the results,
 * so they depend on the window alone. */
static void cut_window(lnx_depthwise *d)
{
    const lnx_geometry *g = &d->g;
    lnx_depthwise_patch *p = &d->patch;
    const size_t taps = d->layout.taps;
    p->step = d->is_span ? g->stride[2] : 1;
    p->source_step = (d->is_span ? 1 : g->stride[2]) * d->pixel_bytes;
    p->width = d->is_span && g->dilation[2] == 1 ? 7 : 1;
    while (g->kernel[2] % p->width)
        p->width -= 2;
    p->block = p->kernel_rows = taps / p->width;
    if (d->is_float && taps > LNX_LONGEST_SUM)
        p->block = LNX_SUM_TERMS / p->width;
    else if (!d->is_float && d->layout.config->lane_rows == 1)
        p->block = EXACT_TERMS / p->width;
}

static void lay_out_scratch(lnx_depthwise *d)
{
    const lnx_depthwise_patch *p = &d->patch;
    size_t *bytes = &d->worker_bytes;
    lnx_buffer_part(bytes, sizeof(worker_state));
    d->params_at = lnx_buffer_part(bytes, d->panels * sizeof(lnx_epilogue_params));
    d->sources_at =
        lnx_buffer_part(bytes, d->max_lines / d->phases * p->window_rows * sizeof(char *));
    d->runs_at = lnx_buffer_part(bytes, d->g.kernel[2] * sizeof(lnx_pixel_run));
    d->offsets_at = lnx_buffer_part(bytes, p->kernel_rows * sizeof(size_t));
    d->rows_at = lnx_buffer_part(bytes, p->kernel_rows * sizeof(char *));
    d->ring_at = lnx_buffer_part(bytes, lnx_times(p->window_rows, p->row_bytes));
}

/* An image of one column is a line too, and tiles slide along lines. */
static void turn_column(lnx_geometry *g)
{
    if (g->in[2] != 1 || g->out[2] != 1 || g->kernel[2] != 1 || g->pad_before[2])
        return;
    size_t *sizes[] = {g->in, g->out, g->kernel, g->stride, g->dilation, g->pad_before};
    for (size_t i = 0; i < LNX_COUNT_OF(sizes); i++) {
        size_t height = sizes[i][1];
        sizes[i][1] = sizes[i][2];
        sizes[i][2] = height;
    }
}

size_t lnx_describe_depthwise(lnx_depthwise *d, const lnx_job *job, lnx_link link)
{
    const lnx_kernels *k = job->kernels;
    const lnx_call *call = &job->call;
    *d = (lnx_depthwise){.job = job,
                         .layout =
                             lnx_lay_out_depthwise(k, call->in[LNX_LAYER_W], job->packed->format),
                         .g = lnx_call_geometry(call),
                         .epilogue = lnx_call_epilogue(call),
                         .is_float = !lnx_is_integer_layer(call->op)};
    d->nr = d->layout.config->vectors * k->lanes;
    if (d->layout.config->lane_rows == 1 && !link.reads_ring && !link.writes_ring)
        turn_column(&d->g);
    const lnx_geometry *g = &d->g;
    d->panels = lnx_divide_up(g->channels, d->nr);
    d->element_bytes = d->is_float ? sizeof(float) : 1;
    d->pixel_bytes = lnx_operand_stride(job, LNX_LAYER_X) * d->element_bytes;
    lnx_set_strides(&d->epilogue, job, g->channels);
    if (!d->is_float)
        d->epilogue.weight_sums = (lnx_per_channel){job->packed->data + d->layout.sums_at, true};
    d->patch.prefetches_inputs =
        !link.reads_ring && lnx_tensor_bytes(call->in[LNX_LAYER_X]) >= lnx_cache_bytes() / 2;
    d->patch.prefetches_results =
        !link.writes_ring && lnx_tensor_bytes(call->out[0]) >= lnx_cache_bytes() / 2;
    choose_phases(d);
    cut_strips(d);
    cut_window(d);
    size_t line_bytes = lnx_times(d->patch.advance * d->run_pixels, d->pixel_bytes);
    d->max_lines = lnx_min(lnx_max(PATCH_BYTES / line_bytes, MIN_LINES), MAX_LINES) * d->phases;
    lay_out_scratch(d);
    return d->worker_bytes;
}

static void list_kernel_rows(const lnx_depthwise *d, size_t *offsets)
{
    const lnx_depthwise_patch *p = &d->patch;
    const size_t tap_bytes = (d->is_span ? d->g.dilation[2] : d->run_pixels) * ring_pixel_bytes(d);
    const size_t groups = d->layout.taps / d->layout.pieces / d->g.kernel[2];
    for (size_t piece = 0; piece < d->layout.pieces; piece++) {
        for (size_t group = 0; group < groups; group++) {
            size_t row = lnx_last_of_group(&d->layout, group, p->window_rows);
            for (size_t tap = 0; tap < d->g.kernel[2]; tap += p->width)
                *offsets++ = row * p->row_bytes + tap * tap_bytes;
        }
    }
}

/* Each worker makes its own lists and epilogue parameters, which is faster than fetching another
 * core's. */
void lnx_start_depthwise(const lnx_depthwise *d, char *scratch, void *result)
{
    worker_state *state = (worker_state *)scratch;
    lnx_depthwise_patch *p = &state->patch;
    *p = d->patch;
    p->sources = (const char **)(scratch + d->sources_at);
    p->runs = (lnx_pixel_run *)(scratch + d->runs_at);
    p->offsets = (size_t *)(scratch + d->offsets_at);
    p->rows = (const char **)(scratch + d->rows_at);
    p->ring = scratch + d->ring_at;
    p->padding = (const char *)state->padding;
    state->result = result;
    list_kernel_rows(d, (size_t *)(scratch + d->offsets_at));
    memset(p->ring, 0, p->window_rows * p->row_bytes); /* Stale lanes could be slow subnormals. */
    memset(state->padding, d->epilogue.x_zero, sizeof state->padding);
    const float zero = (float)d->epilogue.x_zero;
    for (size_t i = 0; i < d->nr; i++)
        memcpy(&state->ring_padding[i],
               d->layout.config->lane_rows == 1 ? (const void *)&zero : state->padding,
               sizeof zero);
    for (size_t panel = 0; panel < d->panels; panel++) /* They are prepared when they are used. */
        ((lnx_epilogue_params *)(scratch + d->params_at))[panel].channels = 0;
}

static void pad_ring(const lnx_depthwise *d, const worker_state *state, size_t first, size_t end)
{
    const lnx_depthwise_patch *p = &state->patch;
    const size_t size = ring_pixel_bytes(d);
    for (size_t pixel = first; pixel < end; pixel++)
        for (size_t row = 0; row < p->window_rows; row++)
            memcpy(p->ring + row * p->row_bytes + pixel * size, state->ring_padding, size);
}

/* Lists the runs under the patch's outputs, from that one on, and pads the ring around them. */
static void list_runs(const lnx_depthwise *d, char *scratch, size_t first)
{
    const lnx_geometry *g = &d->g;
    worker_state *state = (worker_state *)scratch;
    lnx_pixel_run *runs = (lnx_pixel_run *)(scratch + d->runs_at);
    const size_t pixels = d->is_span ? span_of(g, state->patch.pixels) : state->patch.pixels;
    const size_t step = d->is_span ? 1 : g->stride[2];
    const size_t left = g->pad_before[2], right = left + g->in[2];
    state->patch.run_count = 0;
    for (size_t run = 0; run < (d->is_span ? 1 : g->kernel[2]); run++) {
        size_t x = first * g->stride[2] + run * g->dilation[2], at = run * d->run_pixels;
        size_t inside = x < left ? lnx_min(lnx_divide_up(left - x, step), pixels) : 0;
        size_t after = x < right ? lnx_min(lnx_divide_up(right - x, step), pixels) : 0;
        pad_ring(d, state, at, at + inside);
        pad_ring(d, state, at + after, at + pixels);
        if (inside < after)
            runs[state->patch.run_count++] =
                (lnx_pixel_run){(x + inside * step - left) * d->pixel_bytes,
                                (at + inside) * ring_pixel_bytes(d), after - inside};
    }
}

/* Without a ring, the lines are read from the input, with all planes of a volume in a row. */
static void find_input(const lnx_depthwise *d, lnx_band *band)
{
    const lnx_geometry *g = &d->g;
    band->buffer = (const char *)d->job->call.in[LNX_LAYER_X]->data +
                   band->image * lnx_volume(g->in) * d->pixel_bytes;
    band->capacity = g->in[0] * g->in[1];
}

/* Lists the input rows under the phase that the band starts with. In a volume, the band is in plane
 * z of the result. */
static void list_sources(const lnx_depthwise *d, char *scratch, const lnx_band *band, size_t z)
{
    const lnx_geometry *g = &d->g;
    const char **sources = (const char **)(scratch + d->sources_at);
    const size_t line_bytes = g->in[2] * d->pixel_bytes;
    for (size_t line = band->first; line < band->end; line += d->phases) {
        size_t kept = line == band->first ? 0 : d->patch.window_rows - d->patch.advance;
        for (size_t i = 0; i < g->kernel[0]; i++) {
            size_t plane = z * g->stride[0] + i * g->dilation[0] - g->pad_before[0];
            for (size_t j = kept; j < g->kernel[1]; j++) {
                size_t y = line * g->stride[1] + j * g->dilation[1] - g->pad_before[1];
                size_t at = plane * g->in[1] + y - band->origin;
                *sources++ = plane < g->in[0] && y < g->in[1]
                                 ? band->buffer +
                                       (at < band->capacity ? at : at % band->capacity) * line_bytes
                                 : NULL;
            }
        }
    }
    lnx_depthwise_patch *p = &((worker_state *)scratch)->patch;
    p->lines = lnx_divide_up(band->end - band->first, d->phases);
    /* What lies between strided pixels is not to be read: another thread may be writing it. */
    bool is_dense = d->pixel_bytes == g->channels * d->element_bytes;
    p->source_end = band->buffer + (is_dense ? band->capacity * line_bytes : 0);
}

static void run_panel(const lnx_depthwise *d, char *scratch, size_t panel)
{
    const worker_state *state = (worker_state *)scratch;
    const size_t channel = panel * d->nr;
    lnx_epilogue_params *params = (lnx_epilogue_params *)(scratch + d->params_at) + panel;
    if (!params->channels) {
        lnx_epilogue epilogue = d->epilogue;
        epilogue.result = state->result;
        d->job->kernels->prepare(params, &epilogue, channel,
                                 lnx_min(d->nr, d->g.channels - channel));
    }
    d->layout.config->convolve(&state->patch, channel,
                               d->job->packed->data + channel * d->layout.taps * sizeof(int32_t),
                               params);
}

/* Computes some panels of one strip, in a band of at most max_lines. */
static void run_strip(const lnx_depthwise *d, char *scratch, lnx_band band, size_t z, size_t strip,
                      size_t first_panel, size_t end_panel)
{
    lnx_depthwise_patch *p = &((worker_state *)scratch)->patch;
    const size_t x = strip * d->strip_pixels, stop = lnx_min(band.end, band.first + d->phases);
    if (!band.buffer)
        find_input(d, &band);
    p->pixels = lnx_min(d->strip_pixels, d->g.out[2] - x);
    list_runs(d, scratch, x);
    for (p->row = band.row + x; band.first < stop; band.first++, p->row += d->g.out[2]) {
        list_sources(d, scratch, &band, z);
        for (size_t panel = first_panel; panel < end_panel; panel++)
            run_panel(d, scratch, panel);
    }
}

void lnx_depthwise_band(const lnx_depthwise *d, char *scratch, const lnx_band *band)
{
    const size_t lines = band->end - band->first, parts = lnx_divide_up(lines, d->max_lines);
    lnx_band part = *band;
    for (size_t i = 1; i <= parts; i++, part.first = part.end) {
        part.end = band->first + lnx_share(lines, parts, i);
        part.row = band->row + (part.first - band->first) * d->g.out[2];
        for (size_t strip = 0; strip < d->strips && !lnx_is_cancelled(d->job->call.cancel); strip++)
            run_strip(d, scratch, part, 0, strip, 0, d->panels);
    }
}

/* A layer that runs alone. Its items are [image][plane][band][strip][panel]. */
typedef struct whole_layer {
    lnx_depthwise d;
    size_t bands;
    char *workers;
    bool *has_started; /* By worker. */
} whole_layer;

static void run_items(const void *work, size_t first, size_t end, size_t worker)
{
    const whole_layer *w = work;
    const lnx_depthwise *d = &w->d;
    const lnx_geometry *g = &d->g;
    char *scratch = w->workers + worker * d->worker_bytes;
    if (!w->has_started[worker])
        lnx_start_depthwise(d, scratch, d->epilogue.result);
    w->has_started[worker] = true;
    for (size_t patch = first / d->panels, at = patch * d->panels; at < end;
         patch++, at += d->panels) {
        size_t index = patch / d->strips % w->bands, plane = patch / d->strips / w->bands;
        lnx_band band = {plane / g->out[0], lnx_share(g->out[1], w->bands, index),
                         .end = lnx_share(g->out[1], w->bands, index + 1)};
        band.row = (plane * g->out[1] + band.first) * g->out[2];
        run_strip(d, scratch, band, plane % g->out[0], patch % d->strips, lnx_max(first, at) - at,
                  lnx_min(end - at, d->panels));
    }
}

/* Threads divide the outputs as those of a pointwise layer do, which then find their inputs in the
 * same core's cache: by channels if the image is small, and else by lines. */
static size_t count_bands(const lnx_depthwise *d)
{
    const lnx_geometry *g = &d->g;
    size_t bands = lnx_divide_up(g->out[1], d->max_lines);
    if (g->batch * g->out[0] == 1 && g->out[1] * g->out[2] > LNX_MAX_BLOCK_ROWS)
        bands = lnx_round_up(bands, lnx_threads_count(d->job->threads));
    return lnx_min(bands, g->out[1]);
}

lnx_status lnx_run_depthwise(const lnx_job *job)
{
    whole_layer w = {.has_started = (bool[LNX_MAX_THREADS]){0}};
    const lnx_depthwise *d = &w.d;
    const lnx_geometry *g = &d->g;
    lnx_describe_depthwise(&w.d, job, (lnx_link){0});
    w.bands = count_bands(d);
    LNX_TRY(lnx_reserve_scratch(job, 0, &w.d.worker_bytes, &w.workers));
    /* A rough cost: the epilogue is worth 8 taps, and 8 channels of a tap take one unit. */
    size_t outputs = lnx_divide_up(g->out[1], w.bands) * d->strip_pixels * d->nr;
    lnx_for_ranges(job, g->batch * g->out[0] * w.bands * d->strips * d->panels,
                   outputs * (d->layout.taps + 8) / 8, run_items, &w);
    return LNX_OK;
}
