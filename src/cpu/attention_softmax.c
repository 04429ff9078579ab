/* The softmax of attention, a segment of keys at a time, and the keys that it gives no weight. */
#include <math.h>

#include "cpu/attention.h"

/* A logit that is this far below the greatest has a weight of 0. A mask is searched for such keys
 * only if it is at least as low at one of its ends. */
#define WEIGHTLESS 128.0F

bool lnx_may_skip_keys(const lnx_attention_job *t, const lnx_query_block *b)
{
    const size_t keys = b->read.end - b->read.first;
    bool hides_first = true, hides_last = true;
    for (const lnx_query_row *row = b->rows; row < b->rows + b->count; row++) {
        const float *mask = t->a.mask.column ? row->mask : NULL;
        hides_first &= row->seen.first || !row->seen.end || (mask && mask[0] < -WEIGHTLESS);
        hides_last &= row->seen.end < keys || (mask && mask[keys - 1] < -WEIGHTLESS);
    }
    return hides_first || hides_last;
}

/* Narrows the range that a row sees by its mask. The margin covers the rounding of large logits. */
static lnx_keys keys_above_mask(const lnx_kernels *k, const lnx_query_row *row, float bound)
{
    lnx_keys keys = row->seen;
    float range[2] = {INFINITY, -INFINITY};
    k->minmax(range, row->mask + keys.first, keys.end - keys.first);
    const float limit = range[1] - fabsf(range[1]) / 1024 - 3 * bound - WEIGHTLESS;
    while (keys.first < keys.end && row->mask[keys.end - 1] < limit)
        keys.end--;
    while (keys.first < keys.end && row->mask[keys.first] < limit)
        keys.first++;
    return keys;
}

lnx_keys lnx_keys_with_weight(const lnx_attention_job *t, const lnx_query_block *b, float bound)
{
    const size_t keys = b->read.end - b->read.first, step = t->a.mask.column;
    lnx_keys all = {keys - 1, 0};
    for (const lnx_query_row *row = b->rows; row < b->rows + b->count; row++) {
        if (row > b->rows && row->query == row[-1].query && row->mask == row[-1].mask)
            continue;
        /* A NaN or +inf in the mask reaches the query even from a hidden key. */
        if (row->mask && t->call->attrs->attention.range_is_added &&
            !(t->kernels->sum(row->mask, step ? keys : 1) < INFINITY))
            return (lnx_keys){0, keys};
        const lnx_keys own =
            row->mask && step ? keys_above_mask(t->kernels, row, bound) : row->seen;
        if (own.first < own.end)
            all = (lnx_keys){lnx_min(all.first, own.first), lnx_max(all.end, own.end)};
    }
    return all.end ? all : (lnx_keys){0, 1};
}

/* Zeroes the scores whose byte is 0. The bytes are step apart, which is 0 or 1. */
static void keep_scores(float *restrict scores, const uint8_t *restrict kept, size_t step,
                        size_t count)
{
    enum { GROUP = 16 }; /* The compiler vectorizes a loop of a fixed count. */
    if (!step) {
        memset(scores, 0, *kept ? 0 : count * sizeof *scores);
        return;
    }
    const uint8_t *dropped = memchr(kept, 0, count);
    size_t i = dropped ? (size_t)(dropped - kept) / GROUP * GROUP : count;
    for (; i + GROUP <= count; i += GROUP) {
        uint32_t bits[GROUP];
        memcpy(bits, scores + i, sizeof bits);
        for (size_t j = 0; j < GROUP; j++)
            bits[j] &= kept[i + j] ? UINT32_MAX : 0;
        memcpy(scores + i, bits, sizeof bits);
    }
    for (; i < count; i++)
        scores[i] = kept[i] ? scores[i] : 0;
}

/* Applies the scale, the cap and the mask, for a row that the kernel cannot apply them to. */
static void adjust_scores(const lnx_attention_job *t, float *scores, size_t count, float scale,
                          const float *mask)
{
    const lnx_kernels *k = t->kernels;
    const float *cap = &t->call->attrs->attention.softcap;
    if (scale != 1)
        k->mul(scores, scores, 1, &scale, 0, count);
    if (*cap > 0) {
        k->div(scores, scores, 1, cap, 0, count);
        k->tanh(scores, scores, count);
        k->mul(scores, scores, 1, cap, 0, count);
    }
    if (mask)
        k->add(scores, scores, 1, mask, t->a.mask.column, count);
}

