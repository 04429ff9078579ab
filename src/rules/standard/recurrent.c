/* RNN, GRU and LSTM. One matmul takes the inputs of all time steps, and only the rest recurs. */
#include "rules/standard/recurrent.h"

#include <ctype.h>
#include <math.h>

#include "ops/nn/rnn.h"
#include "rules/lowering.h"

enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct rnn_config {
    lnx_attrs attrs;
    size_t directions, results;
    bool batch_first;
    bool is_quantized; /* W and R are bytes, and have the gates on their last axis. */
    lnx_activation activations[2][3];
} rnn_config;

/* Names match in any letter case, since exporters differ. */
static lnx_activation_kind find_activation(lnx_builder *b, lnx_string name)
{
    const char *names = LNX_ACTIVATION_NAMES;
    for (lnx_activation_kind kind = 0; kind <= LNX_ACT_ELU; kind++) {
        size_t length = strcspn(names, " "), same = 0;
        while (same < lnx_min(length, name.size) &&
               tolower((uint8_t)names[same]) == tolower((uint8_t)name.data[same]))
            same++;
        if (length == name.size && same == length)
            return kind;
        names += length + 1;
    }
    lnx_invalid(b, "the activation \"%.*s\" is not one of: " LNX_ACTIVATION_NAMES,
                (int)lnx_min(name.size, 200), name.data);
    return LNX_ACT_TANH;
}

static float next_parameter(const lnx_onnx_attribute *list, size_t *used, float fallback)
{
    return list && *used < list->count ? list->floats[(*used)++] : fallback;
}

/* Only an activation that has an alpha or a beta takes an entry from that attribute's list. */
static void read_activations(lnx_builder *b, lnx_node_context *n, rnn_config *l)
{
    const lnx_onnx_attribute *names = lnx_attr(n, "activations");
    size_t each = n->rule->variant == LNX_LSTM ? 3 : n->rule->variant == LNX_GRU ? 2 : 1;
    size_t listed = names ? names->count : 0, alphas = 0, betas = 0;
    if (listed && listed != each * l->directions && listed != 2 * each)
        lnx_invalid(b, "activations has %zu entries, but needs %zu", listed, each * l->directions);
    for (size_t i = 0; i < each * l->directions; i++) {
        lnx_activation_kind kind = each > 1 && i % each == 0 ? LNX_ACT_SIGMOID : LNX_ACT_TANH;
        if (i < listed)
            kind = find_activation(b, names->strings[i]);
        bool is_hard = kind == LNX_ACT_HARD_SIGMOID;
        float alpha = is_hard ? 0.2F : kind == LNX_ACT_LEAKY_RELU ? 0.01F : 1;
        float beta = is_hard ? 0.5F : kind == LNX_ACT_SCALED_TANH ? 1 : 0;
        if (kind >= LNX_ACT_AFFINE)
            alpha = next_parameter(lnx_attr(n, "activation_alpha"), &alphas, alpha);
        if (is_hard || kind == LNX_ACT_AFFINE || kind == LNX_ACT_SCALED_TANH)
            beta = next_parameter(lnx_attr(n, "activation_beta"), &betas, beta);
        l->activations[i / each][i % each] = (lnx_activation){(float)kind, alpha, beta};
    }
}

static lnx_value *swap_if_batch_first(lnx_builder *b, const rnn_config *l, lnx_value *x)
{
    return x && l->batch_first ? lnx_transpose(b, x, (int32_t[]){1, 0, 2}, 3) : x;
}

/* Returns one direction's part of an input, or NULL if the input is left out. */
static lnx_value *part_of(lnx_builder *b, const rnn_config *l, lnx_value *x, size_t direction)
{
    if (!x)
        return NULL;
    lnx_value *parts[2] = {x};
    if (l->directions == 2)
        lnx_emit_all(b, &lnx_op_split, NULL, &x, 1, parts, 2);
    return lnx_at_least_float32(b, lnx_squeeze(b, parts[direction], 0));
}

