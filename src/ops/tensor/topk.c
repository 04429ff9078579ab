#include "ops/tensor/topk.h"

enum { FEW = 8, SHORT_LINE = 128 }; /* Round figures, which change no result. */

static lnx_status infer_topk(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    int64_t k;
    LNX_TRY(lnx_check_family(call, x, LNX_NUMBERS));
    LNX_TRY(lnx_read_number(call, 1, "k", &k));
    lnx_set_type(call->out[0], x->dtype, x);
    if (x->rank >= 0) {
        int axis;
        LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
        if (k != LNX_UNKNOWN && (k < 0 || (x->dims[axis] >= 0 && k > x->dims[axis])))
            return lnx_refuse(call, "it cannot pick %" PRId64 " from axis %d of %s", k, axis,
                              LNX_TYPE(x));
        call->out[0]->dims[axis] = k;
    }
    lnx_set_type(call->out[1], LNX_INT64, call->out[0]);
    return LNX_OK;
}

/* The elements along the axis, in the order in which they are visited. */
typedef struct line {
    lnx_key_reader keys;
    size_t start, step, length; /* The step wraps around to go backward. */
    bool smallest;
    lnx_cancel_token *cancel;
} line;

/* A greater entry is better, and an earlier visit wins a tie. */
static inline __attribute__((always_inline)) lnx_ranked entry_at(const line *l, size_t visit)
{
    return lnx_rank_entry(lnx_key_at(&l->keys, l->start + visit * l->step) ^ -(uint64_t)l->smallest,
                          ~visit);
}

static size_t visit_of(lnx_ranked entry)
{
    return ~(size_t)entry;
}

static float score_at(const line *l, size_t visit)
{
    float value = lnx_get_float32(l->keys.x, l->start + visit * l->step);
    return l->smallest ? -value : value;
}

/* The next visit that may beat the worst. Most float32 elements are passed over without a key. */
static size_t next_candidate(const line *l, size_t visit, size_t end, lnx_ranked worst)
{
    if (l->keys.x->dtype == LNX_FLOAT32)
        for (float threshold = score_at(l, visit_of(worst));
             visit < end && score_at(l, visit) <= threshold;)
            visit++;
    return visit;
}

/* Lets the visits from first up to end displace the heap's worst. */
static void offer_elements(const line *l, lnx_ranked *heap, size_t k, size_t first, size_t end)
{
    for (size_t i = first; (i = next_candidate(l, i, end, heap[0])) < end; i++) {
        lnx_ranked entry = entry_at(l, i);
        if (heap[0] < entry)
            lnx_sift_down(heap, k, 0, entry);
    }
}

/* Leaves the k best in the heap, best first. Gives false if the run is stopped. */
static bool select_best(const line *l, lnx_ranked *heap, size_t k)
{
    for (size_t i = k; i-- > 0;) {
        if (!lnx_cancel_poll_at(l->cancel, i))
            return false;
        lnx_sift_down(heap, k, i, entry_at(l, i));
    }
    for (size_t first = k; first < l->length; first += LNX_POLL_INTERVAL) {
        if (first > k && lnx_is_cancelled(l->cancel))
            return false;
        offer_elements(l, heap, k, first, lnx_min(first + LNX_POLL_INTERVAL, l->length));
    }
    for (size_t size = k - 1; size > 0; size--) {
        if (!lnx_cancel_poll_at(l->cancel, size))
            return false;
        lnx_ranked worst = heap[0];
        lnx_sift_down(heap, size, 0, heap[size]);
        heap[size] = worst;
    }
    return true;
}

/* Does the same for a few of a short line, whose comparisons no CPU could predict. The entries of
 * elements of up to 32 bits fit in a word, and each one sinks through the best without a branch. */
static void select_few(const line *l, lnx_ranked *heap, size_t k)
{
    uint64_t best[FEW] = {0};
    for (size_t visit = 0; visit < l->length; visit++) {
        uint64_t entry = (uint64_t)(entry_at(l, visit) >> 96) << 32 | (uint32_t)~visit;
        for (size_t j = 0; j < k; j++) {
            const uint64_t held = best[j];
            best[j] = held > entry ? held : entry;
            entry = held > entry ? entry : held;
        }
    }
    for (size_t j = 0; j < k; j++)
        heap[j] = ~(size_t)(uint32_t)~best[j];
}

void lnx_rank_lines(const lnx_call *call, size_t first, size_t end, lnx_ranked *heap)
{
    int axis = lnx_call_axis(call);
    lnx_span span = lnx_span_of(call->in[0], axis, axis + 1);
    size_t k = (size_t)call->out[0]->dims[axis];
    const lnx_key_reader keys = lnx_keys_of(call->in[0]);
    bool backward = call->attrs->topk.last_of_equals;
    for (size_t i = first; i < end; i++) {
        size_t outer = span.inner > 1 ? i / span.inner : i, column = i - outer * span.inner;
        size_t origin = outer * span.length * span.inner + column;
        line l = {keys,
                  origin + (backward ? span.length - 1 : 0) * span.inner,
                  backward ? 0 - span.inner : span.inner,
                  span.length,
                  call->attrs->topk.smallest,
                  call->cancel};
        if (k <= FEW && span.length <= SHORT_LINE && keys.size && keys.size <= sizeof(uint32_t))
            select_few(&l, heap, k);
        else if (!select_best(&l, heap, k))
            return;
        for (size_t j = 0; j < k && lnx_cancel_poll_at(call->cancel, j); j++) {
            size_t index = backward ? span.length - 1 - visit_of(heap[j]) : visit_of(heap[j]);
            size_t to = (outer * k + j) * span.inner + column;
            size_t from = origin + index * span.inner;
            if (keys.size == sizeof(float))
                memcpy((float *)call->out[0]->data + to,
                       (const char *)keys.x->data + from * sizeof(float), sizeof(float));
            else
                lnx_copy_elements(call->out[0], to, keys.x, from, 1);
            ((int64_t *)call->out[1]->data)[to] = (int64_t)index;
        }
    }
}

static lnx_status evaluate_topk(const lnx_call *call)
{
    size_t k = (size_t)call->out[0]->dims[lnx_call_axis(call)];
    LNX_TRY(lnx_buffer_reserve(call->scratch, k * sizeof(lnx_ranked), call->error));
    size_t lines = lnx_tensor_count(call->out[0]) / k,
           length = lnx_tensor_count(call->in[0]) / lines;
    for (size_t i = 0; i < lines && lnx_poll(call, length); i++)
        lnx_rank_lines(call, i, i + 1, (lnx_ranked *)call->scratch->data);
    return LNX_OK;
}

/* (x, k): values and their indices, best first. NaN is the largest number. It counts as continuous,
 * as quantize does: every classifier has one, and none relies on how it settles a near tie. */
const lnx_op lnx_op_topk = LNX_OP(
    topk, LNX_HALF_ROUNDS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 2, .results = 2,
    LNX_ATTRS(LNX_AXIS_ATTR, LNX_ATTR(FLAG, topk, smallest), LNX_ATTR(FLAG, topk, last_of_equals)),
    .shape_operands = LNX_BITS(1), .infer = infer_topk, .evaluate = evaluate_topk);
