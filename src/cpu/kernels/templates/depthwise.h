/* The kernels of kernels/depthwise.h. A tile is one vector of channels in some adjacent pixels,
 * which share the inputs that their windows have in common. */
#pragma once

#include "cpu/kernels/depthwise.h"
#include "cpu/kernels/templates/epilogue.h"

/* Without a dot product of 4 bytes, multiply-adds of floats are the fastest exact way. */
#define STACKS_BYTES (BYTE_KR == 4)

enum { PREFETCHED_ROWS = 4 }; /* A round figure, for the latency of memory. */

#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define UNROLL_SPAN _Pragma("GCC unroll 21") /* The inputs under the widest tile. */

typedef ints ring_pixel[TILE_VECTORS];

INLINE ints to_ring(const char *from, size_t count, const ints *previous, bool is_float)
{
    if (is_float)
        return load_ints(from, count);
    ints x = load_bytes((const uint8_t *)from, count);
    return STACKS_BYTES ? (ints)((uints)*previous << 8) | x : (ints)to_floats(x);
}

INLINE void copy_run(ring_pixel *to, const ring_pixel *previous, const char *from, size_t step,
                     size_t pixels, size_t vectors, size_t channels, bool is_float)
{
    const size_t size = is_float ? sizeof(floats) : LANES;
    UNROLL_TWICE
    for (size_t i = 0; i < pixels; i++, from += step) {
        for (size_t v = 0; v < vectors; v++)
            to[i][v] = to_ring(from + v * size, lanes_left(v, vectors, channels), &previous[i][v],
                               is_float);
    }
}

/* Lanes past the last channel get the next pixel's inputs where there is one, which is faster than
 * a partial load. */
INLINE void enter_row(const lnx_depthwise_patch *p, char *row, const char *previous_row,
                      const char *source, size_t channel, size_t channels, bool is_float)
{
    const size_t size = is_float ? sizeof(float) : 1, vectors = lnx_divide_up(channels, LANES);
    const size_t step = source ? p->source_step : 0;
    for (const lnx_pixel_run *run = p->runs; run < p->runs + p->run_count; run++) {
        ring_pixel *to = (ring_pixel *)(row + run->to);
        const ring_pixel *previous = (const ring_pixel *)(previous_row + run->to);
        const char *from = source ? source + run->from + channel * size : p->padding;
        const size_t pixels = run->count;
        if (channels % LANES && source &&
            (ptrdiff_t)((pixels - 1) * step + vectors * LANES * size) > p->source_end - from) {
            copy_run(to, previous, from, step, pixels, vectors, channels, is_float);
            continue;
        }
        UNROLL
        for (size_t known = 1; known <= TILE_VECTORS; known++)
            if (known == vectors)
                copy_run(to, previous, from, step, pixels, known, known * LANES, is_float);
    }
}

/* One line of a patch, over some kernel rows. */
typedef struct depthwise_line {
    const char *const *rows;
    const char *weights;
    size_t kernel_rows, weight_step; /* The step is the bytes from one vector's to the next's. */
    size_t pixels, vectors;
    const int32_t *start; /* What integer sums start from, or NULL if they are floats. */
    ints *sums;           /* [pixel][vector] */
    /* If the tiles apply the epilogue themselves: the first result. Else NULL. */
    char *result;
    const lnx_epilogue_params *params;
} depthwise_line;

typedef struct slide_spec {
    size_t pixels, step, width;
    bool is_dot;
} slide_spec;

/* A tile uses only one of the two fields: gcc spills a sum that is cast in each iteration. */
typedef struct slide_sums {
    floats f32[LNX_MAX_SLIDE_PIXELS];
    ints i32[LNX_MAX_SLIDE_PIXELS];
} slide_sums;

#define EACH_PIXEL(spec, i) \
    UNROLL                  \
    for (size_t i = 0; i < (spec).pixels; i++) /* NOLINT(*-macro-parentheses) */

