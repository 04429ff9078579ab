/* Reads the forms that operators had in early opsets, both to lower and to upgrade a node. */
#pragma once

#include "import/rule.h"

/* Before opset 6, Cast named its type. The names are in the order of lnx_dtype from LNX_FLOAT32. */
#define LNX_OLD_TYPE_NAMES \
    "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64"

/* Before opset 7, a second input's axes could start at a given axis of the first. Sets the axes to
 * insert into the second so that it broadcasts as in NumPy, and returns their number. */
size_t lnx_legacy_broadcast_axes(const lnx_node_context *n, int64_t axes[LNX_MAX_RANK]);

/* Returns the attribute "min" or "max" of a Clip before opset 11, in the input's type. */
lnx_value *lnx_clip_bound(const lnx_node_context *n, const char *name);

/* Returns the scales of Upsample in any opset, or of Resize in opset 10. */
lnx_value *lnx_upsample_scales(const lnx_node_context *n);
