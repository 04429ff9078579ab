/* In an export, a candidate is struck out by setting its score to minus infinity. */
#include "rules/detection/suppression.h"

#include <float.h>
#include <math.h>

#include "rules/detection/operands.h"

#define NO_SCORE FLOAT(-INFINITY)

lnx_joint_nms_attrs lnx_read_suppression(const lnx_node_context *n, const char *most)
{
    return (lnx_joint_nms_attrs){.min_score =
                                     nextafterf(lnx_attr_float(n, "score_threshold"), INFINITY),
                                 .max_overlap = lnx_attr_float(n, "iou_threshold"),
                                 .most = lnx_attr_count(n, most),
                                 .candidates = INT32_MAX,
                                 .class_most = INT32_MAX,
                                 .class_candidates = INT32_MAX,
                                 .background = -1};
}

lnx_term *lnx_boxes_by_class(lnx_node_context *n)
{
    lnx_term *boxes = lnx_float32_input(n, 0);
    return lnx_rank(n->b, n->in[0]) == 3 ? APPLY("Unsqueeze", boxes, INTS(2)) : boxes;
}

static void apply_top(lnx_node_context *n, lnx_term *scores, lnx_term *count, lnx_term *top[2])
{
    lnx_apply_all(n, "TopK", LNX_WITH(LNX_INT("axis", 1)), (lnx_term *[]){scores, count}, 2, top,
                  2);
}

static lnx_term *no_scores_like(lnx_node_context *n, lnx_term *scores)
{
    return APPLY("Expand", NO_SCORE, APPLY("Shape", scores));
}

/* Strikes out all but the best along axis 1. */
static lnx_term *keep_best(lnx_node_context *n, lnx_term *scores, int32_t count)
{
    if (count == INT32_MAX)
        return scores;
    lnx_term *top[2];
    apply_top(n, scores, APPLY("Min", INTS(count), lnx_term_sizes(n, scores, 1, 2)), top);
    return APPLY_ALONG("ScatterElements", 1, no_scores_like(n, scores), top[1], top[0]);
}

/* Strikes out what NonMaxSuppression drops. Each set of boxes is an image of its own there. */
static lnx_term *suppress(lnx_node_context *n, lnx_term *boxes, lnx_term *scores,
                          const lnx_joint_nms_attrs *settings)
{
    if (!settings->sorts_corners) {
        lnx_term *corners[2];
        lnx_apply_split(n, boxes, 3, NULL, corners, 2);
        boxes = APPLY_ALONG("Concat", 3, corners[0], APPLY("Max", corners[0], corners[1]));
    }
    lnx_term *sets = lnx_term_sizes(n, boxes, 2, 3), *count = lnx_term_sizes(n, boxes, 1, 2);
    lnx_term *images = APPLY("Mul", lnx_term_sizes(n, boxes, 0, 1), sets);
    lnx_term *classes = APPLY("Div", lnx_term_sizes(n, scores, 2, 3), sets);
    lnx_term *by_class = lnx_move_axis(n, keep_best(n, scores, settings->class_candidates), 2, 1);
    scores = RESHAPE(by_class, images, classes, count);
    boxes = RESHAPE(lnx_move_axis(n, boxes, 2, 1), images, count, INTS(4));
    lnx_term *most = INTS(lnx_clamp(settings->class_most, 1, settings->most));
    lnx_term *kept =
        APPLY("NonMaxSuppression", boxes, scores, most, FLOAT(settings->max_overlap), NO_SCORE);
    scores = APPLY("ScatterND", no_scores_like(n, scores), kept, APPLY("GatherND", scores, kept));
    return lnx_move_axis(n, RESHAPE(scores, APPLY("Shape", by_class)), 1, 2);
}

