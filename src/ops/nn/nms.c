/* Non-maximum suppression of boxes. */
#include <math.h>

#include "ops/infer.h"
#include "ops/tensor/order.h"

enum { BOXES, SCORES, MOST, OVERLAP, MIN_SCORE };
enum {
    SCORE_BLOCK = 16, /* A cache line of float32. */
    SIFT_WORK = 32    /* A round figure for the depth of a large heap. */
};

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

typedef struct box {
    size_t index;
    float low[2], high[2];
} box;

static box read_box(const lnx_call *call, size_t image, size_t index)
{
    const lnx_tensor *boxes = call->in[BOXES];
    box found = {.index = index};
    for (size_t axis = 0; axis < 2; axis++) {
        size_t at = (image * (size_t)boxes->dims[1] + index) * 4 + axis;
        float a = (float)lnx_get_real(boxes, at), b = (float)lnx_get_real(boxes, at + 2);
        bool centered = call->attrs->nms.boxes_centered;
        found.low[axis] = centered ? a - b / 2 : fminf(a, b);
        found.high[axis] = centered ? a + b / 2 : fmaxf(a, b);
    }
    return found;
}

static float area(const box *b)
{
    return (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
}

/* Most pairs are apart on some axis, so one branch for both axes is easy to predict. */
static bool overlaps(const box *a, const box *b, float limit)
{
    float sides[2];
    for (int axis = 0; axis < 2; axis++) {
        float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        sides[axis] = high - low;
    }
    if ((sides[0] < sides[1] ? sides[0] : sides[1]) <= 0)
        return false;
    float shared = sides[0] * sides[1];
    return shared / (area(a) + area(b) - shared) > limit;
}

/* The best candidate is the least entry. Of equal scores, the earlier box comes first. */
static lnx_ranked candidate(size_t index, float score)
{
    return lnx_rank_entry(~lnx_float_key(lnx_top_bits(&score, 0, sizeof score)), index);
}

/* Whether SCORE_BLOCK scores are all below the bound, as most are. The compiler vectorizes this. */
static bool are_all_below(const lnx_tensor *scores, size_t first, float bound)
{
    int below = 0;
    for (size_t i = 0; i < SCORE_BLOCK; i++)
        below += lnx_get_float32(scores, first + i) < bound;
    return below == SCORE_BLOCK;
}

/* Lists the boxes whose scores, from first on, pass the threshold. Returns how many there are. */
static size_t find_candidates(const lnx_call *call, size_t first, lnx_ranked *found)
{
    const lnx_tensor *scores = call->in[SCORES], *least = call->in[MIN_SCORE];
    const size_t boxes = (size_t)scores->dims[2];
    const double threshold = least ? lnx_get_real(least, 0) : -INFINITY;
    const bool is_float32 = scores->dtype == LNX_FLOAT32;
    size_t count = 0;
    for (size_t start = 0; start < boxes && lnx_poll(call, SCORE_BLOCK); start += SCORE_BLOCK) {
        size_t end = lnx_min(start + SCORE_BLOCK, boxes);
        if (is_float32 && end - start == SCORE_BLOCK &&
            are_all_below(scores, first + start, (float)threshold))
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

/* Puts one class's selection in boxes, and sets its length. Few candidates are looked at before the
 * selection is full, so they are taken from a heap and not sorted. */
static lnx_status select_boxes(const lnx_call *call, size_t image, size_t label, float overlap,
                               lnx_ranked *heap, box *boxes, size_t *length)
{
    const int64_t *dims = call->in[SCORES]->dims;
    size_t count = find_candidates(call, (image * (size_t)dims[1] + label) * (size_t)dims[2], heap);
    LNX_TRY(lnx_count_work(call, (size_t)dims[2]));
    for (size_t place = count / 2; place-- && lnx_poll(call, SIFT_WORK);)
        lnx_sift_down(heap, count, place, heap[place]);
    size_t kept = 0;
    int64_t most = lnx_get_index(call->in[MOST], 0);
    while (count && (int64_t)kept < most && lnx_poll(call, SIFT_WORK)) {
        LNX_TRY(lnx_count_work(call, kept));
        box best = read_box(call, image, (size_t)heap[0]);
        count--;
        lnx_sift_down(heap, count, 0, heap[count]);
        size_t earlier = 0;
        while (earlier < kept && !overlaps(&boxes[earlier], &best, overlap))
            earlier++;
        if (earlier == kept)
            boxes[kept++] = best;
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
    LNX_TRY(lnx_buffer_reserve(call->scratch, (size_t)dims[2] * (sizeof(lnx_ranked) + sizeof(box)),
                               call->error));
    lnx_ranked *heap = (lnx_ranked *)call->scratch->data;
    box *boxes = (box *)(heap + dims[2]);
    int64_t(*rows)[3] = call->out[0]->data, count = 0;
    lnx_clear_bytes(call, rows, lnx_tensor_bytes(call->out[0]));
    for (int64_t image = 0; dims[2] && image < dims[0]; image++) {
        for (int64_t label = 0; label < dims[1]; label++) {
            size_t kept;
            LNX_TRY(select_boxes(call, (size_t)image, (size_t)label, overlap, heap, boxes, &kept));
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
