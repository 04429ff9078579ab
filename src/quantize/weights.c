/* The method that quantizes only weights: products become MatMulNBits, and embedding tables
 * GatherBlockQuantized of 8 bits. */
#include <stdlib.h>

#include "base/element.h"
#include "quantize/blocks.h"
#include "quantize/channels.h"
#include "quantize/gains.h"
#include "quantize/observe.h"

enum {
    MIN_DEPTH = 16,         /* Shallower weights would fill under half of a block. */
    MAX_SPAN = 128,         /* It bounds the time for each weight. */
    FREE_BYTES = 8 << 20,   /* Gram matrices may take this much even for the smallest model. */
    STEP_WEIGHTS = 1 << 22, /* About so many are rounded between two reports of progress. */
    INT8_INPUTS = 4         /* The accuracy_level that lets the products run on integers. */
};

typedef struct rounded {
    lnx_blocks blocks;
    lnx_edit_value *constants[LNX_BLOCK_OPERANDS]; /* Those in the current draft, or NULL. */
} rounded;

/* Layers that read the same weights are twins. Products that are linked by their inputs or their
 * weights form a group, which has one set of gains. */
typedef struct layer {
    size_t place; /* In the draft's layers. */
    bool is_table;
    lnx_float_matrix matrix;
    struct layer *twin,
        *leader;            /* The first of its twins and of its group. Either may be itself. */
    struct layer *next;     /* In its group. */
    lnx_channels channels;  /* Only a leader's are used. */
    rounded rounded[2];     /* For each precision. Only a first twin's are used. */
    lnx_edit_value *scaled; /* The Mul of its input that it added to the draft, or NULL. */
} layer;

typedef struct weights {
    lnx_quantize_job *job;
    lnx_draft draft;
    lnx_workers workers;
    lnx_buffer scratch;
    layer *layers; /* Parallel to the job's. */
    layer **observed;
    size_t observed_count;
    size_t done, total; /* The progress of the current stage. */
} weights;

static lnx_draft_layer *in_draft(const weights *w, const layer *l)
{
    return &w->draft.layers[l->place];
}

static lnx_quantized_layer *in_job(const weights *w, const layer *l)
{
    return &w->job->layers[l - w->layers];
}

/* Looks through casts and transposes, so that twins are found wherever those nodes stand. */
static lnx_float_matrix matrix_of(const lnx_draft_layer *l)
{
    const lnx_edit_value *value = l->w;
    bool is_transposed = l->is_transposed || l->kind == LNX_KIND_TABLE;
    while (lnx_edit_is(value->producer, "Cast Identity Transpose")) {
        const lnx_edit_value *source = value->producer->in[0].value;
        const lnx_onnx_attribute *perm = lnx_edit_attribute(value->producer, "perm");
        if (!source->type.data || !lnx_dtype_in(source->type.dtype, LNX_FLOATS) ||
            lnx_dtype_bits(source->type.dtype) < 16 || lnx_dtype_bits(value->type.dtype) < 16)
            break;
        is_transposed ^=
            lnx_edit_is(value->producer, "Transpose") && (!perm || !perm->count || perm->ints[0]);
        value = source;
    }
    const lnx_tensor *t = &value->type;
    return (lnx_float_matrix){t->data,
                              (size_t)t->dims[is_transposed],
                              (size_t)t->dims[!is_transposed],
                              is_transposed,
                              t->dtype,
                              l->w->type.dtype};
}

/* Gemm's transA becomes a Transpose, so that channels lie along the last axis of each layer's x. */
static lnx_status open_draft(weights *w, lnx_error *error)
{
    enum { BROADCASTING = 7 }; /* The opset from which Add and Mul broadcast. */
    lnx_editor *e = &w->draft.editor;
    lnx_draft_close(&w->draft);
    LNX_TRY(lnx_draft_open(&w->draft, w->job->onnx, w->job->options, BROADCASTING, error));
    for (size_t i = 0; i < w->draft.layer_count; i++) {
        lnx_draft_layer *l = &w->draft.layers[i];
        if (l->kind != LNX_KIND_DENSE || !lnx_edit_int(l->node, "transA", 0))
            continue;
        lnx_edit_before(e, l->node);
        l->x = LNX_EDIT_ADD(e, l->x->name, "Transpose", NULL, l->x);
        l->x->type.dtype = l->w->type.dtype;
        lnx_edit_set_input(e, l->node, 0, l->x);
        lnx_edit_set_attribute(e, l->node, (lnx_onnx_attribute)LNX_INT("transA", 0));
    }
    return e->has_failed ? lnx_no_memory(error) : LNX_OK;
}

