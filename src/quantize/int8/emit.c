#include "quantize/int8/emit.h"

#include <math.h>

#include "base/element.h"
#include "quantize/int8/equalize.h"
#include "quantize/int8/ranges.h"

static lnx_edit_value *scalar(lnx_editor *e, const char *stem, const char *suffix, lnx_dtype dtype,
                              double number)
{
    lnx_edit_value *constant = lnx_edit_constant(e, stem, suffix, &(lnx_tensor){.dtype = dtype});
    if (constant->type.data)
        lnx_set_real(&constant->type, 0, number);
    return constant;
}

static lnx_edit_value *by_channel(lnx_editor *e, const char *op, const char *suffix,
                                  lnx_edit_value *x, const float *numbers, size_t count,
                                  int trailing)
{
    return LNX_EDIT_ADD(e, x->name, op, NULL, x,
                        lnx_channel_constant(e, x->name, suffix, numbers, count, trailing));
}

static bool are_all(const float *numbers, size_t count, float number)
{
    while (count && numbers[count - 1] == number)
        count--;
    return !count;
}

/* ---- Points ---- */

/* Whether the point's quantizer saturates in each channel before the Clip that makes it does. */
static bool does_clipping(const lnx_point *point)
{
    const float bound = lnx_ceiling_of(point->value);
    bool does = isfinite(bound) && point->zero == 0 && !point->offsets;
    for (size_t c = 0; does && c < point->channels; c++)
        does = point->step * point->factors[c] * (UINT8_MAX - 0.5F) < bound;
    return does;
}

/* Gives the point's value less its offsets, and divided by its factors. If nothing else reads what
 * a layer or a gate makes, then that does the work. */
static lnx_edit_value *normalize(lnx_editor *e, const lnx_point *point)
{
    lnx_edit_value *x = point->value;
    lnx_site *maker = does_clipping(point) ? point->clipped_maker : point->maker;
    if (lnx_passes_factors(maker)) {
        lnx_edit_rename(e, x, "equalized");
        return x;
    }
    float *gains = lnx_edit_alloc(e, 2 * point->channels, sizeof *gains);
    if (!gains)
        return x;
    float *terms = gains + point->channels;
    lnx_filters *f = maker && point->is_pure ? &maker->filters : NULL;
    f = f && f->trailing == point->trailing ? f : NULL;
    for (size_t c = 0; c < point->channels; c++) {
        gains[c] = 1 / point->factors[c];
        terms[c] = -lnx_offset_of(point, c) * gains[c];
        if (f) {
            f->gain[c] *= gains[c];
            f->bias[c] = f->bias[c] * gains[c] + terms[c];
        }
    }
    const lnx_edit_use *gate = point->is_pure ? lnx_find_gate(x->producer) : NULL;
    if (f) {
        lnx_edit_rename(e, x = f->result, "equalized");
        return x;
    }
    if (gate) {
        lnx_edit_before(e, x->producer);
        lnx_edit_set_input(
            e, x->producer, gate != x->producer->in,
            by_channel(e, "Mul", "factors", gate->value, gains, point->channels, point->trailing));
        lnx_edit_rename(e, x, "equalized");
        lnx_edit_after(e, x);
    } else {
        x = by_channel(e, "Mul", "factors", x, gains, point->channels, point->trailing);
    }
    return point->offsets
               ? by_channel(e, "Add", "offsets", x, terms, point->channels, point->trailing)
               : x;
}

void lnx_emit_point(lnx_editor *e, lnx_point *point)
{
    const char *stem = point->value->name;
    lnx_edit_after(e, point->value);
    point->bytes = point->factors ? normalize(e, point) : point->value;
    if (!point->is_rounded)
        return;
    point->parameters[0] = scalar(e, stem, "scale", LNX_FLOAT32, point->step);
    point->parameters[1] = scalar(e, stem, "zero_point", LNX_UINT8, point->zero);
    point->bytes = LNX_EDIT_ADD(e, stem, "QuantizeLinear", NULL, point->bytes, point->parameters[0],
                                point->parameters[1]);
}

