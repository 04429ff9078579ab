/* A task is a band of the last layer's lines, and asks the layer before for the lines under it.
 * Each worker keeps the latest lines of every inner result in a ring, so it computes no line twice
 * while its bands follow one another. A line of a matrix product is one row.
 *
 * The layers compute each output as they do alone, so no choice that is made here shows in it. */
#include "cpu/gemm/chain.h"

#include "cpu/gemm/depthwise.h"
#include "cpu/gemm/gemm.h"
#include "cpu/parallel.h"
#include "os/system.h"
#include "os/system_limits.h"

/* These are round figures. */
enum {
    MIN_LINES = 2,     /* With fewer in a band, a depthwise layer would mostly fill its ring. */
    MIN_PIXELS = 48,   /* With fewer, a pointwise layer would mostly start its panels. */
    MAX_RINGS = 8,     /* The rings of wide images may take so many times the cache. */
    MIN_HALO_RATIO = 8 /* A result has at least so many lines for each that is computed twice. */
};

/* One layer of a chain. Output line y reads reach input lines, from y * stride - padding on. */
typedef struct stage {
    size_t in_lines, stride, reach, padding;
    size_t lines, width, line_bytes; /* Those of an image of the result. */
    size_t capacity;                 /* The most lines of the result that are needed at once. */
    size_t scratch_at, ring_at;      /* Offsets in a worker's scratch. */
    bool is_depthwise;
} stage;

typedef struct schedule {
    stage stages[LNX_MAX_CHAIN];
    size_t count, images, bands; /* Each image has so many bands. */
} schedule;

static bool is_depthwise(const lnx_step *step)
{
    return step->executor->run == lnx_run_depthwise;
}

static bool has_one_matrix(const lnx_node *node)
{
    return lnx_constant_matrices(node).count == 1 && node->in[LNX_LAYER_W]->type.rank > 1;
}

static bool narrows(const lnx_node *node)
{
    lnx_matrices m = lnx_constant_matrices(node);
    return m.columns < m.first.channels;
}

/* Chains end at narrow results, which cost the least to store. A residual is indexed as its layer's
 * result, so it cannot go with a ring. */
static bool links(const lnx_step *step)
{
    const lnx_node *node = step->node, *next = step[1].node;
    const bool is_convolution = lnx_is_convolution(node->op);
    if (node->in[LNX_LAYER_RESIDUAL] || is_convolution != lnx_is_convolution(next->op) ||
        (is_convolution && node->attrs.window.rank != 2))
        return false;
    if (!is_depthwise(step) && !has_one_matrix(node))
        return false;
    if (is_depthwise(&step[1]))
        return true;
    return has_one_matrix(next) && lnx_constant_matrices(next).taps == 1 &&
           (is_depthwise(step) || (!narrows(node) && narrows(next)));
}

/* Returns false if the layer cannot take that place in a chain, or is much faster alone. */
static bool describe_stage(stage *s, const lnx_step *step, const lnx_call *call, bool is_first,
                           size_t *images)
{
    const lnx_tensor *y = call->out[0];
    const size_t channels = (size_t)y->dims[y->rank - 1], rows = lnx_tensor_count(y) / channels;
    *s = (stage){rows, .stride = 1, .reach = 1, .lines = rows, .width = 1};
    *images = 1;
    bool suits = true;
    if (lnx_is_convolution(call->op)) {
        const lnx_geometry g = lnx_call_geometry(call);
        *s = (stage){g.in[1],         g.stride[1], (g.kernel[1] - 1) * g.dilation[1] + 1,
                     g.pad_before[1], g.out[1],    .width = g.out[2]};
        *images = g.batch;
        s->is_depthwise = is_depthwise(step);
        suits = s->is_depthwise ? s->width > 1 : is_first || lnx_is_pointwise(&g);
    }
    s->line_bytes = lnx_dtype_bytes(y->dtype, s->width * channels);
    return suits;
}

/* Sets the capacities for bands of that many lines, and returns the bytes of the rings. */
static size_t size_rings(schedule *plan, size_t lines)
{
    size_t bytes = 0;
    plan->stages[plan->count - 1].capacity = lines;
    for (stage *s = &plan->stages[plan->count - 1]; s > plan->stages; s--) {
        s[-1].capacity = lnx_min((s->capacity - 1) * s->stride + s->reach, s[-1].lines);
        lnx_buffer_part(&bytes, s[-1].capacity * s[-1].line_bytes);
    }
    return bytes;
}