static size_t index_within(size_t key, lnx_keys keys)
{
    return lnx_min(lnx_max(key, keys.first), keys.end) - keys.first;
}

void lnx_weigh_segment(const lnx_attention_job *t, const lnx_query_block *b, lnx_keys keys,
                       float *scores, size_t stride, lnx_segment_results results)
{
    const lnx_attention_attrs *attrs = &t->call->attrs->attention;
    const lnx_tensor *kept = t->call->in[LNX_ATTENTION_KEPT];
    const size_t length = keys.end - keys.first;
    const float scale = attrs->scales_first ? 1 : attrs->scale;
    const bool adjusts = attrs->softcap > 0 || (b->rows->mask && !t->a.mask.column);
    lnx_score_row rows[LNX_MAX_ATTENTION_ROWS];
    for (size_t r = 0; r < b->count; r++) {
        const lnx_query_row *row = &b->rows[r];
        const float *mask = row->mask ? row->mask + keys.first * t->a.mask.column : NULL;
        if (kept) {
            size_t at = lnx_attention_row(&t->a.kept, b->batch, row->head, row->query) +
                        (b->read.first + keys.first) * t->a.kept.column;
            keep_scores(scores + r * stride, (const uint8_t *)kept->data + at, t->a.kept.column,
                        length);
        }
        if (adjusts)
            adjust_scores(t, scores + r * stride, length, scale, mask);
        rows[r] = (lnx_score_row){adjusts ? NULL : mask, index_within(row->seen.first, keys),
                                  index_within(row->seen.end, keys)};
    }
    t->kernels->attention->exponentiate(&(lnx_scores){scores, rows, b->count, length, stride,
                                                      adjusts ? 1 : scale, attrs->range_is_added},
                                        results.greatest, results.totals);
    /* The total carries a NaN on, so that the attributes can still turn the weights into zeros. */
    for (size_t r = 0; r < b->count; r++)
        if (isnan(results.totals[r]))
            memset(scores + r * stride, 0, length * sizeof *scores);
}

/* Sets the factors that bring a row's segments to one greatest logit, and returns their total. */
static float align_segments(const lnx_attention_job *t, lnx_segment_results results, size_t count,
                            size_t r, float sink, float *factors)
{
    float greatest = factors[count] = sink;
    for (size_t s = 0; s < count; s++) {
        factors[s] = results.greatest[s * results.stride + r];
        greatest = factors[s] > greatest ? factors[s] : greatest;
    }
    for (size_t s = 0; s <= count; s++)
        factors[s] -= greatest;
    t->kernels->exp(factors, factors, count + 1);
    double total = (double)factors[count] / (1 << LNX_WEIGHT_SHIFT);
    for (size_t s = 0; s < count; s++)
        total += (double)factors[s] * results.totals[s * results.stride + r];
    return (float)total;
}

void lnx_merge_segments(const lnx_attention_job *t, const lnx_query_block *b,
                        lnx_segment_results results, size_t count, float *factors)
{
    const lnx_tensor *sinks = t->call->in[LNX_ATTENTION_SINKS];
    const size_t depth = t->a.value_depth;
    const bool is_whole = count == 1 && !sinks;
    for (size_t r = 0; r < b->count; r++) {
        const lnx_query_row *row = &b->rows[r];
        float *y = (float *)t->call->out[0]->data +
                   lnx_attention_row(&t->a.result, b->batch, row->head, row->query);
        const float sink = sinks ? ((const float *)sinks->data)[row->head] : -INFINITY;
        const float total =
            is_whole ? results.totals[r] : align_segments(t, results, count, r, sink, factors);
        float inverse = 1 / total;
        if (!(total > 0))
            inverse = lnx_zeroes_weights(t->call, &t->a, b->batch, row->head, row->query) ? 0 : NAN;
        if (is_whole) {
            t->kernels->mul(y, results.sums + r * depth, 1, &inverse, 0, depth);
            continue;
        }
        for (size_t s = 0; s < count; s++)
            factors[s] = total > 0 ? factors[s] * inverse : inverse;
        t->kernels->gemv_transposed(y, factors, results.sums + r * depth, results.stride, count,
                                    depth);
    }
}
