#include "ops/nn/rope.h"

enum { X, COS, SIN, POSITIONS };

/* The size that an axis must have, unless it is 1 and so broadcasts. */
static int64_t unless_one(const lnx_tensor *operand, int axis, int64_t size)
{
    return lnx_dim(operand, axis) == 1 ? 1 : size;
}

static lnx_status infer_rope(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X], *cos = call->in[COS], *positions = call->in[POSITIONS];
    LNX_TRY(lnx_check_family(call, x, LNX_FLOATS));
    LNX_TRY(lnx_check_family(call, positions, LNX_INTEGERS));
    LNX_TRY(LNX_CHECK_DIMS(call, x, "the input", -1, -1, -1, -1));
    int64_t depth = lnx_dim(x, 3),
            rotated = call->attrs->rope.rotated ? call->attrs->rope.rotated : depth;
    if (rotated >= 0 && (rotated % 2 || (depth >= 0 && rotated > depth)))
        return lnx_refuse(call, "it cannot rotate %" PRId64 " elements of each head of %s in pairs",
                          rotated, LNX_TYPE(x));
    const lnx_tensor *by_token = positions ? positions : cos;
    int64_t batch = unless_one(by_token, 0, lnx_dim(x, 0));
    int64_t tokens = unless_one(by_token, 1, lnx_dim(x, call->attrs->rope.token_axis));
    LNX_TRY(LNX_CHECK_DIMS(call, positions, "position_ids", batch, tokens));
    for (int i = COS; i <= SIN; i++) {
        const char *what = i == COS ? "cos_cache" : "sin_cache";
        LNX_TRY(lnx_check_dtype(call, call->in[i], x->dtype));
        LNX_TRY(positions ? LNX_CHECK_DIMS(call, call->in[i], what, lnx_dim(cos, 0), rotated / 2)
                          : LNX_CHECK_DIMS(call, call->in[i], what, batch, tokens, rotated / 2));
    }
    lnx_set_type(call->out[0], x->dtype, x);
    return LNX_OK;
}

lnx_status lnx_call_rope(const lnx_call *call, lnx_rope *out)
{
    const lnx_tensor *positions = call->in[POSITIONS];
    const int64_t *dims = call->in[X]->dims, rows = call->in[COS]->dims[0];
    for (size_t i = 0; positions && i < lnx_tensor_count(positions) && lnx_poll(call, 1); i++) {
        int64_t position = lnx_get_int(positions, i);
        if (position < 0 || position >= rows)
            return lnx_refuse(call, "position %" PRId64 " is outside a cache of %" PRId64 " rows",
                              position, rows);
    }
    size_t pairs = (size_t)(call->attrs->rope.rotated ? call->attrs->rope.rotated : dims[3]) / 2;
    bool interleaved = call->attrs->rope.interleaved;
    *out = (lnx_rope){.batch = (size_t)dims[0],
                      .tokens = (size_t)dims[call->attrs->rope.token_axis],
                      .heads = (size_t)dims[3 - call->attrs->rope.token_axis],
                      .depth = (size_t)dims[3],
                      .pairs = pairs,
                      .step = interleaved ? 2 : 1,
                      .distance = interleaved ? 1 : pairs};
    return LNX_OK;
}

size_t lnx_rope_angles(const lnx_call *call, const lnx_rope *rope, size_t token)
{
    const lnx_tensor *positions = call->in[POSITIONS];
    const int64_t *dims = (positions ? positions : call->in[COS])->dims;
    size_t row = (dims[0] == 1 ? 0 : token / rope->tokens * (size_t)dims[1]) +
                 (dims[1] == 1 ? 0 : token % rope->tokens);
    return (positions ? (size_t)lnx_get_int(positions, row) : row) * rope->pairs;
}

static void rotate(const lnx_call *call, const lnx_rope *rope, size_t head, size_t angles)
{
    const lnx_tensor *x = call->in[X], *y = call->out[0];
    lnx_copy_run(call, y, head, x, head, rope->depth);
    for (size_t i = 0; i < rope->pairs && lnx_poll(call, 1); i++) {
        size_t first = head + i * rope->step, second = first + rope->distance;
        double cos = lnx_get_real(call->in[COS], angles + i), real = lnx_get_real(x, first);
        double sin = lnx_get_real(call->in[SIN], angles + i), imaginary = lnx_get_real(x, second);
        lnx_set_real(y, first, cos * real - sin * imaginary);
        lnx_set_real(y, second, sin * real + cos * imaginary);
    }
}

static lnx_status evaluate_rope(const lnx_call *call)
{
    lnx_rope rope;
    LNX_TRY(lnx_call_rope(call, &rope));
    for (size_t token = 0; token < rope.batch * rope.tokens && lnx_poll(call, 1); token++)
        for (size_t head = 0; head < rope.heads && lnx_poll(call, rope.depth); head++)
            rotate(call, &rope, lnx_rope_head(call, &rope, token, head),
                   lnx_rope_angles(call, &rope, token));
    return LNX_OK;
}

/* (x, cos, sin, [positions]): rotates pairs among the first `rotated` elements of each head, or
 * among all if that is 0. x is [B, S, H, D] if token_axis is 1, and [B, H, S, D] if it is 2. cos
 * and sin are [B, S, pairs], or tables whose rows positions [B, S] picks, where B or S may be 1. A
 * pair is two neighbours if interleaved, and else lies in the two halves. */
const lnx_op lnx_op_rope =
    LNX_OP(rope, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_INT_ATTR(rope, token_axis, 1, 2),
                     LNX_INT_ATTR(rope, rotated, 0, INT32_MAX), LNX_ATTR(FLAG, rope, interleaved)),
           .infer = infer_rope, .evaluate = evaluate_rope);