/* The most lines in a band whose rings take no more than the bytes. */
static size_t fit_lines(schedule *plan, size_t bytes)
{
    size_t low = 1, high = plan->stages[plan->count - 1].lines;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (size_rings(plan, middle) <= bytes)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Whether the lines that two threads both compute are few beside those that each has alone. */
static bool has_thin_halos(const schedule *plan, size_t threads)
{
    size_t halo = 0;
    for (const stage *s = &plan->stages[plan->count - 1]; threads > 1 && s > plan->stages; s--) {
        halo = halo * s->stride + (s->reach > s->stride ? s->reach - s->stride : 0);
        if (halo > plan->images * s->in_lines / (MIN_HALO_RATIO * (threads - 1)))
            return false;
    }
    return true;
}

/* Running together pays if some inner result would not stay in the cache, and the weights do stay
 * there while every band passes over them. */
static bool is_worth_chaining(const lnx_step *steps, const lnx_job *jobs, size_t count)
{
    size_t weights = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        const lnx_call *call = &jobs[i].call;
        if (!lnx_tensor_count(call->in[LNX_LAYER_X]) || !lnx_tensor_count(call->out[0]))
            return false;
        weights += steps[i].packed_bytes;
        largest = lnx_max(largest, i ? lnx_tensor_bytes(call->in[LNX_LAYER_X]) : 0);
    }
    const size_t share = lnx_cache_bytes() / 2;
    return largest / lnx_threads_count(jobs->threads) > share && weights <= share;
}

/* Cuts the images into bands. Returns false if those would be too small or too large. */
static bool make_schedule(schedule *plan, const lnx_step *steps, const lnx_job *jobs, size_t count)
{
    const size_t cache = lnx_cache_bytes(), threads = lnx_threads_count(jobs->threads);
    plan->count = count;
    for (size_t i = 0; i < count; i++)
        if (!describe_stage(&plan->stages[i], &steps[i], &jobs[i].call, i == 0, &plan->images))
            return false;
    const stage *last = &plan->stages[count - 1];
    const size_t least = lnx_max(lnx_divide_up(MIN_PIXELS, last->width), MIN_LINES);
    plan->bands = lnx_divide_up(last->lines, lnx_max(fit_lines(plan, cache / 2), least));
    if (plan->images % threads) {
        plan->bands = lnx_round_up(plan->bands, threads);
        if (plan->bands > last->lines || !has_thin_halos(plan, threads))
            return false;
    }
    const size_t lines = lnx_divide_up(last->lines, plan->bands);
    return 2 * lines * last->width > MIN_PIXELS && size_rings(plan, lines) <= MAX_RINGS * cache;
}

static size_t count_steps(const lnx_step *steps, const lnx_job *jobs, size_t count)
{
    schedule plan;
    while (count > 1 &&
           !(is_worth_chaining(steps, jobs, count) && make_schedule(&plan, steps, jobs, count)))
        count--;
    return count;
}

typedef struct chain {
    schedule plan;
    const lnx_job *jobs;
    union {
        lnx_gemm gemm;
        lnx_depthwise depthwise;
    } layers[LNX_MAX_CHAIN];
    char *workers;
    size_t worker_bytes;
} chain;

/* Which lines of an inner result a ring holds: those before end, and no more than fit. */
typedef struct ring {
    size_t image, origin, end;
} ring;

/* What a worker keeps at the start of its scratch. */
typedef struct worker_state {
    bool has_started;
    double *seconds; /* NULL, or by stage. */
    ring rings[LNX_MAX_CHAIN - 1];
} worker_state;

static void start_worker(const chain *c, char *scratch)
{
    for (size_t i = 0; i < c->plan.count; i++) {
        const stage *s = &c->plan.stages[i];
        void *result = i + 1 < c->plan.count ? scratch + s->ring_at : c->jobs[i].call.out[0]->data;
        if (s->is_depthwise)
            lnx_start_depthwise(&c->layers[i].depthwise, scratch + s->scratch_at, result);
        else
            lnx_start_gemm(&c->layers[i].gemm, scratch + s->scratch_at, result);
    }
    ((worker_state *)scratch)->has_started = true;
}

