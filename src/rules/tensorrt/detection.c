/* TensorRT's plugins for detectors. */
#include <math.h>

#include "base/elementary.h"
#include "rules/detection/deformable.h"
#include "rules/detection/operands.h"
#include "rules/detection/suppression.h"

enum { BOXES, SCORES, ANCHORS };
enum { MAX_CANDIDATES = 5000 }; /* For each image. The plugin has it built in. */

static lnx_term *decode_corners(lnx_node_context *n)
{
    lnx_term *boxes = lnx_boxes_by_class(n), *anchors = lnx_float32_input(n, ANCHORS);
    if (anchors) {
        anchors = lnx_term_with_shape(n, LNX_AN_INPUT, anchors, INTS(-1, -1, 4));
        anchors = APPLY("Unsqueeze", anchors, INTS(2));
    }
    if (!lnx_attr_flag(n, "box_coding"))
        return lnx_apply_sum(n, boxes, anchors);
    enum { CENTRE, SIZE };
    lnx_term *box[2], *anchor[2];
    lnx_apply_split(n, boxes, 3, INTS(2, 2), box, 2);
    if (anchors) {
        lnx_apply_split(n, anchors, 3, INTS(2, 2), anchor, 2);
        box[CENTRE] = APPLY("Add", APPLY("Mul", box[CENTRE], anchor[SIZE]), anchor[CENTRE]);
        box[SIZE] = APPLY("Mul", APPLY("Exp", box[SIZE]), anchor[SIZE]);
    }
    lnx_term *half = APPLY("Mul", box[SIZE], FLOAT(0.5));
    lnx_term *low = APPLY("Sub", box[CENTRE], half);
    return APPLY_ALONG("Concat", 3, low, APPLY("Add", box[CENTRE], half));
}

static float logit(float probability)
{
    if (probability <= 0 || probability >= 1)
        return probability <= 0 ? -INFINITY : INFINITY;
    return (float)lnx_log(probability / (1.0 - probability));
}

/* Both thresholds are inclusive. As in the plugin, logits are ranked as they are, and only the
 * results go through the sigmoid. */
static void expand_efficient_nms(lnx_node_context *n)
{
    const bool has_logits = lnx_attr_flag(n, "score_activation");
    const float threshold = lnx_attr_float(n, "score_threshold");
    lnx_joint_nms_attrs settings = lnx_read_suppression(n, "max_output_boxes");
    settings.min_score = has_logits ? logit(threshold) : threshold;
    settings.max_overlap = nextafterf(settings.max_overlap, -INFINITY);
    settings.candidates = MAX_CANDIDATES;
    settings.background = lnx_attr_int32(n, "background_class");
    settings.agnostic = lnx_attr_flag(n, "class_agnostic");
    settings.sorts_corners = true;
    lnx_term *boxes = decode_corners(n);
    lnx_detections found = lnx_apply_suppression(n, boxes, lnx_float32_input(n, SCORES), settings);
    if (has_logits)
        found.scores =
            APPLY("Where", lnx_used_rows(n, &found), APPLY("Sigmoid", found.scores), FLOAT(0));
    n->results[0] = APPLY("Unsqueeze", lnx_count_used_rows(n, &found), INTS(1));
    lnx_set_float_result(n, 1, found.boxes);
    n->results[2] = lnx_apply_precision(n, found.scores, n->in[SCORES]->type.dtype);
    n->results[3] = lnx_zero_padded_labels(n, &found);
}

static void expand_deformable_attention(lnx_node_context *n)
{
    lnx_set_float_result(n, 0, lnx_deformable_attention(n));
}

const lnx_rule lnx_tensorrt_detection_rules[] = {
    LNX_VENDOR_RULE("EfficientNMS_TRT", {2, 3}, {1, 4},
                    "background_class:i! box_coding:i! class_agnostic:i=0 iou_threshold:f! "
                    "max_output_boxes:i! score_activation:i! score_threshold:f!",
                    .expand = expand_efficient_nms),
    LNX_VENDOR_RULE("MultiscaleDeformableAttnPlugin_TRT", {5, 5}, {1, 1}, "",
                    .expand = expand_deformable_attention),
    {0},
};
