/* Reads the forms that operators had in early opsets, both to lower and to upgrade a node. */
#pragma once

#include "import/rule.h"

/* Returns the type that a Cast converts to, which was given by name before opset 6. */
lnx_dtype lnx_cast_target(const lnx_node_context *n);

/* Before opset 7, a second input's axes could start at a given axis of the first. Sets the axes to
 * insert into the second so that it broadcasts as in NumPy, and returns their number. */
size_t lnx_legacy_broadcast_axes(const lnx_node_context *n, int64_t axes[LNX_MAX_RANK]);

/* Returns the attribute "min" or "max" of a Clip before opset 11, in the input's type. */
lnx_value *lnx_clip_bound(const lnx_node_context *n, const char *name);

/* Returns the scales of Upsample in any opset, or of Resize in opset 10. */
lnx_value *lnx_upsample_scales(const lnx_node_context *n);
