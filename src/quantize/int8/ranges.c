/* A clipped element errs by many steps, and a rounded one by half a step at most. So the range of
 * least squared error is wider than the extremes of a small calibration set. Two things say how
 * much: the number of elements, and how much the samples' peaks vary. That is about 0.2 in a
 * network's first layers, which answer to edges, and 1 in its last, whose channels wake only for
 * their own subjects. The constants are round figures from five image networks and a text encoder.
 */
#include "quantize/int8/ranges.h"

#include <math.h>

#include "base/element.h"
#include "base/elementary.h"
#include "quantize/int8/calibrate.h"

/* A quiet channel may become as loud as the others. It gets WAKING_ROOM typical extents for each
 * square of the variation above a steady one, up to MAX_ROOM. Half of its own variation counts if
 * that is higher than its tensor's, as it is for a channel that seldom wakes. */
#define STEADY_VARIATION 0.25
#define WAKING_ROOM 32
#define MAX_ROOM 8

#define UNKNOWN_VARIATION 0.5 /* What is assumed of a single sample. */
#define MIN_EXTENT 1e-3       /* Of the tensor's range in a typical channel, and of any mean. */

float lnx_ceiling_of(const lnx_edit_value *value)
{
    const lnx_edit_node *clip = value->producer;
    if (!lnx_edit_is(clip, "Clip"))
        return INFINITY;
    double bounds[] = {NAN, NAN};
    for (size_t i = 0; i < LNX_COUNT_OF(bounds); i++) {
        const lnx_edit_value *bound = lnx_edit_input(clip, i + 1);
        if (bound && bound->type.data)
            bounds[i] = lnx_get_real(&bound->type, 0);
    }
    return bounds[0] == 0 && bounds[1] > 0 ? (float)bounds[1] : INFINITY;
}

/* That of some channels, which is infinite if they are dead. More samples leave less unseen, so it
 * is scaled to what it would mean for 40. */
static double variation_of(const lnx_statistics *s, size_t first, size_t end)
{
    double deviations = 0, means = 0;
    for (const lnx_channel_statistics *c = s->channels + first; c < s->channels + end; c++) {
        const double mean = c->peaks / s->samples;
        deviations += sqrt(fmax(c->peak_squares / s->samples - mean * mean, 0));
        means += mean;
    }
    const double seen = means > 0 ? deviations / means : INFINITY;
    const double variation = s->samples > 1 ? seen : UNKNOWN_VARIATION;
    return variation * lnx_log(40) / lnx_log(fmax(s->samples, 8));
}

/* The extreme of an exponential tail lies at log(count) of its lengths, and the squared error of 8
 * bits is least for a range of about 12 lengths. */
static double headroom(double count, double variation)
{
    return fmax(12 / lnx_log(fmax(count, 30)), 1) + variation * variation;
}

/* Gives the channel's extreme on one side, as a positive distance from its mean. */
static double extent_of(const lnx_statistics *s, size_t c, int side)
{
    return side * ((side > 0 ? s->channels[c].high : s->channels[c].low) - lnx_channel_mean(s, c));
}

/* The geometric mean of the extents that are above that least one. */
static double typical_extent(const lnx_point *point, int side, double least)
{
    double logarithms = 0, count = 0;
    for (size_t c = 0; c < point->channels; c++) {
        const double extent = extent_of(point->statistics, c, side);
        logarithms += extent > least ? lnx_log(extent) : 0;
        count += extent > least;
    }
    return count > 0 ? lnx_exp(logarithms / count) : 0;
}

/* No channel passes the tensor's own widened range, which keeps a bound such as Relu's. */
void lnx_estimate_ranges(const lnx_point *point, lnx_range *ranges)
{
    const lnx_statistics *s = point->statistics;
    const double channels = (double)point->channels,
                 variation = fmin(variation_of(s, 0, point->channels), 1);
    double low = 0, high = 0;
    for (size_t c = 0; c < point->channels; c++) {
        low = fmin(low, s->channels[c].low);
        high = fmax(high, s->channels[c].high);
    }
    const double own = headroom(s->count, variation),
                 whole = headroom(s->count * channels, variation);
    for (int side = -1; side <= 1; side += 2) {
        const double typical = typical_extent(point, side, MIN_EXTENT * (high - low));
        const double limit =
            side < 0 ? -low * whole : fmin(high * whole, lnx_ceiling_of(point->value));
        for (size_t c = 0; c < point->channels; c++) {
            const double alone = variation_of(s, c, c + 1) / 2;
            const double excess = fmax(fmax(variation, alone) - STEADY_VARIATION, 0);
            const double room = fmin(WAKING_ROOM * excess * excess, MAX_ROOM) * typical;
            const double mean = lnx_channel_mean(s, c);
            /* One or two elements say nothing of a spread, and a constant needs some range too. */
            const double least =
                fmax(-low, high) * own / (s->count * s->count) + fabs(mean) * MIN_EXTENT;
            const double end = side * mean + fmax(extent_of(s, c, side) * own + room, least);
            *(side < 0 ? &ranges[c].low : &ranges[c].high) = (float)(side * fmin(end, limit));
        }
    }
}