/* ---- Finding the layers ---- */

static layer *leader_of(layer *l)
{
    while (l->leader != l)
        l = l->leader = l->leader->leader;
    return l;
}

static void join(layer *a, layer *b)
{
    a = leader_of(a);
    b = leader_of(b);
    (a < b ? b : a)->leader = a < b ? a : b;
}

static lnx_status read_channels(weights *w, layer *l, bool *is_finite, lnx_error *error)
{
    const size_t depth = l->matrix.depth, blocks = lnx_divide_up(depth, LNX_BLOCK);
    const size_t padded = blocks * LNX_BLOCK;
    float *lists = lnx_arena_alloc(&w->job->arena, padded, 3 * sizeof(float));
    if (!lists)
        return lnx_no_memory(error);
    l->channels =
        (lnx_channels){depth, {{blocks, 1, {0}}, 0}, lists, lists + padded, lists + 2 * padded};
    const lnx_tensor *gains = l->is_table ? NULL : lnx_find_gains(in_draft(w, l)->x, depth);
    for (size_t k = 0; k < padded; k++) {
        l->channels.importance[k] = gains && k < depth ? (float)lnx_get_real(gains, k) : 1;
        l->channels.gains[k] = 1;
    }
    return lnx_add_channel_shares(&l->matrix, &w->workers, lists, is_finite, error);
}

/* Adds the draft's layer if it can be quantized. Its x's note is the first layer that reads it. */
static lnx_status add_layer(weights *w, size_t place, lnx_map *twins, lnx_error *error)
{
    const lnx_draft_layer *found = &w->draft.layers[place];
    const bool is_table = found->kind == LNX_KIND_TABLE;
    if (!is_table && found->kind != LNX_KIND_DENSE)
        return LNX_OK;
    layer *l = &w->layers[w->job->layer_count], *sibling = is_table ? NULL : found->x->note;
    *l = (layer){place, is_table, matrix_of(found), l, l, .next = NULL};
    const size_t depth = l->matrix.depth;
    bool is_finite = false;
    if (depth >= MIN_DEPTH && (!sibling || sibling->matrix.depth == depth))
        LNX_TRY(read_channels(w, l, &is_finite, error));
    if (!is_finite)
        return LNX_OK;
    LNX_TRY(lnx_add_layer(w->job, &found->node->onnx, error));
    in_job(w, l)->bits = is_table ? 8 : 0;
    in_job(w, l)->can_widen = !is_table && w->job->settings.weight_bits < 8;
    in_job(w, l)->cost = (double)depth * (double)(is_table ? 1 : l->matrix.columns);
    if (in_job(w, l)->is_excluded)
        return LNX_OK;
    layer *twin = lnx_map_get(&twins[is_table], &l->matrix, sizeof l->matrix);
    if (twin)
        join(l, l->twin = twin);
    else if (!lnx_map_put(&twins[is_table], &l->matrix, sizeof l->matrix, l))
        return lnx_no_memory(error);
    if (sibling)
        join(l, sibling);
    else if (!is_table)
        found->x->note = w->observed[w->observed_count++] = l;
    return LNX_OK;
}

static lnx_status find_layers(weights *w, lnx_error *error)
{
    lnx_arena *arena = &w->job->arena;
    const size_t count = w->draft.layer_count;
    lnx_map twins[2] = {{.arena = arena}, {.arena = arena}}; /* Those of products and of tables. */
    w->layers = lnx_arena_alloc(arena, count, sizeof(layer));
    w->observed = lnx_arena_alloc(arena, count, sizeof(layer *));
    if (!w->layers || !w->observed)
        return lnx_no_memory(error);
    for (size_t place = 0; place < count; place++) {
        LNX_TRY(lnx_report_progress(w->job, "reading weights", place, count, error));
        LNX_TRY(add_layer(w, place, twins, error));
    }
    for (layer *l = w->layers; l < w->layers + w->job->layer_count; l++) {
        layer *leader = l->leader = leader_of(l);
        if (leader == l)
            continue;
        l->next = leader->next;
        leader->next = l;
        if (l->twin == l)
            w->workers.kernels->add(leader->channels.shares, leader->channels.shares, 1,
                                    l->channels.shares, 1, l->matrix.depth);
    }
    return LNX_OK;
}

