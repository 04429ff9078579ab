/* Non-maximum suppression that takes all classes of an image together, best first. It ends once the
 * result is full, so it ranks only as many candidates as that takes. */
#include <math.h>

#include "ops/nn/boxes.h"
#include "ops/tensor/order.h"

enum { BOXES, SCORES, LABELS, INDICES }; /* The results. The first two are also the operands. */

/* The first round ranks this many candidates for each row of the result, and each later round this
 * many times more. A round reads all scores, which costs as much as ranking a few thousand. */
enum { GROWTH = 6 };

static lnx_status infer_joint_nms(const lnx_call *call)
{
    const lnx_tensor *boxes = call->in[BOXES], *scores = call->in[SCORES];
    LNX_TRY(lnx_check_dtype(call, boxes, LNX_FLOAT32));
    LNX_TRY(lnx_check_dtype(call, scores, LNX_FLOAT32));
    const int64_t images = lnx_dim(scores, 0), classes = lnx_dim(scores, 2);
    const int64_t sets = lnx_dim(boxes, 2), most = call->attrs->joint_nms.most;
    LNX_TRY(LNX_CHECK_DIMS(call, scores, "scores", -1, -1, -1));
    LNX_TRY(LNX_CHECK_DIMS(call, boxes, "boxes", images, lnx_dim(scores, 1),
                           sets == 1 ? 1 : classes, 4));
    if (lnx_dim(scores, 1) > INT32_MAX || classes > INT32_MAX)
        return lnx_refuse(call, "the scores %s are too many to number", LNX_TYPE(scores));
    for (int i = BOXES; i <= INDICES; i++)
        lnx_set_type(call->out[i], i < LABELS ? LNX_FLOAT32 : LNX_INT32,
                     &(lnx_tensor){.rank = i == BOXES ? 3 : 2, .dims = {images, most, 4}});
    return LNX_OK;
}

/* Links are 1 more than an index in the kept boxes, so 0 ends a list. */
typedef struct kept_box {
    lnx_box box;
    int32_t earlier; /* The link to the previous kept box of its class. */
} kept_box;

typedef struct class_state {
    int32_t seen, kept, latest;
} class_state;

typedef struct search {
    const lnx_call *call;
    const lnx_joint_nms_attrs *attrs;
    size_t image, class_count, pair_count; /* A pair is box * class_count + class. */
    lnx_ranked *ranked;                    /* Of two entries, the greater is the better. */
    kept_box *kept;
    class_state *classes;
    int32_t kept_count;
} search;

static float score_of(const search *s, size_t pair)
{
    return lnx_get_float32(s->call->in[SCORES], s->image * s->pair_count + pair);
}

static size_t pair_of(lnx_ranked entry)
{
    return (size_t) ~(uint64_t)entry;
}

static class_state *state_of(const search *s, size_t label)
{
    return &s->classes[s->attrs->agnostic ? 0 : label];
}

static bool takes_more(const search *s, size_t label)
{
    const class_state *state = state_of(s, label);
    return (int32_t)label != s->attrs->background && state->seen < s->attrs->class_candidates &&
           state->kept < s->attrs->class_most;
}

static void make_heap(const search *s, size_t count)
{
    for (size_t place = count / 2; place-- && lnx_poll(s->call, LNX_SIFT_WORK);)
        lnx_sift_down(s->ranked, count, place, s->ranked[place]);
}

/* Makes a heap of the best candidates below the ceiling, at most room, and returns their number. */
static size_t find_best(const search *s, lnx_ranked ceiling, size_t room)
{
    float least = s->attrs->min_score;
    size_t count = 0;
    for (size_t start = 0, end; start < s->pair_count && lnx_poll(s->call, LNX_SCORE_BLOCK);
         start = end) {
        end = lnx_min(start + LNX_SCORE_BLOCK, s->pair_count);
        if (end - start == LNX_SCORE_BLOCK &&
            lnx_scores_below(s->call->in[SCORES], s->image * s->pair_count + start, least))
            continue;
        for (size_t pair = start; pair < end; pair++) {
            const float score = score_of(s, pair);
            if (!(score >= least) || !takes_more(s, pair % s->class_count))
                continue;
            const uint64_t key = lnx_float_key(lnx_top_bits(&score, 0, sizeof score));
            const lnx_ranked entry = lnx_rank_entry(key, ~(uint64_t)pair);
            if (entry >= ceiling)
                continue;
            if (count < room) {
                s->ranked[count++] = entry;
                if (count == room)
                    make_heap(s, count);
            } else if (entry > s->ranked[0]) {
                lnx_sift_down(s->ranked, count, 0, entry);
                least = nextafterf(score_of(s, pair_of(s->ranked[0])), INFINITY);
            }
        }
    }
    if (count < room)
        make_heap(s, count);
    return count;
}

/* Turns the heap into a list with the best first. */
static void sort_heap(const search *s, size_t count)
{
    while (count-- > 1 && lnx_poll(s->call, LNX_SIFT_WORK)) {
        const lnx_ranked worst = s->ranked[0];
        lnx_sift_down(s->ranked, count, 0, s->ranked[count]);
        s->ranked[count] = worst;
    }
}

