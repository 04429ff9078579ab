/* Operators that change the size of axes: Pad, Resize and Upsample. */
#include "rules/standard/legacy.h"

static void lower_pad(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *pads = lnx_attr_or_input(n, n->opset < 2 ? "paddings" : "pads", 1);
    lnx_value *value = n->opset < 11 ? lnx_scalar_like(b, x, lnx_attr_float(n, "value")) : n->in[2];
    lnx_value *axes = lnx_attr_or_input(n, "axes", 3);
    lnx_attrs attrs = {.kind = lnx_attr_choice(n, "mode", "constant reflect edge wrap")};
    n->out[0] =
        LNX_EMIT(b, &lnx_op_pad, &attrs, x, pads, value, axes ? axes : lnx_axes_from(b, x, 0));
}

static void lower_resize(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = lnx_attr_choice(n, "mode", "nearest linear cubic")};
    lnx_resize_attrs *how = &attrs.resize;
    how->coordinates = lnx_attr_choice(n, "coordinate_transformation_mode",
                                       "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                       "align_corners asymmetric tf_half_pixel_for_nn "
                                       "tf_crop_and_resize");
    how->rounding =
        lnx_attr_choice(n, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    how->aspect = lnx_attr_choice(n, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    how->antialias = lnx_attr_flag(n, "antialias");
    how->exclude_outside = lnx_attr_flag(n, "exclude_outside");
    how->cubic_a = lnx_attr_float(n, "cubic_coeff_a");
    how->extrapolation = lnx_attr_float(n, "extrapolation_value");
    lnx_value *roi = how->coordinates == LNX_CROP ? n->in[1] : NULL;
    n->out[0] = LNX_EMIT(b, &lnx_op_resize, &attrs, n->in[0], roi, n->in[2], n->in[3],
                         lnx_attr_value(n, "axes"));
}

/* Resize in opset 10 is Upsample by another name. */
static void lower_upsample(lnx_builder *b, lnx_node_context *n)
{
    bool is_linear = lnx_attr_choice(n, "mode", "nearest linear bilinear");
    lnx_attrs attrs = {.kind = is_linear ? LNX_RESIZE_LINEAR : LNX_RESIZE_NEAREST,
                       .resize = {LNX_ASYMMETRIC, .rounding = LNX_UP_IF_SHRINKING}};
    n->out[0] = LNX_EMIT(b, &lnx_op_resize, &attrs, n->in[0], NULL, lnx_upsample_scales(n));
}

const lnx_rule lnx_resize_rules[] = {
    LNX_RULE("Pad", 1, 1, {1, 1}, {1, 1}, "mode:s=constant paddings:I! value:f=0", lower_pad),
    LNX_RULE("Pad", 2, 10, {1, 1}, {1, 1}, "mode:s=constant pads:I! value:f=0", lower_pad),
    LNX_RULE("Pad", 11, LNX_LATEST, {2, 4}, {1, 1}, "mode:s=constant", lower_pad),
    LNX_RULE("Resize", 10, 10, {2, 2}, {1, 1}, "mode:s=nearest", lower_upsample),
    LNX_RULE("Resize", 11, LNX_LATEST, {1, 4}, {1, 1},
             "antialias:i=0 axes:I coordinate_transformation_mode:s=half_pixel "
             "cubic_coeff_a:f=-0.75 exclude_outside:i=0 extrapolation_value:f=0 "
             "keep_aspect_ratio_policy:s=stretch mode:s=nearest nearest_mode:s=round_prefer_floor",
             lower_resize),
    LNX_RULE("Upsample", 1, 6, {1, 1}, {1, 1}, "height_scale:f! mode:s=nearest width_scale:f!",
             lower_upsample),
    LNX_RULE("Upsample", 7, 8, {1, 1}, {1, 1}, "mode:s=nearest scales:F!", lower_upsample),
    LNX_RULE("Upsample", 9, LNX_LATEST, {2, 2}, {1, 1}, "mode:s=nearest", lower_upsample),
    {0},
};
