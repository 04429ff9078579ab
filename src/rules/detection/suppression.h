/* The plugins that end a detector: suppression for each class, and then the best boxes of all. */
#pragma once

#include "rules/expansion.h"

/* The results of the core operator joint_nms, which ops/nn/joint_nms.c describes. */
typedef struct lnx_detections {
    lnx_term *boxes, *scores, *labels, *indices;
} lnx_detections;

/* Returns the settings that keep as many boxes as that attribute says, with no other limit and no
 * background. As in ONNX, both score_threshold and iou_threshold must be exceeded. */
lnx_joint_nms_attrs lnx_read_suppression(const lnx_node_context *n, const char *most);

/* Returns input 0 in float32 as [N, B, 1 or C, 4]. It may lack axis 2. */
lnx_term *lnx_boxes_by_class(lnx_node_context *n);

/* Applies joint_nms, or in an export the standard operators that give the same. If max_overlap is
 * negative, boxes that are apart suppress each other too. */
lnx_detections lnx_apply_suppression(lnx_node_context *n, lnx_term *boxes, lnx_term *scores,
                                     lnx_joint_nms_attrs settings);

/* Returns which rows are used, as [N, most]. */
lnx_term *lnx_used_rows(lnx_node_context *n, const lnx_detections *found);

/* Returns how many rows of each image are used, as int32 [N]. */
lnx_term *lnx_count_used_rows(lnx_node_context *n, const lnx_detections *found);

/* Returns the labels with 0 in the unused rows. */
lnx_term *lnx_zero_padded_labels(lnx_node_context *n, const lnx_detections *found);
