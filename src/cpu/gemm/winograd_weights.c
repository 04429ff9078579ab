#include "cpu/gemm/winograd_weights.h"

#include <math.h>
#include <string.h>

/* Where the method pays. These are round figures, and those for floats show in the last bits. */
enum {
    MIN_CHANNELS = 16,     /* With fewer channels, the transforms cost what the products save. */
    MIN_DOT_CHANNELS = 64, /* The same where one instruction adds four products of bytes. */
    MAX_CHANNELS = 512,    /* An element's sum is not cut into partial sums, so it must be short. */
    MIN_TILES = 36,        /* With fewer tiles, reading the larger weights costs what is saved. */
    /* Where direct products of bytes are slow, a light layer needs fewer. A pair is a filter and a
     * channel. */
    MIN_LIGHT_TILES = 16,
    MAX_LIGHT_PAIRS = 128 * 128,
    MAX_LARGE_PAIRS = 256 * 256, /* F(4x4) for floats keeps five times the weights. */
    MAX_WEIGHT_BYTES = 4 << 20   /* For an image of unknown size: wider layers have small ones. */
};

enum { MAX_ELEMENTS = 6 * 6, TAPS = 3 * 3, CORNERS = 4 };

enum { IS_LARGE = 1 }; /* The format of floats that use F(4x4). */

/* No sum of weights this large, times inputs that the transform accepts, comes near overflowing. */
#define LARGEST_WEIGHT 0x1p32F

const lnx_winograd *lnx_winograd_for(const lnx_kernels *kernels, const lnx_tensor *w, size_t format)
{
    if (w->dtype != LNX_FLOAT32)
        return kernels->winograd_bytes;
    return format == IS_LARGE ? kernels->winograd_large_floats : kernels->winograd_floats;
}

lnx_tap_location lnx_locate_tap(const lnx_winograd *method, size_t tap)
{
    static const lnx_tap_location of_small[TAPS] = {{false, 0},  {true, 0}, {false, 3},
                                                    {true, 1},   {true, 2}, {true, 3},
                                                    {false, 12}, {true, 4}, {false, 15}};
    return method->side == 2 ? of_small[tap] : (lnx_tap_location){true, (uint8_t)tap};
}

lnx_panels lnx_lay_out_winograd(const lnx_kernels *kernels, const lnx_winograd *method,
                                const lnx_tensor *w)
{
    return lnx_lay_out_panels(kernels, method->config, false, (size_t)w->dims[0],
                              (method->side + 2) * (method->side + 2), (size_t)w->dims[1]);
}

lnx_panels lnx_lay_out_taps(const lnx_kernels *kernels, const lnx_winograd *method,
                            const lnx_tensor *w)
{
    return lnx_lay_out_panels(kernels, method->config, false, (size_t)w->dims[0],
                              method->side == 2 ? TAPS - CORNERS : TAPS, (size_t)w->dims[1]);
}

/* Whether the result has enough tiles of that side. */
static bool fills_tiles(const lnx_node *node, int64_t side, int64_t min_tiles)
{
    const lnx_tensor *weights = &node->in[LNX_LAYER_W]->type;
    const int64_t *w = weights->dims, *y = node->out[0]->type.dims;
    const int64_t weight_bytes = (side + 2) * (side + 2) * (weights->dtype == LNX_FLOAT32 ? 4 : 2);
    if ((y[1] >= 0 && y[1] < side) || (y[2] >= 0 && y[2] < side))
        return false;
    if (y[1] < 0 || y[2] < 0)
        return w[0] <= MAX_WEIGHT_BYTES / (weight_bytes * w[1]);
    return (y[1] + side - 1) / side * ((y[2] + side - 1) / side) >= min_tiles;
}

/* For floats the choice shows in the results, so it must not depend on the instruction set. */
bool lnx_winograd_matches(const lnx_node *node, const lnx_kernels *kernels)
{
    if (!lnx_is_convolution(node->op) || !lnx_constant_matrices(node).count)
        return false;
    const lnx_window *window = &node->attrs.window;
    const lnx_tensor *weights = &node->in[LNX_LAYER_W]->type;
    const int64_t *w = weights->dims;
    bool is_float = weights->dtype == LNX_FLOAT32;
    int64_t side = (int64_t)lnx_winograd_for(kernels, weights, 0)->side;
    bool has_slow_bytes = !is_float && kernels->bytes->split;
    int64_t min_channels = is_float || has_slow_bytes ? MIN_CHANNELS : MIN_DOT_CHANNELS;
    if (!side || window->rank != 2 || node->attrs.layer.group != 1 || w[0] < min_channels ||
        w[1] < min_channels || w[1] > MAX_CHANNELS)
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (w[axis + 2] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1)
            return false;
    bool is_light = has_slow_bytes && w[0] <= MAX_LIGHT_PAIRS / w[1];
    return fills_tiles(node, side, is_light ? MIN_LIGHT_TILES : MIN_TILES);
}

