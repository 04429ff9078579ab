/* mmdeploy's operators that select a detector's boxes. */
#include "rules/detection/operands.h"
#include "rules/detection/suppression.h"
#include "rules/standard/vision.h"

static void expand_batched_nms(lnx_node_context *n)
{
    lnx_joint_nms_attrs settings = lnx_read_suppression(n, "keep_topk");
    settings.background = lnx_attr_int32(n, "background_label_id");
    if (lnx_attr_int(n, "topk") > 0)
        settings.class_candidates = lnx_attr_count(n, "topk");
    lnx_term *boxes = lnx_boxes_by_class(n);
    lnx_detections found = lnx_apply_suppression(n, boxes, lnx_float32_input(n, 1), settings);
    if (lnx_attr_flag(n, "clip_boxes"))
        found.boxes = APPLY("Clip", found.boxes, FLOAT(0), FLOAT(1));
    lnx_term *scores = APPLY("Unsqueeze", found.scores, INTS(2));
    lnx_set_float_result(n, 0, APPLY_ALONG("Concat", 2, found.boxes, scores));
    n->results[1] = found.labels;
    n->results[2] = found.indices;
}

/* ONNX has no operator for the area that two polygons share, so this cannot be exported. */
static void lower_rotated_nms(lnx_builder *b, lnx_node_context *n)
{
    if (!lnx_attr(n, "score_threshold"))
        lnx_unsupported(b, "without score_threshold it is CANN's operator of that name, whose "
                           "sources disagree; export the model with mmdeploy for onnxruntime");
    lnx_refuse_input(n, 2, "labels");
    const float overlap = lnx_attr_float(n, "iou_threshold");
    lnx_value *in[] = {n->in[0], n->in[1], LNX_INTS(b, overlap < 0 ? 1 : INT32_MAX),
                       lnx_scalar(b, LNX_FLOAT32,
                                  overlap < 0   ? 0
                                  : overlap > 1 ? 1
                                                : overlap),
                       lnx_attr_value(n, "score_threshold")};
    n->out[0] = lnx_select_boxes(b, &(lnx_attrs){.nms.rotated = true}, in);
}

static void expand_gather_topk(lnx_node_context *n)
{
    lnx_term *indices = lnx_term_with_shape(n, LNX_AN_INPUT, n->arguments[1], INTS(-1, -1));
    indices = APPLY("Unsqueeze", lnx_apply_cast(n, indices, LNX_INT64), INTS(2));
    n->results[0] =
        LNX_APPLY(n, "GatherND", LNX_WITH(LNX_INT("batch_dims", 1)), n->arguments[0], indices);
}

const lnx_rule lnx_mmdeploy_selection_rules[] = {
    LNX_VENDOR_RULE("GatherTopk", {2, 2}, {1, 1}, "", .expand = expand_gather_topk),
    LNX_VENDOR_RULE("NMSRotated", {2, 3}, {1, 2}, "iou_threshold:f! score_threshold:f",
                    .lower = lower_rotated_nms),
    LNX_VENDOR_RULE("TRTBatchedNMS", {2, 2}, {1, 3},
                    "background_label_id:i=-1 clip_boxes:i=0 iou_threshold:f! keep_topk:i! "
                    "score_threshold:f! topk:i=-1",
                    .expand = expand_batched_nms),
    {0},
};
