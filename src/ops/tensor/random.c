/* Random numbers. The generator is MT19937, drawn from as NumPy's RandomState does, so that a
 * seed's first draw gives the numbers of ONNX's reference implementation. */
#include "ops/tensor/random.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/elementary.h"
#include "os/system.h"

/* Numbers are made a batch at a time, from the whole state, so that their steps overlap. */
enum { WORDS = 624, MIDDLE = 397, BATCH = WORDS / 2 };

static void seed_twister(uint32_t words[WORDS], uint64_t seed)
{
    words[0] = (uint32_t)seed;
    for (uint32_t i = 1; i < WORDS; i++)
        words[i] = 1812433253 * (words[i - 1] ^ words[i - 1] >> 30) + i + (uint32_t)(seed >> 32);
}

/* Draws doubles from 0 up to 1, with 53 random bits. The new state grows after the old one. */
static size_t draw_uniform(uint32_t words[restrict 2 * WORDS], double numbers[restrict BATCH])
{
    uint32_t tempered[WORDS];
    for (size_t i = 0; i < WORDS; i++) {
        uint32_t joined = (words[i] & 0x80000000) | (words[i + 1] & 0x7FFFFFFF);
        uint32_t y = words[i + MIDDLE] ^ joined >> 1 ^ (-(joined & 1) & 0x9908B0DF);
        words[i + WORDS] = y;
        y ^= y >> 11;
        y ^= y << 7 & 0x9D2C5680;
        y ^= y << 15 & 0xEFC60000;
        tempered[i] = y ^ y >> 18;
    }
    memcpy(words, words + WORDS, WORDS * sizeof *words);
    for (size_t i = 0; i < BATCH; i++)
        numbers[i] =
            ((int32_t)(tempered[2 * i] >> 5) * 0x1p26 + (int32_t)(tempered[2 * i + 1] >> 6)) *
            0x1p-53;
    return BATCH;
}

/* Draws pairs of normal numbers by Marsaglia's polar method, and gives the count of numbers. */
static size_t draw_normal(uint32_t words[restrict 2 * WORDS], double numbers[restrict BATCH],
                          lnx_double_function *kernel)
{
    double squares[BATCH / 2] = {0}, logarithms[BATCH / 2];
    size_t pairs = 0;
    draw_uniform(words, numbers);
    for (size_t i = 0; i < BATCH; i += 2) {
        const double x = 2 * numbers[i] - 1, y = 2 * numbers[i + 1] - 1, square = x * x + y * y;
        numbers[2 * pairs] = y;
        numbers[2 * pairs + 1] = x;
        squares[pairs] = square;
        pairs += (square < 1) & (square > 0);
    }
    if (kernel)
        kernel(LNX_LOG, logarithms, squares, pairs);
    for (size_t i = 0; !kernel && i < pairs; i++)
        logarithms[i] = lnx_log(squares[i]);
    for (size_t i = 0; i < pairs; i++) {
        const double factor = sqrt(-2 * logarithms[i] / squares[i]);
        numbers[2 * i] *= factor;
        numbers[2 * i + 1] *= factor;
    }
    return 2 * pairs;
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

lnx_status lnx_draw_numbers(const lnx_call *call, lnx_double_function *kernel)
{
    uint64_t seed;
    if (call->in[1])
        seed = (uint64_t)lnx_get_int(call->in[1], 0) + ((uint64_t)call->draw << 32);
    else if (!lnx_get_entropy(&seed, sizeof seed))
        return lnx_fail(call->error, LNX_UNSUPPORTED, "cannot get a seed: %s", strerror(errno));
    uint32_t words[2 * WORDS];
    seed_twister(words, seed);
    const lnx_tensor *y = call->out[0];
    bool is_normal = call->attrs->kind == LNX_NORMAL;
    double offset = is_normal ? call->attrs->random.mean : call->attrs->random.low, numbers[BATCH];
    double spread = is_normal ? call->attrs->random.deviation : call->attrs->random.high - offset;
    for (size_t done = 0, count, all = lnx_tensor_count(y); done < all && lnx_poll(call, BATCH);
         done += count) {
        count =
            lnx_min(is_normal ? draw_normal(words, numbers, kernel) : draw_uniform(words, numbers),
                    all - done);
        if (y->dtype == LNX_FLOAT32)
            for (size_t i = 0; i < count; i++)
                ((float *)y->data)[done + i] = (float)(offset + spread * numbers[i]);
        else if (y->dtype == LNX_FLOAT64)
            for (size_t i = 0; i < count; i++)
                ((double *)y->data)[done + i] = offset + spread * numbers[i];
        else
            for (size_t i = 0; i < count; i++)
                lnx_set_real(y, done + i, offset + spread * numbers[i]);
    }
    return LNX_OK;
}

static lnx_status evaluate_random(const lnx_call *call)
{
    return lnx_draw_numbers(call, NULL);
}

/* (shape, [seed]): uniform between low and high, or normal with the mean and the deviation. With a
 * seed, the numbers follow from it and the call's draw. */
const lnx_op lnx_op_random = LNX_OP(
    random, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 1, .optional = 1, .results = 1, .traits = LNX_RANDOM, LNX_KINDS(LNX_RANDOM_KINDS),
    LNX_ATTRS(LNX_DTYPE_ATTR, LNX_ATTR(REAL, random, low), LNX_ATTR(REAL, random, high),
              LNX_ATTR(REAL, random, mean), LNX_ATTR(REAL, random, deviation)),
    .shape_operands = LNX_BITS(0), .infer = infer_random, .evaluate = evaluate_random);
