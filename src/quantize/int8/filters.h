/* The weights of a convolution or a dense layer, as one filter for each channel of its result.
 * The filters of a table are its rows. */
#pragma once

#include "quantize/draft.h"

/* With what it has absorbed, the layer computes gain * (filter . input) + bias in each channel. */
typedef struct lnx_filters {
    const lnx_draft_layer *layer;
    size_t count, groups, channels, taps; /* channels is the number in one group. */
    size_t group_stride, filter_stride, channel_stride;
    int trailing; /* How many axes follow the channels in the result. */
    float *gain, *bias;
    lnx_edit_value *result; /* That of the last node that it has absorbed. NULL in a table. */
} lnx_filters;

/* Absorbs the bias, and the BatchNorm and the arithmetic by constants that follow. The graph's
 * meaning stays, but a Pad moves into the layer and a bias that is not constant moves out of it. */
void lnx_find_filters(lnx_editor *e, const lnx_draft_layer *layer, lnx_filters *out);

static inline size_t lnx_filter_size(const lnx_filters *f)
{
    return f->taps * f->channels;
}

/* The first of the input's channels that a filter reads. */
static inline size_t lnx_first_channel(const lnx_filters *f, size_t filter)
{
    return filter / (f->count / f->groups) * f->channels;
}

/* The index of a filter's first weight. */
static inline size_t lnx_filter_offset(const lnx_filters *f, size_t filter)
{
    const size_t in_group = f->count / f->groups;
    return filter / in_group * f->group_stride + filter % in_group * f->filter_stride;
}

/* Reads a filter as [taps, channels], without its gain. */
void lnx_read_filter(const lnx_filters *f, size_t filter, float *to);

/* Adds a float32 initializer that broadcasts over that many trailing axes. It copies the data. */
lnx_edit_value *lnx_channel_constant(lnx_editor *e, const char *stem, const char *suffix,
                                     const float *data, size_t count, int trailing);
