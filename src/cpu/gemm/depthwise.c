/* Convolutions with one filter for each channel.
 *
 * Floats are read where they lie. Bytes are first interleaved, so that a 32-bit lane holds the
 * inputs under a group of the window's rows. A weight less its zero point may not fit in int8; it
 * is then the sum of several pieces, each with taps of its own. */
#include <math.h>
#include <stdlib.h>

#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"

/* A task computes segments, which are pieces of a row of outputs. Their limits are round figures.
 */
enum {
    SEGMENT_BYTES = 12 << 10, /* A segment's inputs stay in the first-level cache. */
    MIN_SEGMENT = 15,         /* Its outputs fill a few tiles, however many channels they have. */
    MAX_SEGMENT = 120,
    MAX_PIECES = 3 /* A weight less its zero point is at most 255, which is 127 + 127 + 1. */
};

/* The packed weights are [panel][tap][channel][KR], with every panel but the last as wide as a
 * tile. For bytes, each channel's sum of weights follows. The packed format is pieces - 1. */
typedef struct layout {
    size_t pieces, row_groups, taps;
    size_t kr, lane_bytes; /* The window's rows in a group, and their weights' size. */
    size_t nr, sums_at, bytes;
} layout;

static layout lay_out(const lnx_kernels *kernels, const lnx_tensor *w, size_t format)
{
    const bool is_float = w->dtype == LNX_FLOAT32;
    const size_t channels = (size_t)w->dims[0];
    const lnx_gemm_config *config = is_float ? kernels->depthwise_floats : kernels->depthwise_bytes;
    layout l = {.pieces = format + 1, .kr = config->kr, .nr = config->vectors * kernels->lanes};
    l.lane_bytes = config->kr * config->weight_size;
    l.row_groups = lnx_divide_up((size_t)lnx_dims_product(w, 2, w->rank - 1), l.kr);
    l.taps = l.pieces * l.row_groups * (size_t)w->dims[w->rank - 1];
    lnx_buffer_part(&l.bytes, lnx_round_up(channels, kernels->lanes) * l.taps * l.lane_bytes);
    l.sums_at = lnx_buffer_part(&l.bytes, is_float ? 0 : channels * sizeof(int32_t));
    return l;
}

static int centred_weight(const lnx_matrices *m, size_t channel, size_t tap)
{
    lnx_weights w = lnx_matrix_weights(m, channel);
    return lnx_centred_weight(&w, 0, tap);
}

static bool scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    (void)kernels;
    const lnx_matrices m = lnx_constant_matrices(node);
    size_t pieces = 1;
    for (size_t i = 0; m.first.dtype != LNX_FLOAT32 && i < m.count * m.taps; i++) {
        int weight = centred_weight(&m, i / m.taps, i % m.taps);
        pieces =
            lnx_max(pieces, lnx_divide_up((size_t)abs(weight), weight < 0 ? -INT8_MIN : INT8_MAX));
    }
    *format = pieces - 1;
    return true;
}

static size_t packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    return format < (w->dtype == LNX_FLOAT32 ? 1 : MAX_PIECES) ? lay_out(kernels, w, format).bytes
                                                               : 0;
}

/* Writes a weight as int8 pieces that add up to it, stride bytes apart. */
static void put_pieces(char *to, size_t stride, int weight)
{
    for (; weight; to += stride) {
        int piece = (int)lnx_clamp(weight, INT8_MIN, INT8_MAX);
        *to = (char)piece;
        weight -= piece;
    }
}