/* With wider padding, tiles at the edges would have quarters of zeros, and be summed directly. */
static bool suits_large_tiles(const lnx_node *node)
{
    const lnx_window *window = &node->attrs.window;
    const int64_t *w = node->in[LNX_LAYER_W]->type.dims;
    for (int axis = 0; axis < 2; axis++)
        if (window->pad_before[axis] > 1 || window->pad_after[axis] > 1)
            return false;
    return w[0] <= MAX_LARGE_PAIRS / w[1] && fills_tiles(node, 4, MIN_TILES);
}

/* Weights of few bits, such as small integers, may have exact sums. Only F(2x2) keeps those. */
static bool scan_floats(const lnx_node *node, const lnx_matrices *m, size_t *format)
{
    uint32_t all_bits = 0;
    for (size_t i = 0; i < m->stride; i++) {
        float weight;
        uint32_t bits;
        memcpy(&weight, m->first.data + i * sizeof weight, sizeof weight);
        memcpy(&bits, &weight, sizeof bits);
        if (!(fabsf(weight) <= LARGEST_WEIGHT))
            return false;
        all_bits |= bits;
    }
    *format = all_bits & UINT16_MAX && suits_large_tiles(node) ? IS_LARGE : 0;
    return true;
}

/* The sums of products must fit in 26 bits, for any input. */
static bool sums_are_exact(const lnx_matrices *m)
{
    for (size_t filter = 0; filter < m->columns; filter++) {
        int64_t positive = 0, all = 0;
        for (size_t at = 0; at < m->first.column_stride; at++) {
            int weight = lnx_centred_weight(&m->first, filter, at);
            positive += weight > 0 ? weight : 0;
            all += weight;
        }
        if (255 * positive >= 1 << 25 || 255 * (positive - all) >= 1 << 25)
            return false;
    }
    return true;
}

bool lnx_winograd_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    (void)kernels;
    const lnx_matrices m = lnx_constant_matrices(node);
    *format = 0;
    return m.first.dtype == LNX_FLOAT32 ? scan_floats(node, &m, format) : sums_are_exact(&m);
}

static void transform_float_line(float *to, size_t step, const float *from)
{
    float ends = from[0] + from[2 * step];
    to[0] = from[0];
    to[step] = (ends + from[step]) / 2;
    to[2 * step] = (ends - from[step]) / 2;
    to[3 * step] = from[2 * step];
}

static inline void transform_large_line(double *to, size_t step, const double *from)
{
    const double near = LNX_NEAR_POINT, far = LNX_FAR_POINT, gap = far * far - near * near;
    const double near_scale = -1 / (2 * near * near * gap), far_scale = 1 / (2 * far * far * gap);
    double near_even = from[0] + near * near * from[2 * step], near_odd = near * from[step];
    double far_even = from[0] + far * far * from[2 * step], far_odd = far * from[step];
    to[0] = from[0] * (1 / (near * near * far * far));
    to[step] = (near_even + near_odd) * near_scale;
    to[2 * step] = (near_even - near_odd) * near_scale;
    to[3 * step] = (far_even + far_odd) * far_scale;
    to[4 * step] = (far_even - far_odd) * far_scale;
    to[5 * step] = from[2 * step];
}

/* The first and the last element also take the factors 6 and 3 from the output transform. */
static inline void transform_int_line(int *to, size_t step, const int *from)
{
    int ends = from[0] + from[2 * step], far_ends = from[0] + 4 * from[2 * step];
    to[0] = 6 * from[0];
    to[step] = ends + from[step];
    to[2 * step] = ends - from[step];
    to[3 * step] = far_ends + 2 * from[step];
    to[4 * step] = far_ends - 2 * from[step];
    to[5 * step] = 3 * from[2 * step];
}

static void transform_small(float *elements, const float *taps)
{
    float lines[4 * 3];
    for (size_t i = 0; i < 3; i++)
        transform_float_line(lines + i, 3, taps + i);
    for (size_t i = 0; i < 4; i++)
        transform_float_line(elements + 4 * i, 1, lines + 3 * i);
}