/* Adds the pair to the results, unless a kept box suppresses it. */
static lnx_status consider(search *s, size_t pair)
{
    const lnx_call *call = s->call;
    const size_t index = pair / s->class_count, label = pair % s->class_count;
    class_state *state = state_of(s, label);
    if (!takes_more(s, label))
        return LNX_OK;
    state->seen++;
    LNX_TRY(lnx_count_work(call, LNX_SIFT_WORK + (size_t)state->kept));
    const lnx_tensor *boxes = call->in[BOXES];
    const size_t sets = (size_t)boxes->dims[2], place = s->image * (size_t)boxes->dims[1] + index;
    lnx_box given, box;
    memcpy(&given, (const char *)boxes->data + (place * sets + label % sets) * sizeof given,
           sizeof given);
    for (int axis = 0; axis < 2; axis++) {
        const bool swaps = s->attrs->sorts_corners && given.low[axis] > given.high[axis];
        box.low[axis] = swaps ? given.high[axis] : given.low[axis];
        box.high[axis] = swaps ? given.low[axis] : given.high[axis];
    }
    for (int32_t link = state->latest; link; link = s->kept[link - 1].earlier)
        if (lnx_boxes_overlap(&s->kept[link - 1].box, &box, s->attrs->max_overlap))
            return LNX_OK;

    const size_t row = s->image * (size_t)s->attrs->most + (size_t)s->kept_count;
    ((lnx_box *)call->out[BOXES]->data)[row] = given;
    ((float *)call->out[SCORES]->data)[row] = score_of(s, pair);
    ((int32_t *)call->out[LABELS]->data)[row] = (int32_t)label;
    ((int32_t *)call->out[INDICES]->data)[row] = (int32_t)index;
    s->kept[s->kept_count++] = (kept_box){box, state->latest};
    state->latest = s->kept_count;
    state->kept++;
    return LNX_OK;
}

/* Looks at up to left candidates, in rounds. */
static lnx_status search_image(search *s, size_t left)
{
    const int32_t most = s->attrs->most;
    lnx_ranked ceiling = ~(lnx_ranked)0;
    for (size_t room = (size_t)most; left && s->kept_count < most; left -= room) {
        room = lnx_min(room * GROWTH, left);
        const size_t count = find_best(s, ceiling, room);
        sort_heap(s, count);
        LNX_TRY(lnx_count_work(s->call, s->pair_count));
        for (size_t i = 0; i < count && s->kept_count < most; i++)
            LNX_TRY(consider(s, pair_of(s->ranked[i])));
        if (count < room)
            break;
        ceiling = s->ranked[count - 1];
    }
    return LNX_OK;
}

static lnx_status evaluate_joint_nms(const lnx_call *call)
{
    const lnx_joint_nms_attrs *attrs = &call->attrs->joint_nms;
    const int64_t *dims = call->in[SCORES]->dims;
    const size_t pairs = (size_t)(dims[1] * dims[2]), classes = pairs ? (size_t)dims[2] : 0;
    const size_t candidates = lnx_min(pairs, (size_t)attrs->candidates), most = (size_t)attrs->most;
    const size_t keepable = lnx_min(candidates, most), class_bytes = classes * sizeof(class_state);
    LNX_TRY(lnx_buffer_reserve(
        call->scratch, candidates * sizeof(lnx_ranked) + keepable * sizeof(kept_box) + class_bytes,
        call->error));
    for (size_t row = 0; row < (size_t)dims[0] * most && lnx_poll(call, sizeof(lnx_box)); row++) {
        ((lnx_box *)call->out[BOXES]->data)[row] = (lnx_box){0};
        ((float *)call->out[SCORES]->data)[row] = 0;
        ((int32_t *)call->out[LABELS]->data)[row] = ((int32_t *)call->out[INDICES]->data)[row] = -1;
    }
    for (size_t image = 0; pairs && image < (size_t)dims[0]; image++) {
        search s = {call, attrs, image, classes, pairs, .ranked = (void *)call->scratch->data};
        s.kept = (kept_box *)(s.ranked + candidates);
        s.classes = (class_state *)(s.kept + keepable);
        lnx_clear_bytes(call, s.classes, class_bytes);
        LNX_TRY(search_image(&s, candidates));
    }
    return LNX_OK;
}

#define LIMIT(field) LNX_INT_ATTR(joint_nms, field, 1, INT32_MAX)

/* (boxes [N, B, 1 or C, 4], scores [N, B, C]): the best boxes [N, most, 4] of each image, and their
 * scores, classes and indices [N, most]. Unused rows hold 0, 0, -1 and -1.
 *
 * A candidate is a box with a class other than the background, and a score of at least min_score.
 * The best comes first, and of equal ones the earliest. One is dropped if its overlap with a kept
 * box of its class is above max_overlap. An image looks at up to `candidates`, and a class looks at
 * up to class_candidates and keeps up to class_most. With agnostic, all classes count as one. A box
 * is two corners, and unless sorts_corners is set it overlaps nothing if they are out of order. */
const lnx_op lnx_op_joint_nms =
    LNX_OP(joint_nms, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE,
           LNX_STORABLE, .required = 2, .results = 4,
           LNX_ATTRS(LNX_ATTR(REAL, joint_nms, min_score), LNX_ATTR(REAL, joint_nms, max_overlap),
                     LIMIT(most), LIMIT(candidates), LIMIT(class_most), LIMIT(class_candidates),
                     LNX_INT_ATTR(joint_nms, background, INT32_MIN, INT32_MAX),
                     LNX_ATTR(FLAG, joint_nms, agnostic), LNX_ATTR(FLAG, joint_nms, sorts_corners)),
           .infer = infer_joint_nms, .evaluate = evaluate_joint_nms);
