/* Non-maximum suppression of boxes. */
#include <math.h>

#include "ops/infer.h"
#include "ops/tensor/sort.h"

enum { BOXES, SCORES, MOST, OVERLAP, MIN_SCORE };

static lnx_status infer_nms(const lnx_call *call)
{
    const lnx_tensor *boxes = call->in[BOXES], *scores = call->in[SCORES];
    for (size_t i = 0; i < call->input_count; i++)
        LNX_TRY(lnx_check_family(call, call->in[i], i == MOST ? LNX_INTEGERS : LNX_FLOATS));
    LNX_TRY(LNX_CHECK_DIMS(call, boxes, "boxes", -1, -1, 4));
    LNX_TRY(LNX_CHECK_DIMS(call, scores, "scores", lnx_dim(boxes, 0), -1, lnx_dim(boxes, 1)));
    LNX_TRY(lnx_check_single(call, call->in[MOST], "max_output_boxes_per_class"));
    LNX_TRY(lnx_check_single(call, call->in[OVERLAP], "iou_threshold"));
    LNX_TRY(lnx_check_single(call, call->in[MIN_SCORE], "score_threshold"));
    lnx_list most;
    LNX_TRY(lnx_read_list(call, MOST, "max_output_boxes_per_class", &most));
    int64_t rows = LNX_UNKNOWN;
    if (most.known && lnx_shape_known(scores))
        rows = lnx_dims_product(scores, 0, 2) * lnx_clamp(most.items[0], 0, scores->dims[2]);
    lnx_set_type(call->out[0], LNX_INT64, &(lnx_tensor){.rank = 2, .dims = {rows, 3}});
    lnx_set_type(call->out[1], LNX_INT64, &(lnx_tensor){.rank = 1, .dims = {1}});
    return LNX_OK;
}

typedef struct candidate {
    size_t index;
    float score, low[2], high[2];
} candidate;

static candidate read_box(const lnx_call *call, size_t image, size_t index, float score)
{
    const lnx_tensor *boxes = call->in[BOXES];
    candidate box = {.index = index, .score = score};
    for (size_t axis = 0; axis < 2; axis++) {
        size_t at = (image * (size_t)boxes->dims[1] + index) * 4 + axis;
        float a = (float)lnx_get_real(boxes, at), b = (float)lnx_get_real(boxes, at + 2);
        bool centered = call->attrs->nms.boxes_centered;
        box.low[axis] = centered ? a - b / 2 : fminf(a, b);
        box.high[axis] = centered ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static bool scores_higher(const void *left, const void *right, const void *context)
{
    (void)context;
    return ((const candidate *)left)->score > ((const candidate *)right)->score;
}

static float area(const candidate *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlaps(const candidate *a, const candidate *b, float limit)
{
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        if (high <= low)
            return false;
        shared *= high - low;
    }
    return shared / (area(a) + area(b) - shared) > limit;
}

/* Leaves one class's selection at the start of boxes, and sets its length. boxes has room for
 * one and a half times all of them. */
static lnx_status select_boxes(const lnx_call *call, size_t image, size_t label, float overlap,
                               candidate *boxes, size_t *length)
{
    const lnx_tensor *scores = call->in[SCORES], *least = call->in[MIN_SCORE];
    size_t count = (size_t)scores->dims[2], found = 0, kept = 0;
    size_t first = (image * (size_t)scores->dims[1] + label) * count;
    double threshold = least ? lnx_get_real(least, 0) : 0;
    for (size_t i = 0; i < count && lnx_poll(call, 1); i++) {
        double score = lnx_get_real(scores, first + i);
        if (least ? score > threshold : !isnan(score))
            boxes[found++] = read_box(call, image, i, (float)score);
    }
    LNX_TRY(lnx_count_work(call, count));
    lnx_sort(&(lnx_sorting){call, sizeof *boxes, scores_higher, NULL, boxes + count}, boxes, found);
    int64_t most = lnx_get_index(call->in[MOST], 0);
    for (size_t i = 0; i < found && (int64_t)kept < most && lnx_poll(call, 1); i++) {
        LNX_TRY(lnx_count_work(call, kept));
        size_t earlier = 0;
        while (earlier < kept && !overlaps(&boxes[earlier], &boxes[i], overlap))
            earlier++;
        if (earlier == kept)
            boxes[kept++] = boxes[i];
    }
    *length = kept;
    return LNX_OK;
}

static lnx_status evaluate_nms(const lnx_call *call)
{
    const int64_t *dims = call->in[SCORES]->dims;
    float overlap = call->in[OVERLAP] ? (float)lnx_get_real(call->in[OVERLAP], 0) : 0;
    if (!(overlap >= 0 && overlap <= 1))
        return lnx_refuse(call, "iou_threshold is %g, but must be from 0 to 1", overlap);
    LNX_TRY(lnx_buffer_reserve(call->scratch, (size_t)(dims[2] + dims[2] / 2) * sizeof(candidate),
                               call->error));
    candidate *boxes = (candidate *)call->scratch->data;
    int64_t(*rows)[3] = call->out[0]->data, count = 0;
    lnx_clear_bytes(call, rows, lnx_tensor_bytes(call->out[0]));
    for (int64_t image = 0; dims[2] && image < dims[0]; image++) {
        for (int64_t label = 0; label < dims[1]; label++) {
            size_t kept;
            LNX_TRY(select_boxes(call, (size_t)image, (size_t)label, overlap, boxes, &kept));
            for (size_t i = 0; i < kept; i++)
                memcpy(rows[count++], (int64_t[]){image, label, (int64_t)boxes[i].index},
                       sizeof *rows);
        }
    }
    lnx_set_int(call->out[1], 0, count);
    return LNX_OK;
}

/* (boxes, scores, most boxes for each class, [overlap], [least score]): ONNX's NonMaxSuppression.
 * Gives as many rows as could be selected, and how many of them are, as [1]. */
const lnx_op lnx_op_nms = LNX_OP(
    nms, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
    .required = 3, .optional = 2, .results = 2, LNX_ATTRS(LNX_ATTR(FLAG, nms, boxes_centered)),
    .shape_operands = LNX_BITS(MOST), .infer = infer_nms, .evaluate = evaluate_nms);
