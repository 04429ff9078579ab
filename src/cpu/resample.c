/* Linear and cubic resize, as a separable filter. A task takes a strip of columns down the rows of
 * the result. It filters each row of the input that it needs once, into a small cache of lines, and
 * sums those. The axes are taken in the reference evaluator's order, so the bytes are the same. */
#include <math.h>

#include "cpu/parallel.h"
#include "ops/nn/resize.h"

extern const lnx_executor lnx_nearest_executor;

/* These are round figures. */
enum {
    STRIP = 1024, /* The elements of a line, so that a few lines stay in the first-level cache. */
    SPARSE_GAP = 32, /* Widening this many elements costs as much as a call. */
    /* A longer table or a costlier line is left to the reference evaluator, which needs no table
     * and can be cancelled anywhere. */
    MAX_SIZE = 1 << 22
};

typedef struct axis {
    size_t in, out;
    lnx_filter filter; /* It has no taps if the axis is not resized. */
    size_t slots;      /* The least power of 2 that gives each tap a line of its own. */
    size_t first_line; /* Where the lines that sum along this axis start, among a worker's lines. */
    size_t first_tap;  /* Likewise, among a worker's taps. */
} axis;

typedef struct resizing {
    const lnx_job *job;
    int rank; /* The axes that rows follow each other along. axes[rank] runs along a row. */
    axis axes[LNX_MAX_RANK + 1];
    size_t rows, channels, size; /* size is the bytes of an element. */
    size_t strip, reach;         /* The most pixels that a strip has in the result, and reads. */
    size_t line_length, line_count, tap_count;
    size_t cached; /* The lines of the cache, which are a worker's last. */
    size_t offsets[5], worker_bytes;
    char *workers;
} resizing;

/* One thread's memory, and its place in the result. */
typedef struct cursor {
    double *lines, *widened, *weights;
    const double **terms;
    size_t *cached_rows; /* The row of the input that each line of the cache holds. */
    size_t index[LNX_MAX_RANK];
    size_t column, width;   /* The strip's pixels in the result. */
    size_t origin, sources; /* The pixels that it reads. */
} cursor;

/* Sets which pixels of a row the strip at c->column covers and reads. */
static void place_strip(const resizing *r, cursor *c)
{
    const axis *a = &r->axes[r->rank];
    c->sources = c->width = lnx_min(r->strip, a->out - c->column);
    c->origin = c->column;
    if (!a->filter.taps)
        return;
    size_t last = 0;
    c->origin = SIZE_MAX;
    for (size_t i = c->column; i < c->column + c->width; i++) { /* A crop may run backwards. */
        c->origin = lnx_min(c->origin, a->filter.firsts[i]);
        last = lnx_max(last, a->filter.firsts[i]);
    }
    c->sources = lnx_min(last + a->filter.taps, a->in) - c->origin;
}

static void filter_row(const resizing *r, const cursor *c, size_t row, double *line)
{
    const lnx_resampling *kernels = r->job->kernels->resampling;
    const lnx_tensor *x = r->job->call.in[0];
    const axis *a = &r->axes[r->rank];
    const char *from = (const char *)x->data + (row * a->in + c->origin) * r->channels * r->size;
    /* Where the taps lie far apart, only they are widened. Each run must come after the last, whose
     * slack it overwrites. */
    const size_t taps = a->filter.taps;
    if (taps && c->sources * r->channels > c->width * (taps * r->channels + SPARSE_GAP) &&
        a->filter.firsts[c->column] == c->origin) {
        for (size_t i = c->column; i < c->column + c->width; i++) {
            const size_t first = a->filter.firsts[i], at = (first - c->origin) * r->channels;
            kernels->to_doubles(c->widened + at, from + at * r->size, x->dtype,
                                lnx_min(taps, a->in - first) * r->channels);
        }
    } else {
        kernels->to_doubles(taps ? c->widened : line, from, x->dtype, c->sources * r->channels);
    }
    if (!a->filter.taps)
        return;
    lnx_filter part = {a->filter.taps, a->filter.firsts + c->column,
                       a->filter.weights + c->column * a->filter.taps};
    kernels->filter_line(line, c->widened, c->origin, part, c->width, r->channels);
}

static inline const double *resized_line(const resizing *r, const cursor *c, int level, size_t row,
                                         size_t slot);

/* Writes the cursor's line, resized along the axis at level and the later ones. row is the place in
 * the input along the earlier axes, and slot tells it from the others that the same result needs.
 */
