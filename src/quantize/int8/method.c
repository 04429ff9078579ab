/* The int8 method. It is static if there is data, and else dynamic. */
#include <math.h>

#include "base/element.h"
#include "quantize/int8/calibrate.h"
#include "quantize/int8/emit.h"
#include "quantize/int8/equalize.h"
#include "quantize/int8/widen.h"

enum { PER_AXIS_OPSET = 13 };

/* The deepest sums that are sure to fit an int32, with int8 weights and with two uint8 operands. */
enum { MAX_LAYER_DEPTH = INT32_MAX / (255 * 128), MAX_PRODUCT_DEPTH = INT32_MAX / (255 * 255) };

/* A smaller table saves too little to be worth its noise. It is a round figure. */
enum { MIN_TABLE_ELEMENTS = 1 << 16, MIN_TABLE_COLUMNS = 16 };

/* A product of two activations has no factors to help it, and stays in float if it would be noisier
 * than these 25 dB. */
#define MAX_PRODUCT_NOISE 0.00316

typedef struct int8_state {
    lnx_draft draft;
    lnx_placement placement;
    lnx_statistics *statistics; /* NULL without data. */
} int8_state;

static lnx_status check_memory(const int8_state *s, lnx_error *error)
{
    return s->draft.editor.has_failed ? lnx_no_memory(error) : LNX_OK;
}

static lnx_status open_draft(const lnx_quantize_job *job, int8_state *s, lnx_error *error)
{
    lnx_draft_close(&s->draft);
    LNX_TRY(lnx_draft_open(&s->draft, job->onnx, job->options, PER_AXIS_OPSET, error));
    lnx_widen_graph(&s->draft.editor);
    lnx_list_sites(&s->draft, &s->placement);
    return check_memory(s, error);
}

/* Places and equalizes for the layers' present precisions, as far as the statistics allow. */
static lnx_status place(const lnx_quantize_job *job, int8_state *s, lnx_error *error)
{
    for (size_t i = 0; i < job->layer_count; i++)
        s->placement.layers[i]->is_quantized = job->layers[i].precision == LNX_PRECISION_NARROW;
    if (s->statistics) {
        lnx_place_points(&s->draft.editor, &s->placement, s->statistics);
        lnx_equalize(&s->draft.editor, &s->placement);
    }
    return check_memory(s, error);
}

/* ---- Preparing ---- */

static bool are_finite(const lnx_filters *f)
{
    const lnx_tensor *w = &f->layer->w->type;
    bool are = true;
    for (size_t i = 0, count = lnx_tensor_count(w); are && i < count; i++)
        are = fabs(lnx_get_real(w, i)) < 0x1p40;
    for (size_t j = 0; are && j < f->count; j++)
        are = fabsf(f->gain[j]) < 0x1p40F && isfinite(f->bias[j]);
    return are;
}

static int64_t product_depth(const lnx_edit_node *node)
{
    const lnx_tensor *w = &node->in[1].value->type;
    return lnx_dim(w, w->rank - (w->rank == 1 || lnx_edit_int(node, "transB", 0) ? 1 : 2));
}

static bool reads_activations(const lnx_site *site)
{
    const lnx_draft_layer *layer = site->filters.layer;
    return !layer->x->type.data && !(site->role == LNX_ROLE_PRODUCT && layer->w->type.data);
}

/* Without data, a depthwise layer cannot be equalized, and its channels would share one range. */
static bool is_worth_quantizing(const lnx_site *site, bool has_data)
{
    const lnx_filters *f = &site->filters;
    if (site->role == LNX_ROLE_PRODUCT) {
        const int64_t depth = product_depth(site->node);
        return has_data && reads_activations(site) && depth > 0 && depth <= MAX_PRODUCT_DEPTH;
    }
    if (site->role == LNX_ROLE_TABLE)
        return f->channels >= MIN_TABLE_COLUMNS && f->count * f->channels >= MIN_TABLE_ELEMENTS &&
               are_finite(f);
    return (has_data || (f->groups == 1 && f->layer->kind != LNX_KIND_CONV_TRANSPOSE)) &&
           reads_activations(site) && lnx_filter_size(f) <= MAX_LAYER_DEPTH && are_finite(f);
}

/* Most of a softmax's weights lie below one step, and ever more do as the keys grow in number. */
static bool is_fragile_product(const lnx_site *site)
{
    if (site->role != LNX_ROLE_PRODUCT)
        return false;
    const lnx_channel_statistics *x = site->in[0]->statistics->channels;
    return (x->low >= 0 && x->high <= 1) || site->noise > MAX_PRODUCT_NOISE;
}

static void exclude(lnx_quantized_layer *layer)
{
    layer->is_excluded = true;
    layer->precision = LNX_PRECISION_FLOAT;
}

/* The multiply-adds in all of calibration, or without it those for one pixel or row. A table
 * costs as one row does. */
