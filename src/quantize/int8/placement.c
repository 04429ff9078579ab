/* While points are placed, a value's note is the first of its points. */
#include "quantize/int8/placement.h"

/* The most nodes in an activation that is written out, such as GELU. It is a round figure. */
enum { MAX_ACTIVATION_NODES = 12 };

void lnx_list_sites(lnx_draft *draft, lnx_placement *p)
{
    lnx_editor *e = &draft->editor;
    *p = (lnx_placement){.layers = lnx_edit_alloc(e, draft->layer_count, sizeof(lnx_site *))};
    lnx_filters *filters = lnx_edit_alloc(e, draft->layer_count, sizeof *filters);
    for (size_t i = 0; filters && i < draft->layer_count; i++) {
        filters[i].layer = &draft->layers[i];
        if (draft->layers[i].kind != LNX_KIND_PRODUCT)
            lnx_find_filters(e, &draft->layers[i], &filters[i]);
    }
    lnx_edit_sweep(e);
    size_t count = 0, layer = 0;
    LNX_EDIT_EACH (node, e)
        count++;
    if (!(p->sites = lnx_edit_alloc(e, count, sizeof *p->sites)) || !filters || !p->layers)
        return;
    LNX_EDIT_EACH (node, e) {
        lnx_site *site = &p->sites[p->site_count++];
        site->node = node;
        if (layer == draft->layer_count || draft->layers[layer].node != node)
            continue;
        const lnx_layer_kind kind = draft->layers[layer].kind;
        site->role = kind == LNX_KIND_TABLE     ? LNX_ROLE_TABLE
                     : kind == LNX_KIND_PRODUCT ? LNX_ROLE_PRODUCT
                                                : LNX_ROLE_LAYER;
        site->filters = filters[layer];
        p->layers[layer++] = site;
    }
}

/* ---- What a node could do with bytes ---- */

/* The number of a computed value's channels, or 0 if that is not known. */
static size_t channels_of(const lnx_edit_value *value, int trailing)
{
    const int64_t size = lnx_dim(&value->type, value->type.rank - 1 - trailing);
    return size > 0 && !value->type.data && value->type.dtype == LNX_FLOAT32 ? (size_t)size : 0;
}

static lnx_role passing_role(const lnx_edit_node *node, int trailing)
{
    if (lnx_edit_is(node, "Relu"))
        return LNX_ROLE_RELU;
    if (lnx_edit_is(node, "Add Sub"))
        return LNX_ROLE_SUM;
    if (lnx_edit_is(node, "Concat Split"))
        return LNX_ROLE_MOVE;
    if (!lnx_edit_is(node, "AveragePool MaxPool Resize") || node->onnx.output_count > 1 ||
        trailing != node->out[0]->type.rank - 2 ||
        lnx_edit_says(node, "coordinate_transformation_mode", "tf_crop_and_resize", false))
        return LNX_ROLE_NONE;
    return !lnx_edit_is(node, "AveragePool") && lnx_edit_says(node, "mode", "nearest", true)
               ? LNX_ROLE_MOVE
               : LNX_ROLE_SUM;
}

/* ---- From the outputs up ---- */

typedef struct placer {
    lnx_editor *e;
    lnx_placement *p;
    const lnx_statistics *statistics;
    lnx_point **end;
} placer;

static void add_input(placer *pl, lnx_site *site, size_t input, int trailing, size_t channels)
{
    lnx_edit_value *value = site->node->in[input].value;
    lnx_point *point = value->note;
    while (point && point->trailing != trailing)
        point = point->other;
    if (!point && (point = lnx_edit_alloc(pl->e, 1, sizeof *point))) {
        *point = (lnx_point){value, trailing, channels, pl->p->point_count++, .other = value->note};
        point->statistics = pl->statistics ? &pl->statistics[point->index] : NULL;
        value->note = *pl->end = point;
        pl->end = &point->next;
    }
    site->in[input] = point;
}

static bool is_pure(const lnx_point *point)
{
    size_t uses = 0;
    for (const lnx_edit_use *use = point->value->uses; use; use = use->next)
        uses += !lnx_edit_is(use->node, "Shape Size");
    return uses == point->takers;
}

/* Gives the site points for its inputs, if factors can pass from them to its outputs' points. */
static void add_passing_inputs(placer *pl, lnx_site *site)
{
    const lnx_edit_node *node = site->node;
    const lnx_point *first = node->out[0] ? node->out[0]->note : NULL;
    const int trailing = first ? first->trailing : LNX_NO_CHANNELS;
    const lnx_role role = trailing >= 0 ? passing_role(node, trailing) : LNX_ROLE_NONE;
    if (!role)
        return;
    const int rank = first->value->type.rank;
    const int64_t axis = lnx_edit_int(node, "axis", 0);
    const bool joins =
        lnx_edit_is(node, "Concat Split") && (axis < 0 ? axis + rank : axis) == rank - 1 - trailing;
    const size_t count = lnx_edit_is(node, "Add Concat Sub") ? node->onnx.input_count : 1;
    for (size_t i = 0; i < count; i++) {
        const size_t channels = channels_of(node->in[i].value, trailing);
        if (!channels || (!joins && channels != first->channels))
            return;
    }
    for (size_t i = 0; i < node->onnx.output_count; i++) {
        const lnx_point *point = site->out[i] = node->out[i] ? node->out[i]->note : NULL;
        if (!point || point->other || point->trailing != trailing)
            return;
    }
    site->role = role;
    site->joins_channels = joins;
    site->is_quantized = true;
    for (size_t i = 0; i < node->onnx.output_count; i++)
        site->is_quantized &= is_pure(site->out[i]);
    for (size_t i = 0; i < count; i++)
        add_input(pl, site, i, trailing, channels_of(node->in[i].value, trailing));
}

