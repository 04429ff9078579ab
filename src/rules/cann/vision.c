/* The vision operators of CANN's front end, and of torch_npu. */
#include "rules/cann/operands.h"
#include "rules/detection/deformable.h"
#include "rules/detection/operands.h"
#include "rules/detection/regions.h"
#include "rules/detection/suppression.h"

/* The offsets hold all x, then all y, and then the masks. ONNX has (y, x) pairs. */
static void convolve(lnx_node_context *n, lnx_deformation *settings)
{
    enum { W = 1, OFFSETS, BIAS };
    if (!lnx_attr_int(n, "modulated"))
        lnx_unsupported(n->b, "modulated is 0, for which the offsets' layout is not known; export "
                              "the model with DeformConv, of opset 19");
    settings->group = lnx_attr_int(n, "groups");
    settings->offset_group = lnx_attr_int(n, "deformable_groups");
    lnx_term *parts[3], *w = lnx_float32_input(n, W), *bias = lnx_cann_floats(n, BIAS);
    lnx_apply_split(n, lnx_float32_input(n, OFFSETS), 1, NULL, parts, 3);
    lnx_term *y = APPLY("Unsqueeze", parts[1], INTS(2));
    lnx_term *pairs = APPLY_ALONG("Concat", 2, y, APPLY("Unsqueeze", parts[0], INTS(2)));
    pairs = RESHAPE(pairs, APPLY("Mul", APPLY("Shape", parts[0]), INTS(1, 2, 1, 1)));
    lnx_deform_convolve(n, settings, w, pairs, bias, parts[2]);
}

static void expand_deformable_conv(lnx_node_context *n)
{
    lnx_deformation settings = {.dilations = {1, 1}};
    const lnx_onnx_attribute *pads = lnx_attr_integers(n, "pads");
    if (pads && pads->count == 4)
        lnx_unsupported(n->b, "with four pads it is OpenVINO's operator of that name; export the "
                              "model with DeformConv, of opset 19");
    if (!lnx_attr_pair(n, "strides", settings.strides) || !lnx_attr_pair(n, "pads", settings.pads))
        lnx_invalid(n->b, "the attributes strides and pads are required");
    lnx_attr_pair(n, "pads", settings.pads + 2);
    lnx_attr_pair(n, "dilations", settings.dilations);
    convolve(n, &settings);
}

static void expand_npu_deformable_conv(lnx_node_context *n)
{
    int32_t strides[4], dilations[4], paddings[4];
    lnx_attr_sizes(n, "strides", 4, 1, 1, strides);
    lnx_attr_sizes(n, "dilations", 4, 1, 1, dilations);
    lnx_attr_sizes(n, "paddings", 4, 0, 0, paddings);
    if (strides[0] > 1 || strides[1] > 1 || dilations[0] > 1 || dilations[1] > 1)
        lnx_invalid(n->b, "strides and dilations must be [1, 1, height, width]");
    convolve(n, &(lnx_deformation){{strides[2], strides[3]},
                                   {dilations[2], dilations[3]},
                                   .pads = {paddings[0], paddings[2], paddings[1], paddings[3]}});
    n->results[1] = FLOAT(0);
    n->results[1]->refusal = "the second output of NPUDeformableConv2d holds the device's samples "
                             "for training; export the model with only the first in use";
}

static void expand_multi_class_nms(lnx_node_context *n)
{
    if (n->arguments[2] || n->arguments[3])
        lnx_unsupported(n->b, "a third input or a fourth is not supported; clip the boxes "
                              "and mask the scores before it");
    lnx_joint_nms_attrs settings = lnx_read_suppression(n, "max_total_size");
    settings.class_most = lnx_attr_count(n, "max_size_per_class");
    settings.sorts_corners = true;
    lnx_term *boxes = lnx_boxes_by_class(n);
    lnx_detections found = lnx_apply_suppression(n, boxes, lnx_float32_input(n, 1), settings);
    lnx_set_float_result(n, 0, found.boxes);
    n->results[1] = lnx_apply_precision(n, found.scores, n->in[1]->type.dtype);
    lnx_set_float_result(n, 2, lnx_zero_padded_labels(n, &found));
    n->results[3] = lnx_count_used_rows(n, &found);
}

