#include "rules/standard/legacy.h"

#include <math.h>

lnx_dtype lnx_cast_target(const lnx_node_context *n)
{
    const char *names = /* In the order of lnx_dtype from LNX_FLOAT32. */
        "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64";
    if (n->opset < 6)
        return LNX_FLOAT32 + lnx_attr_choice(n, "to", names);
    return lnx_attr_dtype(n, "to");
}

size_t lnx_legacy_broadcast_axes(const lnx_node_context *n, int64_t axes[LNX_MAX_RANK])
{
    if (!lnx_attr_int(n, "broadcast") || !lnx_attr(n, "axis"))
        return 0;
    int rank = lnx_rank(n->b, n->in[0]), covered = lnx_rank(n->b, n->in[1]);
    int64_t axis = lnx_attr_int32(n, "axis"), count = (axis < 0 ? -axis : rank - axis) - covered;
    if (count < 0 || count + covered > rank) {
        lnx_invalid(n->b, "axis %" PRId64 " does not fit the inputs' ranks", axis);
        return 0;
    }
    for (int i = 0; i < count; i++)
        axes[i] = covered + i;
    return (size_t)count;
}

lnx_value *lnx_clip_bound(const lnx_node_context *n, const char *name)
{
    lnx_dtype dtype = n->in[0]->type.dtype;
    double bound = lnx_attr_float(n, name);
    if (lnx_dtype_in(dtype, LNX_INTEGERS))
        bound = fmin(fmax(bound, (double)lnx_dtype_lowest(dtype)),
                     dtype == LNX_UINT64 ? 0x1p64 : (double)lnx_dtype_highest(dtype));
    return lnx_scalar(n->b, dtype, bound);
}

lnx_value *lnx_upsample_scales(const lnx_node_context *n)
{
    float sides[] = {1, 1, lnx_attr_float(n, "height_scale"), lnx_attr_float(n, "width_scale")};
    return n->opset < 7 ? lnx_constant(n->b, &(lnx_tensor){LNX_FLOAT32, 1, {4}, sides})
                        : lnx_attr_or_input(n, "scales", 1);
}