static void pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed)
{
    (void)threads;
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    const lnx_matrices m = lnx_constant_matrices(node);
    const layout l = lay_out(kernels, w, packed->format);
    const size_t window_width = (size_t)w->dims[w->rank - 1];
    for (size_t channel = 0; channel < m.count; channel++) {
        size_t first = channel / l.nr * l.nr; /* The first channel of this one's panel. */
        size_t tap_bytes =
            lnx_min(l.nr, lnx_round_up(m.count - first, kernels->lanes)) * l.lane_bytes;
        char *lane = packed->data + (first * l.taps + channel - first) * l.lane_bytes;
        for (size_t tap = 0; tap < m.taps; tap++) {
            size_t row = tap / window_width, row_group = row / l.kr;
            char *to = lane + (row_group * window_width + tap % window_width) * tap_bytes;
            if (w->dtype == LNX_FLOAT32) {
                memcpy(to, m.first.data + (channel * m.taps + tap) * sizeof(float), sizeof(float));
                continue;
            }
            int weight = centred_weight(&m, channel, tap);
            put_pieces(to + row % l.kr, l.row_groups * window_width * tap_bytes, weight);
            ((uint32_t *)(packed->data + l.sums_at))[channel] += (uint32_t)weight;
        }
    }
}

typedef struct depthwise {
    const lnx_job *job;
    layout layout;
    lnx_geometry g;
    const lnx_gemm_config *config;
    lnx_epilogue epilogue;
    bool is_float;
    size_t window_rows;
    size_t segments, length, span; /* A row's segments; one segment's outputs and inputs. */
    size_t padding_bytes;
    bool *is_prepared; /* By worker: whether prepare_worker has run. */
    char *workers;
    size_t worker_bytes, rows_at, taps_at, lanes_at, padding_at;
} depthwise;

/* Some outputs of one row, and the input rows under them, which are NULL for padding. */
typedef struct segment {
    const char **rows;
    size_t *taps; /* The bytes from the first output's base to each tap. */
    size_t first, end, row_start;
    char *lanes;
    lnx_prefetcher *prefetcher;
    const char *padding;                     /* As many pixels of padding as a segment reads. */
    const lnx_epilogue_params *panel_params; /* The epilogue's parameters, by panel. */
} segment;

/* Runs a tile of floats whose window is long, as partial sums that keep its rounding small. */
static void convolve_in_partial_sums(const depthwise *d, const lnx_tile *tile, size_t height,
                                     size_t vectors)
{
    const lnx_kernels *k = d->job->kernels;
    alignas(LNX_CACHE_LINE) float totals[LNX_MAX_MR * LNX_MAX_NR] = {0};
    lnx_epilogue adding = {.low = -INFINITY,
                           .high = INFINITY,
                           .result = totals,
                           .residual = totals,
                           .stride = vectors * k->lanes};
    lnx_epilogue_params adder;
    k->prepare(&adder, &adding, 0, tile->params->channels);
    lnx_tile partial = *tile;
    partial.params = &adder;
    partial.row = 0;
    for (size_t tap = 0; tap < tile->kernel_rows; tap += partial.kernel_rows) {
        partial.kernel_rows = lnx_min(tile->kernel_rows - tap, LNX_SUM_TERMS);
        partial.offsets = tile->offsets + tap;
        partial.weights = tile->weights + tap * adding.stride * sizeof(float);
        d->config->tiles[height - 1][vectors - 1](&partial);
    }
    k->finish(&(lnx_tile){.sums = totals, .params = tile->params, .row = tile->row}, height,
              vectors);
}

