/* What several families of standard rules share. */
#pragma once

#include "import/rule.h"
#include "rules/require.h"

/* The attributes that lnx_read_window reads, but for kernel_shape and ceil_mode. */
#define LNX_WINDOW_ATTRIBUTES "auto_pad:s=NOTSET dilations:I pads:I strides:I "

/* How Cast named types before opset 6, from LNX_FLOAT32 on. */
#define LNX_OLD_TYPE_NAMES \
    "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64"

/* A window over that many spatial axes. After an error it is still safe to use. */
lnx_window lnx_read_window(const lnx_node_context *n, int64_t rank);

/* Before opset 7, a second input's axes could start at a given axis of the first. Sets the axes to
 * insert into it so that it broadcasts as in NumPy, and gives their number. */
size_t lnx_legacy_broadcast_axes(const lnx_node_context *n, int64_t axes[LNX_MAX_RANK]);

/* How many windows fit along each axis, for lists of an image's and a kernel's sizes. */
lnx_value *lnx_count_windows(lnx_builder *b, const lnx_window *window, lnx_value *image,
                             lnx_value *kernel);

/* Weights [.., .., kernel...], which must agree with kernel_shape. */
lnx_value *lnx_require_kernel(lnx_builder *b, const lnx_window *window, lnx_value *w);

/* A bound of Clip before opset 11, in the input's type. */
lnx_value *lnx_clip_bound(const lnx_node_context *n, const char *name);

/* The scales of Upsample in any opset, or of Resize in opset 10. */
lnx_value *lnx_upsample_scales(const lnx_node_context *n);

/* x in float32, if it is a narrower float. */
lnx_value *lnx_at_least_float32(lnx_builder *b, lnx_value *x);

/* A vector, shaped to broadcast along axis 1 of x. */
lnx_value *lnx_along_channels(lnx_builder *b, lnx_value *vector, lnx_value *x);

/* Refuses a later input whose size is not the first one's channels, since it might broadcast. */
void lnx_check_per_channel(const lnx_node_context *n);

/* Takes a layer's int32 sums to its quantized result. The scales broadcast to the sums. */
lnx_value *lnx_quantize_sums(lnx_builder *b, lnx_value *sums, lnx_value *x_scale,
                             lnx_value *w_scale, lnx_value *y_scale, lnx_value *y_zero);