/* Adds one kernel row. Each sum takes its taps in order. */
INLINE void slide_row(slide_sums *sums, const ints *inputs, const ints *weights, slide_spec spec)
{
    const size_t span = (spec.pixels - 1) * spec.step + spec.width;
    UNROLL_SPAN
    for (size_t at = 0; at < span; at++) {
        ints x = inputs[at * TILE_VECTORS];
        EACH_PIXEL(spec, i)
        {
            size_t tap = at - i * spec.step;
            if (tap < spec.width && spec.is_dot)
                sums->i32[i] = dot(sums->i32[i], x, weights[tap]);
            else if (tap < spec.width)
                sums->f32[i] = fmadd((floats)x, (floats)weights[tap], sums->f32[i]);
        }
    }
}

/* Stores a vector, and returns where the next one goes. */
INLINE char *put_vector(char *to, size_t step, ints x)
{
    store_ints(to, x, LANES);
    __asm__("" : "+r"(to)); /* Else gcc keeps each multiple of the step, and spills them. */
    return to + step;
}

/* Stores the sums of vector v, or the results, in pixels that lie step bytes apart. */
INLINE void end_slide(const depthwise_line *l, const slide_sums *sums, char *to, size_t step,
                      size_t v, slide_spec spec)
{
    if (spec.is_dot) {
        EACH_PIXEL(spec, i)
        to = put_vector(to, step, sums->i32[i]);
    } else if (l->result) {
        const lnx_epilogue_params *params = l->params;
        const floats scale = load(params->scale + v * LANES, LANES), low = splat(params->low);
        const floats bias = load(params->bias + v * LANES, LANES), high = splat(params->high);
        EACH_PIXEL(spec, i)
        to = put_vector(to, step, (ints)vmin(high, vmax(low, sums->f32[i] * scale + bias)));
    } else if (!STACKS_BYTES && l->start) {
        const uints start = (uints)load_ints(l->start + v * LANES, LANES);
        EACH_PIXEL(spec, i)
        to = put_vector(to, step,
                        (ints)((uints) __builtin_convertvector(sums->f32[i], ints) + start));
    } else {
        EACH_PIXEL(spec, i)
        to = put_vector(to, step, (ints)sums->f32[i]);
    }
}

/* The last tile overlaps the one before it, or else runs past the end of a short line. */
INLINE void slide(const depthwise_line *l, slide_spec spec)
{
    const size_t last = l->pixels > spec.pixels ? l->pixels - spec.pixels : 0;
    const size_t step = l->result ? l->params->row_bytes : l->vectors * sizeof(ints);
    char *const to = l->result ? l->result : (char *)l->sums;
    const char *const *const rows = l->rows, *const *const end = rows + l->kernel_rows;
    size_t v = 0;
    do {
        const ints *const first_weights = (const ints *)(l->weights + v * l->weight_step);
        const ints start = spec.is_dot ? load_ints(l->start + v * LANES, LANES) : (ints){0};
        for (size_t x = 0;; x = lnx_min(x + spec.pixels, last)) {
            slide_sums sums;
            EACH_PIXEL(spec, i)
            {
                if (spec.is_dot)
                    sums.i32[i] = start;
                else
                    sums.f32[i] = splat(0);
            }
            const ints *weights = first_weights;
            const char *const *row = rows;
            do {
                const ints *inputs = (const ints *)*row + x * spec.step * TILE_VECTORS + v;
                __asm__("" : "+r"(inputs)); /* Else gcc spends a register on each offset. */
                slide_row(&sums, inputs, weights, spec);
                weights += spec.width;
            } while (++row != end);
            end_slide(l, &sums, to + x * step + v * sizeof(ints), step, v, spec);
            if (x == last)
                break;
        }
    } while (++v < l->vectors);
}

typedef void slide_fn(const depthwise_line *line);

/* These three sizes of tile cover any line with little waste. */
static const size_t slide_pixels[] = {5, 7, LNX_MAX_SLIDE_PIXELS};