static void convolve(const depthwise *d, const segment *s, const char *base, size_t first,
                     size_t end)
{
    const size_t lanes = d->job->kernels->lanes, channels = d->g.channels, nr = d->layout.nr;
    const char *pixels[MAX_SEGMENT];
    for (size_t i = 0; i < end - first; i++)
        pixels[i] = base + i * 4 * d->g.stride[2] * channels;
    alignas(LNX_CACHE_LINE) int32_t sums[LNX_MAX_MR * LNX_MAX_NR];
    lnx_tiling tiling = lnx_tile_rows(d->config, end - first);
    lnx_tile tile = {
        .offsets = s->taps, .kernel_rows = d->layout.taps, .sums = sums, .params = s->panel_params};
    for (size_t channel = 0; channel < channels; channel += nr, tile.params++) {
        size_t vectors =
            channels - channel < nr ? lnx_divide_up(channels - channel, lanes) : d->config->vectors;
        tile.weights = d->job->packed->data + channel * d->layout.taps * d->layout.lane_bytes;
        tile.start = tile.params->start;
        tile.shift = 4 * channel;
        tile.rows = pixels;
        tile.row = s->row_start + first;
        for (size_t t = 0; t < tiling.count; t++) {
            size_t height = lnx_tile_height(tiling, t);
            lnx_prefetch_next(s->prefetcher);
            if (tile.kernel_rows > LNX_LONGEST_SUM && d->is_float)
                convolve_in_partial_sums(d, &tile, height, vectors);
            else
                d->config->tiles[height - 1][vectors - 1](&tile);
            tile.rows += height;
            tile.row += height;
        }
    }
}

/* Outputs whose windows lie within the row go together, and the others one by one. The base is the
 * padding, so that a tap outside the image has the offset 0. */
static void convolve_floats(const depthwise *d, const segment *s)
{
    const lnx_geometry *g = &d->g;
    const size_t reach = (g->kernel[2] - 1) * g->dilation[2];
    for (size_t out = s->first, end; out < s->end; out = end) {
        size_t left = out * g->stride[2] - g->pad_before[2];
        bool is_inside = left < g->in[2] && left + reach < g->in[2];
        end = is_inside ? lnx_min(s->end, out + 1 + (g->in[2] - 1 - left - reach) / g->stride[2])
                        : out + 1;
        size_t *tap = s->taps;
        for (size_t row = 0; row < d->window_rows; row++)
            for (size_t t = 0, x = left; t < g->kernel[2]; t++, x += g->dilation[2])
                *tap++ = s->rows[row] && x < g->in[2]
                             ? (uintptr_t)s->rows[row] + 4 * x * g->channels - (uintptr_t)s->padding
                             : 0;
        convolve(d, s, s->padding, out, end);
    }
}

/* Fills the lanes of some pixels, from that input pixel on, or with padding for SIZE_MAX. */
static void interleave(const depthwise *d, const segment *s, size_t at, size_t x, size_t pixels)
{
    const lnx_kernels *k = d->job->kernels;
    const size_t channels = d->g.channels, kr = k->depthwise_bytes->kr;
    for (size_t row_group = 0; pixels && row_group < d->layout.row_groups; row_group++) {
        const uint8_t *from[LNX_MAX_KR];
        size_t count = lnx_min(kr, d->window_rows - row_group * kr);
        for (size_t i = 0; i < count; i++) {
            const char *row = s->rows[row_group * kr + i];
            from[i] = (const uint8_t *)(row && x != SIZE_MAX ? row + x * channels : s->padding);
        }
        k->interleave(s->lanes + 4 * (row_group * d->span + at) * channels, from, count,
                      pixels * channels);
    }
}

static void convolve_bytes(const depthwise *d, const segment *s)
{
    const lnx_geometry *g = &d->g;
    size_t start = s->first * g->stride[2], before = g->pad_before[2];
    size_t span = (s->end - s->first - 1) * g->stride[2] + (g->kernel[2] - 1) * g->dilation[2] + 1;
    size_t inside = lnx_min(start < before ? before - start : 0, span);
    size_t after = lnx_min(start < before + g->in[2] ? before + g->in[2] - start : 0, span);
    interleave(d, s, 0, SIZE_MAX, inside);
    interleave(d, s, inside, start + inside - before, after - inside);
    interleave(d, s, after, SIZE_MAX, span - after);
    size_t *tap = s->taps;
    for (size_t piece = 0; piece < d->layout.pieces; piece++)
        for (size_t row_group = 0; row_group < d->layout.row_groups; row_group++)
            for (size_t t = 0; t < g->kernel[2]; t++)
                *tap++ = 4 * (row_group * d->span + t * g->dilation[2]) * g->channels;
    convolve(d, s, s->lanes, s->first, s->end);
}

