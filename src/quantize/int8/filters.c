#include "quantize/int8/filters.h"

#include <math.h>

#include "base/element.h"

static void describe(const lnx_draft_layer *layer, lnx_filters *f)
{
    const lnx_tensor *w = &layer->w->type;
    const size_t rows = (size_t)w->dims[0], columns = (size_t)w->dims[1];
    const size_t taps = lnx_tensor_count(w) / rows / columns;
    const size_t groups = (size_t)lnx_edit_int(layer->node, "group", 1);
    *f = (lnx_filters){layer, .groups = groups, .taps = taps, .trailing = w->rank - 2,
                       .group_stride = lnx_tensor_count(w) / groups};
    if (layer->kind == LNX_KIND_CONV || layer->kind == LNX_KIND_TABLE || layer->is_transposed) {
        f->count = rows;
        f->channels = columns;
        f->filter_stride = columns * taps;
        f->channel_stride = taps;
    } else {
        f->count = columns * groups;
        f->channels = rows / groups;
        f->filter_stride = taps;
        f->channel_stride = columns * taps;
    }
}

void lnx_read_filter(const lnx_filters *f, size_t filter, float *to)
{
    const lnx_tensor *w = &f->layer->w->type;
    const size_t first = lnx_filter_offset(f, filter);
    for (size_t t = 0; t < f->taps; t++) {
        for (size_t c = 0, at = first + t; c < f->channels; c++, at += f->channel_stride, to++) {
            if (w->dtype == LNX_FLOAT32)
                memcpy(to, (const char *)w->data + at * sizeof *to, sizeof *to);
            else
                *to = (float)lnx_get_real(w, at);
        }
    }
}

lnx_edit_value *lnx_channel_constant(lnx_editor *e, const char *stem, const char *suffix,
                                     const float *data, size_t count, int trailing)
{
    lnx_tensor type = {LNX_FLOAT32, trailing + 1, .dims = {(int64_t)count}};
    for (int axis = 1; axis <= trailing; axis++)
        type.dims[axis] = 1;
    lnx_edit_value *constant = lnx_edit_constant(e, stem, suffix, &type);
    if (!e->has_failed)
        memcpy(constant->type.data, data, count * sizeof *data);
    return constant;
}

/* Whether the value is a finite constant with one element, or with one for each filter on the axis
 * that has so many after it. It must add no axis to the result. */
static bool is_per_filter(const lnx_filters *f, const lnx_edit_value *value, int trailing)
{
    const lnx_tensor *v = &value->type;
    if (!v->data || (v->rank > trailing + 1 && v->rank > f->result->type.rank))
        return false;
    const size_t count = lnx_tensor_count(v);
    for (size_t i = 0; i < count; i++)
        if (!isfinite(lnx_get_real(v, i)))
            return false;
    return count == 1 ||
           (count == f->count && lnx_dim(v, v->rank - 1 - trailing) == (int64_t)f->count);
}

static float entry(const lnx_edit_value *constant, size_t filter)
{
    return (float)lnx_get_real(&constant->type, filter % lnx_tensor_count(&constant->type));
}

static bool absorb_batch_norm(lnx_filters *f, const lnx_edit_node *node)
{
    enum { X, SCALE, BIAS, MEAN, VARIANCE };
    const float epsilon = lnx_edit_float(node, "epsilon", 1e-5F);
    if (node->onnx.output_count > 1 || f->result->type.rank != f->trailing + 2)
        return false;
    for (size_t i = SCALE; i <= VARIANCE; i++)
        if (!is_per_filter(f, node->in[i].value, 0))
            return false;
    for (size_t j = 0; j < f->count; j++)
        if (!(entry(node->in[VARIANCE].value, j) + epsilon > 0))
            return false;
    for (size_t j = 0; j < f->count; j++) {
        const float factor =
            entry(node->in[SCALE].value, j) / sqrtf(entry(node->in[VARIANCE].value, j) + epsilon);
        f->gain[j] *= factor;
        f->bias[j] =
            (f->bias[j] - entry(node->in[MEAN].value, j)) * factor + entry(node->in[BIAS].value, j);
    }
    return true;
}

