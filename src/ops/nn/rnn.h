/* What the reference evaluator and the executor of rnn share. */
#pragma once

#include "ops/infer.h"

/* ONNX's names, in the enum's order. Those from Affine on take alpha, or alpha and beta. */
#define LNX_ACTIVATION_NAMES                                                                       \
    "Sigmoid Tanh Relu Softsign Softplus Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid " \
    "Elu"
typedef enum lnx_activation_kind {
    LNX_ACT_SIGMOID,
    LNX_ACT_TANH,
    LNX_ACT_RELU,
    LNX_ACT_SOFTSIGN,
    LNX_ACT_SOFTPLUS,
    LNX_ACT_AFFINE,
    LNX_ACT_LEAKY_RELU,
    LNX_ACT_THRESHOLDED_RELU,
    LNX_ACT_SCALED_TANH,
    LNX_ACT_HARD_SIGMOID,
    LNX_ACT_ELU
} lnx_activation_kind;

/* A row of the ACTIVATIONS operand, which is float32 [3, 3] and holds ONNX's f, g and h. */
typedef struct lnx_activation {
    float kind, alpha, beta;
} lnx_activation;

double lnx_activate(const lnx_activation *activation, double x);

static inline size_t lnx_gate_count(int kind)
{
    return kind >= LNX_LSTM ? 4 : kind >= LNX_GRU ? 3 : 1;
}

typedef struct lnx_rnn {
    size_t steps, batch, units, gates;
    lnx_activation f, g, h;
} lnx_rnn;

/* Describes a call that the shape function accepted. Refuses a sequence length out of range. */
lnx_status lnx_call_rnn(const lnx_call *call, lnx_rnn *out);

/* Beyond its length, a sequence's Y is 0. Its last states are 0 if it is empty. */
static inline size_t lnx_sequence_length(const lnx_call *call, size_t sequence)
{
    const lnx_tensor *lengths = call->in[LNX_RNN_LENGTHS];
    return (size_t)(lengths ? lnx_get_int(lengths, sequence) : call->in[LNX_RNN_X]->dims[0]);
}