/* Returns the bias that can be added before the recurrence. A GRU with linear_before_reset keeps
 * the recurrent bias of its hidden gate apart, in *r_bias. */
static lnx_value *merge_biases(lnx_builder *b, int kind, lnx_value *both, lnx_value **r_bias)
{
    lnx_value *parts[6];
    lnx_emit_all(b, &lnx_op_split, NULL, &both, 1, parts, kind == LNX_GRU_LINEAR ? 6 : 2);
    if (kind != LNX_GRU_LINEAR)
        return lnx_add(b, parts[0], parts[1]);
    *r_bias = parts[5];
    return LNX_JOIN(b, lnx_add(b, parts[0], parts[3]), lnx_add(b, parts[1], parts[4]), parts[2]);
}

/* Returns one direction's scales or zero points, with one for each column of its weights. */
static lnx_value *per_column(lnx_builder *b, const rnn_config *l, lnx_value *numbers,
                             size_t direction, lnx_value *weights)
{
    numbers = lnx_ravel(b, part_of(b, l, numbers, direction));
    return lnx_broadcast_to(b, numbers, lnx_axis_size(b, weights, 1));
}

/* Quantizes all of x as DynamicQuantizeLinear does, and multiplies it by the bytes w. */
static lnx_value *multiply_quantized(lnx_builder *b, lnx_value *x, lnx_value *w, lnx_value *w_scale,
                                     lnx_value *w_zero)
{
    lnx_value *chosen[2];
    lnx_emit_all(b, &lnx_op_choose_qparams, NULL, &x, 1, chosen, 2);
    lnx_value *sums =
        LNX_EMIT(b, &lnx_op_qmatmul, &(lnx_attrs){.dtype = LNX_INT32},
                 lnx_quantize_linear(b, x, chosen[0], chosen[1]), w, chosen[1], w_zero);
    return lnx_mul(b, lnx_cast(b, sums, LNX_FLOAT32), lnx_mul(b, chosen[0], w_scale));
}

static void run_direction(lnx_builder *b, lnx_node_context *n, const rnn_config *l, lnx_value *x,
                          size_t direction, lnx_value **results)
{
    lnx_value *in[LNX_RNN_OPERANDS] = {0}, *bias = part_of(b, l, n->in[BIAS], direction);
    lnx_value *w = part_of(b, l, n->in[W], direction), *r = part_of(b, l, n->in[R], direction);
    if (l->is_quantized) {
        x = multiply_quantized(b, x, w, per_column(b, l, n->in[W_SCALE], direction, w),
                               per_column(b, l, n->in[W_ZERO], direction, w));
        in[LNX_RNN_R_SCALE] = per_column(b, l, n->in[R_SCALE], direction, r);
        in[LNX_RNN_R_ZERO] = per_column(b, l, n->in[R_ZERO], direction, r);
        r = lnx_transpose(b, r, (int32_t[]){1, 0}, 2);
    } else {
        w = lnx_transpose(b, w, (int32_t[]){1, 0}, 2);
        x = lnx_matmul(b, x, w);
    }
    if (bias) {
        bias = merge_biases(b, l->attrs.kind, bias, &in[LNX_RNN_R_BIAS]);
        x = lnx_add(b, x, lnx_require_along(b, LNX_THE_BIAS, bias, w, 1));
    }
    in[LNX_RNN_X] = x;
    in[LNX_RNN_R] = r;
    in[LNX_RNN_ACTIVATIONS] =
        lnx_constant(b, &(lnx_tensor){LNX_FLOAT32, 2, {3, 3}, (void *)l->activations[direction]});
    in[LNX_RNN_LENGTHS] = n->in[LENGTHS];
    for (size_t i = 0; i + 1 < l->results; i++)
        in[LNX_RNN_H + i] =
            part_of(b, l, swap_if_batch_first(b, l, n->in[INITIAL_H + i]), direction);
    if (l->attrs.kind >= LNX_LSTM && n->in[PEEPHOLES])
        in[LNX_RNN_PEEPHOLES] = lnx_reshape(
            b, LNX_RESHAPE, part_of(b, l, n->in[PEEPHOLES], direction), LNX_INTS(b, 3, -1));
    lnx_attrs attrs = l->attrs;
    attrs.rnn.backward |= direction > 0;
    lnx_emit_all(b, &lnx_op_rnn, &attrs, in, LNX_COUNT_OF(in), results, l->results);
}