/* Computes a band of stage i, whose inputs are ready. */
static void compute(const chain *c, char *scratch, size_t i, lnx_band band)
{
    const worker_state *state = (worker_state *)scratch;
    const stage *s = &c->plan.stages[i];
    if (i) {
        band.buffer = scratch + s[-1].ring_at;
        band.origin = state->rings[i - 1].origin;
        band.capacity = s[-1].capacity;
    }
    const double started = state->seconds ? lnx_now() : 0;
    if (s->is_depthwise)
        lnx_depthwise_band(&c->layers[i].depthwise, scratch + s->scratch_at, &band);
    else
        lnx_gemm_band(&c->layers[i].gemm, scratch + s->scratch_at, &band);
    if (state->seconds)
        state->seconds[i] += lnx_now() - started;
}

/* Fills the ring before stage i with the lines under a band of it. Only a depthwise layer can read
 * lines that wrap around, and only its bands share any. */
static void fill_ring(const chain *c, char *scratch, size_t i, const lnx_band *reader)
{
    if (!i)
        return;
    const stage *s = &c->plan.stages[i], *writer = s - 1;
    const size_t top = reader->first * s->stride, bottom = (reader->end - 1) * s->stride + s->reach;
    const size_t first = lnx_max(top, s->padding) - s->padding;
    const size_t end = lnx_min(lnx_max(bottom, s->padding) - s->padding, s->in_lines);
    ring *r = &((worker_state *)scratch)->rings[i - 1];
    if (!s->is_depthwise || r->image != reader->image || first < r->origin || first >= r->end ||
        r->end - first > writer->capacity)
        *r = (ring){reader->image, first, first};
    if (r->end >= end)
        return;
    lnx_band band = {reader->image, r->end, .end = end};
    fill_ring(c, scratch, i - 1, &band);
    for (; r->end < end; r->end = band.first = band.end) {
        const size_t slot = (band.first - r->origin) % writer->capacity;
        band.end = lnx_min(end, band.first + writer->capacity - slot);
        band.row = slot * writer->width;
        compute(c, scratch, i - 1, band);
    }
}

static void run_band(const void *work, size_t task, size_t worker)
{
    const chain *c = work;
    if (lnx_is_cancelled(c->jobs->call.cancel))
        return;
    char *scratch = c->workers + worker * c->worker_bytes;
    if (!((worker_state *)scratch)->has_started)
        start_worker(c, scratch);
    const size_t last = c->plan.count - 1, bands = c->plan.bands;
    const stage *s = &c->plan.stages[last];
    lnx_band band = {task / bands, lnx_share(s->lines, bands, task % bands),
                     .end = lnx_share(s->lines, bands, task % bands + 1)};
    band.row = (band.image * s->lines + band.first) * s->width;
    fill_ring(c, scratch, last, &band);
    compute(c, scratch, last, band);
}

static void describe_layers(chain *c)
{
    lnx_buffer_part(&c->worker_bytes, sizeof(worker_state));
    for (size_t i = 0; i < c->plan.count; i++) {
        stage *s = &c->plan.stages[i];
        const lnx_link link = {.reads_ring = i > 0, .writes_ring = i + 1 < c->plan.count};
        size_t bytes = s->is_depthwise
                           ? lnx_describe_depthwise(&c->layers[i].depthwise, &c->jobs[i], link)
                           : lnx_describe_gemm(&c->layers[i].gemm, &c->jobs[i], link);
        s->scratch_at = lnx_buffer_part(&c->worker_bytes, bytes);
        s->ring_at =
            lnx_buffer_part(&c->worker_bytes, link.writes_ring ? s->capacity * s->line_bytes : 0);
    }
}

static lnx_status run_chain(const lnx_step *steps, const lnx_job *jobs, size_t count,
                            double *seconds)
{
    chain c = {.jobs = jobs};
    make_schedule(&c.plan, steps, jobs, count);
    describe_layers(&c);
    LNX_TRY(lnx_reserve_scratch(jobs, 0, &c.worker_bytes, &c.workers));
    for (size_t worker = 0; worker < lnx_threads_count(jobs->threads); worker++)
        *(worker_state *)(c.workers + worker * c.worker_bytes) = (worker_state){0};
    ((worker_state *)c.workers)->seconds = seconds;
    lnx_threads_run(jobs->threads, run_band, &c, c.plan.images * c.plan.bands);
    return LNX_OK;
}

const lnx_chainer lnx_layer_chainer = {links, count_steps, run_chain};
