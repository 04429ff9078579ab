/* Random numbers. The generator is MT19937, drawn from as NumPy's RandomState does, so that a
 * seed's first draw gives the numbers of ONNX's reference implementation. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/elementary.h"
#include "ops/infer.h"
#include "os/system.h"

enum { WORDS = 624, MIDDLE = 397 };

typedef struct twister {
    uint32_t words[WORDS];
    size_t next;
} twister;

static void seed_twister(twister *t, uint64_t seed)
{
    t->next = 0;
    t->words[0] = (uint32_t)seed;
    for (uint32_t i = 1; i < WORDS; i++)
        t->words[i] =
            1812433253 * (t->words[i - 1] ^ t->words[i - 1] >> 30) + i + (uint32_t)(seed >> 32);
}

static uint32_t draw_word(twister *t)
{
    size_t i = t->next;
    t->next = (i + 1) % WORDS;
    uint32_t joined = (t->words[i] & 0x80000000) | (t->words[t->next] & 0x7FFFFFFF);
    uint32_t y = t->words[(i + MIDDLE) % WORDS] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF;
    t->words[i] = y;
    y ^= y >> 11;
    y ^= y << 7 & 0x9D2C5680;
    y ^= y << 15 & 0xEFC60000;
    return y ^ y >> 18;
}

/* Draws a double from 0 up to 1, with 53 random bits. */
static double draw_uniform(twister *t)
{
    double high = draw_word(t) >> 5;
    return (high * 0x1p26 + (draw_word(t) >> 6)) * 0x1p-53;
}

/* Draws two normal numbers by Marsaglia's polar method. */
static void draw_normal_pair(twister *t, double pair[2])
{
    double x, y, square;
    do {
        x = 2 * draw_uniform(t) - 1;
        y = 2 * draw_uniform(t) - 1;
        square = x * x + y * y;
    } while (square >= 1 || square == 0);
    double factor = sqrt(-2 * lnx_log(square) / square);
    pair[0] = factor * y;
    pair[1] = factor * x;
}

static lnx_status infer_random(const lnx_call *call)
{
    lnx_tensor *y = call->out[0];
    lnx_list shape;
    LNX_TRY(lnx_read_list(call, 0, "the shape", &shape));
    LNX_TRY(lnx_check_family(call, call->in[1], LNX_NUMBERS));
    LNX_TRY(lnx_check_single(call, call->in[1], "the seed"));
    y->dtype = call->attrs->dtype;
    if (!lnx_dtype_in(y->dtype, LNX_FLOATS))
        return lnx_refuse(call, "it makes floats, and not %s", lnx_dtype_name(y->dtype));
    y->rank = shape.count;
    for (int axis = 0; axis < shape.count; axis++) {
        y->dims[axis] = shape.items[axis];
        if (y->dims[axis] < 0 && !lnx_is_unknown(y->dims[axis]))
            return lnx_refuse(call, "the shape has the negative dimension %" PRId64, y->dims[axis]);
    }
    return LNX_OK;
}

static lnx_status evaluate_random(const lnx_call *call)
{
    uint64_t seed;
    if (call->in[1])
        seed = (uint64_t)lnx_get_int(call->in[1], 0) + ((uint64_t)call->draw << 32);
    else if (!lnx_get_entropy(&seed, sizeof seed))
        return lnx_fail(call->error, LNX_UNSUPPORTED, "cannot get a seed: %s", strerror(errno));
    twister t;
    seed_twister(&t, seed);
    bool is_normal = call->attrs->kind == LNX_NORMAL;
    double offset = is_normal ? call->attrs->random.mean : call->attrs->random.low, pair[2];
    double spread = is_normal ? call->attrs->random.deviation : call->attrs->random.high - offset;
    for (size_t i = 0, count = lnx_tensor_count(call->out[0]); i < count && lnx_poll(call, 1);
         i++) {
        if (is_normal && i % 2 == 0)
            draw_normal_pair(&t, pair);
        lnx_set_real(call->out[0], i,
                     offset + spread * (is_normal ? pair[i % 2] : draw_uniform(&t)));
    }
    return LNX_OK;
}

/* (shape, [seed]): uniform between low and high, or normal with the mean and the deviation. With a
 * seed, the numbers follow from it and the call's draw. */
const lnx_op lnx_op_random = LNX_OP(
    random, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 1, .optional = 1, .results = 1, .traits = LNX_RANDOM, LNX_KINDS(LNX_RANDOM_KINDS),
    LNX_ATTRS(LNX_DTYPE_ATTR, LNX_ATTR(REAL, random, low), LNX_ATTR(REAL, random, high),
              LNX_ATTR(REAL, random, mean), LNX_ATTR(REAL, random, deviation)),
    .shape_operands = LNX_BITS(0), .infer = infer_random, .evaluate = evaluate_random);