/* It works in double, so that each element is rounded once. */
static void transform_large(float *elements, const float *taps)
{
    double from[TAPS], lines[6 * 3], wide[MAX_ELEMENTS];
    for (size_t i = 0; i < TAPS; i++)
        from[i] = taps[i];
    for (size_t i = 0; i < 3; i++)
        transform_large_line(lines + i, 3, from + i);
    for (size_t i = 0; i < 6; i++)
        transform_large_line(wide + 6 * i, 1, lines + 3 * i);
    for (size_t i = 0; i < MAX_ELEMENTS; i++)
        elements[i] = (float)wide[i];
}

/* Transforms one channel of a filter. The taps that are kept apart follow at MAX_ELEMENTS. */
static void transform_floats(const lnx_winograd *method, const lnx_weights *w, size_t filter,
                             size_t step, float *elements)
{
    float taps[TAPS];
    memcpy(taps, w->data + (filter * w->channels + step) * sizeof taps, sizeof taps);
    (method->side == 2 ? transform_small : transform_large)(elements, taps);
    for (size_t i = 0; i < TAPS; i++) {
        lnx_tap_location location = lnx_locate_tap(method, i);
        if (location.is_apart)
            elements[MAX_ELEMENTS + location.kernel_row] = taps[i];
    }
}

/* Transforms the two channels of one K iteration. Returns the sum of their weights. */
static int transform_bytes(const lnx_weights *w, size_t filter, size_t step, void *elements)
{
    int sum = 0;
    for (size_t half = 0; half < 2; half++) {
        int taps[TAPS] = {0}, lines[6 * 3], wide[MAX_ELEMENTS];
        for (size_t i = 0; i < TAPS && 2 * step + half < w->channels; i++)
            sum += taps[i] = lnx_centred_weight(w, filter, (2 * step + half) * TAPS + i);
        for (size_t i = 0; i < 3; i++)
            transform_int_line(lines + i, 3, taps + i);
        for (size_t i = 0; i < 6; i++)
            transform_int_line(wide + 6 * i, 1, lines + 3 * i);
        for (size_t i = 0; i < MAX_ELEMENTS; i++)
            memcpy((int16_t *)elements + 2 * i + half, &(int16_t){(int16_t)wide[i]},
                   sizeof(int16_t));
    }
    return sum;
}

typedef struct packing {
    const lnx_winograd *method;
    lnx_panels panels;
    size_t taps; /* The kernel rows of the second matrix. */
    const lnx_weights *weights;
    char *to;
} packing;

static void pack_panel(const void *job, size_t panel, size_t worker)
{
    (void)worker;
    const packing *work = job;
    const lnx_panels p = work->panels;
    size_t first = lnx_panel_start(&p, panel) * p.kernels->lanes;
    size_t width = lnx_panel_start(&p, panel + 1) * p.kernels->lanes - first;
    char *to = work->to + 4 * first * p.kernel_rows * p.k_iterations;
    int32_t *sums = (int32_t *)(work->to + p.sums_at);
    float elements[LNX_MAX_NR][MAX_ELEMENTS + TAPS] = {{0}};
    for (size_t step = 0; step < p.k_iterations; step++, to += 4 * width) {
        for (size_t i = 0; i < width && first + i < p.columns; i++) {
            if (p.is_float)
                transform_floats(work->method, work->weights, first + i, step, elements[i]);
            else
                sums[first + i] += transform_bytes(work->weights, first + i, step, elements[i]);
        }
        p.kernels->transpose(to, 4 * p.k_iterations * width, (char *)elements, sizeof elements[0],
                             width, p.kernel_rows);
        if (p.is_float)
            p.kernels->transpose(work->to + p.bytes +
                                     4 * (first * work->taps * p.k_iterations + step * width),
                                 4 * p.k_iterations * width, (char *)&elements[0][MAX_ELEMENTS],
                                 sizeof elements[0], width, work->taps);
    }
}

size_t lnx_winograd_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    if (format > (w->dtype == LNX_FLOAT32 ? IS_LARGE : 0))
        return 0;
    const lnx_winograd *method = lnx_winograd_for(kernels, w, format);
    lnx_panels p = lnx_lay_out_winograd(kernels, method, w);
    return p.bytes + (p.is_float ? lnx_lay_out_taps(kernels, method, w).bytes : 0);
}

void lnx_winograd_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                       lnx_packed *packed)
{
    const lnx_matrices m = lnx_constant_matrices(node);
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    const lnx_winograd *method = lnx_winograd_for(kernels, w, packed->format);
    packing work = {method, lnx_lay_out_winograd(kernels, method, w),
                    lnx_lay_out_taps(kernels, method, w).kernel_rows, &m.first, packed->data};
    lnx_threads_run(threads, pack_panel, &work, work.panels.count);
}
