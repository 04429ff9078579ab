/* Packs weights into panels. */
#include <string.h>

#include "base/buffer.h"
#include "execute/panels.h"

lnx_panels lnx_lay_out_panels(const lnx_kernels *kernels, lnx_weight_traits traits, size_t columns,
                              size_t runs, size_t run_length)
{
    bool is_float = traits.is_float;
    const lnx_products *products = is_float          ? kernels->floats
                                   : traits.is_small ? kernels->small_bytes
                                                     : kernels->bytes;
    lnx_panels p = {.kernels = kernels,
                    .products = products,
                    .is_float = is_float,
                    .columns = columns,
                    .vectors = lnx_divide_up(columns, kernels->lanes),
                    .runs = runs,
                    .run_length = run_length,
                    .steps = lnx_divide_up(run_length, products->depth),
                    .step_bytes = kernels->lanes * (is_float ? sizeof(float) : products->depth)};
    p.count = lnx_divide_up(p.vectors, products->vectors);
    size_t vector_bytes = runs * p.steps * p.step_bytes;
    lnx_buffer_part(&p.bytes, p.vectors * vector_bytes);
    if (!is_float)
        p.sums_at = lnx_buffer_part(&p.bytes, columns * sizeof(int32_t));
    if (traits.has_zeros) {
        p.zeros_at = lnx_buffer_part(&p.bytes, columns * sizeof(int32_t));
        p.ones_at = lnx_buffer_part(&p.bytes, vector_bytes);
    }
    return p;
}

/* Visits a column's weights in the order of the inputs. */
typedef struct cursor {
    size_t channel, at;
} cursor;

static size_t next_weight(const lnx_weights *w, cursor *c)
{
    size_t at = c->at + c->channel * w->channel_stride;
    if (++c->channel == w->channels)
        *c = (cursor){0, c->at + w->tap_stride};
    return at;
}

static void pack_floats(const lnx_panels *p, const lnx_weights *w, const char *from, size_t columns,
                        size_t width, char *to)
{
    size_t length = p->runs * p->run_length, row_bytes = width * sizeof(float);
    for (size_t k = 0; columns < width && k < length; k++)
        memset(to + k * row_bytes + 4 * columns, 0, 4 * (width - columns));
    if (w->column_stride == 1) {
        cursor c = {0};
        for (size_t k = 0; k < length; k++)
            memcpy(to + k * row_bytes, from + 4 * next_weight(w, &c), 4 * columns);
        return;
    }
    size_t taps = length / w->channels;
    if (taps == 1 && w->channel_stride == 1) {
        p->kernels->transpose(to, row_bytes, from, 4 * w->column_stride, columns, length);
        return;
    }
    for (size_t channel = 0; channel < w->channels; channel++) /* Taps lie next to each other. */
        p->kernels->transpose(to + channel * row_bytes, w->channels * row_bytes,
                              from + 4 * channel * w->channel_stride, 4 * w->column_stride, columns,
                              taps);
}

static void pack_bytes(const lnx_panels *p, const lnx_weights *w, const uint8_t *from,
                       size_t columns, size_t width, int8_t *to, uint32_t *sums)
{
    const size_t depth = p->products->depth, stride = w->column_stride;
    const lnx_dtype dtype = w->dtype;
    memset(to, 0, p->runs * p->steps * width * depth);
    cursor c = {0};
    for (size_t run = 0; run < p->runs; run++, to += p->steps * width * depth) {
        for (size_t k = 0; k < p->run_length; k++) {
            const uint8_t *weights = from + next_weight(w, &c);
            int8_t *lanes = to + k / depth * width * depth + k % depth;
            for (size_t column = 0; column < columns; column++) {
                int8_t weight = lnx_signed_weight(dtype, weights[column * stride]);
                lanes[column * depth] = weight;
                sums[column] += (uint32_t)weight;
            }
        }
    }
}

static void pack_ones(const lnx_panels *p, char *to)
{
    size_t depth = p->products->depth;
    memset(to, 0, p->runs * p->steps * p->step_bytes);
    for (size_t run = 0; run < p->runs; run++)
        for (size_t k = 0; k < p->run_length; k++)
            to[(run * p->steps + k / depth) * p->step_bytes + k % depth] = 1;
}

void lnx_pack_panel(const lnx_panels *p, const lnx_weights *w, size_t panel, char *matrix)
{
    size_t vector = lnx_panel_start(p, panel), first = vector * p->kernels->lanes;
    size_t width = lnx_panel_start(p, panel + 1) * p->kernels->lanes - first;
    size_t columns = lnx_min(width, p->columns - first);
    char *to = matrix + vector * p->runs * p->steps * p->step_bytes;
    if (p->is_float) {
        pack_floats(p, w, w->data + 4 * first * w->column_stride, columns, width, to);
        return;
    }
    uint32_t sums[LNX_MAX_PANEL] = {0};
    pack_bytes(p, w, (const uint8_t *)w->data + first * w->column_stride, columns, width,
               (int8_t *)to, sums);
    for (size_t column = 0; p->zeros_at && column < columns; column++) {
        int8_t zero = lnx_weight_zero(w, first + column);
        ((int32_t *)(matrix + p->zeros_at))[first + column] = (int32_t)zero;
        sums[column] -= (uint32_t)zero * (uint32_t)(p->runs * p->run_length);
    }
    memcpy(matrix + p->sums_at + first * sizeof(int32_t), sums, columns * sizeof(int32_t));
    if (p->ones_at && panel == 0)
        pack_ones(p, matrix + p->ones_at);
}