/* ---- Calibrating ---- */

/* Cuts each Gram matrix into equal segments of at most that span. Gives the bytes of them all. */
static size_t set_spans(weights *w, size_t span)
{
    size_t bytes = 0;
    for (size_t i = 0; i < w->observed_count; i++) {
        lnx_triangle *t = &w->observed[i]->channels.gram.sums;
        t->span = lnx_divide_up(t->blocks, lnx_divide_up(t->blocks, span));
        if (w->observed[i]->leader == w->observed[i])
            bytes += lnx_triangle_bytes(t->blocks, t->span);
    }
    return bytes;
}

/* The model is in memory twice while it runs, so the Gram matrices get less than its size. At 8
 * bits the inputs' rounding outweighs the weights', and there is little to compensate. */
static void limit_memory(weights *w)
{
    const size_t allowed = lnx_max(lnx_model_bytes(w->job->onnx) / 4 * 3, FREE_BYTES);
    size_t span = w->job->settings.weight_bits < 8 ? MAX_SPAN : 1;
    while (set_spans(w, span) > allowed && span > 1)
        span--;
}

static lnx_status observe(void *user, size_t index, const lnx_tensor *x, lnx_threads *threads,
                          lnx_error *error)
{
    weights *w = user;
    lnx_channels *c = &w->observed[index]->leader->channels;
    const lnx_workers workers = {w->workers.kernels, threads, &w->scratch};
    if (lnx_dim(x, x->rank - 1) != (int64_t)c->depth) /* The product is about to refuse it. */
        return LNX_OK;
    LNX_TRY(lnx_report_progress(w->job, "calibrating", w->done, w->total, error));
    return lnx_gram_add(&c->gram, x->data, lnx_tensor_count(x) / c->depth, c->depth, &workers,
                        error);
}

static lnx_status calibrate(weights *w, lnx_error *error)
{
    lnx_edit_value **values =
        lnx_arena_alloc(&w->job->arena, w->observed_count, sizeof(lnx_edit_value *));
    if (!values)
        return lnx_no_memory(error);
    for (size_t i = 0; i < w->observed_count; i++)
        values[i] = in_draft(w, w->observed[i])->x;
    limit_memory(w);
    lnx_observer observer = {observe, w, .model = NULL};
    lnx_status status =
        lnx_observer_open(&observer, &w->draft, values, w->observed_count, w->job->options, error);
    lnx_draft_close(&w->draft);
    w->total = w->job->batch_count;
    for (w->done = 0; status == LNX_OK && w->done < w->total; w->done++)
        status = lnx_observe_batch(&observer, w->job, w->done, error);
    lnx_observer_close(&observer);
    return status;
}

static lnx_status prepare(lnx_quantize_job *job, lnx_error *error)
{
    weights *w = job->state = lnx_arena_alloc(&job->arena, 1, sizeof *w);
    if (!w)
        return lnx_no_memory(error);
    *w = (weights){job, .workers = {.threads = job->threads, .scratch = &w->scratch}};
    LNX_TRY(lnx_choose_kernels(getenv("LONNX_ISA"), &w->workers.kernels, error));
    LNX_TRY(open_draft(w, error));
    LNX_TRY(find_layers(w, error));
    if (job->batch_count && w->observed_count)
        LNX_TRY(calibrate(w, error));
    for (layer *l = w->layers; l < w->layers + job->layer_count; l++)
        if (l->leader == l && !l->is_table)
            lnx_choose_gains(&l->channels, l->matrix.used, job->settings.weight_bits);
    return LNX_OK;
}

/* ---- Rounding ---- */