static bool absorb(lnx_filters *f, const lnx_edit_node *node)
{
    if (!node || !lnx_edit_is(node, "Add BatchNormalization Mul") ||
        node->graph != f->result->graph)
        return false;
    if (lnx_edit_is(node, "BatchNormalization"))
        return absorb_batch_norm(f, node);
    const lnx_edit_value *other = node->in[node->in[0].value == f->result].value;
    if (!is_per_filter(f, other, f->trailing))
        return false;
    const bool adds = lnx_edit_is(node, "Add");
    for (size_t j = 0; j < f->count; j++) {
        f->gain[j] *= adds ? 1 : entry(other, j);
        f->bias[j] = adds ? f->bias[j] + entry(other, j) : f->bias[j] * entry(other, j);
    }
    return true;
}

static void move_bias_out(lnx_editor *e, const lnx_filters *f, lnx_edit_value *bias, float beta)
{
    const char *stem = f->layer->name;
    lnx_edit_after(e, f->result);
    if (beta != 1)
        bias = LNX_EDIT_ADD(e, stem, "Mul", NULL, bias,
                            lnx_channel_constant(e, stem, "beta", &beta, 1, 0));
    if (f->trailing) {
        static const int64_t axes[LNX_MAX_RANK] = {-1, -2, -3, -4, -5, -6, -7, -8, -9, -10};
        const lnx_tensor list = {LNX_INT64, 1, {f->trailing}, (void *)axes};
        bias = LNX_EDIT_ADD(e, stem, "Unsqueeze", NULL, bias,
                            lnx_edit_constant(e, stem, "axes", &list));
    }
    lnx_edit_replace(e, f->result, LNX_EDIT_ADD(e, stem, "Add", NULL, f->result, bias));
    lnx_edit_set_input(e, f->layer->node, 2, NULL);
}

/* A Pad of zeros would otherwise lie in float between two integer layers. */
static void absorb_pad(lnx_editor *e, lnx_edit_node *conv, size_t rank)
{
    const lnx_edit_node *pad = conv->in[0].value->producer;
    if (!lnx_edit_is(pad, "Pad") || !lnx_edit_says(pad, "mode", "constant", true) ||
        !lnx_edit_says(conv, "auto_pad", "NOTSET", true) || lnx_edit_input(pad, 3))
        return;
    const lnx_tensor *amounts = &pad->in[1].value->type;
    const lnx_edit_value *filler = lnx_edit_input(pad, 2);
    if (!amounts->data || lnx_tensor_count(amounts) != 2 * rank ||
        (filler && !(filler->type.data && lnx_is_single(&filler->type) && entry(filler, 0) == 0)))
        return;
    const lnx_onnx_attribute *own = lnx_edit_attribute(conv, "pads");
    int64_t sums[2 * LNX_MAX_RANK];
    size_t count = 0;
    for (size_t i = 0; i < 2 * rank; i++) {
        const int64_t amount = lnx_get_int(amounts, i);
        if (amount < 0 || amount > (i % rank < 2 ? 0 : INT16_MAX))
            return;
        if (i % rank >= 2) {
            sums[count] = amount + (own && count < own->count ? own->ints[count] : 0);
            count++;
        }
    }
    lnx_edit_set_attribute(e, conv, (lnx_onnx_attribute)LNX_INT_LIST("pads", sums, count));
    lnx_edit_set_input(e, conv, 0, pad->in[0].value);
}

void lnx_find_filters(lnx_editor *e, const lnx_draft_layer *layer, lnx_filters *f)
{
    lnx_edit_node *node = layer->node;
    describe(layer, f);
    f->result = layer->kind == LNX_KIND_TABLE ? NULL : node->out[0];
    f->gain = lnx_edit_alloc(e, f->count, sizeof *f->gain);
    f->bias = lnx_edit_alloc(e, f->count, sizeof *f->bias);
    if (!f->gain || !f->bias)
        return;
    if (layer->kind == LNX_KIND_CONV)
        absorb_pad(e, node, (size_t)f->trailing + 2);
    const float beta = lnx_edit_float(node, "beta", 1);
    lnx_edit_value *bias = beta != 0 ? lnx_edit_input(node, 2) : NULL;
    if (bias && !is_per_filter(f, bias, 0)) {
        move_bias_out(e, f, bias, beta);
        bias = NULL;
    }
    for (size_t j = 0; j < f->count; j++) {
        f->gain[j] = lnx_edit_float(node, "alpha", 1);
        f->bias[j] = bias ? beta * entry(bias, j) : 0;
    }
    for (const lnx_edit_node *next; f->result && absorb(f, next = lnx_edit_only_reader(f->result));)
        f->result = next->out[0];
}