/* ---- Sites ---- */

static lnx_edit_value *dequantize_along(lnx_editor *e, lnx_edit_value *codes, const float *scales,
                                        size_t count, int axis)
{
    const lnx_tensor zeros = {codes->type.dtype, 1, .dims = {(int64_t)count}};
    return LNX_EDIT_ADD(
        e, codes->name, "DequantizeLinear", LNX_WITH(LNX_INT("axis", axis)), codes,
        lnx_channel_constant(e, codes->name, "scale", scales, count, 0),
        zeros.dtype == LNX_INT8 ? lnx_edit_constant(e, codes->name, "zero_point", &zeros) : NULL);
}

/* The bias in steps of the sums, which is the form that runtimes fuse. */
static lnx_edit_value *integer_bias(lnx_editor *e, const lnx_filters *f, const lnx_rounded *weights,
                                    float step)
{
    const lnx_tensor type = {LNX_INT32, 1, .dims = {(int64_t)f->count}};
    lnx_edit_value *codes = lnx_edit_constant(e, f->layer->name, "bias", &type);
    float *scales = lnx_edit_alloc(e, f->count, sizeof *scales);
    for (size_t j = 0; scales && j < f->count; j++) {
        scales[j] = step * weights->scales[j];
        const double steps = nearbyint((double)weights->bias[j] / scales[j]);
        lnx_set_real(&codes->type, j, fmin(fmax(steps, -INT32_MAX), INT32_MAX));
    }
    return dequantize_along(e, codes, scales, f->count, 0);
}

static lnx_edit_value *add_bias(lnx_editor *e, const lnx_filters *f, const lnx_rounded *weights,
                                lnx_edit_value *y)
{
    return are_all(weights->bias, f->count, 0)
               ? y
               : by_channel(e, "Add", "bias", y, weights->bias, f->count, f->trailing);
}

static void emit_layer(lnx_editor *e, const lnx_filters *f, const lnx_rounded *weights, float step)
{
    lnx_edit_node *node = f->layer->node;
    const char *stem = weights->codes->name;
    const bool is_transposed_conv = f->layer->kind == LNX_KIND_CONV_TRANSPOSE;
    const bool takes_bias = lnx_edit_is(node, "Conv Gemm");
    /* No one axis of a transposed convolution's weights has the filters, so their scales follow. */
    lnx_edit_set_input(
        e, node, 1,
        is_transposed_conv
            ? LNX_EDIT_ADD(e, stem, "DequantizeLinear", NULL, weights->codes,
                           scalar(e, stem, "scale", LNX_FLOAT32, 1),
                           scalar(e, stem, "zero_point", LNX_INT8, 0))
            : dequantize_along(e, weights->codes, weights->scales, f->count,
                               f->layer->kind == LNX_KIND_DENSE && !f->layer->is_transposed));
    if (takes_bias || lnx_edit_input(node, 2))
        lnx_edit_set_input(e, node, 2, takes_bias ? integer_bias(e, f, weights, step) : NULL);
    if (lnx_edit_is(node, "Gemm")) {
        lnx_edit_set_attribute(e, node, (lnx_onnx_attribute)LNX_FLOAT("alpha", 1));
        lnx_edit_set_attribute(e, node, (lnx_onnx_attribute)LNX_FLOAT("beta", 1));
    }
    lnx_edit_value *y = node->out[0];
    lnx_edit_after(e, y);
    if (is_transposed_conv)
        y = by_channel(e, "Mul", "scale", y, weights->scales, f->count, f->trailing);
    y = takes_bias ? y : add_bias(e, f, weights, y);
    if (y != f->result)
        lnx_edit_replace(e, f->result, y);
}