static lnx_status round_layer(weights *w, const layer *l, lnx_precision precision,
                              const lnx_factor *factor, lnx_error *error)
{
    const lnx_float_matrix m = matrix_of(in_draft(w, l));
    const bool is_narrow = precision == LNX_PRECISION_NARROW && !l->is_table;
    lnx_blocks *out = &l->twin->rounded[precision].blocks;
    LNX_TRY(lnx_blocks_create(&m, is_narrow ? w->job->settings.weight_bits : 8, l->is_table, out,
                              error));
    const size_t step = lnx_round_up(lnx_divide_up(STEP_WEIGHTS, m.depth), LNX_BLOCK);
    for (size_t first = 0; first < m.columns; first += step) {
        const size_t end = lnx_min(first + step, m.columns);
        LNX_TRY(lnx_report_progress(w->job, "rounding", w->done, w->total, error));
        LNX_TRY(lnx_round_columns(&m, first, end, l->leader->channels.gains, factor, &w->workers,
                                  out, error));
        w->done += (end - first) * m.depth;
    }
    return LNX_OK;
}

/* Every layer is rounded to the narrow precision once, since that tells its noise. */
static bool is_due(const weights *w, const layer *l, lnx_precision precision)
{
    const lnx_quantized_layer *wanted = in_job(w, l);
    return !l->twin->rounded[precision].blocks.memory.data && !wanted->is_excluded &&
           (precision == LNX_PRECISION_NARROW || wanted->precision == precision);
}

/* The Gram matrix is freed once it is factored, so wide weights go by its diagonal alone. */
static lnx_status round_group(weights *w, layer *leader, lnx_precision precision, lnx_error *error)
{
    lnx_channels *c = &leader->channels;
    lnx_factor factor = {0};
    lnx_status status = LNX_OK;
    for (const layer *l = leader; l && status == LNX_OK; l = l->next) {
        if (!is_due(w, l, precision))
            continue;
        if (!factor.order.data)
            status =
                lnx_factor_gram(&c->gram, c->importance, c->gains, &w->workers, &factor, error);
        lnx_buffer_free(&c->gram.sums.entries);
        c->gram.rows = 0;
        if (status == LNX_OK)
            status = round_layer(w, l, precision, &factor, error);
    }
    lnx_factor_free(&factor);
    return status;
}

static lnx_status round_layers(weights *w, lnx_precision precision, lnx_error *error)
{
    layer *end = w->layers + w->job->layer_count;
    w->done = w->total = 0;
    for (const layer *l = w->layers; l < end; l++)
        w->total += is_due(w, l, precision) ? l->matrix.depth * l->matrix.columns : 0;
    for (layer *l = w->layers; l < end; l++) {
        if (l->leader == l)
            LNX_TRY(round_group(w, l, precision, error));
        const lnx_blocks *narrow = &l->twin->rounded[LNX_PRECISION_NARROW].blocks;
        in_job(w, l)->noise = narrow->signal > 0 ? narrow->noise / narrow->signal : 0;
    }
    return LNX_OK;
}

/* ---- Rewriting ---- */

/* Adds a constant of the layer's type. */
static lnx_edit_value *add_floats(weights *w, const layer *l, const char *suffix,
                                  const float *numbers, size_t count)
{
    const lnx_tensor type = {l->matrix.used, 1, {(int64_t)count}, NULL};
    lnx_edit_value *value =
        lnx_edit_constant(&w->draft.editor, in_draft(w, l)->name, suffix, &type);
    for (size_t i = 0; value->type.data && i < count; i++)
        lnx_set_real(&value->type, i, numbers[i]);
    return value;
}

/* Gives x times the group's gains. x's note is the last such value. A branch has its own, so that
 * nothing is computed for one that is not taken. */
static lnx_edit_value *scale_input(weights *w, layer *l)
{
    const lnx_draft_layer *old = in_draft(w, l);
    lnx_edit_value *x = old->node->in[0].value, *known = x->note;
    if (known && known->graph == old->node->graph)
        return known;
    lnx_edit_value *gains = add_floats(w, l, "gains", l->leader->channels.gains, l->matrix.depth);
    return x->note = l->scaled = LNX_EDIT_ADD(&w->draft.editor, x->name, "Mul", NULL, x, gains);
}