static void list_window_rows(const depthwise *d, size_t out_row, const char **rows)
{
    const lnx_geometry *g = &d->g;
    const lnx_tensor *x = d->job->call.in[LNX_LAYER_X];
    size_t row_bytes = g->in[2] * g->channels * (x->dtype == LNX_FLOAT32 ? sizeof(float) : 1);
    size_t plane = out_row / g->out[1], image = plane / g->out[0];
    size_t z = plane % g->out[0] * g->stride[0] - g->pad_before[0];
    for (size_t i = 0; i < g->kernel[0]; i++, z += g->dilation[0]) {
        size_t y = out_row % g->out[1] * g->stride[1] - g->pad_before[1];
        for (size_t j = 0; j < g->kernel[1]; j++, y += g->dilation[1])
            *rows++ =
                z < g->in[0] && y < g->in[1]
                    ? (const char *)x->data + ((image * g->in[0] + z) * g->in[1] + y) * row_bytes
                    : NULL;
    }
}

/* last is the lowest input row under this row of outputs, or NULL if that is padding. */
static lnx_prefetcher prefetch_next_row(const depthwise *d, size_t row, const char *last)
{
    const lnx_geometry *g = &d->g;
    const lnx_tensor *x = d->job->call.in[LNX_LAYER_X], *y = d->job->call.out[0];
    size_t x_bytes = lnx_dtype_bytes(x->dtype, g->in[2] * g->channels),
           y_bytes = lnx_dtype_bytes(y->dtype, g->out[2] * g->channels);
    size_t tiles =
        lnx_divide_up(g->channels, d->layout.nr) * lnx_divide_up(g->out[2], d->config->mr);
    size_t offset = last ? (size_t)(last - (const char *)x->data) + x_bytes : SIZE_MAX;
    return (lnx_prefetcher){
        lnx_plan_prefetch(x, g->channels, offset, g->stride[1] * x_bytes, tiles),
        lnx_plan_prefetch(y, d->epilogue.stride, (row + 1) * y_bytes, y_bytes, tiles)};
}

/* Each worker makes its own epilogue parameters and padding, which is faster than fetching another
 * core's. */
static void prepare_worker(const depthwise *d, char *scratch)
{
    size_t channels = d->g.channels, nr = d->layout.nr;
    for (size_t channel = 0; channel < channels; channel += nr)
        d->job->kernels->prepare((lnx_epilogue_params *)scratch + channel / nr, &d->epilogue,
                                 channel, lnx_min(nr, channels - channel));
    memset(scratch + d->padding_at, d->epilogue.x_zero, d->padding_bytes);
}

static void run_rows(const void *work, size_t first, size_t end, size_t worker)
{
    const depthwise *d = work;
    char *scratch = d->workers + worker * d->worker_bytes;
    if (!d->is_prepared[worker])
        prepare_worker(d, scratch);
    d->is_prepared[worker] = true;
    lnx_prefetcher prefetcher;
    bool is_large = lnx_tensor_bytes(d->job->call.in[LNX_LAYER_X]) >= LNX_MIN_PREFETCHED_BYTES;
    segment s = {.prefetcher = is_large ? &prefetcher : NULL,
                 .panel_params = (const lnx_epilogue_params *)scratch,
                 .padding = scratch + d->padding_at,
                 .rows = (const char **)(scratch + d->rows_at),
                 .taps = (size_t *)(scratch + d->taps_at),
                 .lanes = scratch + d->lanes_at};
    for (size_t i = first; i < end; i++) {
        size_t row = i / d->segments, part = i % d->segments;
        if (part == 0 || i == first) {
            list_window_rows(d, row, s.rows);
            if (s.prefetcher)
                prefetcher = prefetch_next_row(d, row, s.rows[d->window_rows - 1]);
        }
        s.row_start = row * d->g.out[2];
        s.first = part * d->length;
        s.end = lnx_min(s.first + d->length, d->g.out[2]);
        if (d->is_float)
            convolve_floats(d, &s);
        else
            convolve_bytes(d, &s);
    }
}