static void sum_along(const resizing *r, const cursor *c, int level, size_t row, size_t slot,
                      void *to, lnx_dtype dtype)
{
    for (; level < r->rank && !r->axes[level].filter.taps; level++)
        row = row * r->axes[level].in + c->index[level];
    const axis *a = &r->axes[level];
    const double **terms = c->terms + a->first_tap;
    double *weights = c->weights + a->first_tap;
    size_t count = 0;
    if (level == r->rank) {
        weights[count] = 1;
        terms[count++] = resized_line(r, c, level, row, slot);
    } else {
        size_t index = c->index[level], taps = a->filter.taps;
        const double *all = a->filter.weights + lnx_first_weight(index, taps);
        for (size_t tap = 0, at = a->filter.firsts[index]; tap < taps; tap++, at++) {
            weights[count] = all[tap * LNX_FILTER_GROUP];
            if (weights[count] != 0)
                terms[count++] = resized_line(r, c, level + 1, row * a->in + at,
                                              slot * a->slots + (at & (a->slots - 1)));
        }
    }
    r->job->kernels->resampling->weigh_lines(to, dtype, terms, weights, count,
                                             c->width * r->channels);
}

/* Gives such a line in doubles. One that is only filtered along the row may be in the cache. */
static inline const double *resized_line(const resizing *r, const cursor *c, int level, size_t row,
                                         size_t slot)
{
    for (; level < r->rank && !r->axes[level].filter.taps; level++)
        row = row * r->axes[level].in + c->index[level];
    double *line = c->lines + (r->axes[level].first_line + slot) * r->line_length;
    if (level < r->rank) {
        sum_along(r, c, level, row, slot, line, LNX_FLOAT64);
    } else if (c->cached_rows[slot] != row) {
        filter_row(r, c, row, line);
        c->cached_rows[slot] = row;
    }
    return line;
}

/* An item is one row of one strip, and the rows of a strip follow each other. */
static void resize_range(const void *work, size_t first, size_t end, size_t worker)
{
    const resizing *r = work;
    const lnx_tensor *y = r->job->call.out[0];
    char *memory = r->workers + worker * r->worker_bytes;
    cursor c = {(double *)(memory + r->offsets[0]), (double *)(memory + r->offsets[1]),
                (double *)(memory + r->offsets[2]), (const double **)(memory + r->offsets[3]),
                (size_t *)(memory + r->offsets[4]), .column = 0};
    /* The slack is computed with, and stale bytes there could be slow subnormal numbers. */
    memset(memory, 0, r->offsets[2]);
    for (size_t count; first < end; first += count) {
        size_t row = first % r->rows;
        count = lnx_min(end - first, r->rows - row);
        c.column = first / r->rows * r->strip;
        place_strip(r, &c);
        memset(c.cached_rows, 0xFF, r->cached * sizeof *c.cached_rows);
        for (size_t level = (size_t)r->rank, rest = row; level--; rest /= r->axes[level].out)
            c.index[level] = rest % r->axes[level].out;
        for (size_t i = 0; i < count; i++) {
            size_t at = ((row + i) * r->axes[r->rank].out + c.column) * r->channels;
            sum_along(r, &c, 0, 0, 0, (char *)y->data + at * r->size, y->dtype);
            for (int level = r->rank; level-- && ++c.index[level] == r->axes[level].out;)
                c.index[level] = 0;
        }
    }
}

/* Fills an axis's filter, or returns false if a pixel lies outside a crop or the run is stopped.
 * spread has room for a weight for each pixel of the input. */
static bool fill_filter(const lnx_call *call, const lnx_resize_axis *s, const lnx_filter *filter,
                        double *spread)
{
    for (size_t i = 0; i < lnx_round_up((size_t)s->out, LNX_FILTER_GROUP); i++) {
        int64_t index = lnx_clamp((int64_t)i, 0, s->out - 1);
        double at = lnx_source_coordinate(&call->attrs->resize, s, index);
        if (isnan(at))
            return false;
        size_t first, end = lnx_set_tap_weights(call, s, at, spread, &first);
        if (end - first > filter->taps || !lnx_poll(call, filter->taps))
            return false;
        double *weights = filter->weights + lnx_first_weight(i, filter->taps);
        for (size_t tap = 0; tap < filter->taps; tap++)
            weights[tap * LNX_FILTER_GROUP] = first + tap < end ? spread[first + tap] : 0;
        filter->firsts[i] = (uint32_t)first;
    }
    return true;
}

