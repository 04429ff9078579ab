/* rope, on float32. Heads are short, so the compiler's own vectors are enough. */
#include "ops/nn/rope.h"

#include <string.h>

#include "cpu/parallel.h"

typedef struct rotation {
    const lnx_call *call;
    lnx_rope rope;
} rotation;

static inline void rotate(float *restrict y, const float *x, const float *cos, const float *sin,
                          size_t pairs, size_t step, size_t distance)
{
    for (size_t i = 0; i < pairs; i++) {
        float real = x[i * step], imaginary = x[i * step + distance];
        y[i * step] = cos[i] * real - sin[i] * imaginary;
        y[i * step + distance] = sin[i] * real + cos[i] * imaginary;
    }
}

static void rotate_tokens(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_call *call = ((const rotation *)work)->call;
    const lnx_rope *rope = &((const rotation *)work)->rope;
    size_t pairs = rope->pairs, head_stride = lnx_rope_head(call, rope, 0, 1);
    for (size_t token = first; token < end; token++) {
        size_t angles = lnx_rope_angles(call, rope, token);
        const float *cos = (const float *)call->in[1]->data + angles;
        const float *sin = (const float *)call->in[2]->data + angles;
        size_t at = lnx_rope_head(call, rope, token, 0);
        for (size_t head = 0; head < rope->heads; head++, at += head_stride) {
            const float *x = (const float *)call->in[0]->data + at;
            float *y = (float *)call->out[0]->data + at;
            if (rope->step == 1)
                rotate(y, x, cos, sin, pairs, 1, pairs);
            else
                rotate(y, x, cos, sin, pairs, 2, 1);
            if (rope->depth > 2 * pairs)
                memcpy(y + 2 * pairs, x + 2 * pairs, (rope->depth - 2 * pairs) * sizeof(float));
        }
    }
}

static lnx_status run_rope(const lnx_job *job)
{
    rotation r = {.call = &job->call};
    LNX_TRY(lnx_call_rope(r.call, &r.rope));
    lnx_for_ranges(job, r.rope.batch * r.rope.tokens, 2 * r.rope.heads * r.rope.depth,
                   rotate_tokens, &r);
    return LNX_OK;
}

const lnx_executor lnx_rope_executor = {
    .name = "vector", .op = &lnx_op_rope, .matches = lnx_takes_float32, .run = run_rope};
