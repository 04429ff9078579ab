/* Fourier transforms, their windows and the mel scale. */
#include "base/elementary.h"
#include "rules/lowering.h"

static lnx_value *dft(lnx_node_context *n, lnx_value *x, lnx_value *axis, lnx_value *length)
{
    lnx_attrs attrs = {.dft.inverse = lnx_attr_flag(n, "inverse"),
                       .dft.one_sided = lnx_attr_flag(n, "onesided")};
    return LNX_EMIT(n->b, &lnx_op_dft, &attrs, x, axis, length);
}

static void lower_dft(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *axis = n->opset < 20 ? LNX_INTS(b, lnx_attr_int32(n, "axis")) : n->in[2];
    n->out[0] = dft(n, n->in[0], axis ? axis : LNX_INTS(b, -2), n->in[1]);
}

/* PyTorch writes a real signal without its last axis. */
static void lower_stft(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0]->type.rank == 2 ? lnx_unsqueeze(b, n->in[0], 2) : n->in[0];
    x = lnx_require_shape(b, LNX_AN_INPUT, x, lnx_any_sizes(b, 3));
    lnx_value *window = n->in[2], *samples = lnx_axis_size(b, x, 1);
    lnx_value *length = n->in[3] ? lnx_one_element(b, n->in[3], LNX_INT64)
                        : window ? lnx_axis_size(b, window, 0)
                                 : samples;
    length = lnx_require_range(b, LNX_A_SIZE, length, 1, NULL);
    lnx_value *end = lnx_add_scalar(b, lnx_sub(b, samples, length), 1);
    lnx_value *step =
        lnx_require_range(b, LNX_THE_STEP, lnx_one_element(b, n->in[1], LNX_INT64), 1, NULL);
    lnx_value *starts = LNX_EMIT(b, &lnx_op_range, NULL, LNX_INTS(b, 0), end, step);
    lnx_value *positions = lnx_add(b, lnx_unsqueeze(b, starts, 1), lnx_iota(b, length));
    lnx_value *frames = LNX_EMIT(b, &lnx_op_gather, &(lnx_attrs){.axis = 1}, x, positions);
    if (window)
        frames = lnx_mul(b, frames,
                         lnx_unsqueeze(b, lnx_require_shape(b, LNX_THE_WEIGHT, window, length), 1));
    n->out[0] = dft(n, frames, LNX_INTS(b, -2), NULL);
}

enum { HANN, HAMMING, BLACKMAN, BY_ATTRIBUTES };

/* Each window is a sum of cosines. */
static void lower_window(lnx_builder *b, lnx_node_context *n)
{
    const double terms[][3] = {
        [HANN] = {0.5, -0.5},
        [HAMMING] = {25.0 / 46, -21.0 / 46},
        [BLACKMAN] = {0.42, -0.5, 0.08},
        [BY_ATTRIBUTES] = {lnx_attr_float(n, "alpha"), -lnx_attr_float(n, "beta")}};
    const double *weights = terms[n->rule->variant];
    lnx_value *size =
        lnx_require_range(b, LNX_A_SIZE, lnx_one_element(b, n->in[0], LNX_FLOAT64), 0, NULL);
    lnx_value *y = lnx_scalar_like(b, size, weights[0]);
    lnx_value *period = lnx_sub_scalar(b, size, !lnx_attr_flag(n, "periodic"));
    lnx_value *phase = lnx_div(b, lnx_iota(b, size), period);
    for (int k = 1; k <= (weights[2] != 0 ? 2 : 1); k++) {
        lnx_value *wave = lnx_unary(b, LNX_COS, lnx_mul_scalar(b, phase, 2 * LNX_PI * k));
        y = lnx_add(b, y, lnx_mul_scalar(b, wave, weights[k]));
    }
    n->out[0] = lnx_cast(b, y, lnx_attr_dtype(n, "output_datatype"));
}

enum { MEL_BANDS, MEL_LENGTH, MEL_RATE, MEL_LOW, MEL_HIGH, MEL_INPUTS };

/* Returns the bins at which the bands' triangles start, peak and end. Equal steps on the mel scale
 * are equal ratios of the frequency plus 700 Hz. */
