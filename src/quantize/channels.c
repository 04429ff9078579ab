/* The exponents and bounds gave the least errors in layers of SmolLM2, GPT-2, MiniLM and T5 taken
 * together, and the optimum is flat. */
#include "quantize/channels.h"

#include <math.h>

#include "base/element.h"
#include "base/elementary.h"

static double bounded(double x, double low, double high)
{
    return x > high ? high : x > low ? x : low;
}

/* A mean that outliers sway little, or 1 if there is none. */
static double typical(const float *squares, size_t count)
{
    double sum = 0;
    for (size_t k = 0; k < count; k++)
        sum += sqrtf(squares[k]) / (double)count;
    return sum > 0 && isfinite(sum) ? sum * sum : 1;
}

void lnx_choose_gains(lnx_channels *c, lnx_dtype dtype, int bits)
{
    const size_t rows = c->gram.rows, padded = c->gram.sums.blocks * LNX_BLOCK;
    for (size_t k = 0; k < c->depth; k++)
        c->importance[k] =
            rows ? lnx_gram_diagonal(&c->gram, k) : c->importance[k] * c->importance[k];
    const double usual_power = typical(c->importance, c->depth);
    const double usual_share = typical(c->shares, c->depth);
    /* The fewer rows there are for each channel, the less their correlations are trusted. */
    const double correlated = (double)lnx_min(c->depth, c->gram.sums.span * LNX_BLOCK);
    const double damping = 0.03 + 0.7 * correlated / (double)lnx_max(rows, 1);
    /* At 8 bits, the inputs' rounding counts as much as the weights', so large ones shrink more. */
    const double shrinking = bits == 8 ? 0.25 : rows ? 0.15 : 0.125;
    double highest = 0;
    for (size_t k = 0; k < c->depth; k++) {
        const double share = bounded(c->shares[k] / usual_share, 0.02, 1e4);
        double power = c->importance[k] / usual_power, gain;
        if (rows) {
            power += 0.01 + bounded(damping / 10, 0, 1);
            c->importance[k] = (float)(power * usual_power * (1 + damping));
            gain = lnx_pow(share, 0.3);
        } else {
            /* Training gives small weights to large inputs, but large weights say little. */
            power = bounded(power, 0.04, 2500);
            c->importance[k] = (float)power;
            gain = lnx_pow(share, share < 1 ? 0.6 : 0.2);
        }
        c->gains[k] = (float)bounded(gain / lnx_pow(power, shrinking), 0.125, 4);
        highest = c->gains[k] > highest ? c->gains[k] : highest;
    }
    for (size_t k = 0; k < c->depth; k++)
        c->gains[k] = (float)lnx_round_to(dtype, c->gains[k] / highest);
    for (size_t k = c->depth; k < padded; k++)
        c->importance[k] = c->gains[k] = 1;
}