/* Each reader has a DequantizeLinear of its own, in its own graph, as runtimes' patterns expect. */
void lnx_emit_site(lnx_editor *e, const lnx_site *site, const lnx_rounded *weights)
{
    lnx_edit_node *node = site->node;
    lnx_edit_before(e, node);
    for (size_t i = 0; i < node->onnx.input_count; i++) {
        const lnx_point *x = site->in[i];
        if (x && x->is_rounded)
            lnx_edit_set_input(e, node, i,
                               LNX_EDIT_ADD(e, x->value->name, "DequantizeLinear", NULL, x->bytes,
                                            x->parameters[0], x->parameters[1]));
        else if (x && x->bytes != x->value)
            lnx_edit_set_input(e, node, i, x->bytes);
    }
    if (weights && site->in[0])
        emit_layer(e, &site->filters, weights, site->in[0]->step);
}

/* ---- Without data ---- */

static lnx_edit_value *to_float(lnx_editor *e, const char *stem, lnx_edit_value *x)
{
    return LNX_EDIT_ADD(e, stem, "Cast", LNX_WITH(LNX_INT("to", LNX_FLOAT32)), x);
}

/* The node takes over the name of the one that it replaces. */
static void keep_name(const lnx_edit_value *result, const lnx_filters *f)
{
    if (result->producer && *f->layer->node->onnx.name)
        result->producer->onnx.name = f->layer->node->onnx.name;
}

void lnx_emit_dynamic_layer(lnx_editor *e, const lnx_filters *f, const lnx_rounded *weights)
{
    enum { BYTES, SCALE, ZERO, OUTPUTS };
    lnx_edit_node *node = f->layer->node;
    lnx_edit_value *x = node->in[0].value;
    const char *stem = f->layer->name;
    if (!x->note) {
        lnx_edit_after(e, x);
        x->note = lnx_edit_add(e, x->name, "DynamicQuantizeLinear", NULL, &x, 1, OUTPUTS)->producer;
    }
    if (e->has_failed)
        return;
    lnx_edit_value *const *quantized = ((const lnx_edit_node *)x->note)->out;
    lnx_edit_before(e, node);
    x = quantized[BYTES];
    if (lnx_edit_int(node, "transA", 0))
        x = LNX_EDIT_ADD(e, stem, "Transpose", NULL, x);
    lnx_edit_value *w = weights->codes;
    if (f->layer->is_transposed)
        w = LNX_EDIT_ADD(e, w->name, "Transpose", NULL, w);
    const bool is_conv = f->layer->kind == LNX_KIND_CONV;
    lnx_edit_value *y = LNX_EDIT_ADD(e, stem, is_conv ? "ConvInteger" : "MatMulInteger", NULL, x, w,
                                     quantized[ZERO]);
    for (size_t i = 0; is_conv && y->producer && i < node->onnx.attribute_count; i++)
        lnx_edit_set_attribute(e, y->producer, node->onnx.attributes[i]);
    keep_name(y, f);
    y = to_float(e, stem, y);
    y = LNX_EDIT_ADD(
        e, stem, "Mul", NULL, y,
        by_channel(e, "Mul", "weights", quantized[SCALE], weights->scales, f->count, f->trailing));
    lnx_edit_replace(e, f->result, add_bias(e, f, weights, y));
}

/* A DequantizeLinear before the Gather would make other runtimes expand the table in each run. */
void lnx_emit_table(lnx_editor *e, const lnx_filters *f, const lnx_rounded *rows)
{
    lnx_edit_node *node = f->layer->node;
    const char *stem = f->layer->name;
    lnx_edit_value *indices = node->in[1].value;
    lnx_edit_value *scales = rows->codes->note;
    if (!scales || memcmp(scales->type.data, rows->scales, f->count * sizeof(float)) != 0)
        scales = lnx_channel_constant(e, rows->codes->name, "scale", rows->scales, f->count, 1);
    rows->codes->note = scales;
    lnx_edit_before(e, node);
    lnx_edit_value *y = LNX_EDIT_ADD(e, stem, "Gather", NULL, rows->codes, indices);
    keep_name(y, f);
    y = to_float(e, stem, y);
    scales = LNX_EDIT_ADD(e, stem, "Gather", NULL, scales, indices);
    lnx_edit_replace(e, node->out[0], LNX_EDIT_ADD(e, stem, "Mul", NULL, y, scales));
}
