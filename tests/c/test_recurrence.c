/* rnn and linear_attention. */
#include <math.h>

#include "ops/nn/rnn.h"
#include "trial.h"

static lnx_tensor sometimes(lnx_tensor operand)
{
    return one_in(3) ? (lnx_tensor){0} : operand;
}

static void try_rnn(int kind, int64_t batch, int64_t units)
{
    int64_t steps = random_int(0, 4), width = units * (int64_t)lnx_gate_count(kind);
    double bound = 1 / sqrt((double)units);
    trial t = {&lnx_op_rnn,
               {.kind = kind, .rnn.backward = one_in(2), .rnn.clip = one_in(3) ? 0.8F : INFINITY},
               {RANDOM(LNX_FLOAT32, -1, 1, steps, batch, width),
                RANDOM(LNX_FLOAT32, -bound, bound, width, units), RANDOM(LNX_FLOAT32, 0, 0, 3, 3),
                sometimes(RANDOM(LNX_FLOAT32, -1, 1, units)),
                sometimes(RANDOM(LNX_INT32, 0, (double)steps, batch)),
                sometimes(RANDOM(LNX_FLOAT32, -1, 1, batch, units)),
                sometimes(RANDOM(LNX_FLOAT32, -1, 1, batch, units)),
                sometimes(RANDOM(LNX_FLOAT32, -1, 1, 3, units))},
               one_in(4) ? 0 : 1 << LNX_RNN_R,
               "gemm batched",
               1e-5,
               1e-5};
    lnx_activation *activations = t.in[LNX_RNN_ACTIVATIONS].data;
    for (int i = 0; i < 3; i++)
        activations[i] =
            (lnx_activation){(float)ONE_OF(LNX_ACT_SIGMOID, LNX_ACT_TANH, LNX_ACT_HARD_SIGMOID,
                                           LNX_ACT_RELU, LNX_ACT_SOFTSIGN),
                             0.3F, 0.4F};
    run_trial(&t);
}

/* After the first step, a state may round to another byte than the reference evaluator's. */
static void try_bytes(int64_t steps, int64_t batch, int64_t units)
{
    const lnx_dtype dtype = one_in(2) ? LNX_INT8 : LNX_UINT8;
    const double low = dtype == LNX_INT8 ? -128 : 0, scale = 0.005 / sqrt((double)units);
    trial t = {&lnx_op_rnn,
               {.kind = LNX_LSTM, .rnn.clip = INFINITY},
               {RANDOM(LNX_FLOAT32, -1, 1, steps, batch, 4 * units),
                RANDOM(dtype, low, low + 255, 4 * units, units), RANDOM(LNX_FLOAT32, 0, 0, 3, 3)},
               one_in(4) ? 0 : LNX_BITS(LNX_RNN_R, LNX_RNN_R_SCALE, LNX_RNN_R_ZERO),
               "gemm batched",
               .absolute = steps > 1 ? 2e-3 : 1e-5};
    t.in[LNX_RNN_H] = RANDOM(LNX_FLOAT32, (double)ONE_OF(-1, 0), 1, batch, units);
    t.in[LNX_RNN_R_SCALE] = RANDOM(LNX_FLOAT32, scale / 2, scale, 4 * units);
    t.in[LNX_RNN_R_ZERO] = RANDOM(dtype, low, low + 255, 4 * units);
    run_trial(&t);
}

/* A gate that is half open keeps an infinite state infinite. */
static void try_infinite_state(void)
{
    trial t = {&lnx_op_rnn,
               {.kind = LNX_LSTM_COUPLED, .rnn.clip = INFINITY},
               {RANDOM(LNX_FLOAT32, -1, 1, 2, 1, 20), RANDOM(LNX_FLOAT32, -1, 1, 20, 5),
                RANDOM(LNX_FLOAT32, 0, 0, 3, 3)},
               1 << LNX_RNN_R,
               "gemm",
               1e-5,
               1e-5};
    t.in[LNX_RNN_C] = RANDOM(LNX_FLOAT32, -1, 1, 1, 5);
    *(float *)t.in[LNX_RNN_C].data = INFINITY;
    lnx_activation *activations = t.in[LNX_RNN_ACTIVATIONS].data;
    for (int i = 0; i < 3; i++)
        activations[i].kind = i ? LNX_ACT_TANH : LNX_ACT_SIGMOID;
    run_trial(&t);
}

static void try_linear_attention(int64_t tokens, int64_t depth, int64_t width)
{
    const int64_t batch = random_int(1, 2), heads = ONE_OF(2, 4);
    const bool is_transposed = one_in(2);
    const double bound = 1 / sqrt((double)depth + 1);
    run_trial(&(trial){
        &lnx_op_linear_attention,
        {.linear_attention = {one_in(3), is_transposed}},
        {RANDOM(LNX_FLOAT32, -bound, bound, batch, tokens, ONE_OF(1, 2, 4, 8), depth),
         RANDOM(LNX_FLOAT32, -bound, bound, batch, tokens, ONE_OF(1, 2), depth),
         RANDOM(LNX_FLOAT32, -1, 1, batch, tokens, heads, width),
         sometimes(RANDOM(LNX_FLOAT32, -1, 1, batch, heads, is_transposed ? width : depth,
                          is_transposed ? depth : width)),
         sometimes(RANDOM(LNX_FLOAT32, 0.5, 1, batch, tokens, heads, one_in(2) ? 1 : depth)),
         sometimes(RANDOM(LNX_FLOAT32, 0, 1, batch, tokens, one_in(2) ? 1 : heads))},
        .executor = "vector",
        .relative = 1e-5,
        .absolute = 1e-5});
}

int main(void)
{
    for (int i = 0; i < 60; i++)
        try_linear_attention(random_int(0, 4), random_int(0, 20), awkward_size(140));
    try_linear_attention(3, 600, 70);
    try_infinite_state();
    for (int kind = LNX_RNN_PLAIN; kind <= LNX_LSTM_COUPLED; kind++) {
        for (int i = 0; i < 20; i++)
            try_rnn(kind, random_int(1, 7), awkward_size(70));
        try_rnn(kind, 130, 9);
        try_rnn(kind, 2, 300);
    }
    for (int i = 0; i < 30; i++)
        try_bytes(ONE_OF(1, 3), i ? random_int(1, 8) : 50, awkward_size(140));
    return 0;
}