/* Afterwards is_quantized says whether the site could read bytes. */
static void add_inputs(placer *pl, lnx_site *site)
{
    const lnx_edit_node *node = site->node;
    const lnx_filters *f = &site->filters;
    site->in = lnx_edit_alloc(pl->e, node->onnx.input_count, sizeof(lnx_point *));
    site->out = lnx_edit_alloc(pl->e, node->onnx.output_count, sizeof(lnx_point *));
    if (!site->in || !site->out)
        return;
    if (site->role == LNX_ROLE_LAYER) {
        add_input(pl, site, 0, f->trailing + (lnx_edit_int(node, "transA", 0) != 0),
                  f->groups * f->channels);
    } else if (site->role == LNX_ROLE_PRODUCT) {
        add_input(pl, site, 0, LNX_NO_CHANNELS, 1);
        add_input(pl, site, 1, LNX_NO_CHANNELS, 1);
    } else {
        add_passing_inputs(pl, site);
    }
    for (size_t i = 0; i < node->onnx.input_count; i++)
        if (site->in[i] && site->in[i]->statistics && site->in[i]->statistics->is_unusable)
            site->is_quantized = false;
    for (size_t i = 0; i < node->onnx.input_count; i++)
        if (site->in[i])
            site->in[i]->takers += site->is_quantized;
}

/* ---- From the inputs down ---- */

static bool is_one_pixel(const lnx_edit_value *value)
{
    return value->type.rank > 2 && lnx_dims_product(&value->type, 2, value->type.rank) == 1;
}

const lnx_edit_use *lnx_find_gate(const lnx_edit_node *node)
{
    if (!lnx_edit_is(node, "Mul") || is_one_pixel(node->out[0]))
        return NULL;
    return is_one_pixel(node->in[0].value)   ? &node->in[0]
           : is_one_pixel(node->in[1].value) ? &node->in[1]
                                             : NULL;
}

/* The value that an activation's node computes from, or NULL if the node is not part of one. */
static const lnx_edit_value *activated(const lnx_edit_node *node)
{
    if (lnx_edit_is(node, "Celu Clip Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish PRelu Relu "
                          "Selu Sigmoid Softplus Swish Tanh"))
        return node->in[0].value;
    if (!lnx_edit_is(node, "Add Div Mul"))
        return NULL;
    const lnx_edit_value *a = node->in[0].value, *b = node->in[1].value;
    if (a->type.data || b->type.data)
        return a->type.data ? b : a;
    return lnx_edit_is(node, "Mul") && !lnx_find_gate(node) ? a : NULL;
}

/* makers is a map from a value's address to the quantized site whose result it is. */
static lnx_site *maker_of(const lnx_edit_value *value, const lnx_map *makers)
{
    return lnx_map_get(makers, &value, sizeof(lnx_edit_value *));
}

/* Whether what makes the point can write bytes at no cost, and need write nothing else. */
static bool starts_as_bytes(const lnx_point *point, const lnx_map *makers)
{
    const lnx_edit_value *value = point->is_pure ? point->value : NULL;
    for (int i = 0; value && i < MAX_ACTIVATION_NODES; i++, value = activated(value->producer))
        if (maker_of(value, makers))
            return true;
    return false;
}

static void set_maker(lnx_editor *e, lnx_map *makers, lnx_site *site, lnx_edit_value *const *result)
{
    e->has_failed |= !lnx_map_put(makers, result, sizeof(lnx_edit_value *), site);
    for (lnx_point *point = (*result)->note; point; point = point->other)
        point->maker = site;
}

/* A site that is not a layer reads bytes only if it gets some for free. */
static void decide(lnx_editor *e, lnx_site *site, lnx_map *makers)
{
    const lnx_edit_node *node = site->node;
    bool pays = site->role <= LNX_ROLE_TABLE;
    for (size_t i = 0; i < node->onnx.input_count; i++)
        pays |= site->in[i] && (site->in[i]->is_early = starts_as_bytes(site->in[i], makers));
    if (!(site->is_quantized &= pays))
        return;
    for (size_t i = 0; i < node->onnx.input_count; i++) {
        lnx_point *point = site->in[i];
        if (point) {
            point->is_used = true;
            point->is_rounded = site->role != LNX_ROLE_RELU || point->takers > 1;
            const lnx_edit_node *clip = point->value->producer;
            if (lnx_edit_is(clip, "Clip") && lnx_edit_only_reader(clip->in[0].value))
                point->clipped_maker = maker_of(clip->in[0].value, makers);
        }
    }
    for (size_t i = 0; lnx_passes_factors(site) && i < node->onnx.output_count; i++)
        set_maker(e, makers, site, &node->out[i]);
    if (site->filters.result)
        set_maker(e, makers, site, &site->filters.result);
}

void lnx_place_points(lnx_editor *e, lnx_placement *p, const lnx_statistics *statistics)
{
    placer pl = {e, p, statistics, &p->points};
    for (size_t i = p->site_count; i-- > 0 && !e->has_failed;)
        add_inputs(&pl, &p->sites[i]);
    for (lnx_point *point = p->points; point; point = point->next)
        point->is_pure = is_pure(point);
    lnx_map makers = {.arena = &e->arena};
    for (size_t i = 0; i < p->site_count && !e->has_failed; i++)
        decide(e, &p->sites[i], &makers);
    /* A site that has declined its bytes reads the float value after all. */
    for (const lnx_site *site = p->sites; site < p->sites + p->site_count && !e->has_failed; site++)
        for (size_t i = 0; !site->is_quantized && i < site->node->onnx.input_count; i++)
            if (site->in[i])
                site->in[i]->is_pure = false;
}