/* Splits the axes into those across rows, the one along a row, and the channels. */
static void arrange_axes(resizing *r, const lnx_resize_axis *plan)
{
    const lnx_call *call = &r->job->call;
    r->channels = 1;
    for (r->rank = call->in[0]->rank; r->rank && !lnx_is_resized(&plan[r->rank - 1]); r->rank--)
        r->channels *= (size_t)plan[r->rank - 1].in;
    for (int i = 0; i < r->rank; i++) {
        const lnx_resize_axis *s = &plan[i];
        double taps = fmin(ceil(2 * lnx_filter_support(call->attrs, s)), (double)s->in);
        r->axes[i] = (axis){(size_t)s->in, (size_t)s->out,
                            .filter.taps = lnx_is_resized(s) ? lnx_round_up((size_t)taps, 2) : 0};
    }
    if (r->rank && r->channels <= STRIP / LNX_FILTER_GROUP) {
        r->rank--;
    } else { /* The channels are enough for a row of their own. */
        r->axes[r->rank] = (axis){r->channels, .out = r->channels};
        r->channels = 1;
    }
    size_t width = r->axes[r->rank].out;
    size_t strips = lnx_divide_up(width * r->channels, STRIP);
    r->strip = lnx_round_up(lnx_divide_up(width, strips), LNX_FILTER_GROUP);
    r->line_length = lnx_round_up(r->strip * r->channels, LNX_LINE_SLACK) + LNX_LINE_SLACK;
    r->rows = r->cached = 1;
    for (int i = 0; i <= r->rank; i++) {
        axis *a = &r->axes[i];
        a->first_line = r->line_count;
        a->first_tap = r->tap_count;
        for (a->slots = 1; a->slots < a->filter.taps;)
            a->slots *= 2;
        r->tap_count += i < r->rank ? a->filter.taps : 1;
        r->line_count += a->filter.taps || i == r->rank ? r->cached : 0;
        if (i < r->rank) {
            r->rows *= a->out;
            r->cached = lnx_min(lnx_times(r->cached, a->slots), MAX_SIZE);
        }
    }
    const axis *last = &r->axes[r->rank];
    r->reach = last->filter.taps ? last->in + last->filter.taps : 0;
}

static bool is_too_large(const resizing *r)
{
    for (int i = 0; i <= r->rank; i++) {
        const axis *a = &r->axes[i];
        if (a->filter.taps && (a->in > MAX_SIZE || lnx_times(a->out, a->filter.taps) > MAX_SIZE))
            return true;
    }
    return r->line_count * r->line_length > MAX_SIZE ||
           lnx_times(r->cached, r->reach * r->channels) > 4 * (size_t)MAX_SIZE;
}

/* Reserves the filters, the workers' memory, and *spread for fill_filter. */
static lnx_status reserve(resizing *r, double **spread)
{
    const size_t sizes[] = {r->line_count * r->line_length * sizeof(double),
                            (r->reach * r->channels + LNX_LINE_SLACK) * sizeof(double),
                            r->tap_count * sizeof(double), r->tap_count * sizeof(double *),
                            r->cached * sizeof(size_t)};
    for (size_t i = 0; i < LNX_COUNT_OF(sizes); i++)
        r->offsets[i] = lnx_buffer_part(&r->worker_bytes, sizes[i]);
    size_t shared = 0, longest = 0, firsts[LNX_MAX_RANK + 1], weights[LNX_MAX_RANK + 1];
    for (int i = 0; i <= r->rank; i++) {
        const axis *a = &r->axes[i];
        size_t pixels = a->filter.taps ? lnx_round_up(a->out, LNX_FILTER_GROUP) : 0;
        firsts[i] = lnx_buffer_part(&shared, pixels * sizeof(uint32_t));
        weights[i] = lnx_buffer_part(&shared, pixels * a->filter.taps * sizeof(double));
        longest = lnx_max(longest, pixels ? a->in : 0);
    }
    size_t spread_at = lnx_buffer_part(&shared, longest * sizeof(double));
    LNX_TRY(lnx_reserve_scratch(r->job, shared, &r->worker_bytes, &r->workers));
    char *scratch = r->job->call.scratch->data;
    for (int i = 0; i <= r->rank; i++) {
        r->axes[i].filter.firsts = (uint32_t *)(scratch + firsts[i]);
        r->axes[i].filter.weights = (double *)(scratch + weights[i]);
    }
    *spread = (double *)(scratch + spread_at);
    return LNX_OK;
}

static lnx_status run_resample(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    lnx_resize_axis plan[LNX_MAX_RANK];
    resizing r = {.job = job, .size = lnx_dtype_bytes(call->in[0]->dtype, 1)};
    LNX_TRY(lnx_plan_resize(call, plan));
    arrange_axes(&r, plan);
    if (!r.rank && !r.axes[0].filter.taps) /* Nothing is resized. */
        return lnx_nearest_executor.run(job);
    if (is_too_large(&r))
        return lnx_run_reference(job);
    double *spread;
    LNX_TRY(reserve(&r, &spread));
    for (int i = 0; i <= r.rank; i++)
        if (r.axes[i].filter.taps && !fill_filter(call, &plan[i], &r.axes[i].filter, spread))
            return lnx_run_reference(job);
    const axis *last = &r.axes[r.rank];
    size_t strips = lnx_divide_up(last->out, r.strip);
    size_t row_cost = r.strip * (1 + last->filter.taps) + r.reach / strips;
    lnx_for_ranges(job, r.rows * strips, r.cached * row_cost * r.channels, resize_range, &r);
    return LNX_OK;
}

static bool matches_resample(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    lnx_dtype dtype = node->in[0]->type.dtype;
    return node->attrs.kind != LNX_RESIZE_NEAREST &&
           (dtype == LNX_FLOAT32 || dtype == LNX_FLOAT64 || dtype == LNX_UINT8 ||
            dtype == LNX_INT8);
}

const lnx_executor lnx_resample_executor = {
    .name = "separable", .op = &lnx_op_resize, .matches = matches_resample, .run = run_resample};
