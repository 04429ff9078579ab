/* Planar images, which have their channels on axis 1, and the layers that suit them. Only the last
 * passes make a conv, pool or col2im planar: see lnx_window. */
#pragma once

#include "ir/graph.h"
#include "ops/ops.h"

/* So many channels fill at most half of AVX2's lanes. Like every choice between float methods, the
 * limit is the same on all instruction sets. */
enum { LNX_FEW_CHANNELS = 4 };

static inline bool lnx_is_planar(const lnx_window *window)
{
    return window->planar_input || window->planar_result;
}

/* For a channels-last image. */
static inline bool lnx_has_few_channels(const lnx_tensor *image)
{
    int64_t channels = image->rank > 0 ? image->dims[image->rank - 1] : 0;
    return channels > 0 && channels <= LNX_FEW_CHANNELS;
}

/* Whether the node is a float32 conv whose weights have a known shape and are not empty. */
bool lnx_can_be_planar(const lnx_node *node);

/* Whether such a conv has so few filters in a group that they would leave most lanes empty. */
bool lnx_is_narrow(const lnx_node *conv);

/* Applies a shape function for channels-last images to a call that may be planar. */
lnx_status lnx_infer_in_any_layout(const lnx_call *call, lnx_status (*infer)(const lnx_call *call));

/* The element that holds one channel of a pixel, in images of that many channels and pixels. */
static inline size_t lnx_image_element(bool is_planar, size_t channels, size_t pixels, size_t image,
                                       size_t pixel, size_t channel)
{
    return image * channels * pixels +
           (is_planar ? channel * pixels + pixel : pixel * channels + channel);
}

/* A conv's call in which every element of the result has the epilogue of one channel. */
typedef struct lnx_channel_call {
    lnx_call call;
    const lnx_tensor *in[LNX_LAYER_OPERANDS];
    lnx_tensor entries[LNX_LAYER_OPERANDS];
} lnx_channel_call;

void lnx_select_channel(lnx_channel_call *one, const lnx_call *call, size_t channel);