static rnn_config read_config(lnx_builder *b, lnx_node_context *n)
{
    int direction = lnx_attr_choice(n, "direction", "forward reverse bidirectional");
    rnn_config l = {
        .attrs = {.kind = n->rule->variant,
                  .rnn.backward = direction == REVERSE,
                  .rnn.clip = lnx_attr(n, "clip") ? lnx_attr_float(n, "clip") : INFINITY},
        .directions = direction == BIDIRECTIONAL ? 2 : 1,
        .results = (size_t)n->rule->outputs.max,
        .batch_first = lnx_attr_flag(n, "layout"),
        .is_quantized = n->input_count > W_SCALE};
    if (lnx_attr_int(n, "linear_before_reset"))
        l.attrs.kind = LNX_GRU_LINEAR;
    if (lnx_attr_flag(n, "input_forget"))
        l.attrs.kind = LNX_LSTM_COUPLED;
    if (!(l.attrs.rnn.clip > 0))
        lnx_invalid(b, "clip must be positive");
    const lnx_tensor *r = &n->in[R]->type;
    if (lnx_attr(n, "hidden_size") &&
        lnx_dims_conflict(lnx_dim(r, l.is_quantized ? 1 : 2), lnx_attr_count(n, "hidden_size")))
        lnx_invalid(b, "hidden_size is %" PRId64 ", but R is %s", lnx_attr_int(n, "hidden_size"),
                    LNX_TYPE(r));
    read_activations(b, n, &l);
    return l;
}

void lnx_lower_recurrent(lnx_builder *b, lnx_node_context *n)
{
    rnn_config l = read_config(b, n);
    lnx_value *x = lnx_at_least_float32(b, swap_if_batch_first(b, &l, n->in[X])),
              *results[2][3] = {{0}};
    for (size_t direction = 0; direction < l.directions; direction++)
        run_direction(b, n, &l, x, direction, results[direction]);
    for (size_t i = 0; i < l.results; i++) {
        lnx_attrs join = {.axis = (i == 0) + l.batch_first};
        lnx_value *parts[2] = {0};
        for (size_t direction = 0; direction < l.directions; direction++) {
            lnx_value *y = results[direction][i];
            parts[direction] = lnx_unsqueeze(b, i ? y : swap_if_batch_first(b, &l, y), join.axis);
        }
        lnx_value *y = l.directions == 2 ? lnx_emit(b, &lnx_op_concat, &join, parts, 2) : parts[0];
        n->out[i] = lnx_cast(b, y, n->in[X]->type.dtype);
    }
}

#define ATTRIBUTES                                                                   \
    "activation_alpha:F activation_beta:F activations:S clip:f direction:s=forward " \
    "hidden_size:i layout:i=0 output_sequence:i=0"

const lnx_rule lnx_recurrent_rules[] = {
    LNX_RULE("GRU", 1, LNX_LATEST, {3, 6}, {0, 2}, ATTRIBUTES " linear_before_reset:i=0",
             lnx_lower_recurrent, LNX_GRU),
    LNX_RULE("LSTM", 1, LNX_LATEST, {3, 8}, {0, 3}, ATTRIBUTES " input_forget:i=0",
             lnx_lower_recurrent, LNX_LSTM),
    LNX_RULE("RNN", 1, LNX_LATEST, {3, 6}, {0, 2}, ATTRIBUTES, lnx_lower_recurrent, LNX_RNN_PLAIN),
    {0},
};