/* clang-format off */
#define EACH_SLIDE_SIZE(X, ...) X(__VA_ARGS__, 5) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define EACH_SLIDE_WIDTH(...) EACH_SLIDE_SIZE(__VA_ARGS__, 1) EACH_SLIDE_SIZE(__VA_ARGS__, 3) \
    EACH_SLIDE_SIZE(__VA_ARGS__, 5) EACH_SLIDE_SIZE(__VA_ARGS__, 7)
#define EACH_SLIDE(...) EACH_SLIDE_WIDTH(__VA_ARGS__, 1) EACH_SLIDE_WIDTH(__VA_ARGS__, 2)
/* clang-format on */
#define DEFINE_SLIDE(is_dot, step, width, pixels)                                     \
    static void slide_##is_dot##_##step##_##width##_##pixels(const depthwise_line *l) \
    {                                                                                 \
        slide(l, (slide_spec){pixels, step, width, is_dot});                          \
    }
#define LIST_SLIDE(is_dot, step, width, pixels) slide_##is_dot##_##step##_##width##_##pixels,

EACH_SLIDE(DEFINE_SLIDE, 0)
static slide_fn *const float_slides[] = {EACH_SLIDE(LIST_SLIDE, 0)};
#if STACKS_BYTES
EACH_SLIDE(DEFINE_SLIDE, 1)
static slide_fn *const byte_slides[] = {EACH_SLIDE(LIST_SLIDE, 1)};
#else
#define byte_slides float_slides
#endif

/* The index of the tile that covers so many pixels at the least cost, where starting a tile costs
 * as much as a pixel. */
INLINE size_t choose_slide(size_t pixels)
{
    size_t best = 0, least = SIZE_MAX;
    UNROLL
    for (size_t i = 0; i < LNX_COUNT_OF(slide_pixels); i++) {
        size_t cost = lnx_divide_up(pixels, slide_pixels[i]) * (slide_pixels[i] + 1);
        best = cost <= least ? i : best;
        least = lnx_min(least, cost);
    }
    return best;
}

/* Adds the blocks of a long sum after the first. */
NOINLINE void add_blocks(const lnx_depthwise_patch *p, const depthwise_line *first, slide_fn *run)
{
    static const int32_t zeros[LNX_MAX_NR];
    ints sums[LNX_MAX_STRIP * TILE_VECTORS];
    depthwise_line l = *first;
    l.sums = sums;
    l.start = l.start ? zeros : NULL;
    for (size_t k = p->block; k < p->kernel_rows; k += p->block) {
        l.rows += p->block;
        l.weights += p->block * p->width * sizeof(ints);
        l.kernel_rows = lnx_min(p->block, p->kernel_rows - k);
        run(&l);
        for (size_t i = 0; i < l.pixels * l.vectors; i++)
            first->sums[i] = l.start ? (ints)((uints)first->sums[i] + (uints)sums[i])
                                     : (ints)((floats)first->sums[i] + (floats)sums[i]);
    }
}

/* Prefetches one panel of some pixels. An address may lie outside of the tensor. */
INLINE void prefetch_pixels(const char *base, size_t offset, size_t step, size_t pixels,
                            size_t size)
{
    for (uintptr_t at = (uintptr_t)base + offset; pixels; pixels--, at += step) {
        UNROLL
        for (size_t i = 0; i < size * TILE_VECTORS * LANES; i += LNX_CACHE_LINE)
            __builtin_prefetch((const void *)(at + i)); /* NOLINT(*-int-to-ptr) */
    }
}

/* Prefetches the source that has that index, counting on into the next panel. */
INLINE void prefetch_source(const lnx_depthwise_patch *p, size_t index, size_t channel, size_t size)
{
    const size_t count = p->window_rows + (p->lines - 1) * p->advance;
    for (; index >= count; index -= count)
        channel += (size_t)TILE_VECTORS * LANES;
    for (size_t i = 0; p->sources[index] && i < p->run_count; i++)
        prefetch_pixels(p->sources[index], p->runs[i].from + channel * size, p->source_step,
                        p->runs[i].count, size);
}