static lnx_status run_depthwise(const lnx_job *job)
{
    const lnx_kernels *k = job->kernels;
    depthwise d = {.job = job,
                   .layout = lay_out(k, job->call.in[LNX_LAYER_W], job->packed->format),
                   .g = lnx_call_geometry(&job->call),
                   .epilogue = lnx_call_epilogue(&job->call),
                   .is_float = !lnx_is_integer_layer(job->call.op)};
    const lnx_geometry *g = &d.g;
    size_t pixel_bytes = 4 * g->channels;
    d.config = d.is_float ? k->depthwise_floats : k->depthwise_bytes;
    d.window_rows = g->kernel[0] * g->kernel[1];
    size_t fitting = (size_t)lnx_clamp((int64_t)(SEGMENT_BYTES / (pixel_bytes * g->stride[2])),
                                       MIN_SEGMENT, MAX_SEGMENT);
    d.length = lnx_divide_up(g->out[2], lnx_divide_up(g->out[2], fitting));
    d.segments = lnx_divide_up(g->out[2], d.length);
    d.span =
        (d.length - 1) * g->stride[2] + (d.is_float ? 0 : (g->kernel[2] - 1) * g->dilation[2]) + 1;

    size_t span_bytes = lnx_times(d.span, pixel_bytes);
    d.padding_bytes = d.is_float ? span_bytes : span_bytes / 4;
    lnx_buffer_part(&d.worker_bytes,
                    lnx_divide_up(g->channels, d.layout.nr) * sizeof(lnx_epilogue_params));
    d.padding_at = lnx_buffer_part(&d.worker_bytes, d.padding_bytes);
    d.rows_at = lnx_buffer_part(&d.worker_bytes, d.window_rows * sizeof(char *));
    d.taps_at = lnx_buffer_part(&d.worker_bytes, d.layout.taps * sizeof(size_t));
    d.lanes_at = lnx_buffer_part(&d.worker_bytes,
                                 d.is_float ? 0 : lnx_times(d.layout.row_groups, span_bytes));
    lnx_buffer_part(&d.worker_bytes, 4 * k->lanes); /* The last vector is read whole. */
    LNX_TRY(lnx_reserve_scratch(job, 0, &d.worker_bytes, &d.workers));
    d.is_prepared = (bool[LNX_MAX_THREADS]){0};
    lnx_set_strides(&d.epilogue, job, g->channels);
    if (!d.is_float)
        d.epilogue.weight_sums = (lnx_per_channel){job->packed->data + d.layout.sums_at, true};
    /* A rough cost: the epilogue is worth 8 taps, and 8 channels of a tap take one unit. */
    lnx_for_ranges(job, g->batch * g->out[0] * g->out[1] * d.segments,
                   d.length * g->channels * (d.layout.taps + 8) / 8, run_rows, &d);
    return LNX_OK;
}

static bool matches_depthwise(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    lnx_matrices m = lnx_constant_matrices(node);
    return lnx_is_convolution(node->op) && m.count > 1 && m.columns == 1 && m.first.channels == 1;
}

const lnx_executor lnx_depthwise_executor = {.name = "depthwise",
                                             .matches = matches_depthwise,
                                             .run = run_depthwise,
                                             .overwrites = 1U << LNX_LAYER_RESIDUAL,
                                             .takes_stride = lnx_epilogue_takes_stride,
                                             .packs = 1U << LNX_LAYER_W,
                                             .scan = scan,
                                             .packed_size = packed_size,
                                             .pack = pack};