static double cost_of(const lnx_site *site)
{
    const lnx_filters *f = &site->filters;
    const lnx_point *x = site->in ? site->in[0] : NULL;
    if (site->role == LNX_ROLE_PRODUCT)
        return x ? x->statistics->count * site->in[1]->statistics->columns : 0;
    double cost = (double)((site->role == LNX_ROLE_TABLE ? 1 : f->count) * lnx_filter_size(f));
    const lnx_onnx_attribute *strides = lnx_edit_attribute(site->node, "strides");
    for (size_t i = 0; strides && f->layer->kind == LNX_KIND_CONV && i < strides->count; i++)
        cost /= (double)strides->ints[i];
    return x ? cost * x->statistics->count : cost;
}

/* The layers that stay in float are observed too, for their costs. */
static lnx_status calibrate(lnx_quantize_job *job, int8_state *s, lnx_error *error)
{
    for (size_t i = 0; i < job->layer_count; i++)
        s->placement.layers[i]->is_quantized = reads_activations(s->placement.layers[i]);
    lnx_place_points(&s->draft.editor, &s->placement, NULL);
    LNX_TRY(check_memory(s, error));
    LNX_TRY(lnx_calibrate(job, &s->draft, &s->placement, &s->statistics, error));
    return open_draft(job, s, error);
}

static lnx_status prepare(lnx_quantize_job *job, lnx_error *error)
{
    int8_state *s = job->state = lnx_arena_alloc(&job->arena, 1, sizeof *s);
    if (!s)
        return lnx_no_memory(error);
    LNX_TRY(open_draft(job, s, error));
    for (size_t i = 0; i < s->draft.layer_count; i++) {
        const lnx_draft_layer *layer = &s->draft.layers[i];
        LNX_TRY(lnx_report_progress(job, "checking the weights", i, s->draft.layer_count, error));
        LNX_TRY(lnx_add_layer(job, &layer->node->onnx, error));
        if (!is_worth_quantizing(s->placement.layers[i], job->batch_count))
            exclude(&job->layers[i]);
    }
    if (job->batch_count)
        LNX_TRY(calibrate(job, s, error));
    LNX_TRY(place(job, s, error));
    for (size_t i = 0; i < job->layer_count; i++) {
        const lnx_site *site = s->placement.layers[i];
        job->layers[i].noise = site->noise;
        job->layers[i].cost = cost_of(site);
        if (!site->is_quantized || is_fragile_product(site))
            exclude(&job->layers[i]);
    }
    return LNX_OK;
}

/* ---- Rewriting ---- */

static lnx_status emit_weights(lnx_editor *e, lnx_site *site, lnx_map *known, lnx_error *error)
{
    const lnx_point *x = site->in ? site->in[0] : NULL;
    lnx_rounded weights;
    LNX_TRY(lnx_round_filters(e, &site->filters, x, known, &weights, error));
    if (x)
        lnx_emit_site(e, site, &weights);
    else if (site->role == LNX_ROLE_TABLE)
        lnx_emit_table(e, &site->filters, &weights);
    else
        lnx_emit_dynamic_layer(e, &site->filters, &weights);
    site->noise = x ? site->noise : weights.noise;
    return LNX_OK;
}

static lnx_status rewrite(lnx_quantize_job *job, lnx_arena *arena, lnx_onnx_model *out,
                          lnx_error *error)
{
    int8_state *s = job->state;
    const lnx_placement *p = &s->placement;
    lnx_editor *e = &s->draft.editor;
    LNX_TRY(open_draft(job, s, error));
    LNX_TRY(place(job, s, error));
    for (lnx_point *point = p->points; point; point = point->next)
        if (point->is_used)
            lnx_emit_point(e, point);
    lnx_map known = {.arena = arena};
    for (size_t i = 0; i < p->site_count && !e->has_failed; i++) {
        lnx_site *site = &p->sites[i];
        if (!site->is_quantized)
            continue;
        LNX_TRY(lnx_report_progress(job, "rounding", i, p->site_count, error));
        if (site->role == LNX_ROLE_LAYER || site->role == LNX_ROLE_TABLE)
            LNX_TRY(emit_weights(e, site, &known, error));
        else
            lnx_emit_site(e, site, NULL);
    }
    for (size_t i = 0; i < job->layer_count; i++)
        if (job->layers[i].noise == 0)
            job->layers[i].noise = p->layers[i]->noise;
    LNX_TRY(lnx_draft_finish(&s->draft, error));
    *out = s->draft.model;
    return lnx_draft_trim(&s->draft, error);
}

static void release(lnx_quantize_job *job)
{
    if (job->state)
        lnx_draft_close(&((int8_state *)job->state)->draft);
}

const lnx_quantize_method lnx_int8_method = {prepare, rewrite, release};