/* Multiplies by Gemm's alpha or beta. */
static lnx_edit_value *times(weights *w, const layer *l, const char *attribute, lnx_edit_value *x)
{
    const float factor = lnx_edit_float(in_draft(w, l)->node, attribute, 1);
    return factor == 1 ? x
                       : LNX_EDIT_ADD(&w->draft.editor, x->name, "Mul", NULL, x,
                                      add_floats(w, l, attribute, &factor, 1));
}

static void replace_layer(weights *w, layer *l, rounded *r)
{
    static const char *const suffixes[] = {"quantized", "scales", "zero_points"};
    lnx_editor *e = &w->draft.editor;
    const lnx_draft_layer *old = in_draft(w, l);
    lnx_edit_value **in = r->constants, *bias = lnx_edit_input(old->node, 2), *y;
    for (size_t i = 0; i < LNX_BLOCK_OPERANDS; i++)
        if (!in[i])
            in[i] = lnx_edit_constant(e, old->w->name, suffixes[i], &r->blocks.operands[i]);
    lnx_edit_before(e, old->node);
    if (l->is_table)
        y = LNX_EDIT_ADD(
            e, old->name, "com.microsoft:GatherBlockQuantized",
            LNX_WITH(LNX_INT("bits", r->blocks.bits), LNX_INT("block_size", LNX_BLOCK)),
            in[LNX_CODES], old->node->in[1].value, in[LNX_SCALES], in[LNX_ZEROS]);
    else
        y = LNX_EDIT_ADD(e, old->name, "com.microsoft:MatMulNBits",
                         LNX_WITH(LNX_INT("K", (int64_t)l->matrix.depth),
                                  LNX_INT("N", (int64_t)l->matrix.columns),
                                  LNX_INT("accuracy_level", INT8_INPUTS),
                                  LNX_INT("bits", r->blocks.bits),
                                  LNX_INT("block_size", LNX_BLOCK)),
                         scale_input(w, l), in[LNX_CODES], in[LNX_SCALES], in[LNX_ZEROS]);
    if (y->producer)
        y->producer->onnx.name = old->node->onnx.name;
    y = times(w, l, "alpha", y);
    if (bias && lnx_edit_float(old->node, "beta", 1) != 0)
        y = LNX_EDIT_ADD(e, old->name, "Add", NULL, y, times(w, l, "beta", bias));
    lnx_edit_replace(e, old->node->out[0], y);
}

static lnx_status rewrite(lnx_quantize_job *job, lnx_arena *arena, lnx_onnx_model *out,
                          lnx_error *error)
{
    (void)arena;
    weights *w = job->state;
    layer *end = w->layers + job->layer_count;
    LNX_TRY(open_draft(w, error));
    LNX_TRY(round_layers(w, LNX_PRECISION_NARROW, error));
    LNX_TRY(round_layers(w, LNX_PRECISION_WIDE, error));
    for (layer *l = w->layers; l < end; l++) {
        l->scaled = NULL;
        for (size_t i = 0; i < LNX_COUNT_OF(l->rounded); i++)
            memset((void *)l->rounded[i].constants, 0, sizeof l->rounded[i].constants);
        if (in_job(w, l)->precision != LNX_PRECISION_FLOAT)
            replace_layer(w, l, &l->twin->rounded[in_job(w, l)->precision]);
    }
    lnx_edit_sweep(&w->draft.editor);
    for (layer *l = w->layers; l < end && !w->draft.editor.has_failed; l++)
        if (l->scaled && l->scaled->uses)
            lnx_fold_gains(&w->draft.editor, l->scaled->producer);
    LNX_TRY(lnx_draft_finish(&w->draft, error));
    *out = w->draft.model;
    return lnx_draft_trim(&w->draft, error);
}

static void release(lnx_quantize_job *job)
{
    weights *w = job->state;
    if (!w)
        return;
    for (size_t i = 0; i < job->layer_count; i++) {
        lnx_buffer_free(&w->layers[i].channels.gram.sums.entries);
        for (size_t p = 0; p < LNX_COUNT_OF(w->layers[i].rounded); p++)
            lnx_buffer_free(&w->layers[i].rounded[p].blocks.memory);
    }
    lnx_buffer_free(&w->scratch);
    lnx_draft_close(&w->draft);
}

const lnx_quantize_method lnx_weights_method = {prepare, rewrite, release};
