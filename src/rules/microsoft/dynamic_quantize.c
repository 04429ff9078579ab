/* The operators of dynamic quantization: integer weights between float tensors. */
#include "rules/expansion.h"
#include "rules/standard/recurrent.h"

static void expand_dynamic_quantize_matmul(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *a[3];
    lnx_apply_all(n, "DynamicQuantizeLinear", NULL, in, 1, a, 3);
    n->results[0] = lnx_apply_integer_matmul(n, (lnx_quantized){a[0], a[1], a[2]},
                                             (lnx_quantized){in[1], in[2], in[3]}, in[4]);
}

static void expand_matmul_integer_to_float(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    n->results[0] = lnx_apply_integer_matmul(n, (lnx_quantized){in[0], in[2], in[4]},
                                             (lnx_quantized){in[1], in[3], in[5]}, in[6]);
}

enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };

/* Dequantizes and transposes [directions, inputs, gates]. There is a scale for each direction, or
 * for each of its gates. */
static lnx_term *lstm_weights(lnx_node_context *n, lnx_term *values, lnx_term *scale,
                              lnx_term *zero)
{
    lnx_term *shape = INTS(0, 1, -1);
    lnx_term *steps = APPLY("Sub", lnx_apply_cast(n, values, LNX_FLOAT32),
                            lnx_apply_cast(n, APPLY("Reshape", zero, shape), LNX_FLOAT32));
    return lnx_move_axis(n, APPLY("Mul", steps, APPLY("Reshape", scale, shape)), 2, 1);
}

/* An exported LSTM runs in floats, since no standard one quantizes its input and its states. */
static void expand_dynamic_quantize_lstm(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    in[W] = lstm_weights(n, in[W], in[W_SCALE], in[W_ZERO]);
    in[R] = lstm_weights(n, in[R], in[R_SCALE], in[R_ZERO]);
    lnx_apply_all(n, "LSTM", lnx_own_attributes(n, ""), in, W_SCALE, n->results, 3);
}

const lnx_rule lnx_dynamic_quantize_rules[] = {
    LNX_RULE("DynamicQuantizeLSTM", 1, 1, {12, 12}, {0, 3},
             "activation_alpha:F activation_beta:F activations:S clip:f direction:s=forward "
             "hidden_size:i input_forget:i=0",
             lnx_lower_recurrent, LNX_LSTM, .expand = expand_dynamic_quantize_lstm,
             .omissible = LNX_INPUT_BIT(BIAS) | LNX_INPUT_BIT(LENGTHS) | LNX_INPUT_BIT(INITIAL_H) |
                          LNX_INPUT_BIT(INITIAL_C) | LNX_INPUT_BIT(PEEPHOLES)),
    LNX_RULE("DynamicQuantizeMatMul", 1, 1, {3, 5}, {1, 1}, "",
             .expand = expand_dynamic_quantize_matmul),
    LNX_RULE("MatMulIntegerToFloat", 1, 1, {4, 7}, {1, 1}, "",
             .expand = expand_matmul_integer_to_float),
    {0},
};