/* Returns the scores of the boxes that are kept, as [N, B * C]. */
static lnx_term *kept_scores(lnx_node_context *n, lnx_term *boxes, lnx_term *scores,
                             const lnx_joint_nms_attrs *settings)
{
    lnx_term *shape = APPLY("Shape", scores);
    lnx_term *passes = APPLY("GreaterOrEqual", scores, FLOAT(settings->min_score));
    if (settings->background >= 0) {
        lnx_term *labels = lnx_term_iota(n, lnx_term_size(n, scores, 2));
        passes = APPLY("And", passes,
                       APPLY("Not", lnx_apply_scalar(n, "Equal", labels, settings->background)));
    }
    scores = APPLY("Flatten", APPLY("Where", passes, scores, NO_SCORE));
    scores = keep_best(n, scores, settings->candidates);
    if (settings->agnostic) {
        boxes = APPLY("Expand", boxes, APPLY_ALONG("Concat", 0, shape, INTS(4)));
        shape = APPLY_ALONG("Concat", 0, APPLY("Shape", scores), INTS(1));
        boxes = RESHAPE(boxes, shape, INTS(4));
    }
    return APPLY("Flatten", suppress(n, boxes, RESHAPE(scores, shape), settings));
}

static lnx_term *padded_index(lnx_node_context *n, lnx_term *is_used, lnx_term *index)
{
    return APPLY("Where", is_used, lnx_apply_cast(n, index, LNX_INT32),
                 lnx_term_scalar(n, LNX_INT32, -1));
}

/* Boxes with no score are appended first, so that there are enough to fill the result. */
static lnx_detections expand_suppression(lnx_node_context *n, lnx_term *boxes, lnx_term *scores,
                                         const lnx_joint_nms_attrs *settings)
{
    boxes = APPLY("Pad", boxes, INTS(0, 0, 0, 0, 0, settings->most, 0, 0));
    scores = APPLY("Pad", scores, INTS(0, 0, 0, 0, settings->most, 0), NO_SCORE);
    lnx_term *top[2], *classes = lnx_term_size(n, scores, 2);
    apply_top(n, kept_scores(n, boxes, scores, settings), INTS(settings->most), top);
    lnx_term *is_used = APPLY("Greater", top[0], NO_SCORE);
    lnx_term *indices = APPLY("Div", top[1], classes), *labels = APPLY("Mod", top[1], classes);
    lnx_term *sets = APPLY("Mod", labels, lnx_term_size(n, boxes, 2));
    lnx_term *places = APPLY_ALONG("Concat", 2, APPLY("Unsqueeze", indices, INTS(2)),
                                   APPLY("Unsqueeze", sets, INTS(2)));
    boxes = LNX_APPLY(n, "GatherND", LNX_WITH(LNX_INT("batch_dims", 1)), boxes, places);
    boxes = APPLY("Where", APPLY("Unsqueeze", is_used, INTS(2)), boxes, FLOAT(0));
    scores = APPLY("Where", is_used, top[0], FLOAT(0));
    labels = padded_index(n, is_used, labels);
    return (lnx_detections){boxes, scores, labels, padded_index(n, is_used, indices)};
}

lnx_detections lnx_apply_suppression(lnx_node_context *n, lnx_term *boxes, lnx_term *scores,
                                     lnx_joint_nms_attrs settings)
{
    if (isnan(settings.min_score) || isnan(settings.max_overlap))
        lnx_invalid(n->b, "a threshold is not a number");
    if (settings.max_overlap < 0)
        settings.class_most = 1;
    settings.max_overlap = fminf(fmaxf(settings.max_overlap, 0), 1);
    settings.min_score = fmaxf(settings.min_score, -FLT_MAX);
    /* An export emits the core operator too, which checks the shapes. */
    lnx_value *out[4];
    lnx_emit_all(n->b, &lnx_op_joint_nms, &(lnx_attrs){.joint_nms = settings},
                 (lnx_value *[]){boxes->value, scores->value}, 2, out, 4);
    if (lnx_is_export(n))
        return expand_suppression(n, boxes, scores, &settings);
    return (lnx_detections){lnx_term_of(n, out[0]), lnx_term_of(n, out[1]), lnx_term_of(n, out[2]),
                            lnx_term_of(n, out[3])};
}

lnx_term *lnx_used_rows(lnx_node_context *n, const lnx_detections *found)
{
    return lnx_apply_scalar(n, "Greater", found->labels, -1);
}

lnx_term *lnx_count_used_rows(lnx_node_context *n, const lnx_detections *found)
{
    lnx_term *ones = lnx_apply_cast(n, lnx_used_rows(n, found), LNX_INT32);
    return LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)), ones, INTS(1));
}

lnx_term *lnx_zero_padded_labels(lnx_node_context *n, const lnx_detections *found)
{
    return lnx_apply_scalar(n, "Max", found->labels, 0);
}