INLINE void depthwise_patch(const lnx_depthwise_patch *restrict p, size_t channel,
                            const char *weights, const lnx_epilogue_params *params,
                            slide_fn *const *slides, bool is_float)
{
    alignas(LNX_CACHE_LINE) ints sums[LNX_MAX_STRIP * TILE_VECTORS];
    const size_t channels = params->channels, size = choose_slide(p->pixels);
    const size_t element = is_float ? sizeof(float) : 1;
    const size_t shape = (p->step - 1) * 4 + p->width / 2;
    slide_fn *const run = slides[shape * LNX_COUNT_OF(slide_pixels) + size];
    const bool is_long = p->kernel_rows > p->block;
    const bool is_direct = is_float && !is_long && !params->residual && !params->activation.kind &&
                           channels % LANES == 0 && p->pixels >= slide_pixels[size];
    depthwise_line l = {.rows = p->rows,
                        .weights = weights,
                        .kernel_rows = lnx_min(p->kernel_rows, p->block),
                        .weight_step = p->kernel_rows * p->width * sizeof(ints),
                        .pixels = p->pixels,
                        .vectors = lnx_divide_up(channels, LANES),
                        .start = is_float ? NULL : params->start,
                        .sums = sums,
                        .params = params};
    lnx_tile tile = {.sums = sums, .params = params, .row = p->row};
    const char *const *source = p->sources;
    const size_t ring_bytes = p->window_rows * p->row_bytes;
    size_t oldest = 0, newest = 0; /* The offsets of two rows of the ring. */
    for (size_t line = 0; line < p->lines; line++, tile.row += p->row_step) {
        for (size_t left = line ? p->advance : p->window_rows; left; left--) {
            if (p->prefetches_inputs)
                prefetch_source(p, (size_t)(source - p->sources) + PREFETCHED_ROWS, channel,
                                element);
            enter_row(p, p->ring + oldest, p->ring + newest, *source++, channel, channels,
                      is_float);
            newest = oldest;
            oldest = oldest + p->row_bytes == ring_bytes ? 0 : oldest + p->row_bytes;
        }
        size_t k = 0;
        do {
            size_t at = oldest + p->offsets[k];
            p->rows[k] = p->ring + (at < ring_bytes ? at : at - ring_bytes);
            __asm__("" : "+r"(k)); /* Stops gcc from vectorizing a loop this short. */
        } while (++k < p->kernel_rows);
        char *result = params->result + tile.row * params->row_bytes;
        if (p->prefetches_results && line + 1 < p->lines)
            prefetch_pixels(result, p->row_step * params->row_bytes, params->row_bytes, l.pixels,
                            element);
        else if (p->prefetches_results)
            prefetch_pixels(params->result, p->row * params->row_bytes + channels * element,
                            params->row_bytes, l.pixels, element);
        l.result = is_direct ? result : NULL;
        run(&l);
        if (is_long)
            add_blocks(p, &l, run);
        if (!is_direct)
            finish_stored(&tile, l.pixels, l.vectors);
    }
}

static void convolve_floats(const lnx_depthwise_patch *patch, size_t channel, const char *weights,
                            const lnx_epilogue_params *params)
{
    depthwise_patch(patch, channel, weights, params, float_slides, true);
}

static void convolve_bytes(const lnx_depthwise_patch *patch, size_t channel, const char *weights,
                           const lnx_epilogue_params *params)
{
    depthwise_patch(patch, channel, weights, params, byte_slides, false);
}

static const lnx_depthwise_config depthwise_floats = {TILE_VECTORS, 1, convolve_floats};
static const lnx_depthwise_config depthwise_bytes = {TILE_VECTORS, STACKS_BYTES ? 4 : 1,
                                                     convolve_bytes};
