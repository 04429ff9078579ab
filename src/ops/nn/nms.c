/* Non-maximum suppression of boxes. */
#include <math.h>

#include "ops/nn/boxes.h"
#include "ops/tensor/order.h"

enum { BOXES, SCORES, MOST, OVERLAP, MIN_SCORE };
enum { CLIPPING_WORK = 64 }; /* A round figure for the overlap of two rotated boxes. */

static lnx_status infer_nms(const lnx_call *call)
{
    const lnx_tensor *boxes = call->in[BOXES], *scores = call->in[SCORES];
    for (size_t i = 0; i < call->input_count; i++)
        LNX_TRY(lnx_check_family(call, call->in[i], i == MOST ? LNX_INTEGERS : LNX_FLOATS));
    LNX_TRY(LNX_CHECK_DIMS(call, boxes, "boxes", -1, -1, call->attrs->nms.rotated ? 5 : 4));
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

/* One class's selection so far. */
typedef struct selection {
    size_t count, *indices;
    lnx_box *boxes;
    lnx_rotated_box
        *rotated; /* NULL unless the boxes are rotated. boxes then holds their bounds. */
} selection;

static lnx_box read_box(const lnx_call *call, size_t place)
{
    lnx_box found;
    for (size_t axis = 0; axis < 2; axis++) {
        float a = (float)lnx_get_real(call->in[BOXES], place * 4 + axis);
        float b = (float)lnx_get_real(call->in[BOXES], place * 4 + axis + 2);
        bool centered = call->attrs->nms.boxes_centered;
        found.low[axis] = centered ? a - b / 2 : fminf(a, b);
        found.high[axis] = centered ? a + b / 2 : fmaxf(a, b);
    }
    return found;
}

/* Reads a box into the selection's next place, and returns whether a selected one suppresses it. */
static bool is_suppressed(const lnx_call *call, const selection *s, size_t place, float limit)
{
    const size_t count = s->count;
    lnx_box box;
    if (s->rotated)
        s->rotated[count] = lnx_read_rotated_box(call->in[BOXES], place, &box);
    else
        box = read_box(call, place);
    s->boxes[count] = box;
    for (size_t i = 0; i < count; i++)
        if (lnx_boxes_overlap(&s->boxes[i], &box, s->rotated ? 0 : limit) &&
            (!s->rotated || lnx_rotated_overlap(&s->rotated[i], &s->rotated[count]) > limit))
            return true;
    return false;
}

/* The best candidate is the least entry. Of equal scores, the earlier box comes first. */
static lnx_ranked candidate(size_t index, float score)
{
    return lnx_rank_entry(~lnx_float_key(lnx_top_bits(&score, 0, sizeof score)), index);
}

/* Lists the boxes whose scores, from first on, pass the threshold. Returns how many there are. */
static size_t find_candidates(const lnx_call *call, size_t first, lnx_ranked *found)
{
    const lnx_tensor *scores = call->in[SCORES], *least = call->in[MIN_SCORE];
    const size_t boxes = (size_t)scores->dims[2];
    const double threshold = least ? lnx_get_real(least, 0) : -INFINITY;
    const bool is_float32 = scores->dtype == LNX_FLOAT32;
    size_t count = 0;
    for (size_t start = 0; start < boxes && lnx_poll(call, LNX_SCORE_BLOCK);
         start += LNX_SCORE_BLOCK) {
        size_t end = lnx_min(start + LNX_SCORE_BLOCK, boxes);
        if (is_float32 && end - start == LNX_SCORE_BLOCK &&
            lnx_scores_below(scores, first + start, (float)threshold))
            continue;
        for (size_t i = start; i < end; i++) {
            double score =
                is_float32 ? lnx_get_float32(scores, first + i) : lnx_get_real(scores, first + i);
            if (least ? score > threshold : !isnan(score))
                found[count++] = candidate(i, (float)score);
        }
    }
    return count;
}

/* Makes one class's selection. Few candidates are looked at before it is full, so they are taken
 * from a heap and not sorted. */
static lnx_status select_boxes(const lnx_call *call, size_t image, size_t label, float overlap,
                               lnx_ranked *heap, selection *s)
{
    const int64_t *dims = call->in[SCORES]->dims;
    size_t count = find_candidates(call, (image * (size_t)dims[1] + label) * (size_t)dims[2], heap);
    LNX_TRY(lnx_count_work(call, (size_t)dims[2]));
    for (size_t place = count / 2; place-- && lnx_poll(call, LNX_SIFT_WORK);)
        lnx_sift_down(heap, count, place, heap[place]);
    int64_t most = lnx_get_index(call->in[MOST], 0);
    for (s->count = 0; count && (int64_t)s->count < most && lnx_poll(call, LNX_SIFT_WORK);) {
        LNX_TRY(lnx_count_work(call, s->count * (s->rotated ? CLIPPING_WORK : 1)));
        size_t best = (size_t)heap[0];
        count--;
        lnx_sift_down(heap, count, 0, heap[count]);
        if (!is_suppressed(call, s, image * (size_t)dims[2] + best, overlap))
            s->indices[s->count++] = best;
    }
    return LNX_OK;
}

static lnx_status evaluate_nms(const lnx_call *call)
{
    const int64_t *dims = call->in[SCORES]->dims;
    float overlap = call->in[OVERLAP] ? (float)lnx_get_real(call->in[OVERLAP], 0) : 0;
    if (!(overlap >= 0 && overlap <= 1))
        return lnx_refuse(call, "iou_threshold is %g, but must be from 0 to 1", overlap);
    const bool is_rotated = call->attrs->nms.rotated;
    const size_t each = sizeof(lnx_ranked) + sizeof(lnx_box) + sizeof(size_t) +
                        (is_rotated ? sizeof(lnx_rotated_box) : 0);
    LNX_TRY(lnx_buffer_reserve(call->scratch, (size_t)dims[2] * each, call->error));
    lnx_ranked *heap = (lnx_ranked *)call->scratch->data;
    selection s = {.boxes = (lnx_box *)(heap + dims[2])};
    s.indices = (size_t *)(s.boxes + dims[2]);
    s.rotated = is_rotated ? (lnx_rotated_box *)(s.indices + dims[2]) : NULL;
    int64_t(*rows)[3] = call->out[0]->data, count = 0;
    lnx_clear_bytes(call, rows, lnx_tensor_bytes(call->out[0]));
    for (int64_t image = 0; dims[2] && image < dims[0]; image++) {
        for (int64_t label = 0; label < dims[1]; label++) {
            LNX_TRY(select_boxes(call, (size_t)image, (size_t)label, overlap, heap, &s));
            for (size_t i = 0; i < s.count; i++)
                memcpy(rows[count++], (int64_t[]){image, label, (int64_t)s.indices[i]},
                       sizeof *rows);
        }
    }
    lnx_set_int(call->out[1], 0, count);
    return LNX_OK;
}

/* (boxes, scores, most boxes for each class, [overlap], [least score]): ONNX's NonMaxSuppression.
 * Gives as many rows as could be selected, and how many of them are, as [1]. A rotated box is
 * (x, y, width, height, radians), and its width lies along (cos, sin). */
const lnx_op lnx_op_nms =
    LNX_OP(nms, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .optional = 2, .results = 2,
           LNX_ATTRS(LNX_ATTR(FLAG, nms, boxes_centered), LNX_ATTR(FLAG, nms, rotated)),
           .shape_operands = LNX_BITS(MOST), .infer = infer_nms, .evaluate = evaluate_nms);