static lnx_value *mel_corners(lnx_builder *b, lnx_value *const *in)
{
    lnx_value *low = lnx_add_scalar(b, in[MEL_LOW], 700);
    lnx_value *ratio = lnx_div(b, lnx_add_scalar(b, in[MEL_HIGH], 700), low);
    lnx_value *count = lnx_add_scalar(b, in[MEL_BANDS], 2);
    lnx_value *growth = lnx_binary(b, LNX_POW, ratio, lnx_div(b, lnx_iota(b, count), count));
    lnx_value *hertz = lnx_sub_scalar(b, lnx_mul(b, low, growth), 700);
    lnx_value *scaled = lnx_mul(b, hertz, lnx_add_scalar(b, in[MEL_LENGTH], 1));
    return lnx_unary(b, LNX_FLOOR, lnx_div(b, scaled, in[MEL_RATE]));
}

/* Returns the line over the bins that is 0 at the foot and 1 at the peak. */
static lnx_value *slope(lnx_builder *b, lnx_value *bins, lnx_value *foot, lnx_value *peak)
{
    return lnx_div(b, lnx_sub(b, bins, foot), lnx_sub(b, peak, foot));
}

static void lower_mel_weight_matrix(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *in[MEL_INPUTS];
    for (int i = 0; i < MEL_INPUTS; i++)
        in[i] = lnx_require_range(b, i < MEL_RATE ? LNX_A_SIZE : LNX_A_FREQUENCY,
                                  lnx_one_element(b, n->in[i], LNX_FLOAT64), i == MEL_RATE ? 1 : 0,
                                  NULL);
    lnx_value *half = lnx_unary(b, LNX_FLOOR, lnx_div_scalar(b, in[MEL_LENGTH], 2));
    lnx_value *bins = lnx_unsqueeze(b, lnx_iota(b, lnx_add_scalar(b, half, 1)), 1);
    lnx_value *corners = mel_corners(b, in), *peaks = lnx_sublist(b, corners, 1, -1);
    /* A triangle reaches at least to the bins beside its peak, where it is 0. */
    lnx_value *starts =
        lnx_binary(b, LNX_MIN, lnx_sublist(b, corners, 0, -2), lnx_sub_scalar(b, peaks, 1));
    lnx_value *ends =
        lnx_binary(b, LNX_MAX, lnx_sublist(b, corners, 2, INT64_MAX), lnx_add_scalar(b, peaks, 1));
    lnx_value *y =
        lnx_binary(b, LNX_MIN, slope(b, bins, starts, peaks), slope(b, bins, ends, peaks));
    n->out[0] =
        lnx_cast(b, lnx_binary_scalar(b, LNX_MAX, y, 0), lnx_attr_dtype(n, "output_datatype"));
}

#define WINDOW(op, first, last, attributes, kind)                                            \
    LNX_RULE(op, first, last, {1, 1}, {1, 1}, attributes "output_datatype:i=1 periodic:i=1", \
             lower_window, kind)

const lnx_rule lnx_signal_rules[] = {
    WINDOW("BlackmanWindow", 17, LNX_LATEST, "", BLACKMAN),
    WINDOW("HammingWindow", 17, 28, "", HAMMING),
    WINDOW("HammingWindow", 29, LNX_LATEST, "alpha:f=0.54 beta:f=0.46 ", BY_ATTRIBUTES),
    WINDOW("HannWindow", 17, LNX_LATEST, "", HANN),
    LNX_RULE("DFT", 17, 19, {1, 2}, {1, 1}, "axis:i=1 inverse:i=0 onesided:i=0", lower_dft),
    LNX_RULE("DFT", 20, LNX_LATEST, {1, 3}, {1, 1}, "inverse:i=0 onesided:i=0", lower_dft),
    LNX_RULE("MelWeightMatrix", 17, LNX_LATEST, {5, 5}, {1, 1}, "output_datatype:i=1",
             lower_mel_weight_matrix),
    LNX_RULE("STFT", 17, LNX_LATEST, {2, 4}, {1, 1}, "onesided:i=1", lower_stft),
    {0},
};
