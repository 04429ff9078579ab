/* The operators of mmdeploy and mmcv that read an image between its pixels. */
#include "rules/detection/deformable.h"
#include "rules/detection/operands.h"
#include "rules/detection/regions.h"

/* mmdeploy writes a plain deformable convolution's padding as [h, h, w, w]. */
static lnx_deformation read_deformation(lnx_node_context *n)
{
    lnx_deformation settings = {{1, 1},
                                {1, 1},
                                .group = lnx_attr_int(n, "groups"),
                                .offset_group = lnx_attr_int(n, "deform_groups")};
    lnx_attr_pair(n, "stride", settings.strides);
    lnx_attr_pair(n, "dilation", settings.dilations);
    const lnx_onnx_attribute *padding = lnx_attr_integers(n, "padding");
    if (padding && padding->count == 4) {
        for (int i = 0; i < 4; i++)
            settings.pads[i] = padding->ints[i % 2 * 2 + i / 2];
    } else {
        lnx_attr_pair(n, "padding", settings.pads);
        lnx_attr_pair(n, "padding", settings.pads + 2);
    }
    return settings;
}

static void expand_deform_conv(lnx_node_context *n)
{
    const lnx_deformation settings = read_deformation(n);
    lnx_term *offset = lnx_float32_input(n, 1);
    lnx_deform_convolve(n, &settings, lnx_float32_input(n, 2), offset, NULL, NULL);
}

static void expand_modulated_deform_conv(lnx_node_context *n)
{
    const lnx_deformation settings = read_deformation(n);
    lnx_term *offset = lnx_float32_input(n, 1), *mask = lnx_float32_input(n, 2);
    lnx_term *w = lnx_float32_input(n, 3);
    lnx_deform_convolve(n, &settings, w, offset, lnx_float32_input(n, 4), mask);
}

static void expand_deformable_attention(lnx_node_context *n)
{
    lnx_term *y = lnx_deformable_attention(n);
    lnx_term *width = APPLY("Mul", lnx_term_sizes(n, y, 2, 3), lnx_term_sizes(n, y, 3, 4));
    lnx_set_float_result(n, 0, RESHAPE(y, lnx_term_sizes(n, y, 0, 2), width));
}

static int read_mode(lnx_node_context *n, const char *name)
{
    const int64_t mode = lnx_attr_int(n, name);
    if (mode >= 0 && mode <= 2)
        return (int)mode;
    lnx_invalid(n->b, "%s is %" PRId64 ", but must be 0, 1 or 2", name, mode);
    return 0;
}

/* GridSample takes volumes from opset 20 on, which also renamed its modes. */
static void expand_grid_sampler(lnx_node_context *n)
{
    static const char modes[][3][9] = {{"bilinear", "nearest", "bicubic"},
                                       {"linear", "nearest", "cubic"}};
    static const char paddings[][11] = {"zeros", "border", "reflection"};
    const bool is_volume = n->in[0]->type.rank == 5 || n->in[1]->type.rank == 5;
    const char *mode = modes[is_volume][read_mode(n, "interpolation_mode")];
    const char *padding = paddings[read_mode(n, "padding_mode")];
    n->applied_opset = is_volume ? 20 : 16;
    lnx_term *x = lnx_float32_input(n, 0);
    lnx_term *y = LNX_APPLY(n, "GridSample",
                            LNX_WITH(LNX_INT("align_corners", lnx_attr_flag(n, "align_corners")),
                                     LNX_TEXT("mode", mode), LNX_TEXT("padding_mode", padding)),
                            x, lnx_float32_input(n, 1));
    lnx_set_float_result(n, 0, y);
}

static lnx_roi_pooling read_pooling(lnx_node_context *n)
{
    return (lnx_roi_pooling){
        {lnx_attr_count(n, "output_height"), lnx_attr_count(n, "output_width")},
        .samples = lnx_attr_int32(n, "sampling_ratio"),
        .aligned = lnx_attr_flag(n, "aligned")};
}

static void expand_roi_align(lnx_node_context *n)
{
    lnx_roi_pooling pooling = read_pooling(n);
    pooling.takes_max = lnx_attr_choice(n, "mode", "avg max");
    lnx_pool_regions(n, &pooling);
}

static void expand_rotated_roi_align(lnx_node_context *n)
{
    lnx_roi_pooling pooling = read_pooling(n);
    pooling.rotated = true;
    pooling.clockwise = lnx_attr_flag(n, "clockwise");
    lnx_pool_regions(n, &pooling);
}

static void expand_multi_level_roi_align(lnx_node_context *n)
{
    lnx_roi_pooling pooling = read_pooling(n);
    pooling.takes_max = !lnx_attr_flag(n, "pool_mode");
    const lnx_onnx_attribute *strides = lnx_attr(n, "featmap_strides");
    float *scales = lnx_rule_alloc(n, strides->count, sizeof *scales);
    for (size_t i = 0; scales && i < strides->count; i++)
        scales[i] = 1 / strides->floats[i];
    if (scales)
        lnx_pool_pyramid(n, 0, scales, strides->count, &pooling);
}

#define GROUPS "deform_groups:i=1 groups:i=1"
#define POOLING "aligned:i=1 output_height:i! output_width:i! sampling_ratio:i=0 "

const lnx_rule lnx_mmdeploy_sampling_rules[] = {
    LNX_VENDOR_RULE("MMCVDeformConv2d", {3, 3}, {1, 1}, GROUPS, .expand = expand_deform_conv),
    LNX_VENDOR_RULE("MMCVModulatedDeformConv2d", {4, 5}, {1, 1}, GROUPS,
                    .expand = expand_modulated_deform_conv),
    LNX_VENDOR_RULE("MMCVMultiLevelRoiAlign", {2, LNX_UNBOUNDED}, {1, 1},
                    POOLING "featmap_strides:F! pool_mode:i=1",
                    .expand = expand_multi_level_roi_align),
    LNX_VENDOR_RULE("MMCVMultiScaleDeformableAttention", {5, 5}, {1, 1}, "",
                    .expand = expand_deformable_attention),
    LNX_VENDOR_RULE("MMCVRoIAlignRotated", {2, 2}, {1, 1},
                    POOLING "clockwise:i=0 spatial_scale:f=1", .expand = expand_rotated_roi_align,
                    LNX_ALSO("RoiAlignRotated")),
    LNX_VENDOR_RULE("MMCVRoiAlign", {2, 2}, {1, 1}, POOLING "mode:s=avg spatial_scale:f=1",
                    .expand = expand_roi_align),
    LNX_VENDOR_RULE("grid_sampler", {2, 2}, {1, 1},
                    "align_corners:i=0 interpolation_mode:i=0 padding_mode:i=0",
                    .expand = expand_grid_sampler),
    {0},
};