static lnx_roi_pooling read_pooling(lnx_node_context *n)
{
    return (lnx_roi_pooling){
        {lnx_attr_count(n, "pooled_height"), lnx_attr_count(n, "pooled_width")},
        .samples = lnx_attr_int32(n, "sample_num")};
}

static void expand_roi_extractor(lnx_node_context *n)
{
    static const float usual_scales[] = {1 / 4.0F, 1 / 8.0F, 1 / 16.0F, 1 / 32.0F};
    const lnx_onnx_attribute *scales = lnx_attr(n, "spatial_scale");
    lnx_roi_pooling pooling = read_pooling(n);
    pooling.aligned = lnx_attr_flag(n, "aligned");
    pooling.takes_max = lnx_attr_choice(n, "pool_mode", "avg max");
    lnx_pool_pyramid(n, n->input_count - 1, scales ? scales->floats : usual_scales,
                     scales ? scales->count : LNX_COUNT_OF(usual_scales), &pooling);
}

static void expand_npu_roi_align(lnx_node_context *n)
{
    const int64_t mode = lnx_attr_int(n, "roi_end_mode");
    if (mode != 0 && mode != 2)
        lnx_unsupported(n->b,
                        "roi_end_mode is %" PRId64 ", whose formula is not published; export the "
                        "model with mode 0 or 2, or with torchvision's roi_align",
                        mode);
    lnx_roi_pooling pooling = read_pooling(n);
    pooling.aligned = mode == 2;
    lnx_pool_regions(n, &pooling);
}

/* Before opset 21, GroupNormalization has a scale for each group and not for each channel. */
static void expand_group_norm_relu(lnx_node_context *n)
{
    lnx_term *x = lnx_float32_input(n, 0), *gamma = lnx_float32_input(n, 1);
    n->applied_opset = 21;
    lnx_term *y = LNX_APPLY(n, "GroupNormalization",
                            LNX_WITH(LNX_FLOAT("epsilon", lnx_attr_float(n, "eps")),
                                     LNX_INT("num_groups", lnx_attr_int(n, "num_groups"))),
                            x, gamma, lnx_float32_input(n, 2));
    lnx_set_float_result(n, 0, APPLY("Relu", y));
}

static void expand_batch_matmul(lnx_node_context *n)
{
    n->results[0] = APPLY("MatMul", n->arguments[0], n->arguments[1]);
}

#define DEFORMATION "deformable_groups:i=1 groups:i=1 modulated:i=1"

const lnx_rule lnx_cann_vision_rules[] = {
    LNX_VENDOR_RULE("BatchMatMul", {2, 2}, {1, 1}, "", .expand = expand_batch_matmul),
    LNX_VENDOR_RULE("BatchMultiClassNMS", {2, 4}, {1, 4},
                    "iou_threshold:f! max_size_per_class:i! max_total_size:i! score_threshold:f!",
                    .expand = expand_multi_class_nms),
    LNX_VENDOR_RULE("DeformableConv2D", {3, 4}, {1, 1}, DEFORMATION,
                    .expand = expand_deformable_conv),
    LNX_VENDOR_RULE("GroupNormRelu", {3, 3}, {1, 1}, "eps:f=1e-5 num_groups:i!",
                    .expand = expand_group_norm_relu),
    LNX_VENDOR_RULE("NPUDeformableConv2d", {3, 4}, {1, 2},
                    DEFORMATION " dilations:I paddings:I! strides:I!",
                    .expand = expand_npu_deformable_conv),
    LNX_VENDOR_RULE("NPURoiAlign", {2, 2}, {1, 1},
                    "pooled_height:i! pooled_width:i! roi_end_mode:i=1 sample_num:i=2 "
                    "spatial_scale:f!",
                    .expand = expand_npu_roi_align),
    LNX_VENDOR_RULE("RoiExtractor", {2, LNX_UNBOUNDED}, {1, 1},
                    "aligned:i=1 pool_mode:s=avg pooled_height:i=7 pooled_width:i=7 sample_num:i=0 "
                    "spatial_scale:F",
                    .expand = expand_roi_extractor),
    {0},
};
